// Makes the same random calls on goal-sidecar and on the published dsh-goal: node differential.mjs DB
import assert from 'node:assert/strict'
import { binary, createRandomPicker, newDir, reference, spawnClient } from './support.mjs'

const callCount = 20_000
const pick = createRandomPicker(20270102)
const repeatValue = (count, value) => Array(count).fill(value)

const objectives = [
  ...repeatValue(12, 'Ship it'),
  ' padded\n',
  '\ufeffmark\u00a0',
  '\u0085next',
  '发布😀',
  'a\0b',
  '\u180e',
  '',
  ' \t\u2028',
  '\ufeff',
  7,
  true,
  [],
  {},
  undefined,
]
const caps = [...repeatValue(8, undefined), 1, 2, 2, 3, 3, 5, 2 ** 53 - 1, 0, -1, 1.5, 2 ** 53, '3', false, [2]]
const codes = [...repeatValue(8, 'no-key'), 'a', 'a1-2b', '', 'No', 'a--b', '-a', 'a-', '1a', 'a_b', 'a\n', 'é', 7, undefined]
const messages = [...repeatValue(8, 'Stuck'), ' padded ', '', '\ufeff', 7, undefined]
const operations = ['create', 'create', 'edit', 'edit', 'pause', 'resume', 'resume', 'resume', 'complete', 'block', 'clear']

/** One of the two servers under comparison. Each generates its own goal ids, so ids are compared by order of first appearance. */
class TestServer {
  ids = []

  constructor(...argv) {
    this.argv = argv
    this.client = spawnClient(...argv)
  }

  async restart() {
    await this.client.kill()
    this.client = spawnClient(...this.argv)
  }

  normalizeRef(ref) {
    if (ref && !this.ids.includes(ref.id)) this.ids.push(ref.id)
    return ref && { id: this.ids.indexOf(ref.id), revision: ref.revision }
  }

  /** Keeps only the fields that dsh-goal has. The clocks differ, so only the order of the timestamps is compared. */
  normalizeResult({ goal, ref, operation, admitted, round, reason, session }) {
    const { objective, phase, maxGoalRounds, roundsStarted, activation, blockedReason } = goal ?? {}
    const view = goal && {
      objective,
      phase,
      maxGoalRounds,
      roundsStarted,
      activation,
      blockedReason,
      timestampsOrdered: goal.updatedAt >= goal.createdAt,
    }
    return {
      goal: goal && { ...this.normalizeRef(goal), ...view },
      ref: this.normalizeRef(ref),
      operation,
      admitted,
      round,
      reason,
      session,
    }
  }

  async call(method, { ref, ...params }) {
    const { result, error, notifications } = await this.client.call(method, {
      ...params,
      ref: ref && { ...ref, id: this.ids[ref.id] ?? 'goal-unknown' },
    })
    return {
      result: result && this.normalizeResult(result),
      error: error && [error.code, error.data?.code],
      notifications: notifications.map(({ method, params }) => [method, this.normalizeResult(params)]),
    }
  }
}

const servers = [new TestServer(binary, '--db', process.argv[2]), new TestServer(process.execPath, reference, '--db', newDir())]
const sessions = ['s0', 's1', 's2']
const latest = new Map()
const seen = new Set()

function generateCall(step) {
  const session = pick(sessions.slice(-6))
  const kind = pick([
    ...repeatValue(60, 'mutate'),
    ...repeatValue(26, 'startRound'),
    ...repeatValue(9, 'get'),
    ...repeatValue(4, 'disarm'),
    'fork',
  ])
  if (kind === 'fork') return [kind, { session, child: `s${step + 3}` }]
  if (kind !== 'mutate') return [kind, { session }]
  const operation = pick(operations)
  const { id = -1, revision = 1 } = latest.get(session) ?? {}
  const stale = [revision - 1, revision + 1, 0, 1.5].map(revision => ({ id, revision }))
  const params = { session, operation }
  if (operation !== 'create') params.ref = pick([...repeatValue(24, { id, revision }), ...stale, { id: id - 1, revision }])
  if (operation === 'create' || operation === 'edit') Object.assign(params, { objective: pick(objectives), maxGoalRounds: pick(caps) })
  if (operation === 'block')
    params.reason = pick([...repeatValue(12, { code: pick(codes), message: pick(messages) }), 'no-key', [], undefined])
  return [kind, params]
}

for (let step = 0; step < callCount; step++) {
  if (step % 1000 === 999) await Promise.all(servers.map(server => server.restart()))
  const [kind, params] = generateCall(step)
  const [actual, expected] = await Promise.all(servers.map(server => server.call(`goals.${kind}`, params)))
  assert.deepEqual({ step, params, ...actual }, { step, params, ...expected })
  if (params.child) sessions.push(params.child)
  if (actual.result) latest.set(params.child ?? params.session, actual.result.goal)
  seen.add(actual.error?.[1] ?? actual.result.operation ?? actual.result.reason ?? kind)
}
await Promise.all(servers.map(server => server.client.kill()))

// Eight error codes, seven operations, five reasons to reject a round, and four other kinds of call.
assert.equal(seen.size, 8 + 7 + 5 + 4 - 1, `"complete" is an operation and a reason; saw ${[...seen]}`)
console.log(`${callCount} calls over ${sessions.length} sessions, with no difference`)
