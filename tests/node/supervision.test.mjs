// How `run` and `acp` recover from an agent's failures, with real processes. The supervisor's Go tests cover the long waits.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { describe, test } from 'node:test'
import { setTimeout } from 'node:timers/promises'
import { startEditor } from './acp-editor.mjs'
import { binary, command, newDb, newDir, root } from './support.mjs'

const complete = [{ message: 'Finishing' }, { goal: 'complete', evidence: 'Done' }]
const progress = [{ goal: 'progress', note: 'The lexer is done.' }]
const failWith = message => [{ respond: { error: { code: -32603, message: `Internal error: ${message}` } } }]
const overflow = failWith("400 the input exceeds the model's context window")
const quota = failWith('quota exhausted, retry in 2 hours 10 minutes')

/** Installs the faulty agent as `faulty` with `script`, and as Codex with `fallbackScript`. */
function setUp(t, script, fallbackScript = script) {
  const [directory, db] = [newDir(), newDb()]
  for (const [name, content] of Object.entries({ faulty: script, 'codex-acp': fallbackScript })) {
    const path = join(directory, name)
    writeFileSync(`${path}.json`, JSON.stringify({ ...content, log: `${path}.log` }))
    writeFileSync(path, `#!/bin/sh\nexec "${process.execPath}" "${join(root, 'tests/node/faulty-agent.mjs')}" "${path}.json"\n`, {
      mode: 0o755,
    })
  }
  const env = { ...process.env, PATH: directory + delimiter + process.env.PATH, GOAL_SIDECAR_DB: db }
  const showSession = session => JSON.parse(command(db, 'show', session, '--json'))
  const readLog = (name = 'faulty') =>
    readFileSync(join(directory, `${name}.log`), 'utf8')
      .trim()
      .split('\n')
      .map(line => JSON.parse(line))

  async function openChat(flags, options) {
    const editor = await startEditor(binary, ['acp', ...flags, '--', 'faulty'], { env, ...options })
    t.after(() => editor.close())
    const chat = await editor.open(directory)
    return { editor, chat, getStatus: () => showSession(`faulty:${chat.sessionId}`) }
  }

  // Each starter returns { finished, getOutput, getStatus }.
  const starters = {
    run(flags, args = ['Ship it', ...flags, '--', 'faulty']) {
      const child = spawn(binary, ['run', 's', ...args], { env, cwd: directory })
      t.after(() => child.kill())
      let output = ''
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', chunk => {
          output += chunk
        })
      }
      return { finished: once(child, 'close'), getOutput: () => output, getStatus: () => showSession('s') }
    },
    async acp(flags) {
      const { chat, getStatus } = await openChat(flags)
      return { finished: chat.send('/goal Ship it').catch(() => {}), getOutput: chat.getText, getStatus }
    },
  }

  return {
    directory,
    db,
    readLog,
    openChat,
    starters,
    listRequests: name =>
      readLog(name)
        .map(({ method, params }) => params?.value ?? method.replace('session/', ''))
        .join(' '),
    async runGoal(subcommand, ...flags) {
      const job = await starters[subcommand](flags)
      await job.finished
      return { goal: job.getStatus().goal, output: job.getOutput() }
    },
  }
}

function assertComplete({ goal, output }, roundCount) {
  assert.deepEqual([goal.phase, goal.roundsStarted], ['complete', roundCount], output)
}

