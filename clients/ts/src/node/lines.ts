import type { Readable, Writable } from 'node:stream'
import type { Channel, Receiver } from '../link.js'

/** Passes each line of `stream` to `receiver`. */
export function readLines(stream: Readable, receiver: Receiver): void {
  let partial = ''
  stream.on('data', (bytes: Buffer) => {
    // The sidecar writes only ASCII.
    const chunk = bytes.toString('latin1')
    let start = 0
    for (let end = chunk.indexOf('\n'); end >= 0; end = chunk.indexOf('\n', start)) {
      const line = partial + chunk.slice(start, end)
      partial = ''
      start = end + 1
      receiver.onMessage(line)
    }
    partial += chunk.slice(start)
  })
}

/** Writes a single call immediately, and coalesces the calls of one tick so that the sidecar can group commit them. */
export function createLineWriter(stream: Writable): { send: Channel['send']; end(): void } {
  let unsent = ''
  const flush = (): void => {
    if (unsent && stream.writable) stream.write(unsent)
    unsent = ''
  }
  return {
    send(text, batch) {
      if (batch && !unsent) process.nextTick(flush)
      unsent += `${text}\n`
      if (!batch) flush()
    },
    end() {
      flush()
      stream.end()
    },
  }
}
