// Tests the error description that the client sends to the sidecar.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import test from 'node:test'
import { describeHostError } from '../dist/host-errors.js'
import { completeGoal, setUpSession } from './support.mjs'

const createError = members => Object.assign(new Error('Failed'), members)

test('describeHostError finds the status and Retry-After in each SDK error shape', () => {
  const headers = { 'Retry-After': '7', 'RETRY-AFTER-MS': 6500 }
  const shapes = [
    { status: 429, headers: new Headers(headers) },
    { statusCode: 429, responseHeaders: headers },
    { status: 'RESOURCE_EXHAUSTED', status_code: 429, headers: { ...headers, 'Retry-After': ['7'] } },
    { response: new Response(null, { status: 429, headers }) },
  ]
  const wrappers = [
    error => error,
    cause => new Error('Outer', { cause }),
    lastError => createError({ lastError, errors: [createError({ status: 500 }), lastError] }),
    error => new AggregateError([new Error('Other'), error]),
  ]
  for (const shape of shapes) {
    for (const wrap of wrappers) {
      const { status, retryAfter, retryAfterMs } = describeHostError(wrap(createError(shape)))
      assert.deepEqual([status, retryAfter, retryAfterMs], [429, '7', '6500'])
    }
  }
})

test('describeHostError includes only class names, codes and provider error types', () => {
  class APIError extends Error {}
  class StreamError extends APIError {}
  const error = Object.assign(new StreamError('Cut', { cause: { code: 'EPIPE' } }), {
    error: { type: 'error', error: { type: 'overloaded_error' } },
    headers: { authorization: 'secret' },
    body: 'secret',
  })
  assert.deepEqual(JSON.parse(JSON.stringify(describeHostError(error))), {
    message: 'Error: Cut',
    names: ['Error', 'StreamError', 'APIError', 'EPIPE', 'error', 'overloaded_error'],
  })
})

test('run rejects with the same value that the turn threw', async t => {
  const { session } = await setUpSession(t)
  const circular = createError({ code: 10n })
  circular.cause = circular
  const revoked = Proxy.revocable({}, {})
  revoked.revoke()
  const values = [undefined, null, '', Symbol('x'), Object.create(null), circular, revoked.proxy, new Error(`\ud83d${'\0'.repeat(9e6)}`)]
  for (const value of values) {
    const turn = () => {
      throw value
    }
    assert(await session.run(turn).then(assert.fail, thrown => thrown === value))
    const goal = await session.get()
    assert.equal(goal.blockedReason.code, 'turn-failed')
    await session.resume(goal)
  }
})

test('run retries an interrupted fetch stream, and sums the totals of the attempts', async t => {
  let openResponse
  const server = createServer((_, response) => {
    openResponse = response
    response.write('data: 1\n\n')
  }).listen(0, '127.0.0.1')
  t.after(() => server.close())
  await once(server, 'listening')
  const { session } = await setUpSession(t)
  const turn = async round => {
    await round.report({ tokens: 10 })
    if (round.attempt === 2) return completeGoal(round)
    const response = await fetch(`http://127.0.0.1:${server.address().port}`)
    openResponse.destroy()
    return response.text()
  }
  const { reason, rounds, goal } = await session.run(turn, { retryForMs: 10 })
  assert.deepEqual([reason, rounds, goal.usage.tokens], ['complete', 1, 20])
})
