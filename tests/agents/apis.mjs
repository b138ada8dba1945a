// The subset of the three model APIs that the agents use. Each has:
//   parseRequest(body, path)          returns the request in a common form:
//     modelName
//     items                           the conversation, oldest first, as { user: text }, { assistant: text } and { result: value }
//     tools                           the available tools, as { name, namespace? }
//     segments                        the parts of the prompt, in the order in which the provider caches them
//     cacheWriteKind                  the field of the usage to which cache writes are billed, if they are
//     isStreaming
//   joinEvents(events)                returns the body of the equivalent response without streaming
//   buildEvents(reply, usage, name)   returns the stream for { text } or { toolCalls: [{ tool, args | script }] }
import { randomUUID } from 'node:crypto'
import { countPromptTokens } from './prices.mjs'

export const generateId = prefix => `${prefix}_${randomUUID().replaceAll('-', '')}`
const extractText = content =>
  typeof content === 'string' ? content : (content ?? []).map(part => part.text ?? part.encrypted_content ?? '').join('\n')

function parseOpenaiItem(item) {
  if (item.role === 'user' || item.type === 'agent_message') return { user: extractText(item.content) }
  return item.type?.endsWith('_call_output') ? { result: item.output } : []
}

function buildOpenaiToolCall({ tool, args, script }) {
  const common = { id: generateId('fc'), call_id: generateId('call'), ...tool }
  return script
    ? { type: 'custom_tool_call', ...common, input: script }
    : { type: 'function_call', ...common, arguments: JSON.stringify(args) }
}

const openai = {
  name: 'openai',
  parseRequest: body => ({
    modelName: body.model,
    items: body.input.flatMap(parseOpenaiItem),
    tools: [...(body.tools ?? []), ...body.input.flatMap(item => item.tools ?? [])].flatMap(tool =>
      tool.type === 'namespace' ? tool.tools.map(({ name }) => ({ name, namespace: tool.name })) : { name: tool.name ?? tool.type },
    ),
    segments: [body.tools, body.instructions, ...body.input],
    cacheWriteKind: 'cacheWrite5m',
    isStreaming: body.stream,
  }),
  joinEvents: events => events.at(-1).response,
  buildEvents({ text, toolCalls }, usage, model) {
    const id = generateId('resp')
    const message = { type: 'message', id: generateId('msg'), role: 'assistant', status: 'completed' }
    const output = toolCalls?.map(buildOpenaiToolCall) ?? [{ ...message, content: [{ type: 'output_text', text }] }]
    const textEvents = [
      { type: 'response.output_item.added', item: { ...message, content: [] } },
      { type: 'response.output_text.delta', item_id: message.id, delta: text },
    ]
    const wireUsage = {
      input_tokens: countPromptTokens(usage),
      input_tokens_details: { cached_tokens: usage.cached, cache_write_tokens: usage.cacheWrite5m },
      output_tokens: usage.output,
      output_tokens_details: { reasoning_tokens: usage.reasoning },
      total_tokens: countPromptTokens(usage) + usage.output,
    }
    return [
      { type: 'response.created', response: { id, model } },
      ...(toolCalls ? [] : textEvents),
      ...output.map(item => ({ type: 'response.output_item.done', item })),
      { type: 'response.completed', response: { id, model, output, usage: wireUsage } },
    ]
  },
}

function parseAnthropicMessage({ role, content }) {
  const parts = typeof content === 'string' ? [{ text: content }] : content
  if (role === 'assistant') return { assistant: extractText(parts) }
  return role === 'user' ? parts.map(part => (part.type === 'tool_result' ? { result: part.content } : { user: part.text ?? '' })) : []
}

function selectAnthropicCacheWriteKind(body) {
  const blocks = [body.tools, body.system, ...body.messages.map(message => message.content)].flat()
  const breakpoints = blocks.flatMap(block => block?.cache_control ?? [])
  if (breakpoints.length === 0) return undefined
  return breakpoints.some(({ ttl }) => ttl === '1h') ? 'cacheWrite1h' : 'cacheWrite5m'
}

