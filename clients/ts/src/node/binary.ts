import { accessSync, constants, statSync } from 'node:fs'
import { createRequire } from 'node:module'
import { delimiter, dirname, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { ConnectionError } from '../errors.js'

const binaryName = process.platform === 'win32' ? 'goal-sidecar.exe' : 'goal-sidecar'

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}

const platformPackage = `goal-sidecar-${process.platform}-${process.arch}`

/** Explains why a released package may have no binary, and how to fix it. */
export const missingPackageMessage =
  `${platformPackage}, the optional dependency that contains the binary, is not installed. Install again without --omit=optional, ` +
  'and do not copy node_modules from another platform. If there is no such package, install goal-sidecar from its git URL.'

/** Returns the path of this module, or of the bundle that contains it. A CommonJS bundle has no import.meta.url. */
function getModulePath(): string | undefined {
  if (typeof __filename === 'string') return __filename
  return import.meta.url?.startsWith('file:') ? fileURLToPath(import.meta.url) : undefined
}

/** Returns the path of `specifier` as seen from the file `importer`, or undefined if it is not installed. */
function resolveFrom(importer: string, specifier: string): string | undefined {
  try {
    return createRequire(importer).resolve(specifier)
  } catch {
    return undefined
  }
}

/** Returns the bundled binary: the one built by an install from source, or the one in the platform's package. */
export function findBundledBinary(): string | undefined {
  const modulePath = getModulePath()
  if (modulePath === undefined) return undefined
  // This package resolves its own name, and a bundle resolves it in the application's node_modules.
  const manifestPath = resolveFrom(modulePath, 'goal-sidecar/package.json')
  const built = manifestPath && join(dirname(manifestPath), 'bin', binaryName)
  if (built && isExecutable(built)) return built
  return resolveFrom(manifestPath ?? modulePath, `${platformPackage}/bin/${binaryName}`)
}

/** Finds the binary. An explicitly configured path that is invalid is an error; there is no fallback to another binary. */
export function findBinary(option: string | undefined, env: NodeJS.ProcessEnv): string {
  const configuredPath = option ?? (env.GOAL_SIDECAR_BIN || undefined)
  const bundled = findBundledBinary()
  const directories = (env.PATH ?? env.Path ?? '').split(delimiter).filter(Boolean)
  const candidates =
    configuredPath === undefined ? [bundled, ...directories.map(directory => join(directory, binaryName))] : [configuredPath]
  const found = candidates.find(path => path !== undefined && isExecutable(path))
  if (found) return resolve(found)
  throw new ConnectionError(
    [
      'the goal-sidecar binary was not found. Lookup order (the first configured path is final):',
      `  the binary option: ${option ?? 'not set'}`,
      `  GOAL_SIDECAR_BIN: ${env.GOAL_SIDECAR_BIN || 'not set'}`,
      `  bundled: ${bundled ?? missingPackageMessage}`,
      `  PATH: ${directories.join(delimiter) || 'empty'}`,
    ].join('\n'),
  )
}
