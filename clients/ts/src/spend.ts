// Validates a host's usage counters, and delivers its charges. Error messages omit the host's values, because errors are stored.
import { sleep } from './abort.js'
import { type Connection, reconnectIntervalMs, reconnectTimeoutMs } from './connection.js'
import { ConnectionError, hasErrorCode } from './errors.js'
import { sanitizeLabel } from './text.js'
import type { ChargeParams } from './types.gen.js'

const tokenParts = ['inputTokens', 'cachedInputTokens', 'cacheWriteTokens', 'cacheWrite1hTokens', 'outputTokens'] as const
const counterKeys = ['tokens', 'costMicros', ...tokenParts] as const
const labelKeys = ['source', 'model', 'priceVariant'] as const
export const spendKeys = [...counterKeys, ...labelKeys, 'usageUnknown']

export type UsageCounters = Pick<ChargeParams, (typeof counterKeys)[number]>
export type ModelRef = Pick<ChargeParams, 'model' | 'priceVariant'>

/** The usage that a charge adds. Set `tokens` or its parts, not both. Fractions are rounded up. */
export type Spend = UsageCounters & ModelRef & Pick<ChargeParams, 'source' | 'usageUnknown'>

/** Returns `value` rounded up to an integer, or undefined if it is not set. */
export function parseCounter(key: string, value: unknown): number | undefined {
  if (value === undefined || value === null) return undefined
  if (typeof value === 'number' && value >= 0 && value <= Number.MAX_SAFE_INTEGER) return Math.ceil(value)
  throw new TypeError(`${key} must be a number from 0 to ${Number.MAX_SAFE_INTEGER}`)
}

/** Returns only the counters that are set in `input`. */
export function parseCounters(input: UsageCounters): UsageCounters {
  const counters: UsageCounters = {}
  for (const key of counterKeys) {
    const counter = parseCounter(key, input[key])
    if (counter !== undefined) counters[key] = counter
  }
  return counters
}

/** Returns the model and price variant in a turn's result or a verdict. One that is not a string, such as an SDK's model object, is ignored. */
export function parseModelRef({ model, priceVariant }: ModelRef): ModelRef {
  return { model: sanitizeLabel(model), priceVariant: sanitizeLabel(priceVariant) }
}

/** Throws synchronously for a charge that the sidecar would reject, so that a caller that does not await it still gets the error. */
export function parseSpend(input: Spend): Spend {
  const spend: Spend = parseCounters(input ?? {})
  if (input?.usageUnknown === true) spend.usageUnknown = true
  if (Object.keys(spend).length === 0) throw new TypeError(`a charge requires at least one of ${counterKeys.join(', ')}`)
  if ('tokens' in spend && tokenParts.some(key => key in spend)) {
    throw new TypeError(`tokens cannot be combined with ${tokenParts.join(', ')}`)
  }
  if ((spend.cacheWrite1hTokens ?? 0) > (spend.cacheWriteTokens ?? 0)) {
    throw new TypeError('cacheWrite1hTokens is part of cacheWriteTokens, and cannot exceed it')
  }
  for (const key of labelKeys) {
    if (input[key] === undefined || input[key] === null) continue
    if (typeof input[key] !== 'string') throw new TypeError(`${key} must be a string`)
    spend[key] = sanitizeLabel(input[key])
  }
  return spend
}

/** Reports whether `error` is transient, so that a retry may succeed. */
export function isTransientError(error: unknown): boolean {
  return error instanceof ConnectionError || hasErrorCode(error, 'GOAL_STORE_BUSY', 'GOAL_STORE_FAILED')
}

/** Sends a charge that no reply can include, and retries until it is stored. A permanent failure goes to onListenerError. */
export function deliverCharge(connection: Connection, charge: ChargeParams): Promise<void> {
  return connection.trackDelivery(sendUntilStored(connection, charge).catch(error => connection.reportError(error)))
}

async function sendUntilStored(connection: Connection, charge: ChargeParams): Promise<void> {
  let timeoutStartedAt = performance.now()
  for (;;) {
    try {
      await connection.call('goals.charge', charge)
      return
    } catch (error) {
      // The timeout restarts while the sidecar responds, or while a run is still reconnecting.
      if (!(error instanceof ConnectionError) || connection.runs.has(charge.session)) timeoutStartedAt = performance.now()
      if (!isTransientError(error) || connection.closed || performance.now() - timeoutStartedAt > reconnectTimeoutMs) throw error
      await sleep(reconnectIntervalMs)
    }
  }
}
