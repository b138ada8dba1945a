// Tests that a run stores its usage exactly once after a lost connection.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { createInterface } from 'node:readline'
import test from 'node:test'
import { GoalSidecar } from '../dist/index.js'
import { command, completeGoal, listen, newDb, newDir, waitForStandby, waitForStop, waitUntil } from './support.mjs'

/** Connects a client to a server through a relay that a test can disconnect. */
async function setUpSession(t, options) {
  const [db, dir] = [newDb(), newDir()]
  await listen(t, db, `unix:${dir}/server`)
  const sockets = new Set()
  const relay = {
    down: false,
    rejectedCount: 0,
    /** Returns whether to forward a message from the client. */
    shouldForward: () => true,
    dropConnections() {
      for (const socket of sockets) socket.destroy()
    },
    /** Accepts connections again, after at least one failed connection attempt. */
    async endOutage() {
      const before = relay.rejectedCount
      await waitUntil(() => relay.rejectedCount > before)
      relay.down = false
    },
    startOutage() {
      relay.down = true
      relay.dropConnections()
    },
  }
  const listener = createServer(client => {
    if (relay.down) {
      relay.rejectedCount++
      client.destroy()
      return
    }
    const server = connect(`${dir}/server`)
    for (const socket of [client, server]) sockets.add(socket.on('error', () => {}))
    server.pipe(client)
    createInterface({ input: client })
      .on('line', line => relay.shouldForward(JSON.parse(line)) && server.write(`${line}\n`))
      .on('error', () => {})
      .on('close', () => server.end())
  }).listen(`${dir}/relay`)
  await once(listener, 'listening')
  const goals = await GoalSidecar.connect(`unix:${dir}/relay`)
  t.after(() => goals.close().then(() => listener.close()))
  const session = goals.session('s')
  await session.create({ objective: 'Ship it', ...options })
  return { db, goals, session, relay }
}

test('run stops the turn on an outage, and delivers its totals and failed charges afterwards', async t => {
  const { session, relay } = await setUpSession(t)
  const { reason, goal, rounds } = await session.run(async round => {
    await round.report({ tokens: 60 })
    await round.charge({ tokens: 1 })
    relay.startOutage()
    assert.equal(await waitForStop(round.signal), 'disarmed')
    await round.charge({ tokens: 2 })
    relay.endOutage()
    return { tokens: 100 }
  })
  assert.deepEqual([reason, goal.phase, rounds, goal.usage.tokens], ['disarmed', 'active', 1, 103])
})

test('run resends a reply that was lost in transit', async t => {
  const { session, relay } = await setUpSession(t)
  relay.shouldForward = message => !message.result || relay.dropConnections()
  const { reason, goal } = await session.run(() => ({ tokens: 100 }))
  assert.deepEqual([reason, goal.usage.tokens], ['disarmed', 100])
})

test('run does not double-count a stored reply', async t => {
  const { session, relay } = await setUpSession(t)
  const running = session.run(() => ({ tokens: 100, wait: { ms: 60_000, reason: 'CI' } }))
  await waitUntil(async () => (await session.driver())?.state === 'waiting')
  relay.dropConnections()
  const { reason, goal } = await running
  assert.deepEqual([reason, goal.usage.tokens], ['disarmed', 100])
})

test('run delivers its usage when cancelled during an outage', async t => {
  const { session, relay } = await setUpSession(t)
  const cancel = new AbortController()
  const turn = async round => {
    relay.startOutage()
    await waitForStop(round.signal)
    cancel.abort()
    relay.endOutage()
    return { tokens: 100 }
  }
  const { reason, goal } = await session.run(turn, { signal: cancel.signal })
  assert.deepEqual([reason, goal.usage.tokens], ['cancelled', 100])
})

test('run charges a verdict returned after a disconnect, before or after the run ends', async t => {
  for (const late of [false, true]) {
    const { session, relay } = await setUpSession(t, { completion: 'verified' })
    const verify = async ({ signal }) => {
      relay.dropConnections()
      await waitForStop(signal)
      if (late) await running
      return { complete: true, tokens: 5 }
    }
    const running = session.run(completeGoal, { verify })
    assert.equal((await running).reason, 'disarmed')
    assert.equal(await waitUntil(async () => (await session.get()).usage.tokens), 5)
  }
})

test('charge after the turn is retried through an outage', async t => {
  const { session, relay } = await setUpSession(t)
  let charge
  await session.run(round => {
    charge = round.charge
    return completeGoal(round)
  })
  relay.startOutage()
  await Promise.all([charge({ tokens: 7 }), relay.endOutage()])
  assert.equal((await session.get()).usage.tokens, 7)
})

test('serve continues after an outage, and can be cancelled during one', async t => {
  const { db, session, relay } = await setUpSession(t)
  await session.pause(await session.get())
  const cancel = new AbortController()
  const results = []
  const serving = session.serve(completeGoal, { signal: cancel.signal, onResult: result => results.push(result.reason) })
  await waitForStandby(session, 'paused')
  const before = await session.driver()
  relay.startOutage()
  await relay.endOutage()
  await waitUntil(async () => (await session.driver())?.since > before.since)
  command(db, 'resume', 's')
  await waitUntil(() => results.length > 0)
  relay.startOutage()
  await waitUntil(() => relay.rejectedCount > 1)
  cancel.abort()
  await serving
  assert.deepEqual(results, ['complete'])
})
