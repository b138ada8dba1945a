// The Round that a turn receives, and the reply built from what the turn reported, charged and returned.
import type { BoundTool, SessionCalls } from './calls.js'
import type { Connection } from './connection.js'
import { checkOptions, GoalSidecarError } from './errors.js'
import {
  deliverCharge,
  isTransientError,
  type ModelRef,
  parseCounter,
  parseCounters,
  parseModelRef,
  parseSpend,
  type Spend,
  spendKeys,
  type UsageCounters,
} from './spend.js'
import { sanitizeFingerprint, sanitizeText } from './text.js'
import type {
  ChargeParams,
  GoalView,
  RetryRequest,
  StopReason,
  ToolsResult,
  TranscriptMessage,
  TurnReply,
  TurnRequest,
  WaitRequest,
} from './types.gen.js'

/** A turn's cumulative totals. The maximum of each counter is used, so a repeated report is idempotent. */
export type RoundUsage = Pick<TurnReply, 'tokens' | 'costMicros' | 'progressed'>

/** What a turn may return. No other member is read. */
export type TurnResult = RoundUsage & UsageCounters & ModelRef & Pick<TurnReply, 'fingerprint' | 'summary' | 'wait' | 'retry'>

/** The input of a turn. */
export interface Round {
  readonly number: number
  /** Starts at 1 and increases with each retry of the round. */
  readonly attempt: number
  readonly prompt: string
  /** The goal at the start of the round. */
  readonly goal: GoalView
  /** The model's tools, bound to this round, so that a call needs no goal_id or revision. */
  readonly tools: BoundTool[]
  /** Text about the tools, for the system prompt. */
  readonly instructions: string
  /** The result of `session.context()` at the start of the round, for the system prompt. */
  readonly context: string
  /** Aborts when the turn should stop. Its reason is a RoundStopped. */
  readonly signal: AbortSignal
  /** Stores the turn's cumulative totals. If that exhausts a budget, the signal aborts before this resolves. It need not be awaited. */
  report(usage: RoundUsage): Promise<void>
  /** Adds usage to the round exactly once, even after the turn has ended. It need not be awaited, and never rejects. */
  charge(spend: Spend): Promise<void>
  /** Adds entries to the round's transcript. It need not be awaited, and never rejects: a failure goes to `onListenerError`. */
  appendTranscript(entries: TranscriptMessage[]): Promise<void>
}

/** The abort reason of a callback's signal. */
export class RoundStopped extends GoalSidecarError {
  // Libraries recognize an abort by this name, and do not retry it.
  override name = 'AbortError'

  constructor(readonly reason: StopReason) {
    super(`the round was stopped: ${reason}`)
  }
}

const usageKeys = ['tokens', 'costMicros', 'progressed']
/** More unconfirmed charges might exceed the message size limit, so the excess is sent as separate calls. */
const maxChargesInReply = 500

/** One attempt at a round. */
export class Attempt {
  readonly #connection: Connection
  readonly #session: SessionCalls
  readonly #request: TurnRequest
  readonly #reply: TurnReply = {}
  readonly #unconfirmed = new Set<ChargeParams>()
  readonly #signal: AbortSignal
  #ended = false

  constructor(connection: Connection, session: SessionCalls, request: TurnRequest, signal: AbortSignal) {
    this.#connection = connection
    this.#session = session
    this.#request = request
    this.#signal = signal
  }

  createRound({ tools, instructions }: ToolsResult): Round {
    const { round, attempt, prompt, context, goal } = this.#request
    return {
      number: round,
      attempt,
      prompt,
      goal,
      instructions,
      context,
      tools: tools.map(tool => ({ ...tool, call: args => this.#session.callTool(tool.name, args, { goalId: goal.id, round }) })),
      signal: this.#signal,
      report: usage => this.#reportUsage(usage),
      charge: spend => this.#addCharge(spend),
      appendTranscript: entries =>
        this.#session.appendTranscript(entries, { goalId: goal.id, round }).catch(error => this.#connection.reportError(error)),
    }
  }

  #reportUsage(usage: RoundUsage): Promise<void> {
    checkOptions('report', usage, usageKeys)
    this.#addUsage(usage)
    const { goal, round, attempt } = this.#request
    const { tokens, costMicros } = this.#reply
    if (tokens === undefined && costMicros === undefined) return Promise.resolve()
    return this.#session.reportRound({ goalId: goal.id, round, attempt, tokens, costMicros }).then(
      () => {},
      // The reply has the same totals, so a report that fails loses nothing.
      () => {},
    )
  }

  #addUsage(usage: RoundUsage): void {
    for (const key of ['tokens', 'costMicros'] as const) {
      const counter = parseCounter(key, usage[key])
      if (counter !== undefined) this.#reply[key] = Math.max(this.#reply[key] ?? 0, counter)
    }
    const { progressed } = usage
    if (typeof progressed === 'boolean') this.#reply.progressed ||= progressed
    else if (progressed !== undefined && progressed !== null) throw new TypeError('progressed must be a boolean')
  }

  #addCharge(spend: Spend): Promise<void> {
    checkOptions('charge', spend, spendKeys)
    const connection = this.#connection
    const { session, goal, round } = this.#request
    const checked = parseSpend(spend)
    const charge = { ...checked, session, goalId: goal.id, round, requestId: connection.newRequestId() }
    if (this.#ended) return deliverCharge(connection, charge)
    this.#unconfirmed.add(charge)
    return connection.call('goals.charge', charge).then(
      () => {
        this.#unconfirmed.delete(charge)
      },
      error => {
        if (isTransientError(error)) return
        this.#unconfirmed.delete(charge)
        connection.reportError(error)
      },
    )
  }

  /** Copies the documented members from the turn's return value into the reply. Other members are ignored. */
  async mergeTurnResult(value: unknown): Promise<void> {
    if (typeof value !== 'object' || value === null) return
    if (Object.prototype.toString.call(value).endsWith('Generator]')) {
      throw new TypeError('turn must not be a generator function: it must finish before it returns')
    }
    this.#addUsage(value)
    const { fingerprint, summary, wait, retry } = value as TurnResult
    const { tokens: _tokens, costMicros: _costMicros, ...tokenParts } = parseCounters(value)
    Object.assign(this.#reply, tokenParts, parseModelRef(value))
    if (typeof wait === 'number' || typeof wait === 'string')
      throw new TypeError("wait must be an object such as { ms: 60000, reason: 'CI' }")
    this.#reply.summary = sanitizeText(summary)
    this.#reply.wait = parseDelay(wait)
    this.#reply.retry = parseDelay(retry)
    if (typeof fingerprint === 'string') this.#reply.fingerprint = await sanitizeFingerprint(fingerprint)
  }

  /** Ends the attempt and returns its reply, which includes the unconfirmed charges. */
  end(): TurnReply {
    this.#ended = true
    const charges = [...this.#unconfirmed]
    for (const charge of charges.splice(maxChargesInReply)) void deliverCharge(this.#connection, charge)
    return { ...this.#reply, charges: charges.length > 0 ? charges : undefined }
  }
}

/** Parses `{ms, reason}`, or `true` for a delay with neither. */
function parseDelay(value: unknown): (WaitRequest & RetryRequest) | undefined {
  if (value === true) return {}
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return undefined
  const { ms, reason } = value as WaitRequest
  const isValid = typeof ms === 'number' && ms >= 0
  return { ms: isValid ? Math.min(Math.ceil(ms), Number.MAX_SAFE_INTEGER) : undefined, reason: sanitizeText(reason) }
}
