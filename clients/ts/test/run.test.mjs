import assert from 'node:assert/strict'
import { once } from 'node:events'
import { hostname } from 'node:os'
import test from 'node:test'
import { RoundStopped } from '../dist/index.js'
import { command, completeGoal, newDb, setUpSession, start, waitForStandby, waitForStop, waitUntil } from './support.mjs'

test('run blocks the goal after rounds without progress', async t => {
  const { session } = await setUpSession(t)
  const { reason, goal, rounds } = await session.run(() => ({ tokens: 5, progressed: false }))
  assert.deepEqual([reason, goal.blockedReason.code, rounds, goal.usage.tokens], ['blocked', 'no-progress', 3, 15])
})

test('run finishes and charges the turn that completes the goal', async t => {
  const { session } = await setUpSession(t)
  const { reason, goal } = await session.run(async round => {
    await completeGoal(round)
    return { tokens: round.signal.aborted ? 0 : 7, costMicros: 0.2 }
  })
  assert.deepEqual([reason, goal.usage.tokens, goal.usage.costMicros], ['complete', 7, 1])
})

test('run charges a failed turn, blocks the goal and rethrows the error', async t => {
  const { session } = await setUpSession(t)
  const failure = new Error(`429 ${'😀'.repeat(50_000)}`)
  const turn = round => {
    round.report({ tokens: 3 })
    throw failure
  }
  await assert.rejects(session.run(turn), thrown => thrown === failure)
  const goal = await session.get()
  assert.deepEqual([goal.blockedReason.code, goal.roundsStarted, goal.usage.tokens, goal.usage.elapsedMs > 0], ['turn-failed', 1, 3, true])
  assert.equal((await session.run(assert.fail)).reason, 'blocked')
})

const stops = {
  'a pause': [({ db }) => command(db, 'pause', 's'), 'paused', 'paused'],
  'a block': [({ db }) => command(db, 'block', 's', 'Wait'), 'blocked', 'blocked'],
  'a clear': [({ db }) => command(db, 'clear', 's'), 'cleared', 'no-goal'],
  'a takeover': [async ({ db, t }) => (await start(t, { db })).session('s').command('resume'), 'disarmed', 'disarmed'],
  'a sidecar crash': [({ goals }) => process.kill(goals.pid, 'SIGKILL'), 'disarmed', 'disarmed'],
  'a report past the budget': [({ round }) => round.report({ tokens: 100 }), 'exhausted', 'blocked'],
  'a time budget': [({ db }) => command(db, 'edit', 's', '--time', '200ms'), 'exhausted', 'blocked'],
  cancellation: [({ cancel }) => cancel.abort(), 'cancelled', 'cancelled'],
}
for (const [name, [cause, stopReason, runReason]] of Object.entries(stops)) {
  test(`run aborts the signal on ${name}`, async t => {
    const context = { ...(await setUpSession(t, { budget: { tokens: 100 } })), t, cancel: new AbortController() }
    let received
    const turn = async round => {
      await Promise.all([once(round.signal, 'abort'), cause({ ...context, round })])
      received = round.signal.reason.reason
      round.signal.throwIfAborted()
    }
    const { reason, rounds, goal } = await context.session.run(turn, { signal: context.cancel.signal })
    assert.deepEqual([received, reason, rounds], [stopReason, runReason, 1])
    assert.notEqual(goal?.blockedReason?.code, 'turn-failed')
    if (runReason === 'cancelled') assert.equal(goal.phase, 'paused')
  })
}

test('run does not pause the goal on cancellation after a takeover', async t => {
  const { db, session } = await setUpSession(t)
  const cancel = new AbortController()
  const turn = async () => {
    await (await start(t, { db })).session('s').command('resume')
    cancel.abort()
  }
  assert.equal((await session.run(turn, { signal: cancel.signal })).goal.phase, 'active')
})

test('run requires verify for a verified goal, and ignores a stale verdict', async t => {
  const { db, session } = await setUpSession(t, { completion: 'verified' })
  await assert.rejects(session.run(assert.fail), /needs a verify/)
  const prompts = []
  const turn = async round => void prompts.push(round.prompt, await completeGoal(round))
  await assert.rejects(session.run(turn, { verify: () => true }), /verify must return/)
  const verdicts = [
    () => ({ feedback: 'Tests fail' }),
    () => command(db, 'edit', 's', 'Ship more') && { complete: true },
    () => ({ complete: true }),
  ]
  const { reason, goal } = await session.run(turn, { verify: ({ evidence }) => evidence === 'Done' && verdicts.shift()() })
  assert.deepEqual([reason, goal.roundsStarted], ['complete', 3])
  assert.match(prompts[2], /Tests fail/)
  assert.match(prompts[4], /Ship more/)
})

