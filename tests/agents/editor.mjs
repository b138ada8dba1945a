// A minimal ACP editor, for the tests of `goal-sidecar acp`.
import { createInterface } from 'node:readline'

/** Initializes ACP on the standard streams of `child`. The editor rejects each permission request, and passes the chat to `onText`. */
export async function connectEditor(child, cwd, onText) {
  const pendingCalls = new Map()
  let lastId = 0
  const send = message => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)

  function call(method, params) {
    return new Promise((resolve, reject) => {
      pendingCalls.set(++lastId, ({ result, error }) => (error ? reject(new Error(`${method}: ${error.message}`)) : resolve(result)))
      send({ id: lastId, method, params })
    })
  }

  function handleMessage(message) {
    const { id, method, params } = message
    if (!method) {
      pendingCalls.get(id)(message)
      pendingCalls.delete(id)
    } else if (method === 'session/request_permission') {
      const { optionId } = params.options.find(option => option.kind === 'reject_once')
      send({ id, result: { outcome: { outcome: 'selected', optionId } } })
    } else if (id !== undefined) {
      send({ id, error: { code: -32601, message: `The editor does not implement ${method}.` } })
    } else if (params?.update?.sessionUpdate === 'agent_message_chunk') {
      onText(params.update.content.text ?? '')
    }
  }

  const createChat = sessionId => ({
    sessionId,
    prompt: text => call('session/prompt', { sessionId, prompt: [{ type: 'text', text }] }),
    setTitle: title => call('session/set_title', { sessionId, title }),
    cancel: () => send({ method: 'session/cancel', params: { sessionId } }),
  })

  // A write to a proxy that has exited fails with EPIPE. The 'close' handler reports that exit.
  child.stdin.on('error', () => {})
  child.on('close', status => {
    for (const settle of pendingCalls.values()) settle({ error: { message: `the proxy exited with status ${status}` } })
  })
  createInterface(child.stdout).on('line', line => handleMessage(JSON.parse(line)))
  await call('initialize', { protocolVersion: 1, clientCapabilities: {} })
  return {
    openChat: async () => createChat((await call('session/new', { cwd, mcpServers: [] })).sessionId),
    async loadChat(sessionId) {
      await call('session/load', { cwd, sessionId, mcpServers: [] })
      return createChat(sessionId)
    },
  }
}
