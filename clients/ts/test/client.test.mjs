import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { EventEmitter, on, once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import test from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { ConnectionError, GoalSidecar } from '../dist/index.js'
import { binary, command, listen, newDb, newDir, root, start, token } from './support.mjs'

const getFaultyCommand = (mode, ...args) => [process.execPath, join(root, 'clients/faulty.mjs'), mode, ...args]

function isProcessAlive(pid) {
  try {
    return !readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z')
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return false
    throw error
  }
}

/** Node has no event for the exit of a process that is not its own child, so this polls. */
async function waitForExit(pid) {
  assert(pid > 0)
  const deadline = Date.now() + 30_000
  while (isProcessAlive(pid)) {
    assert(Date.now() < deadline, `process ${pid} is still running`)
    await sleep(10)
  }
}

/** Creates an unbounded queue. `take` waits for the next value. */
function newQueue() {
  const emitter = new EventEmitter()
  const values = on(emitter, 'value')
  return { put: value => emitter.emit('value', value), take: async () => (await values.next()).value[0] }
}

/** Resolves a dotted path. A missing member is an error, so that a mistyped path cannot compare equal to null. */
function getValueAtPath(outcome, path) {
  let value = outcome
  for (const key of path.split('.').filter(Boolean)) {
    assert(key in Object(value), `${path}: there is no ${key}`)
    value = value[key]
  }
  return value
}

test('getValueAtPath throws for a mistyped path', () => {
  assert.equal(getValueAtPath({ goal: null }, 'goal'), null)
  assert.throws(() => getValueAtPath({ goal: null }, 'gaol'), /there is no gaol/)
  assert.throws(() => getValueAtPath({ goal: null }, 'goal.phase'), /there is no phase/)
})

const transports = {
  stdio: t => start(t),
  unix: async t => GoalSidecar.connect((await listen(t, newDb(), `unix:${newDir()}/s`)).url),
  ws: async t => GoalSidecar.connect((await listen(t, newDb(), 'ws://127.0.0.1:0')).url, { token }),
}

/** Converts the scenarios' arguments, which follow the Python client's signatures. */
const adapters = {
  create: ([objective], options) => [{ objective, ...options }],
  block: ([ref, code, message], options) => [ref, { code, message }, options],
  reportRound: ([goalId, round], options) => [{ goalId, round, ...options }],
}

for (const [transport, open] of Object.entries(transports)) {
  for (const [name, steps] of Object.entries(JSON.parse(readFileSync(join(root, 'clients/scenarios.json'))))) {
    test(`${name}, over ${transport}`, async t => {
      const goals = await open(t)
      const session = goals.session('s')
      let first
      for (const { call, args = [], options = {}, expect, error } of steps) {
        const goal = await session.get()
        first ??= goal
        const resolvedArgs = args.map(arg => ({ $goal: goal, $first: first, $id: goal?.id })[arg] ?? arg)
        const pending = session[call](...(adapters[call]?.(resolvedArgs, options) ?? [...resolvedArgs, options]))
        const outcome = error ? await pending.then(assert.fail, thrown => thrown) : await pending
        for (const [path, expected] of Object.entries(expect ?? error)) {
          assert.equal(getValueAtPath(outcome, path), expected, `${call}: ${path}`)
        }
      }
      const inFlight = goals.session('last').create('x'.repeat(200_000))
      await goals.close()
      assert.equal((await inFlight).objective.length, 200_000)
      await assert.rejects(session.get(), /closed/)
    })
  }
}

test('client rejects a non-finite limit or a misspelled option instead of using the default', async t => {
  const session = (await start(t)).session('s')
  await assert.rejects(session.create({ objective: 'x', maxGoalRounds: Number.NaN }), { code: 'GOAL_INVALID_MAX_ROUNDS' })
  await assert.rejects(session.create({ objective: 'x', budget: { tokens: 1 / 0 } }), { code: 'GOAL_INVALID_BUDGET' })
  await assert.rejects(session.create({ objective: 'x', maxRounds: 4 }), /maxRounds/)
  await assert.rejects(session.create('x'.repeat(9 << 20)), { code: 'GOAL_TOO_LARGE' })
  await assert.rejects(GoalSidecar.spawn({ database: 'x' }), /database/)
  await assert.rejects(session.create({ objective: 'x', signal: AbortSignal.abort() }), { name: 'AbortError' })
  assert.equal(await session.get(), null)
})

test('events and sessions paginate to the last page', async t => {
  const goals = await start(t)
  const session = goals.session('s')
  await session.create({ objective: 'x', maxGoalRounds: 2000 })
  await Promise.all(Array.from({ length: 1100 }, (_, i) => [session.startRound(), goals.session(`${i}`).create('x')]).flat())
  let count = 0
  for await (const _ of session.events()) count++
  for await (const _ of goals.sessions()) count++
  assert.equal(count, 2202)
})

test('onChange allows a listener to throw or call the client', async t => {
  const errors = newQueue()
  const received = newQueue()
  const goals = await start(t, { onListenerError: error => errors.put(error.message) })
  goals.onChange(() => assert.fail('sync'))
  goals.onChange(async () => assert.fail('async'))
  const stop = goals.onChange(async change => received.put([change.operation, (await goals.session(change.session).get()).phase]))
  await goals.session('s').create('x')
  assert.deepEqual(await received.take(), ['create', 'active'])
  assert.deepEqual([await errors.take(), await errors.take()].sort(), ['async', 'sync'])
  stop()
})

test('watch resubscribes after a respawn, and closing one does not affect the others', async t => {
  const db = newDb()
  const goals = await start(t, { db })
  const all = newQueue()
  const allWatch = await goals.watch(change => all.put([change.session, change.goal?.phase]))
  await Promise.all([goals.session('s').create('x'), goals.session('cleared').create('x')])
  assert.deepEqual(await all.take(), ['s', 'active'])
  assert.deepEqual(await all.take(), ['cleared', 'active'])
  const changes = (await goals.session('s').watch())[Symbol.asyncIterator]()
  const next = async () => (await changes.next()).value

  process.kill(goals.pid, 'SIGKILL')
  command(db, 'pause', 's')
  command(db, 'clear', 'cleared')
  assert.equal((await next()).goal.activation, 'disarmed')
  assert.equal((await next()).goal.phase, 'paused')
  assert.deepEqual(await all.take(), ['s', 'paused'])
  assert.deepEqual(await all.take(), ['cleared', undefined])
  await allWatch.close()
  command(db, 'clear', 's')
  assert.equal((await next()).operation, 'clear')
  await goals.close()
  assert.equal(await next(), undefined)
})

test('watch resubscribes after a server restart, with the goal disarmed', async t => {
  const db = newDb()
  const { server, url } = await listen(t, db, 'ws://127.0.0.1:0')
  await assert.rejects(GoalSidecar.connect(url, { token: 'wrong' }), /401/)
  await assert.rejects(GoalSidecar.connect(`${url}?token=x`), /must not contain credentials/)
  const goals = await GoalSidecar.connect(url, { token })
  t.after(() => goals.close())
  await goals.session('s').create('x')
  const watch = await goals.session('s').watch()
  server.kill('SIGTERM')
  await once(server, 'exit')
  await listen(t, db, url)
  command(db, 'edit', 's', 'While disconnected')
  for await (const { goal } of watch) if (goal.objective === 'While disconnected') break
  assert.equal(watch.goal.objective, 'While disconnected')
  assert.equal((await goals.session('s').startRound()).reason, 'disarmed')
})

for (const mode of ['lose-request', 'lose-reply']) {
  test(`write retry is idempotent when the child crashes: ${mode}`, async t => {
    const session = (await start(t, { command: getFaultyCommand(mode, newDir(), binary) })).session('s')
    const goal = await session.create('x')
    assert.equal((await session.edit(goal, { objective: 'CRASH' })).revision, 2)
    assert.equal((await session.history()).events.length, 2)
    assert.equal((await session.get()).activation, 'disarmed')
  })
}

test('read fails with the stderr tail when the child crashes, and the next call respawns', async t => {
  const goals = await start(t, { command: getFaultyCommand('lose-request', newDir(), binary) })
  await assert.rejects(
    goals.session('CRASH').get(),
    error => error instanceof ConnectionError && /status 3[\s\S]*last words$/.test(error.message),
  )
  assert.equal(await goals.session('CRASH').get(), null)
})

test('client fails fast in a crash loop', async t => {
  const dir = newDir()
  const goals = await start(t, { command: getFaultyCommand('always', dir, binary) })
  for (let i = 0; i < 20; i++) await assert.rejects(goals.session('s').create('CRASH'), error => error.requestId !== undefined)
  await assert.rejects(goals.session('s').get(), /5 times in a row/)
  assert.equal(readFileSync(join(dir, 'starts'), 'utf8').length, 5)
})

for (const banner of ['Welcome\n', 'Welcome', 'One\r\nTwo é $ ', '42', '{}', '{"jsonrpc":']) {
  test(`spawn skips a shell banner before the first response: ${JSON.stringify(banner)}`, async t => {
    const goals = await start(t, { command: ['sh', '-c', 'printf %s "$0"; exec "$@"', banner, binary], startTimeoutMs: 10_000 })
    assert.equal((await goals.session('s').create('x')).objective, 'x')
  })
}

test('call adds a unique requestId to each write, and none to a read or a report', async t => {
  const goals = await start(t)
  const getRequestId = method => goals.call(method, { unknown: true }).then(assert.fail, error => error.requestId)
  const writes = ['goals.mutate', 'goals.startRound', 'goals.fork', 'goals.callTool', 'goals.command']
  const ids = await Promise.all(writes.map(getRequestId))
  assert.equal(new Set(ids.filter(Boolean)).size, writes.length)
  assert.deepEqual(await Promise.all(['goals.get', 'goals.reportRound'].map(getRequestId)), [undefined, undefined])
})

test('spawn reports the cause of a startup error', async () => {
  await assert.rejects(GoalSidecar.spawn({ db: binary }), /not a database/)
  await assert.rejects(GoalSidecar.spawn({ command: ['no-such-program'] }), /ENOENT/)
  await assert.rejects(GoalSidecar.spawn({ command: getFaultyCommand('future') }), /protocol version 2/)
  await assert.rejects(GoalSidecar.spawn({ command: ['sleep', '60'], startTimeoutMs: 50 }), /did not respond/)
  await assert.rejects(
    GoalSidecar.spawn({ binary: '/absent', env: { PATH: '/some/bin' } }),
    /\/absent[\s\S]*GOAL_SIDECAR_BIN[\s\S]*bundled[\s\S]*\/some\/bin/,
  )
})

test('close kills a child that ignores stdin EOF and SIGTERM', async () => {
  const goals = await GoalSidecar.spawn({ command: getFaultyCommand('stubborn') })
  const { pid } = goals
  await goals.close()
  assert(!isProcessAlive(pid))
})

const buildHostArgs = (db, rest) => [
  '--input-type=module',
  '-e',
  `import { GoalSidecar } from ${JSON.stringify(join(root, 'clients/ts/dist/index.js'))}
  const goals = await GoalSidecar.spawn({ db: ${JSON.stringify(db)} })
  const session = goals.session('s')
  await session.create('x')
  ${rest}`,
]

test('idle client lets Node exit with no orphaned child', async () => {
  const host = spawnSync(process.execPath, buildHostArgs(newDb(), 'await (await session.watch()).close(); console.log(goals.pid)'), {
    timeout: 20_000,
  })
  assert.equal(host.status, 0)
  await waitForExit(Number(host.stdout))
})

for (const [signal, phase] of [
  ['SIGINT', 'paused'],
  ['SIGKILL', 'active'],
]) {
  test(`${signal} to the host's process group leaves the goal ${phase} and no child`, async () => {
    const db = newDb()
    const script = `const stop = new AbortController()
      process.on('SIGINT', () => stop.abort())
      await session.run(round => new Promise(resolve => { round.signal.onabort = () => resolve(); console.log(goals.pid) }), { signal: stop.signal })`
    const host = spawn(process.execPath, buildHostArgs(db, script), { detached: true })
    const [pid] = await once(host.stdout, 'data')
    process.kill(-host.pid, signal)
    await once(host, 'exit')
    await waitForExit(Number(pid))
    assert.equal(JSON.parse(command(db, 'show', 's', '--json')).goal.phase, phase)
  })
}
