// Interoperability tests: unmodified third-party software against the binary.
import assert from 'node:assert/strict'
import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { dirname, join } from 'node:path'
import test from 'node:test'
import { pathToFileURL } from 'node:url'
import { foldGoal } from '@deepseek-ai/dsh-goal'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { chromium } from 'playwright-core'
import { createMessageConnection, ResponseError, StreamMessageReader, StreamMessageWriter } from 'vscode-jsonrpc/node'
import { binary, command, listen, newDb, newDir, reference, root, spawnClient, start, token } from './support.mjs'

test('vscode-jsonrpc drives a lifecycle', async () => {
  const child = spawn(binary, ['--stdio', '--db', newDb()])
  const connection = createMessageConnection(new StreamMessageReader(child.stdout), new StreamMessageWriter(child.stdin))
  const received = []
  connection.onNotification('goal/changed', change => received.push(change.operation))
  connection.listen()
  assert.equal((await connection.sendRequest('initialize', { processId: null, capabilities: {} })).protocolVersion, 1)
  const [session, objective] = ['会话', 'Expédier 发布 😀']
  const steps = {
    create: { objective },
    edit: { maxGoalRounds: 3 },
    pause: {},
    resume: {},
    block: { reason: { code: 'x', message: objective } },
  }
  let goal
  for (const [operation, params] of Object.entries({ ...steps, complete: {} })) {
    goal = (await connection.sendRequest('goals.mutate', { session, operation, ref: goal, ...params })).goal
    assert.equal(goal.objective, objective)
  }
  await assert.rejects(
    connection.sendRequest('goals.mutate', { session, operation: 'pause', ref: goal }),
    error => error.data.goal.phase === 'complete',
  )
  await connection.sendRequest('goals.mutate', { session, operation: 'clear', ref: goal })
  assert.deepEqual(received, [...Object.keys(steps), 'complete', 'clear'])
  await connection.sendRequest('shutdown')
  connection.sendNotification('exit')
  assert.deepEqual(await once(child, 'exit'), [0, null])
  connection.dispose()
})

test('vscode-jsonrpc drives a whole loop', async t => {
  const child = spawn(binary, ['--stdio', '--db', newDb()])
  t.after(() => child.kill())
  const connection = createMessageConnection(new StreamMessageReader(child.stdout), new StreamMessageWriter(child.stdin))
  t.after(() => connection.dispose())
  const session = 's'
  const received = []
  let onStop
  connection.onRequest('goal/turn', async ({ goal, round, attempt, ticket }) => {
    received.push(`turn ${round}.${attempt}`)
    if (round === 1 && attempt === 1) throw new ResponseError(1, 'Overloaded', { status: 529 })
    if (round === 1) {
      const stopped = new Promise(resolve => {
        onStop = resolve
      })
      await connection.sendRequest('goals.mutate', { session, operation: 'edit', ref: goal, objective: 'Ship more' })
      assert.deepEqual(await stopped, { session, ticket, reason: 'edited' })
      return { tokens: 1 }
    }
    const claim = { goal_id: goal.id, revision: goal.revision, action: 'complete', evidence: `Round ${round}` }
    await connection.sendRequest('goals.callTool', { session, name: 'update_goal', arguments: claim, round })
    return { tokens: 10 }
  })
  connection.onRequest('goal/verify', ({ goal }) => {
    received.push('verdict')
    return goal.claim.evidence === 'Round 3' ? { complete: true, tokens: 100 } : { feedback: 'Not yet' }
  })
  const stops = []
  connection.onNotification('goal/stop', stop => {
    stops.push(stop.reason)
    onStop(stop)
  })
  connection.listen()
  await connection.sendRequest('goals.mutate', { session, operation: 'create', objective: 'Ship it', completion: 'verified' })
  const { reason, rounds, goal } = await connection.sendRequest('goals.run', { session, verify: true, retryForMs: 20 })
  assert.deepEqual(received, ['turn 1.1', 'turn 1.2', 'turn 2.1', 'verdict', 'turn 3.1', 'verdict'])
  assert.deepEqual([reason, rounds, goal.usage.tokens, stops], ['complete', 3, 121, ['edited']])
})

