import assert from 'node:assert/strict'
import { DatabaseSync } from 'node:sqlite'
import test from 'node:test'
import { foldGoal } from '@deepseek-ai/dsh-goal'
import { binary, newDb, spawnClient } from './support.mjs'

/** Yields copies of a value, each with one field removed, renamed, replaced or added. */
function* generateMutations(value, extraValues) {
  yield { ...value, extra: 1 }
  for (const key of ['blockedReason', 'goal', 'cleared', 'clearedAt', 'createdAt'].filter(key => !(key in value))) {
    for (const added of [null, 0, { code: 'a', message: 'b' }]) yield { ...value, [key]: added }
  }
  for (const [key, field] of Object.entries(value)) {
    const { [key]: _, ...without } = value
    yield without
    yield { ...without, [key.toUpperCase()]: field }
    const nearMisses =
      typeof field === 'number' ? [field - 1, field + 1, field + 0.5, String(field)] : [` ${field}`, `${field}\ufeff`, `${field}\u0085`]
    for (const replacement of [null, '', 0, -1, 1, 2 ** 53 - 1, 2 ** 53, true, [], {}, ...nearMisses, ...(extraValues.get(key) ?? [])])
      yield { ...value, [key]: replacement }
    if (typeof field === 'object') for (const inner of generateMutations(field, extraValues)) yield { ...value, [key]: inner }
  }
}

function replayUpstream(log) {
  try {
    return foldGoal(
      log.map(({ type, data }) =>
        type === 'goal/round' ? { type: 'user/message', data: { source: { ...data, kind: 'goal' } } } : { type, data },
      ),
    )
  } catch {
    return undefined
  }
}

test('replay accepts and rejects the same logs as dsh-goal', async t => {
  const db = newDb()
  const sidecar = spawnClient(binary, '--db', db)
  t.after(() => sidecar.kill())
  let ref
  const create = { objective: 'One', maxGoalRounds: 2 }
  const block = { reason: { code: 'no-key', message: 'No key' } }
  const steps = [
    ['create', create],
    ['round'],
    ['pause'],
    ['edit', { objective: 'Two' }],
    ['resume'],
    ['resume', { drive: false }],
    ['round'],
  ]
  steps.push(['block', block], ['edit', { maxGoalRounds: 3 }], ['resume'], ['complete'], ['create', create], ['clear'], ['create', create])
  for (const [operation, params] of steps) {
    if (params?.drive === false) await sidecar.call('goals.disarm', { session: 's' })
    if (operation === 'round') assert((await sidecar.call('goals.startRound', { session: 's' })).result.admitted)
    else
      ref = (
        await sidecar.call('goals.mutate', { session: 's', operation, ref: operation === 'create' ? null : ref, ...params, drive: null })
      ).result.ref
  }
  const { events } = (await sidecar.call('goals.history', { session: 's' })).result
  const extraValues = new Map([
    ['operation', ['create', 'edit', 'pause', 'resume', 'complete', 'block', 'clear']],
    ['phase', ['active', 'paused', 'blocked', 'complete']],
    ['id', [events[0].data.goal.id]],
  ])

  // Each mutated event is tested at the end of a log, where no later event can cause the rejection, and in the middle.
  const logs = events.flatMap((event, i) => {
    const [before, after] = [events.slice(0, i), events.slice(i + 1)]
    // dsh-goal allows extra keys in a round's source, and goal-sidecar's log format does not.
    const variants = [...generateMutations(event.data, extraValues)].filter(
      data => event.type !== 'goal/round' || Object.keys(data).length <= 3,
    )
    const tails = [...variants.map(data => [{ ...event, data }]), [], [event, event]]
    return tails.flatMap(tail => [before.concat(tail), before.concat(tail, after)])
  })
  const sql = new DatabaseSync(db)
  const insert = sql.prepare('INSERT INTO events (session, seq, type, data) VALUES (?, ?, ?, ?)')
  sql.exec('BEGIN')
  for (const [n, log] of logs.entries())
    for (const [i, { type, data }] of log.entries()) insert.run(`log-${n}`, i + 1, type, JSON.stringify(data))
  sql.exec('COMMIT')
  sql.close()

  let accepted = 0
  for (const [n, log] of logs.entries()) {
    const expected = replayUpstream(log)
    const { result, error } = await sidecar.call('goals.get', { session: `log-${n}` })
    assert.equal(
      error?.data.code,
      expected ? undefined : 'GOAL_LOG_CORRUPT',
      `${error?.message} ${JSON.stringify(log.map(event => event.data))}`,
    )
    if (!expected) continue
    accepted++
    const { goal, roundsStarted, createdAt, updatedAt } = expected
    assert.deepEqual(result.goal, goal ? { ...result.goal, ...goal, roundsStarted, createdAt, updatedAt } : null)
  }
  t.diagnostic(`${logs.length} logs, ${accepted} accepted by both`)
  assert(accepted > 100 && logs.length > 10 * accepted)
})
