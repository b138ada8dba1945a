// A loopback server that plays scripts in a provider's wire format, and bills each call. The tests of all three clients share it.
// As a program, it prints its URL and runs until its input closes.
//
//   POST /scripts      { provider, steps } registers a script, and returns { url }, the provider's base URL
//   GET  URL/bill      { callCount, tokens, cachedInputTokens, cacheWriteTokens, costMicros }
//
// A step is { text }, { tool, args }, { claim: true } or { status, headers, body }. The last step repeats. A reply may also have
// `variant` or `omitUsage`, and a stream may be interrupted by `interrupt: 'close' | 'reset' | 'stall'` or by the error `event`.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { wireFormats } from './wire-formats.mjs'

/** Clients request the aliases main-alias and helper-alias, which have no price. These models respond. Rates are dollars per million tokens. */
const models = {
  openai: {
    main: { name: 'gpt-5-2025-08-07', input: 1.25, cacheRead: 0.125, output: 10, variants: { priority: 2 } },
    helper: { name: 'gpt-5-mini-2025-08-07', input: 0.25, cacheRead: 0.025, output: 2 },
  },
  anthropic: {
    main: { name: 'claude-sonnet-4-5-20250929', input: 3, cacheRead: 0.3, cacheWrite: 3.75, cacheWrite1h: 6, output: 15 },
    helper: { name: 'claude-haiku-4-5-20251001', input: 1, cacheRead: 0.1, cacheWrite: 1.25, cacheWrite1h: 2, output: 5 },
  },
  google: {
    main: { name: 'gemini-2.5-flash', input: 0.3, cacheRead: 0.03, output: 2.5 },
    helper: { name: 'gemini-2.5-flash-lite', input: 0.1, cacheRead: 0.01, output: 0.4 },
  },
}

/** Returns a usage that differs for each call, with cache misses and calls without reasoning. */
function generateUsage(provider, callNumber) {
  const cacheWrite = provider === 'anthropic' ? (callNumber * 2711) % 4000 : 0
  return {
    input: 900 + ((callNumber * 7919) % 5000),
    cacheRead: callNumber % 3 === 1 ? 0 : 8192 + 1024 * (callNumber % 40),
    cacheWrite,
    cacheWrite1h: callNumber % 2 === 0 ? Math.floor(cacheWrite * 0.7) : 0,
    output: 40 + ((callNumber * 131) % 600),
    reasoning: callNumber % 4 === 0 ? 0 : (callNumber * 577) % 1500,
  }
}

function addToBill(bill, rates, variant, { input, cacheRead, cacheWrite, cacheWrite1h, output, reasoning }) {
  const writeCost = cacheWrite && (cacheWrite - cacheWrite1h) * rates.cacheWrite + cacheWrite1h * rates.cacheWrite1h
  const cost = input * rates.input + cacheRead * rates.cacheRead + writeCost + (output + reasoning) * rates.output
  bill.tokens += input + cacheWrite + output + reasoning
  bill.cachedInputTokens += cacheRead
  bill.cacheWriteTokens += cacheWrite
  bill.costMicros += cost * (variant ? rates.variants[variant] : 1)
}

function sendJson(response, status, body, headers) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body))
}

function resolveStep(step) {
  if (!step.claim) return { text: 'Half a', ...step }
  return { tool: 'update_goal', args: { action: 'complete', note: 'Checked', seconds: 0 } }
}

function playStep({ provider, steps, bill }, path, requestText, response) {
  const step = resolveStep(steps[bill.callCount] ?? steps.at(-1))
  bill.callCount++
  if (step.status) return sendJson(response, step.status, step.body, step.headers)
  const format = wireFormats[provider]
  const request = JSON.parse(requestText)
  const rates = models[provider]?.[(request.model ?? path).includes('helper') ? 'helper' : 'main']
  const call = { id: `id${bill.callCount}`, model: rates?.name, step, usage: generateUsage(provider, bill.callCount) }
  const isInterrupted = Boolean(step.interrupt ?? step.event)
  const billedUsage = isInterrupted ? format.getInterruptedUsage(call.usage) : call.usage
  if (billedUsage) addToBill(bill, rates, step.variant, billedUsage)
  if (!request.stream && !/stream/i.test(path)) return sendJson(response, 200, format.buildResponse(call))

  const events = format.buildEvents(call).slice(0, isInterrupted ? format.eventsBeforeInterruption : undefined)
  if (step.event) events.push(step.event)
  response.writeHead(200, { 'content-type': format.contentType })
  for (const event of events) response.write(format.encodeEvent(event))
  // A half-close delivers the events first, and omits the end of the chunked body.
  if (step.interrupt === 'reset') setImmediate(() => response.socket?.end())
  else if (step.interrupt !== 'stall') response.end()
}

/** Starts the server. `addScript` returns a script's base URL and its bill, which is updated in place. */
export async function startProviders() {
  const scripts = []
  function addScript(provider, steps) {
    const bill = { callCount: 0, tokens: 0, cachedInputTokens: 0, cacheWriteTokens: 0, costMicros: 0 }
    scripts.push({ provider, steps, bill })
    return { url: `${url}/${scripts.length - 1}`, bill }
  }
  const server = createServer(async (request, response) => {
    const text = await readText(request)
    if (request.url === '/scripts') {
      const { provider, steps } = JSON.parse(text)
      return sendJson(response, 200, addScript(provider, steps))
    }
    const script = scripts[Number(request.url.split('/')[1])]
    if (request.url.endsWith('/bill')) return sendJson(response, 200, script.bill)
    playStep(script, request.url, text, response)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const url = `http://127.0.0.1:${server.address().port}`
  return { url, addScript, close: () => server.close().closeAllConnections() }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { url, close } = await startProviders()
  console.log(url)
  process.stdin.on('end', close).resume()
}
