import { raceWithSignal } from './abort.js'
import { ConnectionError } from './errors.js'
import type { Link } from './link.js'
import type { GoalResult, GoalStatus, ListResult, WatchResult } from './types.gen.js'
import { type Change, type Listener, Watch } from './watch.js'

/** The interface that the watches require of their connection. */
interface LinkProvider {
  readonly link: Link | undefined
  connect(): Promise<Link>
}

/** The watches and listeners of one client, which persist across reconnects. */
export class Watches {
  readonly #linkProvider: LinkProvider
  readonly #onError: (error: unknown) => void
  readonly #listeners = new Set<Listener>()
  /** Open watches by session. A watch on all sessions is under undefined. */
  readonly #bySession = new Map<string | undefined, Set<Watch>>()
  /** The sessions that had a goal when last delivered to an all-sessions watch, so that a clear during a disconnect can be reported. */
  readonly #seenWithGoal = new Set<string>()

  constructor(linkProvider: LinkProvider, onError: (error: unknown) => void) {
    this.#linkProvider = linkProvider
    this.#onError = onError
  }

  get watching(): boolean {
    return this.#bySession.size > 0
  }

  get listening(): boolean {
    return this.watching || this.#listeners.size > 0
  }

  listen(listener: Listener): () => void {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  async open(session: string | undefined, listener: Listener | undefined, signal: AbortSignal | undefined): Promise<Watch> {
    signal?.throwIfAborted()
    const abort = (): Promise<void> => watch.close()
    const watch: Watch = new Watch(session, listener, () => {
      signal?.removeEventListener('abort', abort)
      return this.#removeWatch(watch)
    })
    const link = await raceWithSignal(this.#linkProvider.connect(), signal)
    // The watch is added before its call is sent. Otherwise another watch on this session could close in the meantime,
    // as the last registered watch, and send an unwatch that also ends this one.
    const watches = this.#bySession.get(session) ?? new Set()
    watches.add(watch)
    this.#bySession.set(session, watches)
    try {
      await raceWithSignal(
        link.request<WatchResult>('goals.watch', { session }, current => watch.start(current)),
        signal,
      )
    } catch (error) {
      void watch.close()
      throw error
    }
    signal?.addEventListener('abort', abort)
    return watch
  }

  async #removeWatch(watch: Watch): Promise<void> {
    const { session } = watch
    const watches = this.#bySession.get(session)
    if (!watches?.has(watch)) return
    watches.delete(watch)
    if (watches.size > 0) return
    this.#bySession.delete(session)
    if (session === undefined) this.#seenWithGoal.clear()
    // An unwatch with no session ends every watch in the sidecar, so it is sent only once no watch is left.
    if (session === undefined && this.watching) return
    await this.#linkProvider.link?.request('goals.unwatch', this.watching ? { session } : {}).catch(() => {})
  }

  handleNotification(method: string, params: unknown): void {
    if (method !== 'goal/changed' && method !== 'goal/status') return
    const change = Object.assign(params as GoalStatus, { type: method.slice('goal/'.length) }) as Change
    for (const listener of this.#listeners) this.callListener(() => listener(change))
    this.#deliverChange(change.session, change)
    this.#deliverChange(undefined, change)
  }

  #deliverChange(key: string | undefined, change: Change): void {
    const watches = this.#bySession.get(key)
    if (!watches) return
    if (key === undefined) {
      if (change.goal) this.#seenWithGoal.add(change.session)
      else this.#seenWithGoal.delete(change.session)
    }
    for (const watch of watches) this.callListener(() => watch.deliver(change))
  }

  /** Passes a listener's exception or rejection to onListenerError, so that it cannot interrupt message processing. */
  callListener(run: () => unknown): void {
    try {
      const result = run()
      if (result instanceof Promise) result.catch(this.#onError)
    } catch (error) {
      this.#onError(error)
    }
  }

  /** Reports each armed goal as disarmed. Losing the link disarms it, and a watcher must be notified even if reconnecting fails. */
  notifyDisarmed(): void {
    for (const [session, [watch]] of this.#bySession) {
      if (session === undefined || watch?.goal?.activation !== 'armed') continue
      this.#deliverChange(session, { type: 'status', session, seq: watch.seq, goal: { ...watch.goal, activation: 'disarmed' } })
    }
  }

  /** Resubscribes on a new link, and delivers a status with the current state to each watch. */
  restore(link: Link): void {
    for (const [session, watches] of this.#bySession) {
      const restored = link.request<WatchResult>('goals.watch', { session }, ({ goal = null, seq = 0 }) => {
        if (session !== undefined) this.#deliverChange(session, { type: 'status', session, seq, goal })
      })
      restored
        .then(() => (session === undefined ? this.#deliverAllStatuses(link) : undefined))
        .catch(error => {
          if (!(error instanceof ConnectionError)) for (const watch of watches) void watch.close(error)
        })
    }
  }

  /** Delivers a status to the all-sessions watches for each listed session, and for each that was cleared during the disconnect. */
  async #deliverAllStatuses(link: Link): Promise<void> {
    const unlisted = new Set(this.#seenWithGoal)
    const deliverStatus = ({ session, seq, goal }: GoalStatus): void =>
      this.#deliverChange(undefined, { type: 'status', session, seq, goal })
    let cursor: string | null = ''
    while (cursor !== null) {
      const page: ListResult = await link.request<ListResult>('goals.list', { cursor, limit: 1000 }, ({ sessions }) => {
        for (const entry of sessions) {
          unlisted.delete(entry.session)
          if (!entry.fault) deliverStatus(entry)
        }
      })
      cursor = page.next
    }
    for (const session of unlisted)
      await link.request<GoalResult>('goals.get', { session }, current => deliverStatus({ session, ...current }))
  }

  endAll(): void {
    for (const watches of this.#bySession.values()) for (const watch of watches) void watch.close()
  }
}
