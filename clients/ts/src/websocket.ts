import { ConnectionError } from './errors.js'
import type { Channel, Receiver } from './link.js'

/** The part of WebSocket that browsers and the ws package share. */
export interface Socket {
  onopen: ((event: never) => void) | null
  onmessage: ((event: never) => void) | null
  onerror: ((event: never) => void) | null
  onclose: ((event: never) => void) | null
  send(text: string): void
  close(): void
}

/** Rejects a URL that would expose the token. */
export function checkWebSocketUrl(url: string): void {
  const parsed = URL.canParse(url) ? new URL(url) : undefined
  if (parsed?.protocol !== 'ws:' && parsed?.protocol !== 'wss:')
    throw new ConnectionError('the URL must be ws://, wss:// or, in Node, unix:PATH')
  if (parsed.username || parsed.password || parsed.search)
    throw new ConnectionError('the URL must not contain credentials or a query: use the token option')
  if (parsed.protocol === 'ws:' && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(parsed.hostname)) {
    throw new ConnectionError('a non-loopback host requires TLS to protect the token: use wss://')
  }
}

export function createWebSocketChannel(socket: Socket, receiver: Receiver, keepHostAlive: Channel['keepHostAlive'] = () => {}): Channel {
  // Messages are buffered until the socket opens.
  let unsent: string[] | undefined = []
  let failure = ''
  socket.onopen = () => {
    for (const text of unsent ?? []) socket.send(text)
    unsent = undefined
  }
  socket.onmessage = (event: { data: unknown }) => receiver.onMessage(String(event.data))
  socket.onerror = (event: { message?: string }) => {
    failure = event.message ?? 'check the address, the token and the allowed origins'
  }
  const closed = new Promise<void>(resolve => {
    socket.onclose = (event: { reason: string }) => {
      const cause = failure || event.reason
      receiver.onClose(`${unsent ? 'could not connect to' : 'lost the connection to'} goal-sidecar${cause && ` (${cause})`}`)
      resolve()
    }
  })
  return {
    send: text => (unsent ? unsent.push(text) : socket.send(text)),
    keepHostAlive,
    close() {
      keepHostAlive(true)
      // On `exit` the server responds to the earlier calls and then closes. Closing the socket here would lose those responses.
      if (unsent) socket.close()
      else socket.send('{"jsonrpc":"2.0","method":"exit"}')
      const timer = setTimeout(() => socket.close(), 6000)
      return closed.finally(() => clearTimeout(timer))
    },
  }
}
