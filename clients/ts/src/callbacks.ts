// Handles the sidecar's requests with the host's callbacks. Each request gets a reply, even if the callback throws.
import type { SessionCalls } from './calls.js'
import type { Connection } from './connection.js'
import { describeHostError } from './host-errors.js'
import { Attempt, type Round, RoundStopped, type TurnResult } from './round.js'
import { deliverCharge, parseCounters, parseModelRef, type Spend } from './spend.js'
import { sanitizeText } from './text.js'
import type { Callback, GoalView, StopReason, ToolsResult, TurnReply, TurnRequest, VerifyReply } from './types.gen.js'

/** Executes one round, and may return its usage and outcome. */
// biome-ignore lint/suspicious/noConfusingVoidType: a turn with no return statement must be accepted.
export type Turn = (round: Round) => Promise<TurnResult | void> | TurnResult | void

/** A verdict that neither completes nor blocks rejects the claim. It may also include the verifier's usage. */
export type Verdict = ({ complete: boolean } | { feedback: string | undefined } | { block: string }) & Omit<Spend, 'usageUnknown'>

/** Checks the model's claim on a goal with verified completion. */
export type Verifier = (claim: { evidence: string | undefined; goal: GoalView; signal: AbortSignal }) => Promise<Verdict> | Verdict

export type BeforeRound = (goal: GoalView, signal: AbortSignal) => unknown

export type Reply = TurnReply | VerifyReply

/** One request from the sidecar, from its arrival until its reply. */
export class HostCall {
  /** The reply, once the callback has finished. */
  reply: Reply | undefined
  /** What the callback threw, unless its signal was already aborted. */
  thrown: { error: unknown } | undefined
  /** Resolves when the sidecar has stopped this call, or can no longer do so. */
  readonly released: Promise<void>
  readonly #abortController = new AbortController()
  #markReleased!: () => void

  constructor(readonly request: Callback) {
    this.released = new Promise(resolve => {
      this.#markReleased = resolve
    })
  }

  /** Aborts the signal. Only the first reason is used. */
  stop(reason: StopReason): void {
    this.#abortController.abort(new RoundStopped(reason))
  }

  release(reason: StopReason): void {
    this.stop(reason)
    this.#markReleased()
  }

  async runTurn(turn: Turn, connection: Connection, session: SessionCalls, tools: Promise<ToolsResult>): Promise<TurnReply> {
    const attempt = new Attempt(connection, session, this.request as TurnRequest, this.#abortController.signal)
    const { error } = await this.#invokeCallback(async signal => {
      const round = attempt.createRound(await tools)
      signal.throwIfAborted()
      await attempt.mergeTurnResult(await turn(round))
      return {}
    })
    return { ...attempt.end(), error }
  }

  runVerifier(verify: Verifier | undefined): Promise<VerifyReply> {
    const { goal } = this.request
    return this.#invokeCallback(async signal => parseVerdict(await verify?.({ evidence: goal.claim?.evidence, goal, signal })))
  }

  runBeforeRound(beforeRound: BeforeRound | undefined): Promise<Reply> {
    return this.#invokeCallback(async signal => {
      await beforeRound?.(this.request.goal, signal)
      return {}
    })
  }

  /** Invokes `callback` unless the signal is already aborted, and converts a thrown value to an error reply. */
  async #invokeCallback(callback: (signal: AbortSignal) => Promise<VerifyReply>): Promise<VerifyReply> {
    const { signal } = this.#abortController
    try {
      signal.throwIfAborted()
      return await callback(signal)
    } catch (error) {
      if (!signal.aborted) this.thrown = { error }
      return { error: describeHostError(error) }
    }
  }

  /** Charges a verifier's usage when its reply cannot be delivered to the sidecar. */
  async chargeVerdict(connection: Connection, verdict: VerifyReply): Promise<void> {
    // A charge cannot have both a total and its parts, and only the parts can be priced.
    const { tokens, ...itemized } = parseCounters(verdict)
    const partsTotal = (itemized.inputTokens ?? 0) + (itemized.cacheWriteTokens ?? 0) + (itemized.outputTokens ?? 0)
    const usesTotal = tokens !== undefined && (partsTotal === 0 || tokens > partsTotal)
    const counters = usesTotal ? parseCounters({ tokens, costMicros: itemized.costMicros }) : itemized
    if (Object.keys(counters).length === 0) return
    const { session, goal } = this.request
    const attribution = { session, goalId: goal.id, round: goal.roundsStarted, source: 'verifier', requestId: connection.newRequestId() }
    await deliverCharge(connection, { ...counters, ...parseModelRef(verdict), ...attribution })
  }
}

function parseVerdict(verdict: unknown): VerifyReply {
  if (typeof verdict !== 'object' || verdict === null)
    throw new TypeError('verify must return { complete: true }, { feedback } or { block }')
  const { complete, feedback, block } = verdict as VerifyReply
  return {
    ...parseCounters(verdict),
    ...parseModelRef(verdict),
    complete: complete === true,
    feedback: sanitizeText(feedback),
    block: sanitizeText(block),
  }
}
