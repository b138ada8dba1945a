// Notifications and profiles under `goal-sidecar acp`.
import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { startEditor } from './acp-editor.mjs'
import { binary, newDb, newDir, root } from './support.mjs'

test("a profile's notify command receives each outcome before the process exits", async t => {
  const directory = newDir()
  const [config, events] = [join(directory, 'config.toml'), join(directory, 'events')]
  const rounds = [
    [{ calls: 1 }, { goal: 'ask', note: 'Which API?' }],
    [{ calls: 1 }, { goal: 'complete', evidence: 'Done' }],
  ]
  const agent = JSON.stringify([process.execPath, join(root, 'tests/node/agent.mjs'), JSON.stringify({ rounds })])
  writeFileSync(config, `[profiles.p]\nagent-command = ${agent}\nwait-for-input = true\nnotify = 'sleep 0.3; cat >> ${events}'\n`)
  const env = { ...process.env, TMPDIR: newDir(), GOAL_SIDECAR_CONFIG: config }
  const editor = await startEditor(binary, ['acp', '--db', newDb(), '--profile', 'p', '--no-checkpoints'], { env })
  t.after(() => editor.close())
  const chat = await editor.open(directory)
  await chat.send('/goal Ship it')
  await chat.send('Use v2')
  await editor.close()
  const lines = readFileSync(events, 'utf8').trim().split('\n')
  assert.deepEqual(
    lines.map(line => JSON.parse(line).type),
    ['question', 'complete'],
  )
})
