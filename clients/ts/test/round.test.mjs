// Tests how the client parses a turn's result and delivers its charges.
import assert from 'node:assert/strict'
import test from 'node:test'
import { command, completeGoal, newDb, setUpSession, start } from './support.mjs'

const getHistoryJson = async session => JSON.stringify((await session.history()).events)

test('run reads only documented result members, and ignores optional members of the wrong type', async t => {
  const { session } = await setUpSession(t, { maxGoalRounds: 1 })
  const result = {
    tokens: 5,
    next: 'secret',
    next_page_token: 'secret',
    totalTokens: 9,
    error: { message: 'secret' },
    charges: [{ tokens: 9, requestId: 'secret' }],
    summary: { text: 'secret' },
    fingerprint: 10n,
    wait: ['secret'],
    retry: () => {},
    get usage() {
      throw new Error('secret')
    },
  }
  const { goal } = await session.run(() => result)
  assert.deepEqual([goal.blockedReason.code, goal.usage.tokens], ['round-limit', 5])
  assert.doesNotMatch(await getHistoryJson(session), /secret/)
})

test('run fails the turn on an invalid counter or a generator, without storing the value', async t => {
  const { session } = await setUpSession(t)
  const turns = [
    [() => ({ tokens: 'secret' }), /tokens must be a number/],
    [() => ({ costMicros: Number.NaN }), /costMicros must be a number/],
    [() => ({ progressed: 'secret' }), /progressed must be a boolean/],
    [round => round.report({ totalTokens: 'secret' }), /not totalTokens/],
    [round => round.charge('secret'), /not a string/],
    [() => ({ wait: 30 }), /wait must be an object/],
    [function* () {}, /generator/],
    [async function* () {}, /generator/],
  ]
  for (const [turn, message] of turns) {
    await assert.rejects(session.run(turn), { name: 'TypeError', message })
    await session.resume(await session.get())
  }
  assert.doesNotMatch(await getHistoryJson(session), /secret/)
})

test('run treats returned inputTokens and outputTokens as a cumulative total', async t => {
  const { session } = await setUpSession(t, { maxGoalRounds: 2 })
  const { goal } = await session.run(async ({ number, report }) => {
    if (number === 2) await report({ tokens: 1 })
    return { inputTokens: 300, outputTokens: 50 }
  })
  assert.equal(goal.usage.tokens, 700)
})

test('run truncates oversized text, and distinguishes long fingerprints that differ only in the middle', async t => {
  for (const half of ['x'.repeat(200_000), '\0'.repeat(1_000_000)]) {
    const { session } = await setUpSession(t, { budget: { idleRounds: 1 } })
    const summary = `Head \ud83d${'\0'.repeat(2_000_000)} tail`
    const { goal, rounds } = await session.run(({ number }) => ({ fingerprint: `${half}${Math.min(number, 2)}${half}`, summary }))
    assert.deepEqual([goal.blockedReason.code, rounds], ['no-progress', 3])
    assert.match(await getHistoryJson(session), /"Head \ufffd[^"]* tail"/)
  }
})

test('charge throws synchronously on invalid usage', async t => {
  const { session } = await setUpSession(t)
  const invalidSpends = [
    undefined,
    {},
    { tokens: -1 },
    { tokens: '1' },
    { totalTokens: 1 },
    { tokens: 1, inputTokens: 1 },
    { tokens: 1, model: 5 },
    { cacheWriteTokens: 1, cacheWrite1hTokens: 2 },
  ]
  const { goal } = await session.run(round => {
    for (const spend of invalidSpends) assert.throws(() => round.charge(spend), TypeError)
    round.charge({ inputTokens: 0.1, cachedInputTokens: 50, outputTokens: 2, costMicros: 0.1, source: 'half \ud83d' })
    return completeGoal(round)
  })
  assert.deepEqual([goal.usage.tokens, goal.usage.cachedInputTokens, goal.usage.costMicros], [3, 50, 1])
})

test('charge applies each unawaited charge once when the turn throws', async t => {
  const { db, goals, session } = await setUpSession(t)
  const turn = round => {
    for (let i = 0; i < 700; i++) round.charge({ tokens: 1 })
    throw new Error('Broken')
  }
  await assert.rejects(session.run(turn), /Broken/)
  await goals.close()
  assert.equal(JSON.parse(command(db, 'show', 's', '--json')).goal.usage.tokens, 700)
})

test('close stores a pending late charge, and a charge after close is reported as an error', async t => {
  const db = newDb()
  const errors = []
  const goals = await start(t, { db, onListenerError: error => errors.push(error.message) })
  await goals.session('s').create('x')
  let charge
  await goals.session('s').run(round => {
    charge = round.charge
    return completeGoal(round)
  })
  process.kill(goals.pid, 'SIGKILL')
  charge({ tokens: 7 })
  await goals.close()
  await charge({ tokens: 100 })
  assert.equal(JSON.parse(command(db, 'show', 's', '--json')).goal.usage.tokens, 7)
  assert.deepEqual(errors, ['the client is closed'])
})

test('signal aborts before the report or charge that exhausts a budget resolves', async t => {
  const goals = await start(t)
  for (let i = 0; i < 10; i++) {
    const session = goals.session(`s${i}`)
    await session.create({ objective: 'Ship it', budget: { tokens: 25 } })
    let steps = 0
    await session.run(async round => {
      while (!round.signal.aborted) {
        steps++
        await (i % 2 ? round.report({ tokens: 10 * steps }) : round.charge({ tokens: 10 }))
      }
    })
    assert.equal(steps, 3)
  }
})

for (const cause of ['cancel', 'kill', 'timeout']) {
  test(`close waits for the usage of a verifier that outlives its run, after a ${cause}`, async t => {
    const { db, goals, session } = await setUpSession(t, { completion: 'verified', maxGoalRounds: 1 })
    const cancel = new AbortController()
    let endRun
    const runEnded = new Promise(resolve => (endRun = resolve))
    async function verify() {
      if (cause === 'cancel') cancel.abort()
      if (cause === 'kill') process.kill(goals.pid, 'SIGKILL')
      await runEnded
      return { complete: true, tokens: 700 }
    }
    await session.run(completeGoal, { verify, signal: cancel.signal, verifyTimeoutMs: cause === 'timeout' ? 50 : undefined })
    setImmediate(endRun)
    await goals.close()
    assert.equal(JSON.parse(command(db, 'show', 's', '--json')).goal.usage.tokens, 700)
  })
}

test('a round has the context, and bound tools that reject a stale claim', async t => {
  const { session } = await setUpSession(t)
  const rejections = []
  const { reason } = await session.run(async ({ number, context, tools }) => {
    assert.equal(context, await session.context())
    assert.deepEqual([context.includes('Ship it'), context.includes('Use v2.')], [true, number === 2])
    assert.deepEqual([tools.length, tools[1].inputSchema.required], [2, ['action', 'note', 'seconds']])
    if (number === 1) await session.tell('Use v2.')
    rejections.push((await tools[1].call({ action: 'complete' })).isError)
  })
  assert.deepEqual([reason, rejections, await session.context()], ['complete', [true, false], ''])
})
