import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import test from 'node:test'
import { Context } from '@deepseek-ai/cordis'
import { foldGoal } from '@deepseek-ai/dsh-goal'
import SessionStore from '@deepseek-ai/dsh-session'
import Jsonl from '@deepseek-ai/dsh-session-persistence-jsonl'
import * as current from 'dsh-current'
import { binary, command, newDb, newDir, start } from './support.mjs'

/** For each version of the harness's store, a function that opens a session as a resume does, and returns its events. */
const versions = {
  async '0.1.0-rc.8'(config, id) {
    const ctx = new Context()
    await ctx.plugin(SessionStore)
    await ctx.plugin(Jsonl, config)
    return (await ctx.sessionPersistence.load(id)).events
  },
  async '0.1.5-rc.2'(config, id) {
    const ctx = new current.Context()
    await ctx.plugin(current.SessionStore)
    await ctx.plugin(current.Jsonl, config)
    const handle = await ctx.sessionPersistence.open(id, 'write')
    const { events } = await handle.read()
    await handle.close()
    return events
  },
}

const pickStoredFields = ({ id, revision, objective, phase, blockedReason, maxGoalRounds, roundsStarted }) => ({
  id,
  revision,
  objective,
  phase,
  blockedReason,
  maxGoalRounds,
  roundsStarted,
})

const getGoal = (db, name) => JSON.parse(command(db, 'show', name, '--json')).goal

/** Checks that both stores, and goal-sidecar's import, read the session's goal from both formats. Returns the plain export's stderr. */
async function checkExports(db, name, sessionDirectory, cwd = process.cwd()) {
  const goal = getGoal(db, name)
  const plain = spawnSync(binary, ['--db', db, 'export', name, '--format', 'dsh'])
  const zstd = spawnSync(binary, ['--db', db, 'export', name, '--format', 'dsh-zstd'])
  assert.deepEqual([plain.status, zstd.status], [0, 0])
  assert.equal(JSON.parse(String(plain.stdout).split('\n')[0]).cwd, cwd)
  const files = [
    [plain.stdout, /Put the file at (\S+)/.exec(plain.stderr)[1], { compression: 'none' }],
    [zstd.stdout, /Put the file at (\S+)/.exec(zstd.stderr)[1], {}],
  ]
  assert.equal(files[0][1].split('/')[1], sessionDirectory)
  for (const open of Object.values(versions)) {
    for (const [bytes, path, config] of files) {
      const root = newDir()
      const directory = dirname(join(root, path))
      mkdirSync(directory, { recursive: true })
      writeFileSync(join(root, path), bytes)
      const folded = foldGoal(await open({ root, ...config }, name))
      if (!goal) {
        assert.equal(folded.goal, undefined)
        continue
      }
      assert.deepEqual(pickStoredFields({ ...folded.goal, roundsStarted: folded.roundsStarted }), pickStoredFields(goal))
      // The newer store has also rewritten the log in its own format.
      for (const file of readdirSync(directory).filter(file => file.includes('.jsonl'))) {
        const copy = newDb()
        command(copy, 'import', join(directory, file))
        assert.deepEqual(pickStoredFields(getGoal(copy, name)), pickStoredFields(goal))
      }
    }
  }
  return String(plain.stderr)
}

async function runGoal(session, objective) {
  await session.create({ objective, maxGoalRounds: 2 })
  await session.tell('Mind the docs')
  await session.run(async ({ goal, round, charge, tools }) => {
    await charge({ tokens: 7 })
    await tools
      .find(tool => tool.name === 'update_goal')
      .call({ goal_id: goal.id, revision: goal.revision, action: 'progress', note: 'Half way' })
    return { progressed: true, summary: `Round ${round}` }
  })
}

test('both DeepSeek Harness stores open the export of a run', async t => {
  const db = newDb()
  const session = (await start(t, { db })).session('a/é~😀')
  const sessionDirectory = 'a~002F~00E9~007E~D83D~DE00'
  await runGoal(session, 'First')
  command(db, 'clear', 'a/é~😀')
  // This objective makes the log longer than one frame.
  await runGoal(session, 'Long é '.repeat(5000).trim())

  // Only an agent creates a goal/conversation event, so one is appended to a copy of the log.
  const lines = command(db, 'export').trim().split('\n').slice(1, -1)
  const last = JSON.parse(lines.at(-1))
  const cwd = '/-work/é ~:x/'
  const data = { goalId: getGoal(db, last.session).id, session: last.session, agent: 'agent', id: 'c1', folder: cwd }
  const conversation = { session: last.session, seq: last.seq + 1, time: last.time, actor: 'host', type: 'goal/conversation', data }
  const file = join(newDir(), 'log.jsonl')
  writeFileSync(file, [...lines, JSON.stringify(conversation)].join('\n'))
  const copy = newDb()
  command(copy, 'import', file)
  assert.match(
    await checkExports(copy, last.session, sessionDirectory, cwd),
    /: 4 goal\/charge events; 1 goal\/conversation event; 4 goal\/end events; 4 goal\/note events[;.]/,
  )
})

test('both DeepSeek Harness stores open a session that was deleted, and then used again', async t => {
  const db = newDb()
  const goals = await start(t, { db })
  await runGoal(goals.session('..'), 'First')
  command(db, 'delete', '..', '--yes')
  assert.match(await checkExports(db, '..', '~002E~002E'), /: 1 goal\/delete event\./)
  await runGoal(goals.session('..'), 'Second')
  assert.match(await checkExports(db, '..', '~002E~002E'), /; 1 goal\/delete event;/)
})
