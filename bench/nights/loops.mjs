// The goal loops under comparison. Each takes a scenario, a temporary home and the model's URL, sets the goal, and returns:
//   getOutcome()             the goal's state once the loop is idle, or undefined while it is running
//   getTokens()              the tokens that the loop has recorded
//   killAndRestart()         sends SIGKILL, and restarts the loop as a user would
//   pauseFromOtherProcess()  pauses the goal from another process
//   stop()
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'

const binary = join(import.meta.dirname, '../../bin/goal-sidecar')
const objective = 'Make the tests pass'

/** Starts a process in its own process group, so that a kill also reaches the program behind a launcher. */
function startProcess(command, args, { work, env }) {
  const child = spawn(command, args, { cwd: work, env, detached: true, stdio: ['pipe', 'pipe', 'ignore'] })
  const exited = once(child, 'exit')
  const hasExited = () => child.exitCode !== null || child.signalCode !== null
  async function kill() {
    if (!hasExited()) process.kill(-child.pid, 'SIGKILL')
    await exited
  }
  return { child, hasExited, kill }
}

async function startAppServer(home) {
  const server = startProcess('codex', ['app-server'], home)
  const pendingCalls = new Map()
  createInterface(server.child.stdout).on('line', line => {
    const message = JSON.parse(line)
    if (message.method === 'turn/started') server.inTurn = true
    if (message.method === 'turn/completed') server.inTurn = false
    if (!message.method) pendingCalls.get(message.id)(message)
  })
  server.call = async (method, params) => {
    const id = pendingCalls.size
    const { result, error } = await new Promise(resolve => {
      pendingCalls.set(id, resolve)
      server.child.stdin.write(`${JSON.stringify({ id, method, params })}\n`)
    })
    if (error) throw new Error(`${method}: ${error.message}`)
    return result
  }
  await server.call('initialize', { clientInfo: { name: 'nights', version: '1' } })
  return server
}

async function startCodexGoals(scenario, home) {
  let server = await startAppServer(home)
  const threadId = (await server.call('thread/start', { cwd: home.work })).thread.id
  await server.call('thread/goal/set', { threadId, objective, tokenBudget: scenario.tokens, origin: 'user' })
  const getGoal = async () => (await server.call('thread/goal/get', { threadId })).goal
  return {
    async getOutcome() {
      if (server.inTurn) return undefined
      const { status } = await getGoal()
      return status === 'active' ? undefined : status
    },
    getTokens: async () => (await getGoal()).tokensUsed,
    async killAndRestart() {
      await server.kill()
      server = await startAppServer(home)
      await server.call('thread/resume', { threadId })
    },
    async pauseFromOtherProcess() {
      const other = await startAppServer(home)
      // With origin 'user', Codex rejects this while another process has the thread.
      await other.call('thread/goal/set', { threadId, status: 'paused' })
      await other.kill()
    },
    stop: () => server.kill(),
  }
}

/** Starts a goal-sidecar loop, which is one process that exits when the goal stops. */
function startSidecarLoop(home, command, args) {
  const runCommand = async (...args) => (await promisify(execFile)(binary, args, { env: home.env })).stdout
  const getGoal = async () => JSON.parse(await runCommand('show', 'night', '--json')).goal
  const startLoopProcess = () => {
    const started = startProcess(command, args, home)
    started.child.stdout.resume()
    return started
  }
  let running = startLoopProcess()
  return {
    async getOutcome() {
      if (!running.hasExited()) return undefined
      const { phase, blockedReason } = await getGoal()
      return blockedReason?.code ?? phase
    },
    getTokens: async () => (await getGoal()).usage.tokens,
    async killAndRestart() {
      await running.kill()
      running = startLoopProcess()
    },
    pauseFromOtherProcess: () => runCommand('pause', 'night'),
    stop: () => running.kill(),
  }
}

function startRunWithCodex({ tokens, verify }, home) {
  const flags = [...(tokens ? ['--tokens', String(tokens)] : []), ...(verify ? ['--verify', verify] : [])]
  return startSidecarLoop(home, binary, ['run', 'night', objective, '--agent', 'codex', ...flags])
}

function startAdapter({ tokens, verify }, home, modelUrl) {
  const env = { ...home.env, OPENAI_BASE_URL: `${modelUrl}/v1`, OPENAI_API_KEY: 'dummy' }
  // The flag lets the linked goal-sidecar package find the framework in this directory.
  const harness = ['--preserve-symlinks', join(import.meta.dirname, 'harness.mjs'), JSON.stringify({ objective, tokens, verify })]
  return startSidecarLoop({ ...home, env }, process.execPath, harness)
}

export const loops = [
  { name: "Codex's own goals", start: startCodexGoals },
  { name: 'run --agent codex', start: startRunWithCodex, isSidecar: true },
  { name: 'OpenAI Agents adapter', start: startAdapter, isSidecar: true },
]
