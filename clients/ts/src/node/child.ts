import { spawn } from 'node:child_process'
import type { Socket } from 'node:net'
import type { ClientOptions } from '../connection.js'
import { checkOptions } from '../errors.js'
import type { Channel, Dial, Receiver } from '../link.js'
import { findBinary } from './binary.js'
import { createLineWriter, readLines } from './lines.js'

export interface SpawnOptions extends ClientOptions {
  /** An SQLite file or a postgres:// URL. The default is $GOAL_SIDECAR_DB, then a file in the user's state directory. */
  db?: string | undefined
  defaultMaxGoalRounds?: number | undefined
  /** The path of the binary. */
  binary?: string | undefined
  /** The command to run instead of the binary, such as ['ssh', 'host', 'goal-sidecar']. Flags are appended to it. */
  command?: readonly string[] | undefined
  /** Added to the child's environment. */
  env?: Record<string, string | undefined> | undefined
}

const knownOptions = ['db', 'defaultMaxGoalRounds', 'binary', 'command', 'env', 'signal', 'startTimeoutMs', 'onListenerError']
const stderrTailLength = 4096
const termAfterMs = 2000
const killAfterMs = 6000
/**
 * The timeout between the child's exit and the end of its stdout, in either order. The wait is bounded
 * because a grandchild may keep the pipes open, and a child may close them and keep running.
 */
const exitGraceMs = 250

/** Captures the command, working directory and environment now, so that a respawn opens the same database. */
export function createChildDialer(options: SpawnOptions): Dial {
  checkOptions('spawn', options, knownOptions)
  if (options.command !== undefined && !(Array.isArray(options.command) && options.command.length > 0)) {
    throw new TypeError('command must be an array: the program, then its arguments')
  }
  const cwd = process.cwd()
  const env = { ...process.env, ...options.env }
  const argv = [...(options.command ?? [findBinary(options.binary, env)])]
  // Other users can read a process's arguments, and a URL may contain a password.
  if (options.db?.includes('://') && !options.command) env.GOAL_SIDECAR_DB = options.db
  else if (options.db !== undefined) argv.push('--db', options.db)
  if (options.defaultMaxGoalRounds !== undefined) argv.push('--default-max-goal-rounds', String(options.defaultMaxGoalRounds))
  return receiver => startChild(argv, { cwd, env }, receiver)
}

function startChild([program = '', ...args]: string[], spawnOptions: { cwd: string; env: NodeJS.ProcessEnv }, receiver: Receiver): Channel {
  // A detached child does not get the terminal's Ctrl-C, so its host can still pause a goal. It exits when its input closes.
  const child = spawn(program, args, { ...spawnOptions, detached: true, windowsHide: true })
  let closing = false
  let stderr = ''
  let cause = 'goal-sidecar closed its output'
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(-stderrTailLength)
  })
  const pipes = [child.stdin, child.stdout, child.stderr] as Socket[]
  for (const pipe of pipes) {
    // A broken pipe means that the child has exited, and the child's own events report a more specific cause.
    pipe.on('error', () => {})
    pipe.unref()
  }
  readLines(child.stdout, receiver)
  const writer = createLineWriter(child.stdin)

  const ended = new Promise<void>(resolve => {
    let timer: NodeJS.Timeout | undefined
    const finish = (): void => {
      clearTimeout(timer)
      child.kill('SIGKILL')
      for (const pipe of pipes) pipe.destroy()
      receiver.onClose(cause, stderr.trim())
      resolve()
    }
    const finishAfterGrace = (): void => {
      timer ??= setTimeout(finish, exitGraceMs)
    }
    child.on('error', error => {
      cause = `could not start ${program}: ${error.message}`
      finish()
    })
    child.on('exit', (code, signal) => {
      cause = signal ? `goal-sidecar was killed by ${signal}` : `goal-sidecar exited with status ${code}`
      finishAfterGrace()
    })
    child.stdout.on('end', finishAfterGrace)
    child.on('close', finish)
  })

  return {
    pid: child.pid,
    send: writer.send,
    keepHostAlive: keep => (keep || closing ? child.ref() : child.unref()),
    close() {
      closing = true
      child.ref()
      writer.end()
      const timers = [setTimeout(() => child.kill('SIGTERM'), termAfterMs), setTimeout(() => child.kill('SIGKILL'), killAfterMs)]
      return ended.finally(() => timers.forEach(clearTimeout))
    },
  }
}
