// A fault-injecting sidecar for the TypeScript and Python client tests: node faulty.mjs MODE [DIRECTORY BINARY ARGS…]
//   lose-request  exits before it forwards the first request that contains CRASH
//   lose-reply    exits before it forwards the response to that request
//   always        is like lose-request, for every such request
//   future        reports a newer protocol version
//   stubborn      ignores stdin EOF and SIGTERM
import { spawn } from 'node:child_process'
import { appendFileSync, readFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'

const [mode, directory, binary, ...args] = process.argv.slice(2)
const input = createInterface({ input: process.stdin })

if (mode === 'future' || mode === 'stubborn') {
  const limits = {
    messageBytes: 1,
    objectiveBytes: 1,
    textBytes: 1,
    sessionBytes: 1,
    requestIdBytes: 1,
    batchCalls: 1,
    nesting: 1,
    pageEntries: 1,
    pageBytes: 1,
  }
  const result = { protocolVersion: mode === 'future' ? 2 : 1, capabilities: {}, serverInfo: { name: mode, version: '0' }, limits }
  input.on('line', line => console.log(JSON.stringify({ id: JSON.parse(line).id, result })))
  if (mode === 'stubborn') {
    process.on('SIGTERM', () => {})
    setTimeout(() => {}, 60_000)
  }
} else {
  appendFileSync(join(directory, 'starts'), '.')
  const crashes = mode === 'always' || readFileSync(join(directory, 'starts')).length === 1
  const sidecar = spawn(binary, args)
  const crash = () => {
    writeSync(2, 'last words\n')
    process.exit(3)
  }
  console.log('Welcome to a login shell')
  // This exceeds the pipe buffer, so a client that does not drain stderr would hang.
  process.stderr.write('.'.repeat(200_000), () => {})
  input.on('line', line =>
    crashes && mode !== 'lose-reply' && line.includes('CRASH') ? process.stderr.write('', crash) : sidecar.stdin.write(`${line}\n`),
  )
  input.on('close', () => sidecar.stdin.end())
  createInterface({ input: sidecar.stdout }).on('line', line => (crashes && line.includes('CRASH') ? crash() : console.log(line)))
}
