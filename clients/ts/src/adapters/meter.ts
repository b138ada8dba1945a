// Turns the model calls of one agent run into charges, and stops the next call once the run's signal has aborted.
import type { Spend } from '../spend.js'

/** The token counts of one model call. As in provider usage reports, `input` includes cache reads and writes. */
export interface CallUsage {
  input: number | undefined
  output: number | undefined
  cacheRead?: number | undefined
  cacheWrite?: number | undefined
  cacheWrite1h?: number | undefined
}

const standardVariants = ['auto', 'default', 'standard']
const isCount = (value: unknown): value is number => typeof value === 'number' && value >= 0 && value <= Number.MAX_SAFE_INTEGER
const toCount = (value: unknown): number => (isCount(value) ? value : 0)

function splitUsage(usage: CallUsage | undefined) {
  const cachedInputTokens = toCount(usage?.cacheRead)
  const cacheWriteTokens = toCount(usage?.cacheWrite)
  return {
    inputTokens: Math.max(0, toCount(usage?.input) - cachedInputTokens - cacheWriteTokens),
    cachedInputTokens,
    cacheWriteTokens,
    cacheWrite1hTokens: Math.min(toCount(usage?.cacheWrite1h), cacheWriteTokens),
    outputTokens: toCount(usage?.output),
  }
}

/** What is known so far about one model call. */
export class ModelCall {
  usage: CallUsage | undefined
  /** True once the provider has finished its response, which must then have stated its usage. */
  isComplete = false
  #model: string | undefined
  #priceVariant: string | undefined
  #charged = splitUsage(undefined)
  #reportedUnknownUsage = false

  /** Sets the model's name, unless `name` is not one. */
  setModel(name: unknown): void {
    if (typeof name === 'string' && name !== '') this.#model = name
  }

  /** Sets the service tier or speed, unless `name` is the standard one. */
  setPriceVariant(name: unknown): void {
    if (typeof name === 'string' && name !== '' && !standardVariants.includes(name)) this.#priceVariant = name
  }

  /** Returns the usage that no earlier call of this method returned, or undefined if there is none. */
  takeSpend(): Spend | undefined {
    const totals = splitUsage(this.usage)
    const spend: Spend = {}
    for (const key of Object.keys(totals) as (keyof typeof totals)[]) {
      if (totals[key] <= this.#charged[key]) continue
      spend[key] = totals[key] - this.#charged[key]
      this.#charged[key] = totals[key]
    }
    // Frameworks report zeros when the provider sent no usage.
    const { input, output } = this.usage ?? {}
    const hasUsage = isCount(input) && isCount(output) && input + output > 0
    if (this.isComplete && !hasUsage && !this.#reportedUnknownUsage) {
      spend.usageUnknown = true
      this.#reportedUnknownUsage = true
    }
    return Object.keys(spend).length === 0 ? undefined : { ...spend, model: this.#model, priceVariant: this.#priceVariant }
  }
}

export class Meter {
  readonly #charge: (spend: Spend) => Promise<void>
  readonly #signal: AbortSignal
  readonly #openCalls = new Set<ModelCall>()
  readonly #pendingCharges = new Set<Promise<void>>()

  constructor(charge: (spend: Spend) => Promise<void>, signal: AbortSignal) {
    this.#charge = charge
    this.#signal = signal
  }

  /** Throws the signal's reason if the run has been stopped, as by a charge that exhausted a budget. */
  async checkNotStopped(): Promise<void> {
    await Promise.all(this.#pendingCharges)
    this.#signal.throwIfAborted()
  }

  /** Registers a call. `requestedModel` is charged unless the response names another. */
  createCall(requestedModel: unknown): ModelCall {
    const call = new ModelCall()
    call.setModel(requestedModel)
    this.#openCalls.add(call)
    return call
  }

  /** Charges the usage of `call` that is not yet charged. It is idempotent. */
  async chargeCall(call: ModelCall): Promise<void> {
    this.#openCalls.delete(call)
    const spend = call.takeSpend()
    if (!spend) return
    const pending = this.#charge(spend)
    this.#pendingCharges.add(pending)
    await pending
    this.#pendingCharges.delete(pending)
  }

  /** Charges what is known of the calls that are still open. One that continues is charged the remainder when it ends. */
  async flush(): Promise<void> {
    await Promise.all([...this.#openCalls].map(call => this.chargeCall(call)))
    await Promise.all(this.#pendingCharges)
  }
}
