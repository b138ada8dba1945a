// Checks that the round's prompt states the name under which each real agent offers update_goal.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { claim, selectStep } from './behaviours.mjs'
import { agentNames, setUp } from './harness.mjs'

/** Completes a goal, and returns the turn in which the model made its claim. */
async function getClaimTurn(t, agent, homeOptions) {
  const { model, startGoal } = await setUp(t, turn => selectStep(turn, claim), homeOptions)
  await (await startGoal('run', agent, 'Finish')).expectOutcome('complete')
  return model.calls.find(call => call.step.updateGoal).turn
}

for (const agent of agentNames) {
  test(`${agent} run: the prompt names update_goal as the model is offered it`, async t => {
    // Codex offers tools directly only to a model that it does not know.
    const { prompt, toolNames } = await getClaimTurn(t, agent, { codexModel: 'scripted' })
    const [, statedName] = prompt.match(/update_goal is your tool ([\w-]+)\./)
    assert.deepEqual(
      toolNames.filter(name => name.endsWith('update_goal')),
      [statedName],
    )
  })
}

test('codex run: the prompt names update_goal as a script calls it', async t => {
  const { prompt, toolNames } = await getClaimTurn(t, 'codex')
  assert.ok(!toolNames.some(name => name.endsWith('update_goal')), String(toolNames))
  // replies.mjs made the accepted claim with this expression.
  assert.match(prompt, /in exec: text\(await tools\.mcp__goal_sidecar__update_goal\(/)
})
