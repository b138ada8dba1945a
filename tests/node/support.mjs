import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

export { binary, command, listen, newDb, newDir, root, start, token } from '../../clients/ts/test/support.mjs'

export const reference = fileURLToPath(new URL('reference.mjs', import.meta.url))

/** Spawns a server, and returns a minimal client with one call in flight. A call returns its response and the preceding notifications. */
export function spawnClient(program, ...args) {
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] })
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  return {
    async call(method, params) {
      child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`)
      const notifications = []
      for (;;) {
        const message = JSON.parse((await lines.next()).value)
        if (message.id) return { ...message, notifications }
        notifications.push(message)
      }
    },
    async kill() {
      child.kill('SIGKILL')
      await once(child, 'exit')
    },
  }
}

/** Returns a seeded pseudorandom function that picks one element of an array. */
export function createRandomPicker(seed) {
  let state = seed
  return choices => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0
    return choices[Math.floor((state / 2 ** 32) * choices.length)]
  }
}