test('run awaits beforeRound, and waits for a resume with waitForResume', async t => {
  const db = newDb()
  const session = (await start(t, { db })).session('s')
  await session.create('x')
  let beforeRoundCount = 0
  const beforeRound = () => {
    beforeRoundCount++
    if (beforeRoundCount === 1) command(db, 'pause', 's')
  }
  const running = session.run(async round => void (await completeGoal(round)), { beforeRound, waitForResume: true })
  await waitForStandby(session, 'paused')
  const { phase, roundsStarted } = await session.get()
  assert.deepEqual([phase, roundsStarted], ['paused', 0])
  command(db, 'resume', 's')
  assert.deepEqual([(await running).reason, beforeRoundCount], ['complete', 2])
})

test('run never resumes a goal automatically', async t => {
  const { db } = await setUpSession(t)
  const session = (await start(t, { db })).session('s')
  const cancel = new AbortController()
  const waiting = session.run(assert.fail, { waitForResume: true, signal: cancel.signal })
  await waitForStandby(session, 'disarmed')
  cancel.abort()
  const { reason, goal } = await waiting
  assert.deepEqual([reason, goal.revision], ['cancelled', 1])
  assert.equal((await session.run(assert.fail)).reason, 'disarmed')
})

test('close cancels a run, charges it and pauses its goal', async t => {
  const { db, goals, session } = await setUpSession(t)
  const running = session.run(async round => {
    await assert.rejects(session.run(assert.fail), /already in progress/)
    await assert.rejects(session.run(assert.fail, { cancel: 1 }), /not cancel/)
    goals.close()
    if (!round.signal.aborted) await once(round.signal, 'abort')
    return { text: 'Stopping', tokens: 100 }
  })
  assert.equal((await running).reason, 'cancelled')
  const { goal } = JSON.parse(command(db, 'show', 's', '--json'))
  assert.deepEqual([goal.phase, goal.usage.tokens], ['paused', 100])
})

test('run with an aborted signal starts no round, and pauses the goal', async t => {
  const { session } = await setUpSession(t)
  const { reason, goal, rounds } = await session.run(assert.fail, { signal: AbortSignal.abort() })
  assert.deepEqual([reason, goal.phase, goal.roundsStarted, rounds], ['cancelled', 'paused', 0, 0])
})

test('run treats a turn that throws the abort reason as stopped, not failed', async t => {
  const { session } = await setUpSession(t)
  for (let i = 0; i < 30; i++) {
    const cancel = new AbortController()
    const turn = round => {
      cancel.abort()
      assert(round.signal.reason instanceof RoundStopped)
      cancel.signal.throwIfAborted()
    }
    const { reason, goal } = await session.run(turn, { signal: cancel.signal })
    assert.deepEqual([reason, goal.phase], ['cancelled', 'paused'])
    await session.resume(goal)
  }
})

test('run abandons a verifier that ignores its signal, and still charges its late verdict', async t => {
  const { session } = await setUpSession(t, { completion: 'verified' })
  let resolveVerdict
  let received
  const verify = async ({ signal }) => {
    if (received) return { complete: true }
    received = await waitForStop(signal)
    return new Promise(resolve => {
      resolveVerdict = resolve
    })
  }
  assert.equal((await session.run(completeGoal, { verify, verifyTimeoutMs: 100 })).reason, 'complete')
  assert.equal(received, 'timeout')
  resolveVerdict({ feedback: 'Too late', inputTokens: 4.5, outputTokens: 2 })
  assert.equal(await waitUntil(async () => (await session.get()).usage.tokens), 7)
})

test('run passes a signal to beforeRound, and rethrows its error', async t => {
  const { session } = await setUpSession(t)
  let received
  const pauseBeforeRound = async (goal, signal) => {
    await session.pause(goal)
    received = await waitForStop(signal)
  }
  const { reason, goal } = await session.run(assert.fail, { beforeRound: pauseBeforeRound })
  assert.deepEqual([received, reason], ['paused', 'paused'])
  await session.resume(goal)
  const failure = new Error('No input')
  await assert.rejects(session.run(assert.fail, { beforeRound: () => Promise.reject(failure) }), thrown => thrown === failure)
})

