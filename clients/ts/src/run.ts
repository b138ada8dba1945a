// Starts the sidecar's loop, and relays its callbacks and signals, including across reconnects.
// The sidecar implements all rules about limits, retries, stopping and progress.
import { sleep } from './abort.js'
import { type BeforeRound, HostCall, type Reply, type Turn, type Verifier } from './callbacks.js'
import type { SessionCalls } from './calls.js'
import { type ActiveRun, type Connection, reconnectIntervalMs, reconnectTimeoutMs } from './connection.js'
import { ConnectionError, checkOptions, GoalSidecarError } from './errors.js'
import type { Link } from './link.js'
import type { Callback, Interrupted, RunEnded, RunParams, RunResult, Stop, ToolsResult } from './types.gen.js'

export interface RunOptions extends Pick<RunParams, 'retryForMs' | 'maxResetMs' | 'verifyTimeoutMs'> {
  /** Checks the model's claim on a goal with verified completion. */
  verify?: Verifier | undefined
  /** Makes verify also judge the model's reports that it is blocked, as claims with `goal.claim.blocked` set. `{ block }` upholds one. */
  verifyBlocked?: boolean | undefined
  /** Awaited before each round, so that user input or background work can run first. */
  beforeRound?: BeforeRound | undefined
  /** When the goal is paused, blocked or disarmed, wait for a user to resume it instead of returning. */
  waitForResume?: boolean | undefined
  /** Cancels the run, which pauses the goal. */
  signal?: AbortSignal | undefined
}

export interface ServeOptions extends RunOptions {
  /** Called each time that the loop stops driving a goal, with the error if a callback failed. If unset, the error goes to onListenerError. */
  onResult?: ((result: RunResult, error?: unknown) => unknown) | undefined
}

const runOptions = ['verify', 'verifyBlocked', 'beforeRound', 'waitForResume', 'signal', 'retryForMs', 'maxResetMs', 'verifyTimeoutMs']

export async function startRun(connection: Connection, session: SessionCalls, turn: Turn, options: RunOptions): Promise<RunResult> {
  checkOptions('run', options, runOptions)
  return new Run(connection, session, turn, options, false).result
}

export async function startServe(connection: Connection, session: SessionCalls, turn: Turn, options: ServeOptions): Promise<void> {
  checkOptions('serve', options, [...runOptions, 'onResult'])
  const serving = new Run(connection, session, turn, options, true)
  try {
    await serving.result
  } catch (error) {
    if (!(error instanceof ConnectionError && serving.isCancelledAndDrained)) throw error
  }
}

/** The state of one run or serve call. The constructor starts it. */
class Run implements ActiveRun {
  readonly result: Promise<RunResult>
  readonly #connection: Connection
  readonly #session: SessionCalls
  readonly #turn: Turn
  readonly #options: ServeOptions
  readonly #isServe: boolean
  /** The calls that have no reply yet. There can be several, because the sidecar may abandon a verifier or beforeRound. */
  readonly #pendingCalls = new Set<HostCall>()
  /** The link on which goals.run is pending. */
  #link: Link | undefined
  #tools!: Promise<ToolsResult>
  #latest: HostCall | undefined
  #latestTurn: Promise<void> | undefined
  /** The reply that may have been lost with a link. It is retained until the sidecar sends the next callback or goal/ended. */
  #interrupted: Interrupted | undefined
  #reconnectDeadline: number | undefined
  #cancelled = false

  constructor(connection: Connection, session: SessionCalls, turn: Turn, options: ServeOptions, isServe: boolean) {
    if (connection.runs.has(session.id)) {
      throw new GoalSidecarError(`a run is already in progress on session ${JSON.stringify(session.id)}`)
    }
    this.#connection = connection
    this.#session = session
    this.#turn = turn
    this.#options = options
    this.#isServe = isServe
    this.result = this.#runUntilEnded()
  }

  /** Whether the run is cancelled and has no undelivered usage. */
  get isCancelledAndDrained(): boolean {
    return this.#cancelled && !this.#latest && !this.#interrupted
  }

