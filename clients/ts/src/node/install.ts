// The postinstall script of a released package. It replaces the launcher with the binary.
// The command then starts faster, and nohup and Ctrl-Z work on it as on any program.
import { linkSync, renameSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { findBundledBinary, missingPackageMessage } from './binary.js'

const command = fileURLToPath(new URL('../../../../bin/goal-sidecar.js', import.meta.url))
const binary = findBundledBinary()
// Other package managers, and npm on Windows, may wrap the command in a shim that runs it with Node.
const isRunDirectly = process.platform !== 'win32' && process.env.npm_config_user_agent?.startsWith('npm/')

if (binary === undefined) {
  console.warn(`goal-sidecar: ${missingPackageMessage}`)
} else if (isRunDirectly) {
  try {
    linkSync(binary, `${command}.new`)
    renameSync(`${command}.new`, command)
  } catch {
    // Some file systems do not support hard links. The launcher remains as the fallback.
  }
}