test('serve delivers each result, and passes an error to onResult or else to onListenerError', async t => {
  const errors = []
  const goals = await start(t, { onListenerError: error => errors.push(error) })
  const failure = new Error('Broken')
  const turn = round => (round.goal.objective === 'Fail' ? Promise.reject(failure) : completeGoal(round))
  const results = []
  const [withHandler, withoutHandler] = [goals.session('with-handler'), goals.session('without-handler')]
  const serving = [
    withHandler.serve(turn, { onResult: (result, error) => results.push([result.reason, result.rounds, error]) }),
    withoutHandler.serve(turn),
  ]
  await withHandler.create('Pass')
  await waitUntil(() => results.length === 1)
  await Promise.all([withHandler.create('Fail'), withoutHandler.create('Fail')])
  await waitUntil(() => results.length === 2 && errors.length === 1)
  await goals.close()
  assert.deepEqual(await Promise.all(serving), [undefined, undefined])
  assert.deepEqual(results, [
    ['complete', 1, undefined],
    ['blocked', 1, failure],
  ])
  assert.equal(errors[0], failure)
})

test("driver reports the host's process, and watch receives only changes and statuses", async t => {
  const { session } = await setUpSession(t)
  const types = new Set()
  await session.watch(change => types.add(change.type))
  const cancel = new AbortController()
  let driver
  const turn = async round => {
    driver = await session.driver()
    await session.pause(round.goal)
    await waitForStop(round.signal)
  }
  await session.serve(turn, { signal: cancel.signal, onResult: () => cancel.abort() })
  assert.deepEqual([driver.state, driver.host, driver.pid], ['working', hostname(), process.pid])
  assert.deepEqual([...types].sort(), ['changed', 'status'])
  assert.equal(await session.driver(), null)
})

test('client matches an error with a null id to its call, not to a pending run', async t => {
  const { goals, session } = await setUpSession(t)
  const huge = 'x'.repeat(goals.info.limits.messageBytes)
  const { reason } = await session.run(async round => {
    await assert.rejects(session.edit(round.goal, { objective: huge }), { code: 'GOAL_TOO_LARGE' })
    await completeGoal(round)
  })
  assert.equal(reason, 'complete')
  await assert.rejects(goals.session(huge).run(assert.fail), { code: 'GOAL_TOO_LARGE' })
})

test('humanTools binds the limits and drive options', async t => {
  const session = (await start(t)).session('s')
  const { tools, instructions } = await session.humanTools({ limits: { budget: { tokens: 9 } }, drive: false })
  const { goal } = await tools.find(tool => tool.name === 'create_goal').call({ objective: 'Plan it' })
  assert.deepEqual([goal.activation, goal.budget.tokens], ['disarmed', 9])
  assert.match(instructions, /update_goal/)
  await assert.rejects(session.humanTools({ drives: false }), /not drives/)
})

test('session supports a custom loop with charge, endRound, rejectClaim and tell', async t => {
  const { goals, session } = await setUpSession(t, { completion: 'verified' })
  assert.equal(await goals.session('empty').charge({ tokens: 1 }), null)
  const { round, goal } = await session.startRound({ willEnd: true })
  const charge = { tokens: 1.5, goalId: goal.id, round, requestId: 'once' }
  await Promise.all([session.charge(charge), session.charge(charge)])
  await session.reportRound({ goalId: goal.id, round, attempt: 1, tokens: 10 })
  await session.callTool('update_goal', { goal_id: goal.id, revision: goal.revision, action: 'complete', evidence: 'Done' }, { round })
  const ended = await session.endRound({ goalId: goal.id, round, attempt: 2, outcome: 'done', tokens: 100, summary: 'Half \ud83d' })
  assert.equal(ended.usage.tokens, 112)
  const rejected = await session.rejectClaim(ended, { feedback: 'No \ud83d' })
  assert.deepEqual([rejected.claim, rejected.feedback], [undefined, 'No \ufffd'])
  assert.match((await session.tell('Use the other branch')).feedback, /other branch/)
})