test('run retries AI SDK errors according to the provider response', async t => {
  // The example has the SDK installed.
  const importInstalled = file => import(pathToFileURL(join(root, 'examples/vercel-ai/node_modules', file)))
  const { generateText } = await importInstalled('ai/dist/index.js')
  const { MockLanguageModelV4 } = await importInstalled('ai/dist/test/index.js')
  const { postJsonToApi, createStatusCodeErrorResponseHandler } = await importInstalled('@ai-sdk/provider-utils/dist/index.js')
  let handleRequest
  const provider = createServer((_, response) => handleRequest(response)).listen(0, '127.0.0.1')
  t.after(() => provider.close().closeAllConnections())
  await once(provider, 'listening')
  const request = {
    url: `http://127.0.0.1:${provider.address().port}`,
    body: {},
    failedResponseHandler: createStatusCodeErrorResponseHandler(),
    successfulResponseHandler: ({ response }) => response.json(),
  }
  const model = new MockLanguageModelV4({ doGenerate: () => postJsonToApi(request) })
  const respondWithStatus = (code, headers) => response => response.writeHead(code, headers).end()
  const cases = [
    [
      'a Retry-After above the limit',
      0,
      respondWithStatus(429, { 'Retry-After': '86400' }),
      /^provider-unavailable: The provider asks for a wait/,
    ],
    ['a 503 that the SDK has retried', 1, respondWithStatus(503, { 'retry-after-ms': '1' }), /^provider-unavailable: .*AI_RetryError/],
    ['a lost connection', 0, response => response.destroy(), /^provider-unavailable: The retry timeout of/],
    ['a dropped stream', 0, response => response.write('{', () => response.destroy()), /^provider-unavailable: The retry timeout of/],
    ['an invalid key', 0, respondWithStatus(401), /^turn-failed: AI_APICallError/],
  ]
  const goals = await start(t)
  for (const [name, maxRetries, respond, expected] of cases) {
    handleRequest = respond
    const session = goals.session(name)
    await session.create('Ship it')
    const turn = () => generateText({ model, prompt: 'Go', maxRetries })
    await session.run(turn, { retryForMs: 5 }).catch(error => assert.equal(error.statusCode, 401))
    const { code, message } = (await session.get()).blockedReason
    assert.match(`${code}: ${message}`, expected, name)
  }
})

test('the official MCP client lists and calls the tools', async t => {
  const db = newDb()
  const session = (await start(t, { db })).session('s')
  const goal = await session.create('Ship é')
  await session.startRound()
  const client = new Client({ name: 'test', version: '1' })
  await client.connect(new StdioClientTransport({ command: binary, args: ['mcp', '--session', 's', '--db', db] }))
  t.after(() => client.close())
  assert.equal(client.getServerVersion().name, 'goal-sidecar')
  const { tools } = await client.listTools()
  for (const tool of tools) {
    assert.equal(tool._meta['anthropic/alwaysLoad'], true)
    assert.match(tool.description, /goal-sidecar server, never a built-in tool/)
  }
  assert.deepEqual([tools.map(tool => tool.name), tools[1].inputSchema.properties.action.enum].flat(), [
    'get_goal',
    'update_goal',
    'progress',
    'wait',
    'ask',
    'complete',
    'blocked',
  ])
  assert.match((await client.callTool({ name: 'get_goal' })).content[0].text, /Ship é/)
  const update = action => client.callTool({ name: 'update_goal', arguments: { goal_id: goal.id, revision: 1, action } })
  assert((await update('pause')).isError)
  assert(!(await update('complete')).isError)
  assert.equal((await session.get()).phase, 'complete')
})

const serializeUpstreamFields = ({ id, revision, objective, phase, maxGoalRounds, blockedReason, roundsStarted, createdAt, updatedAt }) =>
  JSON.stringify([id, revision, objective, phase, maxGoalRounds, blockedReason, roundsStarted, createdAt, updatedAt])
const findLogFile = dir =>
  join(
    dir,
    readdirSync(dir, { recursive: true }).find(name => /session\.jsonl/.test(name)),
  )

