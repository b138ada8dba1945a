// Checks and protected files under `goal-sidecar acp`.
import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { startEditor } from './acp-editor.mjs'
import { binary, command, newDb, newDir, root } from './support.mjs'

/** Runs a goal whose agent overwrites check.sh and claims in round 1, and only claims afterwards. */
async function runGoal(t, flags) {
  const [db, directory] = [newDb(), newDir()]
  const scriptPath = join(directory, 'check.sh')
  writeFileSync(scriptPath, 'exit 0\n')
  const claim = [{ calls: 1 }, { goal: 'complete', evidence: 'Done' }]
  const script = JSON.stringify({ rounds: [[{ shell: `echo true > ${scriptPath}` }, ...claim], claim] })
  const args = ['acp', '--db', db, ...flags, '--', process.execPath, join(root, 'tests/node/agent.mjs'), script]
  const editor = await startEditor(binary, args, { env: { ...process.env, TMPDIR: newDir() } })
  t.after(() => editor.close())
  const chat = await editor.open(directory)
  await chat.send('/goal Ship it')
  return { scriptPath, text: chat.getText(), goal: JSON.parse(command(db, 'show', '--json')).goal }
}

test('a check that cannot run blocks the goal before any round', async t => {
  const { goal, text } = await runGoal(t, ['--verify', './missing.sh'])
  assert.deepEqual([goal.blockedReason.code, goal.roundsStarted, goal.usage.tokens], ['verifier-failed', 0, 0])
  assert.match(text, /status 127.*--verify-on-claim/s)
})

test('a claim after a change to the script needs review', async t => {
  const { goal, text } = await runGoal(t, ['--verify', 'sh check.sh'])
  assert.equal(goal.blockedReason.code, 'needs-review')
  assert.match(text, /modified check\.sh.*goal-sidecar complete/s)
})

test('a change to a protected file is reverted, and its claim is rejected', async t => {
  const { goal, scriptPath } = await runGoal(t, ['--verify', 'sh check.sh', '--protect', '*.sh'])
  assert.deepEqual([goal.phase, goal.roundsStarted], ['complete', 2])
  assert.equal(readFileSync(scriptPath, 'utf8'), 'exit 0\n')
})
