// Reads a call's model, price variant and usage from the shapes that providers and the AI SDK's provider packages return.
import { getPath } from '../properties.js'
import type { CallUsage, ModelCall } from './meter.js'

function getCount(value: unknown, ...path: string[]): number | undefined {
  const count = getPath(value, ...path)
  return typeof count === 'number' ? count : undefined
}

function sumCounts(value: unknown, ...keys: string[]): number {
  return keys.reduce((sum, key) => sum + (getCount(value, key) ?? 0), 0)
}

/** Returns the one-hour cache writes in a usage object of Anthropic or Bedrock. */
function findCacheWrite1h(rawUsage: unknown): number | undefined {
  const details = getPath(rawUsage, 'cacheDetails')
  const bedrockEntry = Array.isArray(details) ? details.find(entry => getPath(entry, 'ttl') === '1h') : undefined
  return getCount(rawUsage, 'cache_creation', 'ephemeral_1h_input_tokens') ?? getCount(bedrockEntry, 'inputTokens')
}

function parseAnthropicUsage(usage: unknown): CallUsage {
  return {
    input: sumCounts(usage, 'input_tokens', 'cache_read_input_tokens', 'cache_creation_input_tokens'),
    output: getCount(usage, 'output_tokens'),
    cacheRead: getCount(usage, 'cache_read_input_tokens'),
    cacheWrite: getCount(usage, 'cache_creation_input_tokens'),
    cacheWrite1h: findCacheWrite1h(usage),
  }
}

function parseGeminiUsage(usage: unknown): CallUsage {
  return {
    input: sumCounts(usage, 'promptTokenCount', 'toolUsePromptTokenCount'),
    output: sumCounts(usage, 'candidatesTokenCount', 'thoughtsTokenCount'),
    cacheRead: getCount(usage, 'cachedContentTokenCount'),
  }
}

/** Parses the usage of the Responses API or of Chat Completions. */
function parseOpenAIUsage(usage: unknown): CallUsage {
  const details = getPath(usage, 'input_tokens_details') ?? getPath(usage, 'prompt_tokens_details')
  return {
    input: getCount(usage, 'input_tokens') ?? getCount(usage, 'prompt_tokens'),
    output: getCount(usage, 'output_tokens') ?? getCount(usage, 'completion_tokens'),
    cacheRead: getCount(details, 'cached_tokens'),
    cacheWrite: getCount(details, 'cache_write_tokens'),
  }
}

function readAnthropicMessage(call: ModelCall, message: unknown): void {
  const usage = getPath(message, 'usage')
  call.setModel(getPath(message, 'model'))
  call.setPriceVariant(getPath(usage, 'speed'))
  call.usage = parseAnthropicUsage(usage)
}

/** Reads one event of a provider's stream, or a whole OpenAI response. Its usage is charged only if no final usage follows. */
export function readProviderEvent(call: ModelCall, event: unknown): void {
  const type = getPath(event, 'type')
  const geminiUsage = getPath(event, 'usageMetadata')
  if (type === 'message_start') {
    readAnthropicMessage(call, getPath(event, 'message'))
  } else if (type === 'message_delta' && call.usage) {
    call.usage.output = getCount(event, 'usage', 'output_tokens') ?? call.usage.output
  } else if (geminiUsage) {
    call.setModel(getPath(event, 'modelVersion'))
    call.usage = parseGeminiUsage(geminiUsage)
  } else {
    const response = getPath(event, 'response') ?? event
    const usage = parseOpenAIUsage(getPath(response, 'usage'))
    call.setModel(getPath(response, 'model'))
    if (usage.input === undefined) return
    call.usage = usage
    // Earlier events repeat the requested tier, which the provider may not grant.
    call.setPriceVariant(getPath(response, 'service_tier'))
  }
}

/** Reads the result of a language model's doGenerate, or the finish part of its stream. */
export function readAiSdkResult(call: ModelCall, result: unknown): void {
  call.setModel(getPath(result, 'response', 'modelId'))
  call.setModel(getPath(result, 'response', 'body', 'modelVersion'))
  for (const metadata of Object.values(getPath(result, 'providerMetadata') ?? {})) call.setPriceVariant(getPath(metadata, 'serviceTier'))
  const usage = getPath(result, 'usage')
  call.setPriceVariant(getPath(usage, 'raw', 'speed'))
  const input = getCount(usage, 'inputTokens', 'total')
  const output = getCount(usage, 'outputTokens', 'total')
  // The finish part of an interrupted stream has no usage, and must not replace that of its earlier events.
  if (input === undefined && output === undefined) return
  const cacheRead = getCount(usage, 'inputTokens', 'cacheRead')
  const cacheWrite = getCount(usage, 'inputTokens', 'cacheWrite')
  call.usage = { input, output, cacheRead, cacheWrite, cacheWrite1h: findCacheWrite1h(getPath(usage, 'raw')) }
}

/** Reports whether a finish part ends a stream that the provider did not finish. */
export function isInterruptedFinish(part: unknown): boolean {
  if (getPath(part, 'type') !== 'finish') return false
  const reason = getPath(part, 'finishReason', 'unified')
  const hasNoReason = reason === 'other' && getPath(part, 'finishReason', 'raw') === undefined
  return reason === 'interrupted' || (hasNoReason && getCount(part, 'usage', 'outputTokens', 'total') === undefined)
}

/** Reads one part of a language model's doStream. */
export function readAiSdkPart(call: ModelCall, part: unknown): void {
  const type = getPath(part, 'type')
  if (type === 'raw') readProviderEvent(call, getPath(part, 'rawValue'))
  if (type === 'response-metadata') call.setModel(getPath(part, 'modelId'))
  if (getPath(part, 'kind') === 'anthropic.message_start') readAnthropicMessage(call, getPath(part, 'providerMetadata', 'anthropic'))
  if (type !== 'finish') return
  readAiSdkResult(call, part)
  call.isComplete = !isInterruptedFinish(part) && getPath(part, 'finishReason', 'unified') !== 'error'
}
