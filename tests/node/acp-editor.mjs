// An editor on the official ACP SDK, which starts `goal-sidecar acp` as its agent.
import { spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import { Readable, Writable } from 'node:stream'
import * as acp from '@agentclientprotocol/sdk'

/** Spawns `command` and sends initialize. `onPermission` returns the optionId for each permission request that reaches the editor. */
export async function startEditor(command, args, { env, clientCapabilities = {}, onPermission = () => 'reject_once' } = {}) {
  const child = spawn(command, args, { env, stdio: ['pipe', 'pipe', 'inherit'] })
  const exited = once(child, 'close').then(([status]) => status)
  const events = new EventEmitter()
  const updates = []
  const permissionTitles = []
  const { agent } = acp
    .client({ name: 'test-editor' })
    .onNotification('session/update', ({ params }) => {
      updates.push(params)
      events.emit('message')
    })
    .onRequest('session/request_permission', async ({ params }) => {
      permissionTitles.push(params.toolCall.title)
      events.emit('message')
      return { outcome: { outcome: 'selected', optionId: await onPermission(params) } }
    })
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)))

  async function waitUntil(condition) {
    while (!condition()) await once(events, 'message')
  }

  function createChat(sessionId) {
    const getUpdates = kind => updates.filter(u => u.sessionId === sessionId && u.update.sessionUpdate === kind).map(u => u.update)
    const getText = () =>
      getUpdates('agent_message_chunk')
        .map(update => update.content.text)
        .join('')
    return {
      sessionId,
      getUpdates,
      getText,
      waitForText: pattern => waitUntil(() => pattern.test(getText())),
      async send(text, ...attached) {
        const { stopReason } = await agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }, ...attached] })
        return stopReason
      },
      stop: () => agent.notify('session/cancel', { sessionId }),
    }
  }

  return {
    child,
    agent,
    permissionTitles,
    exited,
    waitUntil,
    initialized: await agent.request('initialize', { protocolVersion: 1, clientCapabilities }),
    open: async cwd => createChat((await agent.request('session/new', { cwd, mcpServers: [] })).sessionId),
    async load(cwd, sessionId) {
      await agent.request('session/load', { cwd, sessionId, mcpServers: [] })
      return createChat(sessionId)
    },
    close() {
      child.stdin.end()
      return exited
    },
  }
}
