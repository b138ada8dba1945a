// A fake model on loopback that implements OpenAI's Responses API, follows a script, and records the billed usage.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

const usage = {
  input_tokens: 1000,
  input_tokens_details: { cached_tokens: 970 },
  output_tokens: 20,
  output_tokens_details: { reasoning_tokens: 0 },
  total_tokens: 1020,
}

/** Returns a response that calls update_goal with the arguments of a round's tool. */
export function createUpdateCall(action, extraInput) {
  return { call: 'update_goal', input: { action, note: '', seconds: 0, ...extraInput } }
}

/** Like the real API, requires exactly one result for each tool call, and no other results. */
function isValid(items) {
  const ids = type => items.flatMap(item => (item.type === type ? [item.call_id] : [])).sort()
  return String(ids('function_call')) === String(ids('function_call_output'))
}

function createOutputItem({ call, input = {}, message = 'Half a' }, n) {
  const status = 'completed'
  if (call) return { type: 'function_call', id: `fc_${n}`, call_id: `call_${n}`, name: call, arguments: JSON.stringify(input), status }
  return { type: 'message', id: `msg_${n}`, role: 'assistant', status, content: [{ type: 'output_text', text: message, annotations: [] }] }
}

/**
 * `script` receives each request, and returns `{message}`, `{call, input}` or `{status}`. A reply may also have `unmetered`, or
 * `midStream(response, send)`, which is called instead of sending the stream's last event.
 */
export async function startModel(t, script) {
  const model = { requests: [], billedUsage: { tokens: 0, cachedInputTokens: 0 } }
  const stored = new Map()
  const server = createServer(async (incoming, response) => {
    const body = await json(incoming)
    const items = body.input.map(item => (item.type === 'item_reference' ? stored.get(item.id) : item))
    const request = { body, items, text: JSON.stringify(items), afterTool: items.at(-1).type === 'function_call_output' }
    request.n = model.requests.push(request)
    const reply = isValid(items) ? script(request) : { status: 400 }
    if (reply.status) {
      response.writeHead(reply.status, { 'content-type': 'application/json', 'retry-after-ms': '1' })
      return response.end(JSON.stringify({ error: { message: `Rejected with ${reply.status}`, type: 'rejected' } }))
    }
    const item = createOutputItem(reply, request.n)
    stored.set(item.id, item)
    const head = { id: `resp_${request.n}`, object: 'response', created_at: 1, model: body.model }
    const completed = { ...head, status: 'completed', output: [item], usage: reply.unmetered ? undefined : usage }
    if (!reply.midStream) {
      model.billedUsage.tokens += 50
      model.billedUsage.cachedInputTokens += 970
    }
    response.writeHead(200, { 'content-type': body.stream ? 'text/event-stream' : 'application/json' })
    if (!body.stream) return response.end(JSON.stringify(completed))
    const send = (type, data) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, sequence_number: 0, ...data })}\n\n`)
    send('response.created', { response: { ...head, status: 'in_progress', output: [] } })
    send('response.output_item.added', { output_index: 0, item: { ...item, content: item.content && [] } })
    const delta = item.content?.[0].text
    if (delta) send('response.output_text.delta', { item_id: item.id, output_index: 0, content_index: 0, delta })
    send('response.output_item.done', { output_index: 0, item })
    if (reply.midStream) return response.write('\n', () => reply.midStream(response, send))
    send('response.completed', { response: completed })
    response.end()
  }).listen(0, '127.0.0.1')
  t.after(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return Object.assign(model, { url: `http://127.0.0.1:${server.address().port}/v1` })
}