async function writeUpstreamLog(dir, compression) {
  const upstream = spawnClient(process.execPath, reference, '--db', dir, '--compression', compression)
  let goal
  const block = { operation: 'block', reason: { code: 'no-key', message: 'No key' } }
  const create = { operation: 'create', objective: 'Ship 发布', maxGoalRounds: 3 }
  for (const params of [create, 0, { operation: 'clear' }, create, 0, { operation: 'edit', objective: 'More' }, 0, block]) {
    goal = (await upstream.call(params ? 'goals.mutate' : 'goals.startRound', { session: 'chat', ref: goal, ...params })).result.goal
  }
  await upstream.kill()
  return goal
}

for (const compression of ['none', 'zstd']) {
  test(`a log that dsh-goal wrote imports to the same state: ${compression}`, async t => {
    const [dir, db] = [newDir(), newDb()]
    const expected = await writeUpstreamLog(dir, compression)
    assert.equal(findLogFile(dir).endsWith('.zstd'), compression === 'zstd')
    command(db, 'import', findLogFile(dir))
    assert.equal(serializeUpstreamFields(await (await start(t, { db })).session('chat').get()), serializeUpstreamFields(expected))
  })
}

test('dsh-goal folds, and its store loads, a session that used every feature', async t => {
  const db = newDb()
  command(db, 'import', join(root, 'tests/testdata/format-1.jsonl'))
  const sidecarGoal = await (await start(t, { db })).session('release').get()
  const exported = command(db, 'export', 'release', '--format', 'dsh')
  const [, ...events] = exported.trim().split('\n').map(JSON.parse)
  const folded = foldGoal(events)
  assert.equal(serializeUpstreamFields({ ...folded, ...folded.goal }), serializeUpstreamFields(sidecarGoal))

  const dir = newDir()
  await writeUpstreamLog(dir, 'none')
  const notice = spawnSync(binary, ['--db', db, 'export', 'release', '--format', 'dsh']).stderr
  const file = join(dir, /Put the file at (\S+)/.exec(notice)[1])
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, exported)
  const upstream = spawnClient(process.execPath, reference, '--db', dir)
  t.after(() => upstream.kill())
  assert.equal(
    serializeUpstreamFields((await upstream.call('goals.get', { session: 'release' })).result.goal),
    serializeUpstreamFields(sidecarGoal),
  )
})

test('a page in Chromium connects with the token from a listed origin, and not otherwise', async t => {
  const pages = createServer((request, response) => {
    const script = /^\/[\w.-]+\.js$/.test(request.url)
    response.setHeader('Content-Type', script ? 'text/javascript' : 'text/html')
    response.end(script ? readFileSync(join(root, 'clients/ts/dist', request.url)) : '<title>Goals</title>')
  }).listen(0, '127.0.0.1')
  await once(pages, 'listening')
  t.after(() => pages.close())
  const allowedOrigin = `http://127.0.0.1:${pages.address().port}`
  const db = newDb()
  const { url } = await listen(t, db, 'ws://127.0.0.1:0', '--allow-origin', allowedOrigin)

  const executablePath = execFileSync('sh', ['-c', 'command -v chromium || command -v chromium-browser || command -v google-chrome'], {
    encoding: 'utf8',
  })
  const browser = await chromium.launch({ executablePath: executablePath.trim(), args: ['--disable-quic'] })
  t.after(() => browser.close())
  const page = await browser.newPage()
  await page.exposeFunction('createFromCli', () => command(db, 'create', 's', 'From a terminal 发布'))
  const getFirstChange = async (origin, token) => {
    await page.goto(origin)
    return page.evaluate(
      async ({ url, token }) => {
        const goals = await (await import('/browser.js')).GoalSidecar.connect(url, { token })
        const watch = await goals.session('s').watch()
        await globalThis.createFromCli()
        for await (const change of watch) return [change.type, change.goal.objective]
      },
      { url, token },
    )
  }
  await assert.rejects(getFirstChange(allowedOrigin, undefined), /could not connect/)
  await assert.rejects(getFirstChange(allowedOrigin, 'wrong'), /could not connect/)
  await assert.rejects(getFirstChange(allowedOrigin.replace('127.0.0.1', 'localhost'), token), /could not connect/)
  assert.deepEqual(await getFirstChange(allowedOrigin, token), ['changed', 'From a terminal 发布'])
})
