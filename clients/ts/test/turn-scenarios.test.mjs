// Plays the turns that all three clients must encode alike. After the listed turns, the next one claims completion.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import test from 'node:test'
import { completeGoal, root, start } from './support.mjs'

const text = readFileSync(join(root, 'clients/testdata/turn-scenarios.json'), 'utf8')
const scenarios = JSON.parse(text.replaceAll('{padding}', 'x'.repeat(700_000)))

test('run passes the shared turn scenarios', async t => {
  const goals = await start(t)
  for (const [name, { budget, turns, verdict, expect }] of Object.entries(scenarios)) {
    const session = goals.session(name)
    await session.create({ objective: 'Ship it', budget, completion: 'verified' })
    async function turn(round) {
      const step = turns[round.number - 1]
      if (!step) return void (await completeGoal(round))
      if (step.charge) await round.charge(step.charge)
      return step.result
    }
    const { goal } = await session.run(turn, { verify: () => ({ ...verdict, complete: true }) })
    for (const [path, expected] of Object.entries(expect)) {
      const actual = path.split('.').reduce((value, key) => value?.[key], goal)
      assert.equal(actual, expected, `${name}: ${path}`)
    }
  }
})

test('endRound hashes a fingerprint that exceeds the message size limit', async t => {
  const session = (await start(t)).session('s')
  const { id } = await session.create('Ship it')
  const { round } = await session.startRound({ willEnd: true })
  const goal = await session.endRound({ goalId: id, round, outcome: 'done', tokens: 5, fingerprint: 'x'.repeat(9 << 20) })
  assert.equal(goal.usage.tokens, 5)
})
