// Builds the contents of the npm package. npm runs this on an install from git or from a path.
import { spawnSync } from 'node:child_process'
import { copyFileSync, existsSync } from 'node:fs'

function runStep(program, args, requirement) {
  const { status, error } = spawnSync(program, args, { stdio: ['ignore', 2, 2], env: { ...process.env, CGO_ENABLED: '1' } })
  if (status === 0) return
  console.error(`Building goal-sidecar from source needs ${requirement}.`, error?.message ?? '')
  process.exit(1)
}

runStep('go', ['build', '-ldflags=-s -w', '-o', 'bin/', './cmd/goal-sidecar'], 'Go 1.26 or later and a C compiler')
// package.json names one file for every platform.
if (process.platform === 'win32') copyFileSync('bin/goal-sidecar.exe', 'bin/goal-sidecar')

const tsc = 'node_modules/typescript/bin/tsc'
// An install from a path does not install devDependencies.
if (!existsSync(tsc)) {
  runStep(process.execPath, [process.env.npm_execpath, 'ci', '--ignore-scripts', '--include=dev', '--no-global', '--prefix=.'], 'npm')
}
runStep(process.execPath, [tsc, '-p', 'clients/ts'], 'TypeScript')
runStep(process.execPath, [tsc, '-p', 'clients/ts/src/adapters', '--noCheck'], 'TypeScript')
