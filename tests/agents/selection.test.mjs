// --model and --effort against the choices that each real agent offers.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { claim, playSteps } from './behaviours.mjs'
import { setUp } from './harness.mjs'

const selections = {
  codex: { flags: ['--model', 'gpt-6-sol', '--effort', 'low'], expected: /gpt-6-sol/ },
  claude: { flags: ['--model', 'Sonnet', '--effort', 'low'], expected: /sonnet/ },
  gemini: { flags: ['--model', 'gemini-2.5-pro'], expected: /gemini-2.5-pro/ },
  opencode: { flags: ['--model', 'claude-opus-5-5'], expected: /claude-opus-5-5/ },
}

for (const [agent, { flags, expected }] of Object.entries(selections)) {
  test(`${agent} run: calls the selected model`, async t => {
    const { model, startGoal } = await setUp(t)
    model.behaviour = playSteps([claim])
    const job = await startGoal('run', agent, 'Finish the parser', flags)
    await job.expectOutcome('complete')
    await job.close()
    assert.match(model.calls.find(call => call.step === claim).modelName, expected)
  })
}
