// Starts the built goal-sidecar on a real agent, with a scripted model and a temporary home, and cleans up after the test.
import assert from 'node:assert/strict'
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync, readlinkSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { connectEditor } from './editor.mjs'
import { makeHome } from './home.mjs'
import { startModel } from './model.mjs'

const binary = join(import.meta.dirname, '../../bin/goal-sidecar')
const defaultTimeoutMs = 180_000

export const agentNames = ['codex', 'claude', 'gemini', 'opencode']

/** Returns the agent that takes over from `agent` in tests that switch agents. */
export const getNextAgent = agent => agentNames[(agentNames.indexOf(agent) + 1) % agentNames.length]

/** Polls `condition`, and returns whether it became true within `timeoutMs`. */
export async function pollUntil(condition, timeoutMs, intervalMs = 50) {
  const deadline = Date.now() + timeoutMs
  while (!(await condition())) {
    if (Date.now() > deadline) return false
    await sleep(intervalMs)
  }
  return true
}

/** Lists the live processes whose working directory or environment refers to `root`. */
function listProcesses(root) {
  return readdirSync('/proc').flatMap(pid => {
    try {
      const belongsToTest = readlinkSync(`/proc/${pid}/cwd`).startsWith(root) || readFileSync(`/proc/${pid}/environ`, 'utf8').includes(root)
      return belongsToTest ? { pid: Number(pid), command: readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ') } : []
    } catch {
      return [] // The entry is not a process, or the process has exited.
    }
  })
}

function killProcesses(root) {
  for (const { pid } of listProcesses(root)) {
    try {
      process.kill(pid, 'SIGKILL')
    } catch (error) {
      if (error.code !== 'ESRCH') throw error
    }
  }
}

/** Summarizes the last calls to `model`, for a failure message. */
function formatCalls(model) {
  const formatCall = ({ time, turn, modelName, step, isAborted }) =>
    `+${time - model.calls[0].time} ms ${turn.kind} ${turn.task ?? turn.round} ${modelName} ${JSON.stringify(step).slice(0, 80)}${isAborted ? ' aborted' : ''}`
  return [`The model had ${model.calls.length} calls. The last were:`, ...model.calls.slice(-12).map(formatCall)].join('\n')
}

/**
 * Returns the fixture of the test `t`. `homeOptions` are those of makeHome.
 *
 * Its start functions return a job, which is a goal that `run` or `acp` is working on:
 *   session              the goal's session
 *   child                the goal-sidecar process
 *   getGoal()
 *   formatReport(text)   appends goal-sidecar's output and the model's last calls to a failure message
 *   waitUntil(condition) fails if the rounds end first
 *   waitForEnd()         waits until the rounds end, and returns the goal. It fails as soon as the option `failIf()` is true.
 *   expectOutcome(name)  also checks that the goal's blocker code or phase is `name`
 *   interrupt()          presses Ctrl-C or the editor's stop button
 *   close()              ends the process as its user would, and checks that no other process is left
 */
export async function setUp(t, behaviour, homeOptions) {
  const model = await startModel(behaviour)
  const { root, work: cwd, env } = makeHome(model.url, homeOptions)
  let output = ''
  const appendOutput = text => (output += text)
  const formatReport = (message = '') => `${message}\n--- goal-sidecar printed:\n${output.slice(-4000)}\n--- ${formatCalls(model)}`
  t.after(async () => {
    await pollUntil(() => {
      killProcesses(root)
      return listProcesses(root).length === 0
    }, 10_000)
    model.close()
    rmSync(root, { recursive: true, force: true, maxRetries: 10 })
    assert.deepEqual(model.errors, [])
  })

  const runCommand = async (...args) => (await promisify(execFile)(binary, args, { cwd, env })).stdout
  const showSession = session => runCommand('show', session, '--json').then(JSON.parse, error => assert.fail(formatReport(error.message)))

  /** Waits until `child` exits, and checks that no other process is left. */
  async function waitForExit(child) {
    const hasExited = await pollUntil(() => child.exitCode !== null || child.signalCode !== null, defaultTimeoutMs)
    assert.ok(hasExited, formatReport('goal-sidecar did not exit.'))
    await pollUntil(() => listProcesses(root).length === 0, 10_000)
    assert.deepEqual(listProcesses(root), [])
  }

  function spawnSidecar(args, stdin) {
    const child = spawn(binary, args, { cwd, env, stdio: [stdin, 'pipe', 'pipe'] })
    child.stderr.on('data', appendOutput)
    return { child, exited: once(child, 'close') }
  }

  /** `ended` is a promise that settles when the rounds end. */
  function createJob(session, ended, controls) {
    let hasEnded = false
    const markEnded = () => (hasEnded = true)
    ended.catch(error => appendOutput(`\n${error.message}\n`)).then(markEnded)
    const job = {
      session,
      ...controls,
      formatReport,
      getGoal: async () => (await showSession(session)).goal,
      async waitUntil(condition, intervalMs) {
        await pollUntil(async () => hasEnded || (await condition()), defaultTimeoutMs, intervalMs)
        assert.ok(await condition(), formatReport(`The rounds ${hasEnded ? 'ended' : 'timed out'} before ${condition}`))
      },
      async waitForEnd({ failIf } = {}) {
        await pollUntil(() => hasEnded || failIf?.(), defaultTimeoutMs)
        assert.ok(hasEnded, formatReport(failIf?.() ? `The rounds continued until ${failIf}` : 'The rounds timed out.'))
        return job.getGoal()
      },
      async expectOutcome(expectedOutcome, options) {
        const goal = await job.waitForEnd(options)
        const outcome = goal.blockedReason?.code ?? goal.phase
        assert.equal(outcome, expectedOutcome, formatReport(`The outcome is ${outcome}, expected ${expectedOutcome}.`))
        if (controls.isRun)
          assert.equal(job.child.exitCode === 0, outcome === 'complete', formatReport(`run exited with ${job.child.exitCode}.`))
        return goal
      },
    }
    return job
  }

  /** Starts `run`. Without `objective`, it continues the session's goal. */
  function startRun(agent, { objective, flags = [], session = 's' }) {
    const { child, exited } = spawnSidecar(['run', session, ...(objective ? [objective] : []), '--agent', agent, ...flags], 'ignore')
    child.stdout.on('data', appendOutput)
    return createJob(session, exited, { isRun: true, child, close: () => waitForExit(child), interrupt: () => child.kill('SIGINT') })
  }

  /** Starts `acp` under the scripted editor. */
  async function startProxy(agent, flags = []) {
    const { child } = spawnSidecar(['acp', '--agent', agent, ...flags], 'pipe')
    const editor = await connectEditor(child, cwd, appendOutput)
    async function close() {
      child.stdin.end()
      await waitForExit(child)
    }
    /** Sends `/goal TEXT` in `chat`, and returns the job. */
    const sendGoalCommand = (chat, text) =>
      createJob(`${agent}:${chat.sessionId}`, chat.prompt(`/goal ${text}`), { child, close, interrupt: chat.cancel })
    return { ...editor, sendGoalCommand, close }
  }

  /** Starts a new goal under `command`, which is `run` or `acp`. */
  async function startGoal(command, agent, objective, flags) {
    if (command === 'run') return startRun(agent, { objective, flags })
    const proxy = await startProxy(agent, flags)
    return proxy.sendGoalCommand(await proxy.openChat(), objective)
  }

  return { model, root, cwd, env, runCommand, showSession, startRun, startProxy, startGoal, formatReport, getOutput: () => output }
}
