// The goal-sidecar command of a released package, if install.ts has not replaced it with the binary.
import { spawn } from 'node:child_process'
import { constants } from 'node:os'
import { findBundledBinary, missingPackageMessage } from './binary.js'

function exitWithError(message: string): never {
  console.error(`goal-sidecar: ${message}`)
  process.exit(1)
}

const binary = findBundledBinary() ?? exitWithError(missingPackageMessage)
const args = process.argv.slice(2)
const onWindows = process.platform === 'win32'
const signals: NodeJS.Signals[] = onWindows ? ['SIGINT', 'SIGBREAK', 'SIGHUP'] : ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT']

function forwardSignal(signal: NodeJS.Signals): void {
  // A Windows console has already signalled the binary, and kill would terminate it before it could pause its goal.
  if (!onWindows) child.kill(signal)
}

for (const signal of signals) process.on(signal, forwardSignal)

// The binary kills itself when the extra pipe closes, so it does not outlive a kill -9 of this process.
const child = onWindows
  ? spawn(binary, args, { stdio: 'inherit' })
  : spawn(binary, args, { stdio: ['inherit', 'inherit', 'inherit', 'pipe'], env: { ...process.env, GOAL_SIDECAR_LAUNCHER: '1' } })

child.on('error', error => exitWithError(error.message))
child.on('exit', (status, signal) => {
  if (signal === null) process.exit(status)
  process.removeAllListeners(signal)
  process.kill(process.pid, signal)
  // Node ignores some signals, such as SIGPIPE. This is the status that a shell would report for one.
  process.exit(128 + constants.signals[signal])
})
