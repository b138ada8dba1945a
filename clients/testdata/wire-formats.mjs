// The responses of four providers' APIs. Each function takes a call, `{ id, model, step, usage }`, whose usage has the disjoint
// counts input, cacheRead, cacheWrite, output and reasoning, and cacheWrite1h as a part of cacheWrite.
import { crc32 } from 'node:zlib'

function buildOpenAIResponse({ id, model, step, usage }) {
  const status = 'completed'
  const item = step.tool
    ? { type: 'function_call', id: `fc_${id}`, call_id: `call_${id}`, name: step.tool, arguments: JSON.stringify(step.args), status }
    : { type: 'message', id: `msg_${id}`, role: 'assistant', status, content: [{ type: 'output_text', text: step.text, annotations: [] }] }
  const response = {
    id: `resp_${id}`,
    object: 'response',
    created_at: 1,
    model,
    status,
    output: [item],
    service_tier: step.variant ?? 'default',
  }
  if (step.omitUsage) return response
  const [input, output] = [usage.input + usage.cacheRead, usage.output + usage.reasoning]
  response.usage = {
    input_tokens: input,
    input_tokens_details: { cached_tokens: usage.cacheRead },
    output_tokens: output,
    output_tokens_details: { reasoning_tokens: usage.reasoning },
    total_tokens: input + output,
  }
  return response
}

function buildOpenAIEvents(call) {
  const response = buildOpenAIResponse(call)
  const [item] = response.output
  const position = { item_id: item.id, output_index: 0 }
  const events = [
    { type: 'response.created', response: { ...response, status: 'in_progress', output: [], usage: null, service_tier: 'auto' } },
    { type: 'response.output_item.added', output_index: 0, item: { ...item, ...(item.content ? { content: [] } : { arguments: '' }) } },
    item.content
      ? { type: 'response.output_text.delta', ...position, content_index: 0, delta: call.step.text }
      : { type: 'response.function_call_arguments.delta', ...position, delta: item.arguments },
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response },
  ]
  return events.map((event, index) => ({ ...event, sequence_number: index }))
}

function buildAnthropicResponse({ id, model, step, usage }) {
  return {
    id: `msg_${id}`,
    type: 'message',
    role: 'assistant',
    model,
    content: [step.tool ? { type: 'tool_use', id: `toolu_${id}`, name: step.tool, input: step.args } : { type: 'text', text: step.text }],
    stop_reason: step.tool ? 'tool_use' : 'end_turn',
    stop_sequence: null,
    usage: {
      input_tokens: usage.input,
      cache_read_input_tokens: usage.cacheRead,
      cache_creation_input_tokens: usage.cacheWrite,
      cache_creation: { ephemeral_5m_input_tokens: usage.cacheWrite - usage.cacheWrite1h, ephemeral_1h_input_tokens: usage.cacheWrite1h },
      output_tokens: usage.output + usage.reasoning,
      service_tier: 'standard',
    },
  }
}

function buildAnthropicEvents(call) {
  const message = buildAnthropicResponse(call)
  const [block] = message.content
  const { cache_creation: _lifetimes, service_tier: _tier, ...finalUsage } = message.usage
  const delta = block.input
    ? { type: 'input_json_delta', partial_json: JSON.stringify(block.input) }
    : { type: 'text_delta', text: block.text }
  return [
    { type: 'message_start', message: { ...message, content: [], stop_reason: null, usage: { ...message.usage, output_tokens: 1 } } },
    { type: 'content_block_start', index: 0, content_block: { ...block, ...(block.input ? { input: {} } : { text: '' }) } },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: message.stop_reason, stop_sequence: null }, usage: finalUsage },
    { type: 'message_stop' },
  ]
}

function buildGeminiResponse({ id, model, step, usage }) {
  const part = step.tool ? { functionCall: { name: step.tool, args: step.args } } : { text: step.text }
  const prompt = usage.input + usage.cacheRead
  const usageMetadata = {
    promptTokenCount: prompt,
    cachedContentTokenCount: usage.cacheRead || undefined,
    candidatesTokenCount: usage.output,
    thoughtsTokenCount: usage.reasoning || undefined,
    totalTokenCount: prompt + usage.output + usage.reasoning,
  }
  const candidates = [{ index: 0, content: { role: 'model', parts: [part] }, finishReason: 'STOP' }]
  return { responseId: id, modelVersion: model, candidates, usageMetadata }
}

/** Each chunk has the usage so far. */
function buildGeminiEvents(call) {
  const first = buildGeminiResponse({ ...call, step: { text: 'So. ' }, usage: { ...call.usage, output: 1 } })
  delete first.candidates[0].finishReason
  return [first, buildGeminiResponse(call)]
}

function buildBedrockEvents({ step }) {
  return [
    { type: 'messageStart', role: 'assistant' },
    { type: 'contentBlockDelta', contentBlockIndex: 0, delta: { text: step.text } },
  ]
}

function encodeServerSentEvent(event) {
  return `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`
}

/** Encodes one message of AWS's binary event stream. */
function encodeAwsEvent({ type, ...payload }) {
  const kind = type.endsWith('Exception') ? 'exception' : 'event'
  const fields = { ':message-type': kind, [`:${kind}-type`]: type, ':content-type': 'application/json' }
  const stringType = 7
  const encodeHeader = ([name, value]) => [name.length, ...Buffer.from(name), stringType, 0, value.length, ...Buffer.from(value)]
  const headers = Buffer.from(Object.entries(fields).flatMap(encodeHeader))
  const message = Buffer.concat([Buffer.alloc(12), headers, Buffer.from(JSON.stringify(payload)), Buffer.alloc(4)])
  message.writeUInt32BE(message.length, 0)
  message.writeUInt32BE(headers.length, 4)
  message.writeUInt32BE(crc32(message.subarray(0, 8)), 8)
  message.writeUInt32BE(crc32(message.subarray(0, -4)), message.length - 4)
  return message
}

const serverSentEvents = { contentType: 'text/event-stream', encodeEvent: encodeServerSentEvent }

/** An interrupted stream has `eventsBeforeInterruption` events, which state the usage that `getInterruptedUsage` returns. */
export const wireFormats = {
  openai: {
    ...serverSentEvents,
    buildResponse: buildOpenAIResponse,
    buildEvents: buildOpenAIEvents,
    eventsBeforeInterruption: 3,
    getInterruptedUsage: () => undefined,
  },
  anthropic: {
    ...serverSentEvents,
    buildResponse: buildAnthropicResponse,
    buildEvents: buildAnthropicEvents,
    eventsBeforeInterruption: 3,
    getInterruptedUsage: usage => ({ ...usage, output: 1, reasoning: 0 }),
  },
  google: {
    ...serverSentEvents,
    buildResponse: buildGeminiResponse,
    buildEvents: buildGeminiEvents,
    eventsBeforeInterruption: 1,
    getInterruptedUsage: usage => ({ ...usage, output: 1 }),
  },
  // Only Bedrock's errors are scripted.
  bedrock: {
    contentType: 'application/vnd.amazon.eventstream',
    encodeEvent: encodeAwsEvent,
    buildEvents: buildBedrockEvents,
    eventsBeforeInterruption: 2,
    getInterruptedUsage: () => undefined,
  },
}
