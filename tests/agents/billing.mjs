// Computes each call's usage as a provider does: the input is the size of the request, and a prefix cache serves part of it.
//
// A usage is { input, cached, cacheWrite5m, cacheWrite1h, output, reasoning }, in tokens. The first four are disjoint parts of the
// prompt, and `output` includes `reasoning`.
import { createHash } from 'node:crypto'

const charactersPerToken = 4
const minCachedTokens = 1024
const cacheBlockTokens = 128
const evictionProbability = 0.2

const countTokens = text => Math.ceil(text.length / charactersPerToken)

/** Returns a seeded pseudorandom function with results in [0, 1). */
export function createRandom(seed) {
  let counter = 0
  return () => createHash('sha256').update(`${seed}:${++counter}`).digest().readUInt32BE() / 2 ** 32
}

/** Returns the hash and the token count of each prefix of `segments`, shortest first. */
function listPrefixes(modelName, segments) {
  const hash = createHash('sha1').update(modelName)
  let tokens = 0
  return segments.map(segment => {
    // A cache breakpoint moves between calls, and is not part of the cached content.
    const text = JSON.stringify(segment ?? '', (key, value) => (key === 'cache_control' ? undefined : value))
    tokens += countTokens(text)
    return { key: hash.update(text).copy().digest('base64'), tokens }
  })
}

/** Returns a function that computes the usage of a request and its reply, and caches the request's prefixes. */
export function createUsageCalculator(seed) {
  const random = createRandom(seed)
  const randomBetween = (min, max) => min + Math.floor(random() * (max - min + 1))
  const cachedKeys = new Set()

  function readCache(prefixes) {
    const hitTokens = prefixes.findLast(prefix => cachedKeys.has(prefix.key))?.tokens ?? 0
    const retainedTokens = random() < evictionProbability ? hitTokens * random() : hitTokens
    for (const prefix of prefixes) cachedKeys.add(prefix.key)
    return retainedTokens < minCachedTokens ? 0 : Math.floor(retainedTokens / cacheBlockTokens) * cacheBlockTokens
  }

  return ({ modelName, segments, cacheWriteKind }, reply, minPromptTokens = 0) => {
    const prefixes = listPrefixes(modelName, segments)
    const promptTokens = Math.max(prefixes.at(-1).tokens, minPromptTokens)
    const cached = readCache(prefixes)
    const reasoning = randomBetween(0, 400)
    const output = countTokens(JSON.stringify(reply)) + reasoning
    const usage = { input: promptTokens - cached, cached, cacheWrite5m: 0, cacheWrite1h: 0, output, reasoning }
    if (cacheWriteKind && promptTokens >= minCachedTokens) {
      // The tokens after the last cache breakpoint are ordinary input.
      usage[cacheWriteKind] = Math.max(0, usage.input - randomBetween(3, 200))
      usage.input -= usage[cacheWriteKind]
    }
    return usage
  }
}

/** Returns the tokens of `usage` that count towards a token budget, which are all but cache reads. */
export const countBudgetTokens = usage => usage.input + usage.cacheWrite5m + usage.cacheWrite1h + usage.output

/** Sums the usage and `costMicros` of `calls`. A call that failed or was aborted has no usage, and adds nothing. */
export function sumBill(calls) {
  const bill = { input: 0, cached: 0, cacheWrite5m: 0, cacheWrite1h: 0, output: 0, reasoning: 0, costMicros: 0 }
  for (const { usage, costMicros } of calls.filter(call => call.usage)) {
    for (const [kind, tokens] of Object.entries(usage)) bill[kind] += tokens
    bill.costMicros += costMicros
  }
  return bill
}
