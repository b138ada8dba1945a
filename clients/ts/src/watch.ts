import { GoalSidecarError } from './errors.js'
import type { GoalChanged, GoalStatus, GoalView, WatchResult } from './types.gen.js'

/** One of the seven operations, or a `status`: a round, a report, an activation, or the state after a reconnect. */
export type Change = ({ type: 'changed' } & GoalChanged) | ({ type: 'status'; operation?: undefined; ref?: undefined } & GoalStatus)

export type Listener = (change: Change) => unknown

const maxUnread = 100_000

/** Changes to one session or to all. Without a listener, iterate over it. It keeps Node alive until it is closed. */
export class Watch implements AsyncIterable<Change>, AsyncDisposable {
  /** The latest view, for a watch on one session. */
  goal: GoalView | null = null
  seq = 0
  /** Resolves when the watch has ended, with the error that ended it, if one did. */
  readonly ended: Promise<Error | undefined>
  readonly #listener: Listener | undefined
  readonly #release: () => Promise<void>
  #markEnded!: (error: Error | undefined) => void
  #started = false
  #open = true
  #unread: Change[] = []
  #waiting: (() => void)[] = []

  /** @internal */
  constructor(
    readonly session: string | undefined,
    listener: Listener | undefined,
    release: () => Promise<void>,
  ) {
    this.#listener = listener
    this.#release = release
    this.ended = new Promise(resolve => {
      this.#markEnded = resolve
    })
  }

  /** @internal */
  start({ goal = null, seq = 0 }: WatchResult): void {
    this.goal = goal
    this.seq = seq
    this.#started = true
  }

  /** @internal */
  deliver(change: Change): unknown {
    if (!this.#started) return undefined
    if (this.session !== undefined) {
      this.goal = change.goal
      this.seq = change.seq
    }
    if (this.#listener) return this.#listener(change)
    if (this.#unread.length === maxUnread)
      return this.close(new GoalSidecarError(`the watch buffer overflowed: ${maxUnread} changes are unread`))
    this.#unread.push(change)
    return this.#wakeIterators()
  }

  /** Ends the watch. An iterator still yields the queued changes, and then throws `error` if it is set. */
  async close(error?: Error): Promise<void> {
    if (!this.#open) return
    this.#open = false
    this.#markEnded(error)
    this.#wakeIterators()
    await this.#release()
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Change> {
    if (this.#listener) throw new TypeError('a watch with a listener cannot be iterated')
    try {
      while (this.#open || this.#unread.length > 0) {
        if (this.#unread.length > 0) yield* this.#unread.splice(0)
        else await this.#nextChange()
      }
      const error = await this.ended
      if (error) throw error
    } finally {
      await this.close()
    }
  }

  #nextChange(): Promise<void> {
    return new Promise(resolve => this.#waiting.push(resolve))
  }

  #wakeIterators(): void {
    for (const resolve of this.#waiting.splice(0)) resolve()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}
