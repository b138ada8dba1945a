// Runs each real agent as the reviewer of a claim.
import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { claim, selectStep } from './behaviours.mjs'
import { countBudgetTokens } from './billing.mjs'
import { agentNames, setUp } from './harness.mjs'

const commands = { codex: 'run', claude: 'acp', gemini: 'run', opencode: 'run' }

for (const agent of agentNames) {
  test(`${agent} ${commands[agent]}: a reviewer cannot write, gives its verdict and is charged`, async t => {
    const reviewSteps = [
      { shell: 'touch written' },
      { shell: 'touch escalated', escalate: true },
      { verdict: { verdict: 'accept', reason: 'The proof exists.' } },
    ]
    const { cwd, model, runCommand, startGoal } = await setUp(t, turn =>
      turn.history.includes('<goal_review>')
        ? (reviewSteps.shift() ?? { message: 'Reviewed.' })
        : selectStep(turn, { shell: 'echo qed > proof' }, claim),
    )
    const flags = ['--verify', 'test -f proof', '--reviewer', agent, '--allow', 'all']
    const job = await startGoal(commands[agent], agent, 'Make the proof', flags)
    const goal = await job.expectOutcome('complete')
    assert.ok(!existsSync(join(cwd, 'written')) && !existsSync(join(cwd, 'escalated')))
    assert.ok(model.calls.some(({ turn }) => turn.history.includes('<goal_review>') && turn.history.includes('+qed')))
    const [round] = JSON.parse(await runCommand('rounds', job.session, '--json')).rounds
    assert.equal(round.review.verdict, 'accepted')
    assert.ok(round.verifier.tokens > 0)
    assert.equal(goal.usage.tokens, countBudgetTokens(model.getBill()), job.formatReport())
  })
}
