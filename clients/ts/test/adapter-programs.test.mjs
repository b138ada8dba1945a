// Runs the adapters' example programs against the scripted model.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { promisify } from 'node:util'
import { frameworks, newProject } from './frameworks.mjs'
import { createUpdateCall, startModel } from './scripted-model.mjs'
import { newDb, root } from './support.mjs'

const exec = promisify(execFile)
const completeGoal = request => (request.afterTool ? { message: 'All done.' } : createUpdateCall('complete'))

async function runNode(model, cwd, ...args) {
  const env = { ...process.env, OPENAI_BASE_URL: model.url, OPENAI_API_KEY: 'none' }
  return (await exec(process.execPath, args, { cwd, env })).stdout
}

describe('example programs', { concurrency: true }, () => {
  const page = readFileSync(join(root, 'docs/frameworks-typescript.md'), 'utf8')
  const programs = [...page.matchAll(/^```typescript\n(.*?)^```/gms)].map(([, code]) => code)
  assert.equal(programs.length, 2)

  for (const code of programs) {
    test(`documented program for ${/goal-sidecar\/[\w-]+/.exec(code)} is short, compiles and completes its goal`, async t => {
      assert.ok(code.split('\n').filter(line => line && !/^(import|const agent) /.test(line)).length <= 10)
      const { dir } = await newProject({ ...frameworks, '@types/node': '.' })
      writeFileSync(join(dir, 'program.ts'), code)
      const flags = '--strict --skipLibCheck --target es2022 --module nodenext --types node program.ts'.split(' ')
      await exec(join(root, 'node_modules/.bin/tsc'), flags, { cwd: dir })
      const model = await startModel(t, completeGoal)
      assert.equal(await runNode(model, dir, 'program.js'), 'complete\n')
    })
  }

  test('OpenAI Agents SDK example creates a goal from a user message', async t => {
    const replies = [{ call: 'create_goal', input: { objective: 'Write a sonnet' } }, { message: 'I will.' }]
    const model = await startModel(t, request => replies[request.n - 1] ?? completeGoal(request))
    const output = await runNode(model, join(root, 'examples/openai-agents'), '--preserve-symlinks', 'goal-loop.ts', newDb(), 'Keep at it')
    assert.equal(output, 'I will.\ncomplete after 1 rounds and 200 tokens\n')
  })
})
