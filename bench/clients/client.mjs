// Times the TypeScript client for the benchmark: node client.mjs methods|overhead DB, with an objective on standard input.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { GoalSidecar } from 'goal-sidecar'

const [mode, db] = process.argv.slice(2)
const objective = readFileSync(0, 'utf8')
const goals = await GoalSidecar.spawn({ db })
const results = {}

/** Runs each of steps in a concurrent loop for durationMs, and returns the total steps per second. */
async function measureRate(durationMs, ...steps) {
  const startTime = performance.now()
  let count = 0
  await Promise.all(
    steps.map(async step => {
      for (; performance.now() - startTime < durationMs; count++) await step()
    }),
  )
  return (1000 * count) / (performance.now() - startTime)
}

async function createSteps(name) {
  const session = goals.session(name)
  const create = () => session.create({ objective, maxGoalRounds: 1e9 })
  let goal = await create()
  let count = 0
  return {
    get: async () => assert.equal((await session.get()).revision, goal.revision),
    history: () => session.history(),
    list: () => goals.list(),
    tools: () => goals.tools(),
    callTool: () => session.callTool('get_goal', {}),
    command: () => session.command(''),
    'watch, unwatch': async () => (await session.watch()).close(),
    reportDriver: () => goals.call('goals.reportDriver', { session: name, driver: { state: 'idle', since: 1 } }),
    driver: () => session.driver(),
    'fork, delete': async () => {
      await session.fork(`child-${++count}`)
      await goals.session(`child-${count}`).delete()
    },
    fork: () => session.fork(`child-${++count}`),
    startRound: async () => assert((await session.startRound()).admitted),
    reportRound: () => session.reportRound({ goalId: goal.id, round: 1, tokens: ++count }),
    charge: () => session.charge({ inputTokens: 400, outputTokens: 50 }),
    'tell, startRound, endRound': async () => {
      await session.tell('Use staging')
      const { round } = await session.startRound()
      goal = await session.endRound({ goalId: goal.id, round, outcome: 'done', fingerprint: `step ${round}: ${objective}` })
    },
    edit: async () => {
      goal = await session.edit(goal, { objective: ++count + objective })
    },
    'pause, resume': async () => {
      goal = await session.resume(await session.pause(goal))
    },
    'edit, claim, rejectClaim': async () => {
      const { id, revision } = await session.edit(goal, { completion: 'verified' })
      const claimed = await session.callTool('update_goal', { goal_id: id, revision, action: 'complete' }, { humanTurn: true })
      goal = await session.rejectClaim(claimed.goal)
    },
    disarm: () => session.disarm(),
    'complete, reopen': async () => {
      await session.complete(goal)
      goal = (await session.command('reopen')).goal
    },
    'clear, create': async () => {
      await session.clear(goal)
      goal = await create()
    },
  }
}

/** A minimal JSON-RPC client, used as the baseline for client overhead. */
async function createRawSteps() {
  const child = spawn(process.env.GOAL_SIDECAR_BIN, ['--db', `${db}.bare`])
  let resolveResponse
  createInterface({ input: child.stdout }).on('line', line => {
    const message = JSON.parse(line)
    if (message.id) resolveResponse(message.result.goal)
  })
  const call = (method, params) =>
    new Promise(resolve => {
      resolveResponse = resolve
      child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`)
    })
  let goal = await call('goals.mutate', { session: 's', operation: 'create', objective })
  return {
    get: async () => assert.equal((await call('goals.get', { session: 's' })).revision, goal.revision),
    edit: async () => {
      const ref = { id: goal.id, revision: goal.revision }
      goal = await call('goals.mutate', { session: 's', operation: 'edit', ref, objective: goal.revision + objective })
    },
    close: () => child.stdin.end(),
  }
}

const steps = await createSteps('s')
if (mode === 'methods') {
  for (const [name, step] of Object.entries(steps)) results[name] = 1e6 / (await measureRate(150, step)) / name.split(',').length
  const loop = goals.session('loop')
  await loop.create({ objective, maxGoalRounds: 200 })
  const startTime = performance.now()
  const { rounds } = await loop.run(() => ({ progressed: true }))
  results['run, for each round'] = (1000 * (performance.now() - startTime)) / rounds
} else {
  const rawSteps = await createRawSteps()
  const concurrentWorkers = await Promise.all(Array.from({ length: 64 }, (_, i) => createSteps(`worker-${i}`)))
  for (const name of ['get', 'edit']) {
    for (const [label, workers] of [
      ['bare ', [rawSteps]],
      ['', [steps]],
      ['64 ', concurrentWorkers],
    ]) {
      const loops = workers.map(worker => worker[name])
      await measureRate(300, ...loops)
      results[label + name] = await measureRate(600, ...loops)
    }
  }
  rawSteps.close()
}
await goals.close()
console.log(JSON.stringify(results))
