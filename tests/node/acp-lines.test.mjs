// How `goal-sidecar acp` transforms each line. The agent is cat, so a line crosses the proxy in both directions, and a test can act as both peers.
import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { createInterface } from 'node:readline'
import { test } from 'node:test'
import { binary, newDb } from './support.mjs'

const runProxy = (args, input = '') => spawnSync(binary, ['acp', '--db', newDb(), ...args], { input, maxBuffer: 1 << 28 })
const encodeLine = message => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`
const encodeUpdate = update => encodeLine({ method: 'session/update', params: { sessionId: 's', update } })

function sendThroughProxy(...lines) {
  const { status, stdout } = runProxy(['--', 'cat'], lines.join(''))
  assert.equal(status, 0)
  return String(stdout).trim().split('\n')
}

test('proxy forwards unrelated lines byte for byte and in order', () => {
  const ids = ['1', '1.50', '"goal-sidecar/1"', 'null', '123456789012345678901234567890', '{"a": 1}']
  const input = Buffer.concat(
    [
      ...ids.map(id => `{ "id":${id} ,"method":"_x/y","params":{"b":1e400,"b":2,"_meta":{"z":"\\ud83d"}}}\r\n{"result":null,"id":${id}}\n`),
      'not JSON\n\n[{"id":1,"method":"session/new"}]\n{"method":7}\n{"method":"session/update"}\n{"method":"session/cancel","params":[]}\n',
      '{"id":2,"method":"session/prompt","params":{"sessionId":"unknown","prompt":[{"type":"text","text":"/goal"}]}}\n{"id":2,"error":{}}\n',
      '{"id":3,"method":"session/request_permission","params":7}\n{"id":3,"result":1}\n',
      Buffer.from([0xff, 0, 0xfe, 10]),
      encodeUpdate({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: 'x'.repeat(20 << 20) } }),
      ...Array.from({ length: 2000 }, (_, n) => encodeUpdate({ sessionUpdate: 'session_info_update', title: `<${n}>` })),
      '{"unfinished":',
    ].map(part => Buffer.from(part)),
  )
  const { status, stdout } = runProxy(['--', 'cat'], input)
  assert.equal(status, 0)
  assert.ok(stdout.equals(input), `got ${stdout.length} bytes of ${input.length}`)
})

test('proxy adds its MCP server to each request that opens a conversation, and preserves other params', () => {
  for (const method of ['session/new', 'session/load', 'session/resume', 'session/fork']) {
    const servers = method === 'session/resume' ? '' : '"mcpServers":[{"name":"existing","type":"http"}],'
    const [sent] = sendThroughProxy(
      `{"id":1.0,"method":"${method}","params":{"sessionId":"s","cwd":"/",${servers}"_meta":{"n":12345678901234567890}}}\n`,
    )
    assert.match(sent, /"id":1\.0,.*"_meta":\{"n":12345678901234567890\}/)
    const names = JSON.parse(sent).params.mcpServers.map(server => server.name)
    assert.deepEqual(names, servers ? ['existing', 'goal-sidecar'] : ['goal-sidecar'])
  }
})

test("proxy replaces the agent's goal metadata and command, and pins the protocol version", () => {
  const _meta = { jetbrains: { air: { version: 1, goal: { fromAgent: true } } } }
  const [request, response, commands, info] = sendThroughProxy(
    encodeLine({ id: 1, method: 'initialize', params: { protocolVersion: 2 } }),
    encodeLine({ id: 1, result: { protocolVersion: 1, _meta } }),
    encodeUpdate({
      sessionUpdate: 'available_commands_update',
      availableCommands: [{ name: 'goal', description: 'from agent' }, { name: 'plan' }],
    }),
    encodeUpdate({ sessionUpdate: 'session_info_update', title: 'Kept', _meta }),
  ).map(text => JSON.parse(text))
  const strippedMeta = { jetbrains: { air: { version: 1 } } }
  assert.equal(request.params.protocolVersion, 1)
  assert.deepEqual(response.result, { protocolVersion: 1, _meta: strippedMeta })
  const [plan, goal, ...more] = commands.params.update.availableCommands
  assert.deepEqual([plan, goal.name, more], [{ name: 'plan' }, 'goal', []])
  assert.notEqual(goal.description, 'from agent')
  assert.deepEqual(info.params.update, { sessionUpdate: 'session_info_update', title: 'Kept', _meta: strippedMeta })
})

test('proxy adds the agent environment variables to terminal/create', () => {
  const existing = { name: 'CI', value: '1' }
  const [sent] = sendThroughProxy(
    encodeLine({ id: 1, method: 'terminal/create', params: { sessionId: 's', command: 'make', env: [existing] } }),
  )
  const [preserved, session, database] = JSON.parse(sent).params.env
  assert.deepEqual([preserved, session], [existing, { name: 'GOAL_SIDECAR_AGENT', value: 'cat:s' }])
  assert.match(`${database.name}=${database.value}`, /^GOAL_SIDECAR_AGENT_DB=\w+$/)
})

test("proxy blanks its own credentials in the editor's terminals", () => {
  const input = encodeLine({ id: 1, method: 'terminal/create', params: { sessionId: 's', command: 'env' } })
  const env = { ...process.env, GOAL_SIDECAR_TOKEN: 'server-token', PGPASSWORD: 'of-the-project' }
  const { stdout } = spawnSync(binary, ['acp', '--db', newDb(), '--', 'cat'], { input, env })
  assert.deepEqual(JSON.parse(String(stdout).split('\n')[0]).params.env.slice(2), [{ name: 'GOAL_SIDECAR_TOKEN', value: '' }])
})

test('proxy approves a goal tool, and forwards a request that only has its title', async t => {
  const child = spawn(binary, ['acp', '--db', newDb(), '--', 'cat'])
  t.after(() => child.stdin.end())
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  async function exchange(message) {
    child.stdin.write(encodeLine(message))
    return JSON.parse((await lines.next()).value)
  }
  const options = ['allow_always', 'allow_once'].map(kind => ({ kind, optionId: kind }))
  const requestPermission = (id, toolCall) =>
    exchange({ id, method: 'session/request_permission', params: { sessionId: 's', toolCall, options } })
  await exchange({ id: 1, method: 'session/load', params: { sessionId: 's', cwd: '/', mcpServers: [] } })
  const toolName = 'mcp__goal-sidecar__update_goal'
  assert.deepEqual((await requestPermission(2, { _meta: { claudeCode: { toolName } } })).result.outcome, {
    outcome: 'selected',
    optionId: 'allow_once',
  })
  assert.equal((await requestPermission(3, { title: toolName })).method, 'session/request_permission')
})

test('proxy rejects an invalid command line without writing to stdout', () => {
  for (const [args, status, message] of [
    [[], 2, /--agent/],
    [['--agent', 'nobody'], 2, /codex/],
    [['--agent', 'codex', '--quota-limit', '120%'], 2, /100%/],
    [['--allow', 'anything', '--', 'cat'], 2, /edit/],
    [['--max-rounds', '0', '--', 'cat'], 2, /rounds/i],
    [['stray', '--', 'cat'], 2, /stray/],
    [['--json', '--', './no-such-agent'], 1, /no-such-agent/],
  ]) {
    const result = runProxy(args)
    assert.deepEqual([result.status, String(result.stdout)], [status, ''], args.join(' '))
    assert.match(String(result.stderr), message)
  }
})