  async #runUntilEnded(): Promise<RunResult> {
    const { signal } = this.#options
    const cancel = (): void => this.cancel()
    signal?.addEventListener('abort', cancel)
    this.#cancelled = signal?.aborted ?? false
    this.#connection.runs.set(this.#session.id, this)
    try {
      // An oversized message is rejected with a null id, which is never matched to goals.run. An ordinary call receives that error.
      if (this.#session.id.length > this.#connection.info.limits.sessionBytes) await this.#session.get()
      let result = await this.#runOnLink(this.#connection.link ?? (await this.#connection.connect()))
      while (!result) {
        await this.#latestTurn
        result = await this.#runOnLink(await this.#reconnect())
      }
      if (result.failure !== undefined) throw this.#getFailureError(result.failure)
      return result
    } finally {
      this.#connection.runs.delete(this.#session.id)
      signal?.removeEventListener('abort', cancel)
      for (const call of this.#pendingCalls) call.release('cancelled')
    }
  }

  /** Returns the result of goals.run, or undefined if the link is lost first. */
  async #runOnLink(link: Link): Promise<RunResult | undefined> {
    if (this.#latest) this.#interrupted = { ticket: this.#latest.request.ticket, reply: this.#latest.reply }
    this.#latest = undefined
    const { verify, verifyBlocked, beforeRound, waitForResume, retryForMs, maxResetMs, verifyTimeoutMs } = this.#options
    const cancelled = this.#cancelled
    const params: RunParams = {
      ...this.#connection.hostIdentity,
      session: this.#session.id,
      // An already cancelled run enables both callbacks, so that no round starts before its goals.cancel is read.
      verify: cancelled || Boolean(verify),
      verifyBlocked: verifyBlocked ? true : undefined,
      beforeRound: cancelled || Boolean(beforeRound),
      waitForResume: Boolean(waitForResume),
      serve: this.#isServe,
      retryForMs,
      maxResetMs,
      verifyTimeoutMs,
      interrupted: this.#interrupted,
    }
    this.#link = link
    this.#tools = link.request('goals.tools', { forRound: true })
    const responses = Promise.all([link.request<RunResult>('goals.run', params), this.#tools])
    if (cancelled) this.#sendCancel()
    try {
      const [result] = await responses
      link.gotResponse = true
      return cancelled ? { ...result, reason: 'cancelled' } : result
    } catch (error) {
      if (!(error instanceof ConnectionError)) throw error
      for (const call of this.#pendingCalls) call.release('disarmed')
      return undefined
    } finally {
      this.#link = undefined
    }
  }

  async #reconnect(): Promise<Link> {
    const retryUntilCancelled = this.#isServe || this.#options.waitForResume
    this.#reconnectDeadline ??= performance.now() + reconnectTimeoutMs
    for (;;) {
      try {
        return await this.#connection.connect()
      } catch (error) {
        if (retryUntilCancelled && !this.#cancelled) this.#reconnectDeadline = performance.now() + reconnectTimeoutMs
        const shouldStop = this.#connection.closed || this.isCancelledAndDrained || performance.now() > this.#reconnectDeadline
        if (shouldStop || !(error instanceof ConnectionError)) throw error
        await sleep(reconnectIntervalMs)
      }
    }
  }

  cancel(): void {
    if (this.#cancelled) return
    this.#cancelled = true
    this.#sendCancel()
    for (const call of this.#pendingCalls) call.stop('cancelled')
  }

  #sendCancel(): void {
    // If the link is lost, goals.cancel is resent on the next link.
    this.#link?.request('goals.cancel', { session: this.#session.id }).catch(() => {})
  }

  /** Handles a request from the sidecar. Returns false for an unknown method. */
  handleRequest(link: Link, id: string, method: string, request: Callback): boolean {
    const call = new HostCall(request)
    const handler = this.#createHandler(method, call)
    if (!handler) return false
    this.#latest = call
    this.#interrupted = undefined
    this.#reconnectDeadline = undefined
    this.#pendingCalls.add(call)
    if (this.#cancelled) call.stop('cancelled')
    const isTurn = method === 'goal/turn'
    const replied = handler().then(async reply => {
      // A reply can be processed before goals.cancel. The sidecar would then treat a stopped turn as a failed one.
      if (this.#cancelled) await call.released
      this.#pendingCalls.delete(call)
      call.reply = reply
      if (!link.error) link.reply(id, reply)
      else if (!isTurn && !this.#willResendReply(call)) await call.chargeVerdict(this.#connection, reply)
    })
    if (isTurn) this.#latestTurn = replied
    // A verifier can outlive its run, and its verdict may still include usage.
    if (method === 'goal/verify') void this.#connection.trackDelivery(replied)
    return true
  }

  /** Reports whether the next goals.run request will include the reply of `call`. */
  #willResendReply(call: HostCall): boolean {
    return call === this.#latest && this.#connection.runs.get(this.#session.id) === this
  }

  #createHandler(method: string, call: HostCall): (() => Promise<Reply>) | undefined {
    switch (method) {
      case 'goal/turn':
        return () => call.runTurn(this.#turn, this.#connection, this.#session, this.#tools)
      case 'goal/verify':
        return () => call.runVerifier(this.#options.verify)
      case 'goal/beforeRound':
        return () => call.runBeforeRound(this.#options.beforeRound)
      default:
        return undefined
    }
  }

  handleStop({ ticket, reason }: Stop): void {
    for (const call of this.#pendingCalls) {
      if (call.request.ticket === ticket) call.release(reason)
    }
  }

  handleEnded({ session: _session, ...result }: RunEnded): void {
    const error = result.failure === undefined ? undefined : this.#getFailureError(result.failure)
    this.#latest = undefined
    this.#interrupted = undefined
    const { onResult } = this.#options
    if (onResult) this.#connection.watches.callListener(() => onResult(result, error))
    else if (result.failure !== undefined) this.#connection.reportError(error)
  }

  /** Returns the callback's original error, or a new one if the sidecar detected the failure, such as a missing verifier. */
  #getFailureError(failure: string): unknown {
    const thrown = this.#latest?.thrown
    return thrown ? thrown.error : new GoalSidecarError(failure)
  }
}
