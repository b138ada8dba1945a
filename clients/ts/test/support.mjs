import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { devNull, tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

export const root = fileURLToPath(new URL('../../..', import.meta.url))
export const binary = process.env.GOAL_SIDECAR_BIN ?? join(root, 'bin/goal-sidecar')

const scratch = mkdtempSync(join(tmpdir(), 'goal-node-'))
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }))
// Child processes must not read the user's configuration or write to the user's state directory.
Object.assign(process.env, { GOAL_SIDECAR_CONFIG: devNull, XDG_STATE_HOME: scratch })

export const newDir = () => mkdtempSync(join(scratch, 'd'))
export const newDb = () => join(newDir(), 'goals.db')

/** Runs a goal-sidecar subcommand, and returns its stdout. */
export const command = (db, ...args) => execFileSync(binary, [...args, '--db', db], { encoding: 'utf8', stdio: 'pipe' })

export const token = 'a/token+with=marks'

/** Starts a listening server that is killed when the test ends. */
export async function listen(t, db, address, ...args) {
  const server = spawn(binary, ['--db', db, '--listen', address, ...args], { env: { ...process.env, GOAL_SIDECAR_TOKEN: token } })
  t.after(() => server.kill('SIGKILL'))
  const [line] = await once(createInterface({ input: server.stdout }), 'line')
  return { server, url: line.replace('listening on ', '') }
}

/** Starts a client whose session has an armed goal. */
export async function setUpSession(t, options) {
  const db = newDb()
  const goals = await start(t, { db })
  const session = goals.session('s')
  await session.create({ objective: 'Ship it', ...options })
  return { db, goals, session }
}

/** A turn that marks the goal as complete. */
export const completeGoal = ({ goal, tools }) =>
  tools.find(tool => tool.name === 'update_goal').call({ goal_id: goal.id, revision: goal.revision, action: 'complete', evidence: 'Done' })

/** Waits until `signal` aborts, and returns the stop reason. */
export async function waitForStop(signal) {
  if (!signal.aborted) await once(signal, 'abort')
  return signal.reason.reason
}

/** Polls `predicate` until its result is truthy, and returns the result. Use it for states that send no notification. */
export async function waitUntil(predicate) {
  for (;;) {
    const result = await predicate()
    if (result) return result
    await sleep(5)
  }
}

/** Resolves when the session's loop is in standby for `reason`. */
export const waitForStandby = (session, reason) => waitUntil(async () => (await session.driver())?.reason === reason)

/** Spawns a client that closes with the test. It is imported here because the Go tests use this file without building it. */
export async function start(t, options) {
  const { GoalSidecar } = await import('../dist/index.js')
  const goals = await GoalSidecar.spawn({ db: newDb(), ...options })
  t.after(() => goals.close())
  return goals
}
