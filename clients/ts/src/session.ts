import type { Turn } from './callbacks.js'
import { SessionCalls } from './calls.js'
import type { CallOptions, Connection } from './connection.js'
import { ConnectionError } from './errors.js'
import { type RunOptions, type ServeOptions, startRun, startServe } from './run.js'
import type { GoalView, RunResult } from './types.gen.js'

/** One conversation's goal. Wherever a `ref` is required, you can pass the last view that you read. */
export class Session extends SessionCalls {
  readonly #connection: Connection

  /** @internal */
  constructor(connection: Connection, id: string) {
    super(connection, id)
    this.#connection = connection
  }

  /** Runs rounds until the goal is complete or has stopped, and returns the reason. It never resumes the goal. */
  run(turn: Turn, options: RunOptions = {}): Promise<RunResult> {
    return startRun(this.#connection, this, turn, options)
  }

  /** Drives each of the session's goals as it becomes armed, and resolves when it is cancelled. */
  serve(turn: Turn, options: ServeOptions = {}): Promise<void> {
    return startServe(this.#connection, this, turn, options)
  }

  /** Waits until the goal is armed for this client, complete or cleared, and returns it. */
  async waitUntilArmed({ signal }: CallOptions = {}): Promise<GoalView | null> {
    const watch = await this.watch(undefined, { signal })
    try {
      if (!needsResume(watch.goal)) return watch.goal
      for await (const { goal } of watch) if (!needsResume(goal)) return goal
    } finally {
      await watch.close()
    }
    signal?.throwIfAborted()
    throw new ConnectionError('the client is closed')
  }
}

function needsResume(goal: GoalView | null): boolean {
  return goal !== null && goal.activation !== 'armed' && goal.phase !== 'complete'
}
