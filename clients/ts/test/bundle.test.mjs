// Bundles a program with esbuild, as a VS Code extension does, and checks that the client finds the binary.
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import test from 'node:test'
import { newProject } from './frameworks.mjs'
import { binary, newDb, root } from './support.mjs'

const esbuild = createRequire(join(root, 'tests/node/package.json'))('esbuild')
const program = `
import { GoalSidecar } from 'goal-sidecar'
GoalSidecar.spawn({ db: process.argv[2] }).then(async goals => {
  console.log((await goals.session('s').create('Ship it')).phase)
  await goals.close()
})`

for (const [format, extension] of Object.entries({ cjs: 'cjs', esm: 'mjs' })) {
  test(`spawn finds the binary from a bundle in the ${format} format`, async () => {
    const { dir } = await newProject({})
    const bundle = join(dir, `out/main.${extension}`)
    writeFileSync(join(dir, 'main.js'), program)
    await esbuild.build({ entryPoints: [join(dir, 'main.js')], outfile: bundle, bundle: true, platform: 'node', format, external: ['ws'] })
    function runBundle(PATH) {
      const { stdout, stderr } = spawnSync(process.execPath, [bundle, newDb()], { env: { PATH }, encoding: 'utf8' })
      return stdout + stderr
    }
    assert.equal(runBundle(''), 'active\n', 'in a package built from source')

    const platformPackage = join(dir, `node_modules/goal-sidecar-${process.platform}-${process.arch}`)
    mkdirSync(platformPackage)
    renameSync(join(dir, 'node_modules/goal-sidecar/bin'), join(platformPackage, 'bin'))
    assert.equal(runBundle(''), 'active\n', "in the platform's package")

    rmSync(join(dir, 'node_modules'), { recursive: true })
    assert.equal(runBundle(dirname(binary)), 'active\n', 'on the PATH')
    assert.match(runBundle(''), /the goal-sidecar binary was not found/)
  })
}
