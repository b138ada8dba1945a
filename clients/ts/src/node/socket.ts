import { connect, type Socket } from 'node:net'
import { resolve } from 'node:path'
import { ConnectionError } from '../errors.js'
import type { Channel, Dial, Receiver } from '../link.js'
import { checkWebSocketUrl, createWebSocketChannel } from '../websocket.js'
import { createLineWriter, readLines } from './lines.js'

export function createSocketDialer(url: string, token: string | undefined, ca: string | undefined): Dial {
  if (url.startsWith('unix:')) {
    const path = resolve(url.replace(/^unix:(\/\/)?/, ''))
    return receiver => createUnixChannel(path, receiver)
  }
  checkWebSocketUrl(url)
  return async receiver => {
    // Node 20 has no WebSocket. The built-in one of later versions hides why a handshake failed, and keeps Node from exiting.
    const { WebSocket } = await import('ws').catch(() => {
      throw new ConnectionError('WebSocket needs the ws package: npm install ws')
    })
    const headers = token ? { Authorization: `Bearer ${token}` } : {}
    const socket = new WebSocket(url, { headers, perMessageDeflate: false, maxPayload: 0, ...(ca && { ca }) })
    let tcp: Socket | undefined
    socket.on('upgrade', response => {
      tcp = response.socket.setKeepAlive(true, 30_000)
    })
    const channel = createWebSocketChannel(socket, receiver, keep => (keep ? tcp?.ref() : tcp?.unref()))
    return {
      ...channel,
      send(text, batch) {
        if (batch && tcp && !tcp.writableCorked) {
          tcp.cork()
          process.nextTick(() => tcp?.uncork())
        }
        channel.send(text, batch)
      },
    }
  }
}

function createUnixChannel(path: string, receiver: Receiver): Channel {
  const socket = connect(path)
  let cause = 'lost the connection to goal-sidecar'
  socket.on('error', error => {
    cause = `${cause} (${error.message})`
  })
  readLines(socket, receiver)
  const writer = createLineWriter(socket)
  const closed = new Promise<void>(done => {
    socket.on('close', () => {
      receiver.onClose(cause)
      done()
    })
  })
  return {
    send: writer.send,
    keepHostAlive: keep => (keep ? socket.ref() : socket.unref()),
    close() {
      writer.end()
      const timer = setTimeout(() => socket.destroy(), 6000)
      return closed.finally(() => clearTimeout(timer))
    },
  }
}