for (const subcommand of ['run', 'acp']) {
  describe(subcommand, { concurrency: 4 }, () => {
    test('continues from the notes in a new conversation when the context is full', async t => {
      const { runGoal, listRequests, readLog } = setUp(t, { prompts: [progress, overflow, complete] })
      const outcome = await runGoal(subcommand)
      assertComplete(outcome, 2)
      assert.equal(listRequests(), 'initialize new prompt prompt initialize new prompt')
      assert.match(readLog().at(-1).params.prompt[0].text, /Ship it.*The lexer is done/s)
      assert.match(outcome.output, /context window.*Finishing/s)
    })

    test('retries an outage that is reported as empty turns, in the same round', async t => {
      const emptyTurn = [{ respond: { result: { stopReason: 'end_turn' } } }]
      assertComplete(await setUp(t, { prompts: [progress, emptyTurn, emptyTurn, complete] }).runGoal(subcommand), 2)
    })

    test('schedules one retry for a reset that is stated as a duration', async t => {
      const { starters, listRequests } = setUp(t, { prompts: [quota] })
      const job = await starters[subcommand]([])
      while (!/quota exhausted/.test(job.getOutput()) || job.getStatus().driver.state !== 'retrying') await setTimeout(100)
      const { since, until } = job.getStatus().driver
      assert.equal(Math.round((until - since) / 60_000), 130)
      assert.equal(listRequests(), 'initialize new prompt')
    })

    test('restarts a silent agent that ignores a cancellation, and retries the round', async t => {
      const { runGoal, listRequests } = setUp(t, { prompts: [[{ hang: true }], complete] })
      const outcome = await runGoal(subcommand, '--silence-timeout', '4s')
      assertComplete(outcome, 1)
      assert.equal(listRequests(), 'initialize new prompt initialize load prompt')
      assert.match(outcome.output, /sent nothing for/)
      assert.doesNotMatch(outcome.output, /Replayed history/)
    })

    test('restarts an agent whose inner process has died, or whose output is an endless line', async t => {
      const prompts = [failWith('The Claude Agent process exited unexpectedly.'), [{ endlessLine: true }], complete]
      const { runGoal, listRequests } = setUp(t, { prompts })
      const outcome = await runGoal(subcommand)
      assertComplete(outcome, 1)
      assert.equal(listRequests(), 'initialize new prompt initialize load prompt initialize load prompt')
      assert.match(outcome.output, /line that does not end/)
    })

    test('reads messages that follow terminal escapes, and starts each round in a new conversation with --fresh-context', async t => {
      const { runGoal, readLog } = setUp(t, { prompts: [progress, complete], stdoutPrefix: '\x1b]0;{title}\x07\x1b[?25l' })
      assertComplete(await runGoal(subcommand, '--fresh-context'), 2)
      const prompts = readLog().filter(({ method }) => method === 'session/prompt')
      assert.equal(new Set(prompts.map(({ params }) => params.sessionId)).size, 2)
    })

    test('continues on a fallback agent with its own model, on the same budget', async t => {
      const { runGoal, listRequests, readLog } = setUp(t, { prompts: [progress, quota] }, { prompts: [complete] })
      const outcome = await runGoal(subcommand, '--fallback-agent', 'Codex:large')
      assertComplete(outcome, 2)
      assert.match(listRequests('codex-acp'), /initialize new acme\/large prompt$/)
      assert.match(readLog('codex-acp').at(-1).params.prompt[0].text, /The lexer is done/)
      assert.match(outcome.output, /codex \(large\) takes over from faulty.*Finishing/s)
      assert.equal(outcome.goal.usage.tokens, 2000)
    })

    test('sets the model before the effort, and sets both again after a restart', async t => {
      const { runGoal, listRequests } = setUp(t, { prompts: [[{ exit: 1 }], complete] })
      assertComplete(await runGoal(subcommand, '--model', 'LARGE', '--effort', 'max'), 1)
      assert.match(listRequests(), /initialize new acme\/large max prompt initialize load acme\/large max prompt$/)
    })
  })
}

