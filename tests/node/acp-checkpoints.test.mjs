// Checkpoints under `goal-sidecar acp`.
import assert from 'node:assert/strict'
import { readFileSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { startEditor } from './acp-editor.mjs'
import { binary, command, newDb, newDir, root } from './support.mjs'

/** Opens a conversation in a directory that holds notes.txt, with an agent that deletes the file and completes the goal. */
async function setUp(t) {
  const [db, directory] = [newDb(), newDir()]
  const notes = join(directory, 'notes.txt')
  writeFileSync(notes, 'notes')
  const script = JSON.stringify({ rounds: [[{ shell: `rm ${notes}` }, { calls: 1 }, { goal: 'complete', evidence: 'Done' }]] })
  const args = ['acp', '--db', db, '--', process.execPath, join(root, 'tests/node/agent.mjs'), script]
  const editor = await startEditor(binary, args, { env: { ...process.env, TMPDIR: newDir() } })
  t.after(() => editor.close())
  return { db, notes, chat: await editor.open(directory) }
}

test('the chat names discarded work, and rollback restores it while the editor is open', async t => {
  const { db, notes, chat } = await setUp(t)
  await chat.send('/goal Ship it')
  const [, session] = chat.getText().match(/discarded in 1 file: "notes.txt".*goal-sidecar rollback (\S+) .*--discarded/s)
  command(db, 'rollback', session, '--discarded')
  assert.equal(readFileSync(notes, 'utf8'), 'notes')
})

test('a directory that is too large blocks the goal before any spend', async t => {
  const { db, notes, chat } = await setUp(t)
  truncateSync(notes, 2 ** 31)
  await chat.send('/goal Ship it')
  assert.match(chat.getText(), /too large.*--no-checkpoints/s)
  const { blockedReason, usage } = JSON.parse(command(db, 'show', '--json')).goal
  assert.deepEqual([blockedReason.code, usage.tokens], ['checkpoint-failed', 0])
})
