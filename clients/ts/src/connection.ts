import { raceWithSignal, waitUntilSettled } from './abort.js'
import { ConnectionError, GoalSidecarError } from './errors.js'
import { type Dial, Link, type LinkOwner } from './link.js'
import {
  type Callback,
  type InitializeResult,
  type Methods,
  methodsWithRequestId,
  type RunEnded,
  type RunParams,
  type Stop,
} from './types.gen.js'
import { Watches } from './watches.js'

const protocolVersion = 1
/** Circuit breaker: after this many consecutive links are lost with no response, calls fail fast for crashCooldownMs. */
const maxCrashes = 5
const crashCooldownMs = 5000
/** The timeout in `close` for cancelled runs to end, and for late charges to be stored. */
const runShutdownMs = 5000
/** The maximum number of retries of a call after its link is lost. */
const maxResends = 2
/** The timeout and the retry interval with which a run or a late charge reconnects to an unavailable sidecar. */
export const reconnectTimeoutMs = 15_000
export const reconnectIntervalMs = 250

/** The host's hostname and process id, if the platform provides them. */
export type HostIdentity = Pick<RunParams, 'host' | 'pid'>

export interface CallOptions {
  /** Aborts the wait. A call that was already sent may still take effect. */
  signal?: AbortSignal | undefined
}

export interface ClientOptions extends CallOptions {
  /** The timeout for the sidecar's first response. The default is 30 seconds. */
  startTimeoutMs?: number | undefined
  /** Receives errors thrown by listeners, and background errors that have no caller. The default is console.error. */
  onListenerError?: ((error: unknown) => void) | undefined
}

/** The interface through which a connection routes the sidecar's messages to a run, and cancels it. */
export interface ActiveRun {
  readonly result: Promise<unknown>
  handleRequest(link: Link, id: string, method: string, request: Callback): boolean
  handleStop(stop: Stop): void
  handleEnded(ended: RunEnded): void
  cancel(): void
}

/** Maintains a link to the sidecar. When the link is lost, it reconnects and retries pending writes, which are idempotent by requestId. */
export class Connection implements LinkOwner {
  readonly watches: Watches
  /** The runs in progress, by session. */
  readonly runs = new Map<string, ActiveRun>()
  /** The late charges that are not stored yet. */
  readonly #deliveries = new Set<Promise<void>>()
  readonly hostIdentity: HostIdentity
  link: Link | undefined
  info!: InitializeResult
  readonly #dial: Dial
  readonly #startTimeoutMs: number
  readonly #onError: (error: unknown) => void
  readonly #idPrefix = Array.from(crypto.getRandomValues(new Uint32Array(3)), part => part.toString(36)).join('')
  #requestCount = 0
  #connecting: Promise<Link> | undefined
  #starting: Link | undefined
  #closing: Promise<void> | undefined
  #crashCount = 0
  #lastCrash: { error: ConnectionError; at: number } | undefined
  #redialTimer: ReturnType<typeof setTimeout> | undefined

  constructor(dial: Dial, options: ClientOptions, hostIdentity: HostIdentity) {
    this.hostIdentity = hostIdentity
    this.#dial = dial
    this.#startTimeoutMs = options.startTimeoutMs ?? 30_000
    this.#onError = options.onListenerError ?? (error => console.error('goal-sidecar:', error))
    this.watches = new Watches(this, error => this.reportError(error))
  }

  /** Calls onListenerError in a microtask, so that it cannot interrupt message processing. */
  reportError(error: unknown): void {
    queueMicrotask(() => this.#onError(error))
  }

  get closed(): boolean {
    return this.#closing !== undefined
  }

  get listening(): boolean {
    return this.watches.listening
  }

  get watching(): boolean {
    return this.watches.watching
  }

  handleNotification(method: string, params: unknown): void {
    if (method === 'goal/stop') this.#findRun(params)?.handleStop(params as Stop)
    else if (method === 'goal/ended') this.#findRun(params)?.handleEnded(params as RunEnded)
    else this.watches.handleNotification(method, params)
  }

  handleRequest(link: Link, id: string, method: string, params: unknown): boolean {
    return this.#findRun(params)?.handleRequest(link, id, method, params as Callback) ?? false
  }

  #findRun(params: unknown): ActiveRun | undefined {
    return this.runs.get((params as Callback | undefined)?.session ?? '')
  }

