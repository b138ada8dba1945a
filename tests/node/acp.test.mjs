// `goal-sidecar acp` between an editor and a scripted agent, both on the official SDK.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { describe, test } from 'node:test'
import { startEditor } from './acp-editor.mjs'
import { binary, command, newDb, newDir, root } from './support.mjs'

const complete = { goal: 'complete', evidence: 'Done' }
const hang = [{ calls: 1 }, { message: 'hanging' }, { hang: true }]

/** Starts an editor whose agent is the scripted agent, installed under each real agent's command name, and runs `rounds`. */
async function setUp(
  t,
  rounds,
  {
    like = 'claude',
    reportsLike = like,
    flags = [],
    args = ['acp', '--agent', like, ...flags],
    db = newDb(),
    script: extra,
    ...options
  } = {},
) {
  const dir = newDir()
  const log = join(dir, 'agent.log')
  const launcher = `#!/bin/sh\nexec "${process.execPath}" "${join(root, 'tests/node/agent.mjs')}"\n`
  writeFileSync(join(dir, 'gemini'), launcher, { mode: 0o755 })
  for (const name of ['claude-agent-acp', 'opencode']) symlinkSync('gemini', join(dir, name))
  const script = JSON.stringify({ rounds, like: reportsLike, log, ...extra })
  const env = {
    ...process.env,
    PATH: dir + delimiter + process.env.PATH,
    TMPDIR: dir,
    XDG_CACHE_HOME: dir,
    GOAL_SIDECAR_DB: db,
    SCRIPTED_AGENT: script,
  }
  const editor = await startEditor(binary, args, { env, ...options })
  t.after(() => editor.close())
  const getSessionName = chat => `${like}:${chat.sessionId}`
  return {
    editor,
    dir,
    db,
    getSessionName,
    getGoal: chat => JSON.parse(command(db, 'show', getSessionName(chat), '--json')).goal,
    readLog: key =>
      readFileSync(log, 'utf8')
        .trim()
        .split('\n')
        .flatMap(line => JSON.parse(line)[key] ?? []),
  }
}

