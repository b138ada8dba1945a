// A scripted model that implements the OpenAI Responses, Anthropic Messages and Gemini APIs, and keeps its own bill.
//
// A behaviour is a function from a turn (see turns.mjs) to the next step of the parent agent, or an object with such a function for
// any of the kinds of turn, such as `parent` and `subagent`. The other kinds get a plausible message, and the agents' checks pass.
// A step is one of:
//   { message }                 the final message, which some subagents must deliver through a tool
//   { text }                    a reply that never calls a tool
//   { getGoal: {} }, { updateGoal: { action, ... } }, { verdict: { verdict, reason } }
//   { shell, escalate? }        `escalate` makes Codex request permission to leave its sandbox
//   { subagents, background? }  starts a subagent for each task name, in parallel. Only Claude has both modes: Codex's subagents
//                               always run in the background, and Gemini's (one at a time) and opencode's in the foreground.
//   { waitForSubagents: true }  waits briefly for background subagents
//   { error, resetSeconds? }    an error from provider-errors.mjs
//   { disconnect: true }        closes the connection in mid-stream
//   { hang: true }              never responds
// A step may also have `latencyMs`, response `headers`, a fixed `usage` (see billing.mjs), or `promptTokens`,
// which bills the prompt as at least that large.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { findApi, generateId } from './apis.mjs'
import { createRandom, createUsageCalculator, sumBill } from './billing.mjs'
import { computeCostMicros } from './prices.mjs'
import { buildErrorResponse } from './provider-errors.mjs'
import { buildReply } from './replies.mjs'
import { formatSummary, parseTurn } from './turns.mjs'

const defaultBehaviour = {
  parent: () => ({ message: 'Hello.' }),
  subagent: () => ({ message: 'The task is done.' }),
  title: () => ({ message: '{"title":"Work on the goal"}' }),
  compaction: turn => ({ message: formatSummary(turn) }),
  classifier: turn => ({ message: turn.history.includes('Respond with <severity>') ? '<severity>0</severity>' : '<block>no</block>' }),
  review: () => ({ message: '{"outcome":"allow"}' }),
  other: () => ({ message: '{}' }),
}

function selectStep(behaviour, turn) {
  const functions = typeof behaviour === 'function' ? { parent: behaviour } : behaviour
  return (functions[turn.kind] ?? defaultBehaviour[turn.kind])(turn)
}

const formatEvents = events =>
  events.map(event => `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`).join('')

function sendJson(response, status, value, headers) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(value))
}

const startStream = response => response.writeHead(200, { 'content-type': 'text/event-stream' })

/** Sends the first event of a stream, without the usage, and then closes the connection. */
function sendTruncatedStream(response, api, modelName) {
  const emptyUsage = { input: 0, cached: 0, cacheWrite5m: 0, cacheWrite1h: 0, output: 0, reasoning: 0 }
  const [firstEvent] = api.buildEvents({ text: 'I will' }, emptyUsage, modelName)
  const event = firstEvent.candidates ? { candidates: [{ content: firstEvent.candidates[0].content }] } : firstEvent
  startStream(response).write(formatEvents([event]), () => setTimeout(() => response.destroy(), 50))
}

/** Starts a model on a free loopback port. `seed` determines its cache evictions, reasoning tokens and default latencies. */
export async function startModel(behaviour, { seed = 1, maxLatencyMs = 40 } = {}) {
  const computeUsage = createUsageCalculator(seed)
  const random = createRandom(`latency ${seed}`)
  const model = {
    /** May be replaced at any time. */
    behaviour,
    /**
     * Each request, as { time, modelName, turn, step }. A call gets `usage`, `costMicros` and `endTime` with a successful response,
     * and `isAborted` if the agent disconnects before any response.
     */
    calls: [],
    /** The exceptions thrown by the model's own request handler. */
    errors: [],
    /** Returns the summed usage and `costMicros` of the calls that match `predicate`. */
    getBill: (predicate = () => true) => sumBill(model.calls.filter(predicate)),
    close() {
      server.close()
      server.closeAllConnections()
    },
  }

  async function handleRequest(incoming, response) {
    const path = incoming.url.split('?')[0]
    const api = findApi(path)
    if (!api || incoming.method !== 'POST') return sendJson(response, 404, {})
    const chunks = await incoming.toArray().catch(() => undefined)
    if (!chunks) return // The agent has cancelled the call.
    const request = api.parseRequest(JSON.parse(Buffer.concat(chunks)), path)
    const { modelName } = request
    const turn = parseTurn(api.name, request)
    const step = selectStep(model.behaviour, turn)
    const call = { time: Date.now(), modelName, turn, step }
    model.calls.push(call)
    response.on('close', () => (call.isAborted = !response.headersSent))
    if (step.hang) return
    await sleep(step.latencyMs ?? random() * maxLatencyMs)
    if (call.isAborted) return

    response.setHeader('request-id', generateId('req'))
    for (const [name, value] of Object.entries(step.headers ?? {})) response.setHeader(name, value)
    if (step.disconnect) return sendTruncatedStream(response, api, modelName)
    if (step.error) {
      const { status, body, headers, events } = buildErrorResponse(api.name, modelName, step)
      return events ? startStream(response).end(formatEvents(events)) : sendJson(response, status, body, headers)
    }
    const reply = buildReply(step, turn, request.tools)
    call.usage = step.usage ?? computeUsage(request, reply, step.promptTokens)
    call.costMicros = computeCostMicros(modelName, call.usage)
    call.endTime = Date.now()
    const events = api.buildEvents(reply, call.usage, modelName)
    if (!request.isStreaming) return sendJson(response, 200, api.joinEvents(events))
    startStream(response).end(formatEvents(events))
  }

  const server = createServer((incoming, response) =>
    handleRequest(incoming, response).catch(error => {
      model.errors.push(error)
      response.writeHead(400).end(String(error))
    }),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  model.url = `http://127.0.0.1:${server.address().port}`
  return model
}