const anthropic = {
  name: 'anthropic',
  parseRequest: body => ({
    modelName: body.model,
    items: body.messages.flatMap(parseAnthropicMessage),
    tools: (body.tools ?? []).map(({ name }) => ({ name })),
    segments: [body.tools, body.system, ...body.messages],
    cacheWriteKind: selectAnthropicCacheWriteKind(body),
    isStreaming: body.stream,
  }),
  joinEvents(events) {
    const listEvents = type => events.filter(event => event.type === type)
    const content = listEvents('content_block_delta').map(({ index, delta }) => ({
      ...listEvents('content_block_start')[index].content_block,
      ...(delta.partial_json ? { input: JSON.parse(delta.partial_json) } : { text: delta.text }),
    }))
    const [{ message }] = events
    const [{ delta, usage }] = listEvents('message_delta')
    return { ...message, ...delta, content, usage: { ...message.usage, ...usage } }
  },
  buildEvents({ text, toolCalls }, usage, model) {
    const inputUsage = {
      input_tokens: usage.input,
      cache_read_input_tokens: usage.cached,
      cache_creation_input_tokens: usage.cacheWrite5m + usage.cacheWrite1h,
      cache_creation: { ephemeral_5m_input_tokens: usage.cacheWrite5m, ephemeral_1h_input_tokens: usage.cacheWrite1h },
    }
    const blocks = toolCalls?.map(({ tool, args }) => [
      { type: 'tool_use', id: generateId('toolu'), name: tool.name, input: {} },
      { type: 'input_json_delta', partial_json: JSON.stringify(args) },
    ]) ?? [
      [
        { type: 'text', text: '' },
        { type: 'text_delta', text },
      ],
    ]
    const message = { id: generateId('msg'), type: 'message', role: 'assistant', model, content: [] }
    return [
      { type: 'message_start', message: { ...message, usage: { ...inputUsage, output_tokens: 1 } } },
      ...blocks.flatMap(([block, delta], index) => [
        { type: 'content_block_start', index, content_block: block },
        { type: 'content_block_delta', index, delta },
        { type: 'content_block_stop', index },
      ]),
      { type: 'message_delta', delta: { stop_reason: toolCalls ? 'tool_use' : 'end_turn' }, usage: { output_tokens: usage.output } },
      { type: 'message_stop' },
    ]
  },
}

const gemini = {
  name: 'gemini',
  parseRequest: (body, path) => ({
    modelName: path.match(/models\/([^:]+):/)[1],
    items: body.contents
      .filter(({ role }) => role === 'user')
      .flatMap(({ parts }) =>
        parts.map(part => (part.functionResponse ? { result: part.functionResponse.response } : { user: part.text ?? '' })),
      ),
    tools: (body.tools ?? []).flatMap(tool => tool.functionDeclarations ?? []).map(({ name }) => ({ name })),
    segments: [body.tools, body.systemInstruction, ...body.contents],
    isStreaming: path.endsWith(':streamGenerateContent'),
  }),
  joinEvents: ([event]) => event,
  buildEvents({ text, toolCalls }, usage, modelVersion) {
    const parts = toolCalls?.map(({ tool, args }) => ({ functionCall: { name: tool.name, args } })) ?? [{ text }]
    const usageMetadata = {
      promptTokenCount: countPromptTokens(usage),
      cachedContentTokenCount: usage.cached,
      candidatesTokenCount: usage.output - usage.reasoning,
      thoughtsTokenCount: usage.reasoning,
      totalTokenCount: countPromptTokens(usage) + usage.output,
    }
    const candidates = [{ content: { role: 'model', parts }, finishReason: 'STOP' }]
    return [{ candidates, usageMetadata, modelVersion, responseId: generateId('response') }]
  },
}

/** Returns the API that serves `path`, or undefined. */
export function findApi(path) {
  if (path.endsWith('/responses')) return openai
  if (path.endsWith('/messages')) return anthropic
  return /generateContent$/i.test(path) ? gemini : undefined
}