describe('run only', { concurrency: 4 }, () => {
  test('rejects invalid flags before it stores a goal or sends a prompt', async t => {
    const { starters, db, listRequests } = setUp(t, { prompts: [complete] })
    for (const [flags, message] of [
      [['--model', 'huge'], /faulty does not offer the model "huge": choose from acme\/small, acme\/large/],
      [['--effort', 'max'], /does not offer the effort "max": choose from low/],
      [['--fallback-agent', 'codex:huge'], /codex does not offer the model "huge"/],
      [['--fallback-agent', 'nobody'], /expected one of codex/],
      [['--fallback-agent', 'codex', '--fallback-agent', 'codex'], /repeats/],
      [['--silence-timeout', '0s'], /greater than 0/],
    ]) {
      const job = starters.run(flags)
      assert.equal((await job.finished)[0], 2, job.getOutput())
      assert.match(job.getOutput(), message)
    }
    assert.ok(!existsSync(db))
    assert.doesNotMatch(listRequests(), /prompt/)
  })

  test('repeats its flags in the command that continues a blocked goal', async t => {
    const flags = ['--model', 'large', '--effort', 'max', '--silence-timeout', '5m', '--fallback-agent', 'codex', '--fresh-context']
    const { runGoal, starters } = setUp(t, { prompts: [failWith('Credit balance is too low')] })
    const { goal, output } = await runGoal('run', ...flags)
    assert.equal(goal.blockedReason.code, 'provider-rejected')
    assert.match(output, /To go on:\n +goal-sidecar run s\n$/)
    const rerun = starters.run([], [])
    await rerun.finished
    for (const flag of ['--model large', '--effort max', '--silence-timeout 5m', '--fallback-agent codex', '--fresh-context']) {
      assert.ok(rerun.getOutput().includes(flag), rerun.getOutput())
    }
  })
})

describe('acp only', { concurrency: 4 }, () => {
  test("restores each conversation's settings after a restart, and serves the editor after the goal is blocked", async t => {
    const crash = [{ exit: 7 }]
    const { openChat, directory, readLog } = setUp(t, { prompts: [crash, crash, crash, crash, [{ message: 'Still here' }]] })
    const { editor, chat, getStatus } = await openChat([])
    const other = await editor.open(directory)
    await editor.agent.request('session/set_mode', { sessionId: other.sessionId, modeId: 'plan' })
    await chat.send('/goal Ship it')
    assert.equal(getStatus().goal.blockedReason.code, 'agent-crashed')
    assert.match(getStatus().goal.blockedReason.message, /exit status 7/)

    assert.equal(await other.send('Hello'), 'end_turn')
    assert.equal(other.getText(), 'Still here')
    const requests = readLog()
    const afterRestart = requests.slice(requests.findLastIndex(({ method }) => method === 'initialize'))
    assert.deepEqual(
      afterRestart.filter(({ params }) => params.sessionId === other.sessionId).map(({ method, params }) => params.modeId ?? method),
      ['session/load', 'plan', 'session/prompt'],
    )
  })

  test("does not apply an approval of the exited agent's request to the restarted agent's", async t => {
    const prompts = [
      [{ permission: 'ls', wait: false }, { exit: 1 }],
      [{ permission: 'rm' }, ...complete],
    ]
    const { openChat, listRequests } = setUp(t, { prompts })
    const secondRequest = Promise.withResolvers()
    async function onPermission({ toolCall }) {
      if (toolCall.title === 'ls') return secondRequest.promise.then(() => 'allow_once')
      secondRequest.resolve()
      return setTimeout(200, 'reject_once')
    }
    const { chat } = await openChat([], { onPermission })
    await chat.send('/goal Ship it')
    assert.match(listRequests(), /rm: reject_once/)
  })

  test('continues in a new conversation if the agent cannot load, and sends its permission requests to the editor', async t => {
    const { openChat, listRequests } = setUp(t, { prompts: [[{ exit: 1 }], [{ permission: 'make' }, ...complete]], cannotLoad: true })
    const { editor, chat, getStatus } = await openChat([], { onPermission: () => 'allow_once' })
    await chat.send('/goal Ship it')
    assert.equal(getStatus().goal.phase, 'complete')
    assert.deepEqual(editor.permissionTitles, ['make'])
    assert.match(listRequests(), /new prompt make: allow_once$/)
    assert.match(chat.getText(), /could not load this conversation.*Finishing/s)
  })

  test('blocks a goal without a prompt if the agent does not offer --model', async t => {
    const { runGoal, listRequests } = setUp(t, { prompts: [complete] })
    const { goal } = await runGoal('acp', '--model', 'huge')
    assert.match(goal.blockedReason.message, /does not offer the model "huge"/)
    assert.equal(listRequests(), 'initialize new')
  })
})
