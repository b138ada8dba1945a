// The list prices of the models that the agents call, copied from genai-prices 0.4.2 (Pydantic, MIT) as of January 2027.
// They are deliberately independent of goal-sidecar's price table, so that the tests compare two calculations.

/** Builds a row of rates in dollars per million tokens, which equal micros per token. */
const buildRates = (input, cached, cacheWrite5m, cacheWrite1h, output) => ({ input, cached, cacheWrite5m, cacheWrite1h, output })

// If a call's whole input exceeds `tierStart` tokens, the `tier` rates apply to all of its tokens.
const prices = {
  'gpt-6-sol': { base: buildRates(2, 0.2, 2.5, 0, 10), tierStart: 272_000, tier: buildRates(4, 0.4, 5, 0, 15) },
  'gpt-6-luna': { base: buildRates(0.1, 0.01, 0.125, 0, 0.5), tierStart: 272_000, tier: buildRates(0.2, 0.02, 0.25, 0, 0.75) },
  'gpt-5.6-luna': { base: buildRates(0.2, 0.02, 0.25, 0, 1.2), tierStart: 272_000, tier: buildRates(0.4, 0.04, 0.5, 0, 1.8) },
  'claude-opus-5-5': { base: buildRates(4, 0.2, 5, 8, 20) },
  'claude-sonnet-5-5': { base: buildRates(2, 0.1, 2.5, 4, 10) },
  'claude-sonnet-5': { base: buildRates(2, 0.2, 2.5, 4, 10) },
  'claude-sonnet-4-5': { base: buildRates(3, 0.3, 3.75, 6, 15), tierStart: 200_000, tier: buildRates(6, 0.6, 7.5, 12, 22.5) },
  'claude-haiku-5-5': { base: buildRates(0.1, 0.01, 0.125, 0.2, 0.5), tierStart: 100_000, tier: buildRates(0.5, 0.05, 0.625, 1, 2.5) },
  'claude-haiku-4-5': { base: buildRates(1, 0.1, 1.25, 2, 5) },
  'gemini-2.5-pro': { base: buildRates(1.5, 0.15, 0, 0, 7.5) },
  'gemini-3-flash-preview': { base: buildRates(0.5, 0.05, 0, 0, 3) },
  'gemini-3.1-flash-lite': { base: buildRates(0.25, 0.025, 0, 0, 1.5) },
  'gemini-3.8-flash': { base: buildRates(1.5, 0.15, 0, 0, 7.5) },
}

/** Returns the tokens of a call's whole input, including cache reads and writes. */
export const countPromptTokens = usage => usage.input + usage.cached + usage.cacheWrite5m + usage.cacheWrite1h

/** Returns the unrounded cost of one call in micros, or NaN if `modelName` has no price. */
export function computeCostMicros(modelName, usage) {
  const price = prices[modelName]
  if (!price) return Number.NaN
  const rates = countPromptTokens(usage) > (price.tierStart ?? Number.POSITIVE_INFINITY) ? price.tier : price.base
  return Object.entries(rates).reduce((total, [kind, rate]) => total + usage[kind] * rate, 0)
}
