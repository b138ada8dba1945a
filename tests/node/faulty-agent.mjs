// An ACP agent that fails as its script specifies. It uses no SDK, so that it can also break the protocol.
//
//   node faulty-agent.mjs SCRIPT_PATH
//
// The script is JSON: { prompts, log, stdoutPrefix, cannotLoad }.
// - prompts[n] lists the steps of prompt n, counted across restarts, and the last entry applies to every later prompt. See `steps` below.
// - log is a file that receives a JSON line for each request.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { appendFileSync, readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'

const script = JSON.parse(readFileSync(process.argv[2], 'utf8'))
const writeLog = entry => appendFileSync(script.log, `${JSON.stringify(entry)}\n`)
const sendMessage = message => process.stdout.write(`${script.stdoutPrefix ?? ''}${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
const sendText = (sessionId, text) =>
  sendMessage({
    method: 'session/update',
    params: { sessionId, update: { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } } },
  })
const toolServers = new Map()
let resolveResponse

// A step is an object whose first key selects the handler. One that returns { result } or { error } ends the turn.
const steps = {
  message: ({ sessionId }, { message }) => sendText(sessionId, message),
  respond: (_, { respond }) => respond,
  exit: (_, { exit }) => process.exit(exit),
  // Never responds, even to session/cancel.
  hang: () => new Promise(() => {}),
  async endlessLine() {
    for (const chunk = Buffer.alloc(1 << 20, 'x'); ; ) {
      if (!process.stdout.write(chunk)) await once(process.stdout, 'drain')
    }
  },
  // Requests a permission, always with the id 0, and waits for the response unless `wait` is false.
  async permission({ sessionId }, { permission, wait = true }) {
    const options = ['allow_once', 'reject_once'].map(kind => ({ kind, name: kind, optionId: kind }))
    const toolCall = { toolCallId: randomUUID(), title: permission, kind: 'execute' }
    sendMessage({ id: 0, method: 'session/request_permission', params: { sessionId, toolCall, options } })
    if (!wait) return
    const { result } = await new Promise(resolve => {
      resolveResponse = resolve
    })
    writeLog({ method: `${permission}: ${result.outcome.optionId}` })
  },
  async goal({ sessionId, prompt }, { goal, ...extraArguments }) {
    const { command, args, env } = toolServers.get(sessionId)
    const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]))
    const server = spawn(command, args, { env: variables, stdio: ['pipe', 'pipe', 'inherit'] })
    const responses = createInterface({ input: server.stdout })[Symbol.asyncIterator]()
    function callServer(method, params) {
      server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`)
      return responses.next()
    }
    await callServer('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'faulty', version: '1' } })
    const [, id, revision] = prompt[0].text.match(/goal_id "([^"]+)", revision (\d+)/)
    const toolArguments = { goal_id: id, revision: Number(revision), action: goal, ...extraArguments }
    await callServer('tools/call', { name: 'update_goal', arguments: toolArguments })
    server.stdin.end()
  },
}

function listConfigOptions(model) {
  const buildOption = (id, category, values) => ({
    id,
    category,
    name: id,
    type: 'select',
    currentValue: values[0],
    options: values.map(value => ({ value, name: value })),
  })
  return [
    { ...buildOption('llm', 'model', ['acme/small', 'acme/large']), currentValue: model },
    buildOption('depth', 'thought_level', model === 'acme/large' ? ['low', 'max'] : ['low']),
  ]
}

function openSession({ sessionId = randomUUID(), mcpServers }) {
  toolServers.set(sessionId, mcpServers.at(-1))
  return { result: { sessionId, configOptions: listConfigOptions('acme/small') } }
}

const handlers = {
  initialize: () => ({ result: { protocolVersion: 1, agentCapabilities: { loadSession: !script.cannotLoad } } }),
  'session/new': openSession,
  'session/load'(params) {
    sendText(params.sessionId, 'Replayed history')
    return openSession(params)
  },
  'session/set_mode': () => ({ result: {} }),
  'session/set_config_option': ({ configId, value }) => ({
    result: { configOptions: listConfigOptions(configId === 'llm' ? value : 'acme/large') },
  }),
  async 'session/prompt'(params) {
    const promptCount = readFileSync(script.log, 'utf8').match(/"session\/prompt"/g).length
    for (const step of script.prompts[Math.min(promptCount, script.prompts.length) - 1]) {
      const response = await steps[Object.keys(step)[0]](params, step)
      if (response?.result || response?.error) return response
    }
    return { result: { stopReason: 'end_turn', usage: { inputTokens: 900, outputTokens: 100, totalTokens: 1000 } } }
  },
}

const input = createInterface({ input: process.stdin })
input.on('close', () => process.exit())
input.on('line', async line => {
  const message = JSON.parse(line)
  const { id, method, params } = message
  if (!method) resolveResponse?.(message)
  if (!method || id === undefined) return
  if (handlers[method]) writeLog({ method, params })
  sendMessage({ id, ...((await handlers[method]?.(params)) ?? { error: { code: -32601, message: 'Method not found' } }) })
})