describe('proxy', { concurrency: 3 }, () => {
  test('runs the rounds inside one prompt, with the limits and the verifier of its command line', async t => {
    const flags = [
      '--tokens',
      '50k',
      '--max-rounds',
      '9',
      '--verify-on-claim',
      '--verify',
      'test -e tried || { touch tried; echo not yet; exit 1; }',
    ]
    const waitStep = { goal: 'wait', note: 'the build', seconds: 1 }
    const { editor, dir, db, getGoal, readLog } = await setUp(
      t,
      [
        [{ calls: 1 }, waitStep],
        [{ calls: 2 }, complete],
      ],
      { flags },
    )
    const chat = await editor.open(dir)
    assert.equal(await chat.send('/goal Ship it', { type: 'resource_link', name: 'a', uri: 'file:///a' }), 'end_turn')
    assert.match(
      chat.getText(),
      /created.*Round 1 of 9.*Waiting.*the build.*Round 2.*Checking.*rejected.*not yet.*Round 3.*Checking.*is complete/s,
    )
    assert.match(command(db, 'transcript'), /^Round 1\n.*prompt.*tool.*action: wait.*Round 2\n.*check.*not yet.*Round 3\n.*check passed/s)
    const { phase, objective, budget, usage } = getGoal(chat)
    assert.deepEqual([phase, objective, budget.tokens], ['complete', 'Ship it file:///a', 50000])
    assert.deepEqual([usage.tokens, usage.costMicros], [5000, 50000])
    assert.match(readLog('text')[2], /not yet/)
    assert.equal(readFileSync(join(dir, 'tried'), 'utf8'), '')
    assert.equal(chat.getUpdates('available_commands_update')[0].availableCommands[0].name, 'goal')
  })

  test('stops for its deadline, and resumes only in the directory of the goal', async t => {
    const rounds = [[{ calls: 1 }, { goal: 'progress', note: 'Refunds are next.' }, { goal: 'wait', note: 'CI', seconds: 7200 }]]
    const { editor, dir, db, getGoal, getSessionName } = await setUp(t, rounds, { flags: ['--deadline', '1h'] })
    const chat = await editor.open(dir)
    await chat.send('/goal Ship it')
    const { blockedReason, directory, wait } = getGoal(chat)
    assert.deepEqual([blockedReason.code, directory, wait.reason], ['deadline', realpathSync(dir), 'CI'])
    assert.match(blockedReason.message, /Refunds are next/)

    const otherChat = await editor.open(newDir())
    command(db, 'fork', getSessionName(chat), getSessionName(otherChat))
    await otherChat.send('/goal resume')
    assert.match(otherChat.getText(), /the goal's directory is/i)
    assert.equal(getGoal(otherChat).phase, 'blocked')
  })

  test('pauses and charges on stop, and accepts an immediate resume', async t => {
    const { editor, dir, getGoal } = await setUp(t, [hang, hang, [{ calls: 1 }, complete]])
    const chat = await editor.open(dir)
    const first = chat.send('/goal Ship it')
    await chat.waitForText(/hanging/)
    await chat.stop()
    assert.equal(await first, 'cancelled')
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).usage.tokens], ['paused', 1000])
    const second = chat.send('/goal resume')
    await chat.waitForText(/hanging.*hanging/s)
    await chat.stop()
    assert.deepEqual(await Promise.all([second, chat.send('/goal resume')]), ['cancelled', 'end_turn'])
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).usage.tokens], ['complete', 3000])
  })

  test('handles status, feedback and pause during a run, independently of another conversation', async t => {
    const { editor, dir, getGoal, getSessionName, db } = await setUp(t, [hang, [complete]])
    const [chat, other] = [await editor.open(dir), await editor.open(dir)]
    const [running, otherRunning] = [chat.send('/goal Ship it'), other.send('/goal Test it')]
    await Promise.all([chat.waitForText(/hanging/), other.waitForText(/hanging/)])
    assert.equal(await chat.send('/goal'), 'end_turn')
    assert.ok(chat.getText().includes(`Session: ${getSessionName(chat)}`))
    await chat.send('Use tabs')
    await chat.send('/compact')
    assert.match(chat.getText(), /Not done: the agent is working/)
    assert.deepEqual(await Promise.all([chat.send('/goal pause'), running]), ['end_turn', 'end_turn'])
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).feedback, getGoal(other).phase], ['paused', 'Use tabs', 'active'])
    await chat.send('/goal resume')
    assert.deepEqual([getGoal(chat).phase, getGoal(other).phase], ['complete', 'active'])
    command(db, 'pause', getSessionName(other))
    assert.equal(await otherRunning, 'end_turn')
    assert.match(other.getText(), /The goal is paused/)
  })

  test("serializes the turns of opencode's conversations in one directory, since they share an MCP server", async t => {
    const { editor, dir, getGoal, readLog } = await setUp(t, [[{ message: 'asking' }, { tool: 'write', permission: true }, complete]], {
      like: 'opencode',
      onPermission: () => other.waitForText(/Waiting for the turn of another/).then(() => 'allow_once'),
    })
    const [chat, other] = [await editor.open(dir), await editor.open(dir)]
    const running = chat.send('/goal Ship it')
    await chat.waitForText(/asking/)
    await Promise.all([other.send('/goal Test it'), running])
    const [first, second] = readLog('params').map(params => params.mcpServers)
    assert.deepEqual(first, second)
    assert.deepEqual([getGoal(chat).phase, getGoal(other).phase], ['complete', 'complete'])
  })

  test('leaves the goal of a reloaded conversation disarmed, and charges a user turn that cannot complete it', async t => {
    const before = await setUp(t, [hang])
    const old = await before.editor.open(before.dir)
    const rejection = assert.rejects(old.send('/goal Ship it'))
    await old.waitForText(/hanging/)
    before.editor.child.kill('SIGKILL')
    await rejection

    const { editor, getGoal, readLog } = await setUp(t, [[{ calls: 2 }, complete]], { db: before.db })
    const chat = await editor.load(before.dir, old.sessionId)
    await chat.waitForText(/Objective: Ship it\nPhase: active\nNow: no one driving/)
    const { id, revision, usage } = getGoal(chat)
    const text = `What about goal_id "${id}", revision ${revision}?`
    assert.equal(await chat.send(text), 'end_turn')
    await chat.send('/goal')
    assert.deepEqual(readLog('text'), [text])
    assert.match(readLog('toolResult')[0], /this conversation/)
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).roundsStarted, getGoal(chat).usage.tokens], ['active', 1, usage.tokens + 2000])
    await chat.send('/goal resume')
    assert.equal(getGoal(chat).phase, 'complete')
  })

  test('charges a user turn even if the budget cannot be enforced for the agent', async t => {
    const { editor, dir, db, getGoal, getSessionName } = await setUp(t, [[{ calls: 2 }]], { like: 'gemini' })
    const chat = await editor.open(dir)
    command(db, 'create', getSessionName(chat), 'Ship it', '--cost', '5')
    await chat.send('/goal')
    await chat.send('What is left?')
    await chat.send('/goal')
    assert.equal(getGoal(chat).usage.tokens, 2000)
  })

  test('does not charge a reloaded conversation again for its history', async t => {
    const before = await setUp(t, [[{ calls: 2 }, { goal: 'ask', note: 'Which port?' }]])
    const old = await before.editor.open(before.dir)
    await old.send('/goal Ship it')
    await before.editor.close()
    // The scripted agent's counter restarts at 0. As opencode it reports one total, so three calls look like the earlier two and one more.
    const { editor, dir, getGoal } = await setUp(t, [[{ calls: 3 }]], { db: before.db, reportsLike: 'opencode' })
    const chat = await editor.load(dir, old.sessionId)
    await chat.send('/compact')
    await chat.send('/goal')
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).usage.costMicros], ['blocked', 30000])
  })

  test('treats a plain message as the input that a blocked goal needs, and charges nothing outside the goal', async t => {
    const askStep = { goal: 'ask', note: 'Which ``` port?' }
    const { editor, dir, getGoal, readLog } = await setUp(t, [[{ calls: 1 }, askStep], [{ calls: 1 }, complete], [{ calls: 5 }]])
    const chat = await editor.open(dir)
    await chat.send('This is round 3')
    await chat.send('/goal Ship it')
    assert.match(chat.getText(), /``````text\nThe goal needs an answer.*Which ``` port\?/s)
    await chat.send('Port 8080')
    assert.match(readLog('text')[2], /Port 8080/)
    await chat.send('This is round 3')
    await chat.send('/goal')
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).usage.tokens, getGoal(chat).usage.costMicros], ['complete', 2000, 20000])
  })

  test('applies --allow only in rounds, and forwards other permission requests to the editor', async t => {
    const tools = [
      { tool: 'write', kind: 'edit', permission: true },
      { tool: 'remove', kind: 'delete', permission: true },
    ]
    const { editor, dir, getGoal, readLog } = await setUp(t, [tools, [complete]], { flags: ['--allow', 'edit'] })
    const chat = await editor.open(dir)
    await chat.send('/goal Ship it')
    await chat.send('Hello')
    assert.deepEqual(editor.permissionTitles, ['remove', 'write', 'remove'])
    assert.deepEqual(readLog('permission'), ['allow_once', 'reject_once', 'reject_once', 'reject_once'])
    assert.equal(getGoal(chat).phase, 'complete')
  })

  test('continues a round that a denial ended, and lists the denial', async t => {
    const script = { stopReasonOnDenial: 'cancelled', afterDenial: [complete] }
    const { editor, dir, getGoal } = await setUp(t, [[{ tool: 'download', kind: 'fetch', permission: true }]], { script })
    const chat = await editor.open(dir)
    await chat.send('/goal Ship it')
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).roundsStarted], ['complete', 1])
    assert.match(chat.getText(), /- "download" \(fetch\)\nTo allow that, add fetch to --allow\./)
  })

  test("gates the agent's mode in rounds, and keeps the user's mode in other turns", async t => {
    const { editor, dir, readLog } = await setUp(t, [[complete]], { flags: ['--allow', 'edit'], script: { mode: 'default' } })
    const chat = await editor.open(dir)
    await editor.agent.request('session/set_mode', { sessionId: chat.sessionId, modeId: 'auto' })
    for (const text of ['/goal Ship it', 'Hello goal_id "g", revision 1']) await chat.send(text)
    assert.deepEqual(readLog('promptMode'), ['default', 'auto'])
  })

  test('cancels a pending permission request when its round is paused', async t => {
    const onPermission = () => new Promise(() => {})
    const { editor, dir, readLog } = await setUp(t, [[{ tool: 'write', permission: true }]], { onPermission })
    const chat = await editor.open(dir)
    const running = chat.send('/goal Ship it')
    await editor.waitUntil(() => editor.permissionTitles.length)
    await Promise.all([chat.send('/goal pause'), running])
    assert.deepEqual(readLog('permission'), ['cancelled'])
  })

  test('pauses when the editor cancels its request', async t => {
    const { editor, dir, getGoal } = await setUp(t, [hang])
    const chat = await editor.open(dir)
    const cancel = new AbortController()
    const params = { sessionId: chat.sessionId, prompt: [{ type: 'text', text: '/goal Ship it' }] }
    const running = editor.agent.request('session/prompt', params, { cancellationSignal: cancel.signal })
    await chat.waitForText(/hanging/)
    cancel.abort()
    assert.equal((await running).stopReason, 'cancelled')
    assert.equal(getGoal(chat).phase, 'paused')
  })

  test('pauses before it forwards session/close', async t => {
    const { editor, dir, getGoal } = await setUp(t, [hang])
    const chat = await editor.open(dir)
    const running = chat.send('/goal Ship it')
    await chat.waitForText(/hanging/)
    // The scripted agent does not implement this method, so the error shows that the request was forwarded.
    await assert.rejects(editor.agent.request('session/close', { sessionId: chat.sessionId }), /not found/i)
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).usage.tokens, await running], ['paused', 1000, 'cancelled'])
  })

  test('pauses and charges when the editor closes', async t => {
    const { editor, dir, getGoal } = await setUp(t, [hang])
    const chat = await editor.open(dir)
    chat.send('/goal Ship it').catch(() => {})
    await chat.waitForText(/hanging/)
    assert.equal(await editor.close(), 0)
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).usage.tokens], ['paused', 1000])
  })

  test('returns an error to the editor and exits when the agent exits while no goal runs', async t => {
    const { editor, dir } = await setUp(t, [[{ exit: 7 }]])
    const chat = await editor.open(dir)
    await assert.rejects(chat.send('Hello'), /exit status 7/)
    assert.equal(await editor.exited, 1)
  })

  test('blocks an externally created goal whose budget it cannot measure, or whose claims it cannot verify', async t => {
    const { editor, dir, db, getSessionName, getGoal } = await setUp(t, [[complete]], { like: 'gemini' })
    const [withCostBudget, verified] = [await editor.open(dir), await editor.open(dir)]
    command(db, 'create', getSessionName(withCostBudget), 'Ship', '--cost', '5')
    await withCostBudget.send('/goal resume')
    assert.deepEqual([getGoal(withCostBudget).blockedReason.code, getGoal(withCostBudget).usage.tokens], ['unmetered', 0])
    const params = { session: getSessionName(verified), operation: 'create', objective: 'Ship', completion: 'verified' }
    execFileSync(binary, ['--db', db], { input: `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'goals.mutate', params })}\n` })
    await verified.send('/goal resume')
    assert.deepEqual([getGoal(verified).blockedReason.code, getGoal(verified).roundsStarted], ['needs-verifier', 0])
  })

  test('serves the goal extension to an editor that supports it', async t => {
    const clientCapabilities = { _meta: { jetbrains: { air: { version: 1 } } } }
    const { editor, dir, getGoal } = await setUp(t, [hang, [{ calls: 1 }]], { clientCapabilities, flags: ['--max-rounds', '2'] })
    assert.deepEqual(editor.initialized._meta.jetbrains.air.goal.actions, ['set', 'pause', 'resume', 'clear'])
    const chat = await editor.open(dir)
    const controlGoal = (action, objective) => editor.agent.request('_session/goal', { sessionId: chat.sessionId, action, objective })
    const getSnapshot = () => chat.getUpdates('session_info_update').at(-1)?._meta.jetbrains.air.goal
    await assert.rejects(controlGoal('pause'), /has no goal/)
    assert.deepEqual(await controlGoal('set', 'pause'), {})
    await chat.waitForText(/hanging/)
    assert.deepEqual([getSnapshot().objective, getSnapshot().status], ['pause', 'active'])
    await assert.rejects(controlGoal('complete'), /not one of/)
    await controlGoal('pause')
    await controlGoal('set', 'Ship')
    await editor.waitUntil(() => getSnapshot().status === 'limited')
    assert.deepEqual([getSnapshot().objective, getSnapshot().tokensUsed], ['Ship', 2000])
    await controlGoal('clear')
    await editor.waitUntil(() => getSnapshot() === null)
    assert.equal(getGoal(chat), null)
  })

  test('starts with the settings in the docs', async t => {
    const page = readFileSync(join(root, 'docs/editors.md'), 'utf8')
    const [zed] = Object.values(JSON.parse(page.match(/```json\n(.*?)```/s)[1]).agent_servers)
    assert.deepEqual(JSON.parse(`[${page.match(/default = \{(.*?)\}/)[1]}]`), [zed.command, ...zed.args])
    const { editor, dir, getGoal } = await setUp(t, [[{ calls: 1 }, complete]], { args: zed.args })
    writeFileSync(join(dir, 'make'), '#!/bin/sh\ntest "$1" = test\n', { mode: 0o755 })
    const chat = await editor.open(dir)
    await chat.send('/goal Ship it')
    assert.deepEqual([getGoal(chat).phase, getGoal(chat).completion, getGoal(chat).budget.costMicros], ['complete', 'verified', 20_000_000])
  })
})