  call<M extends keyof Methods>(method: M, params: Methods[M]['params'], signal?: AbortSignal): Promise<Methods[M]['result']> {
    if (signal?.aborted) return Promise.reject(signal.reason)
    return raceWithSignal(this.#callWithRetry(method, params, signal), signal)
  }

  async #callWithRetry<T>(method: string, originalParams: object, signal: AbortSignal | undefined): Promise<T> {
    // A report contains cumulative totals, so it is idempotent and the sidecar need not store a requestId for it.
    const idempotent = method === 'goals.reportRound'
    let params: { requestId?: string | undefined } = originalParams
    if (methodsWithRequestId.has(method) && !idempotent && params.requestId === undefined) {
      params = { ...params, requestId: this.newRequestId() }
    }
    const safeToResend = idempotent || params.requestId !== undefined
    for (let resends = 0; ; resends++) {
      let link = this.link
      try {
        link ??= await this.connect()
        signal?.throwIfAborted()
        const result = await link.request<T>(method, params)
        link.gotResponse = true
        return result
      } catch (error) {
        const isLinkLost = link !== undefined && error instanceof ConnectionError
        if (isLinkLost && safeToResend && resends < maxResends && !this.#closing) continue
        if (error instanceof GoalSidecarError) {
          if (link && !link.error) link.gotResponse = true
          if (params.requestId !== undefined) throw withRequestId(error, params.requestId)
        }
        throw error
      }
    }
  }

  newRequestId(): string {
    const count = this.#requestCount.toString(36).padStart(6, '0')
    this.#requestCount++
    return `${this.#idPrefix}-${count}`
  }

  connect(): Promise<Link> {
    if (this.link) return Promise.resolve(this.link)
    this.#connecting ??= this.#openLink().finally(() => {
      this.#connecting = undefined
    })
    return this.#connecting
  }

  async #openLink(): Promise<Link> {
    if (this.#closing) throw new ConnectionError('the client is closed')
    const last = this.#lastCrash
    if (last && this.#crashCount >= maxCrashes && performance.now() - last.at < crashCooldownMs) {
      throw new ConnectionError(
        `goal-sidecar failed ${this.#crashCount} times in a row; reconnecting is suspended for ${crashCooldownMs} ms: ${last.error.message}`,
      )
    }
    const link = new Link(this)
    const timer = setTimeout(() => link.onClose(`goal-sidecar did not respond within ${this.#startTimeoutMs} ms`), this.#startTimeoutMs)
    try {
      this.#starting = link
      link.channel = await this.#dial(link)
      if (this.#closing) throw new ConnectionError('the client is closed')
      const info = await link.request<InitializeResult | null>('initialize', {})
      if (info?.protocolVersion !== protocolVersion) {
        throw new ConnectionError(
          `goal-sidecar uses protocol version ${info?.protocolVersion}; this client requires version ${protocolVersion}`,
        )
      }
      if (link.error) throw link.error
      this.info = info
      this.link = link
      this.watches.restore(link)
      return link
    } catch (error) {
      link.onClose(error instanceof Error ? error.message : String(error))
      void link.channel?.close()
      throw error
    } finally {
      this.#starting = undefined
      clearTimeout(timer)
    }
  }

  handleDisconnect(link: Link, error: ConnectionError): void {
    if (this.link === link) this.link = undefined
    const at = performance.now()
    const sinceLastCrashMs = at - (this.#lastCrash?.at ?? 0)
    const inCrashLoop = !link.gotResponse && sinceLastCrashMs <= 2 * crashCooldownMs
    this.#crashCount = inCrashLoop ? this.#crashCount + 1 : 1
    this.#lastCrash = { error, at }
    this.watches.notifyDisarmed()
    this.#redialForWatches()
  }

  /** Reconnects with exponential backoff. A call reconnects on demand, but a client that only watches makes no calls. */
  #redialForWatches(): void {
    clearTimeout(this.#redialTimer)
    if (!this.watches.watching || this.#closing) return
    const delay = this.#crashCount >= maxCrashes ? crashCooldownMs : 10 * 4 ** (this.#crashCount - 1)
    this.#redialTimer = setTimeout(() => {
      if (this.watches.watching) this.connect().catch(() => this.#redialForWatches())
    }, delay)
  }

  /** Makes `close` wait up to runShutdownMs for `delivery`, which stores usage. */
  trackDelivery(delivery: Promise<void>): Promise<void> {
    this.#deliveries.add(delivery)
    return delivery.finally(() => this.#deliveries.delete(delivery))
  }

  /** Ends the runs before the link, because they need it to charge their rounds and pause their goals. */
  async close(): Promise<void> {
    if (this.runs.size + this.#deliveries.size > 0 && !this.#closing) {
      const runs = [...this.runs.values()]
      for (const run of runs) run.cancel()
      const ended = Promise.allSettled(runs.map(run => run.result))
      const stored = ended.then(() => Promise.all(this.#deliveries))
      await waitUntilSettled(stored, runShutdownMs)
    }
    if (!this.#closing) {
      const link = this.link ?? this.#starting
      this.link = undefined
      clearTimeout(this.#redialTimer)
      this.#closing = link?.channel?.close() ?? Promise.resolve()
      this.watches.endAll()
    }
    return this.#closing
  }
}

function withRequestId(error: GoalSidecarError, requestId: string): GoalSidecarError {
  if (!(error instanceof ConnectionError)) return Object.assign(error, { requestId })
  // All the calls on a lost link are rejected with the same error object, so each needs a copy for its own id.
  return Object.assign(new ConnectionError('', error.stderr), { message: error.message, requestId })
}
