// Runs the goal loop on each real agent, against the scripted model. scripts/test-agents starts this in a sandbox (box).
import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { claim, nextUniqueCommand, selectStep } from './behaviours.mjs'
import { agentNames, getNextAgent, setUp } from './harness.mjs'

const allowExecute = ['--allow', 'execute']

for (const agent of agentNames) {
  test(`${agent} run: a claim is rejected and then accepted`, async t => {
    const { startGoal } = await setUp(t, turn =>
      turn.prompt.includes('proof is missing')
        ? selectStep(turn, { shell: 'touch proof' }, claim)
        : selectStep(turn, { getGoal: {} }, claim),
    )
    // The command's text differs from its output, as the prompt may contain both.
    const verify = 'test -f proof || { echo proof is "missing"; exit 1; }'
    const run = await startGoal('run', agent, 'Make the proof', ['--verify', verify, '--verify-on-claim', ...allowExecute])
    assert.equal((await run.expectOutcome('complete')).roundsStarted, 2)
  })

  test(`${agent} run: a goal that makes no progress is blocked after 4 rounds`, async t => {
    const { startGoal } = await setUp(t, turn => selectStep(turn, { getGoal: {} }, { shell: 'date +%T.%N; ls missing' }))
    const run = await startGoal('run', agent, 'Repeat one command', [...allowExecute, '--max-rounds', '6'])
    assert.equal((await run.expectOutcome('no-progress')).roundsStarted, 4)
  })

  test(`${agent} run: rounds continue while there is progress, and ${getNextAgent(agent)} gets their notes`, async t => {
    const { model, startRun } = await setUp(t, turn => selectStep(turn, { shell: `echo ${turn.round} >> rounds` }))
    await startRun(agent, { objective: 'Work', flags: [...allowExecute, '--max-rounds', '5'] }).expectOutcome('round-limit')
    model.behaviour = turn => selectStep(turn, claim)
    await startRun(getNextAgent(agent), { flags: ['--max-rounds', '6'] }).expectOutcome('complete')
    assert.match(model.calls.find(call => call.step.updateGoal).turn.prompt, /That was round 5/)
  })

  test(`${agent} run: a pause from another terminal stops the calls within 2 seconds`, async t => {
    const { model, runCommand, startGoal } = await setUp(t, nextUniqueCommand)
    const run = await startGoal('run', agent, 'Never end', allowExecute)
    await run.waitUntil(() => model.calls.length >= 4)
    await runCommand('pause', run.session)
    const pauseTime = Date.now()
    await run.expectOutcome('paused')
    const delayMs = model.calls.at(-1).time - pauseTime
    t.diagnostic(`The last call came ${delayMs} ms after the pause command returned.`)
    assert.ok(delayMs < 2000)
  })

  test(`${agent}: doctor passes with no model call`, async t => {
    const { model, runCommand } = await setUp(t, {})
    const { checks } = JSON.parse(await runCommand('doctor', '--agent', agent, '--json'))
    t.diagnostic(checks.map(check => `${check.name}: ${check.detail}`).join(' | '))
    const statuses = Object.fromEntries(checks.map(check => [check.name, check.status]))
    for (const name of ['version', 'login', 'tools', 'metering']) assert.equal(statuses[name], 'ok', name)
    assert.deepEqual(model.calls, [])
  })

  test(`${agent} run: the goal is blocked if the agent is not logged in`, async t => {
    const { env, startGoal } = await setUp(t, {})
    for (const key of ['SCRIPTED_KEY', 'ANTHROPIC_API_KEY', 'GEMINI_API_KEY', 'GOOGLE_GEMINI_BASE_URL']) delete env[key]
    rmSync(join(env.HOME, '.codex/config.toml'))
    const goal = await (await startGoal('run', agent, 'Work')).expectOutcome('needs-input')
    assert.match(goal.blockedReason.message, /is not logged in.*Log in with/)
  })
}

for (const agent of ['claude', 'gemini']) {
  test(`${agent} run: a command that is named like a goal tool is not approved`, async t => {
    const { startGoal } = await setUp(t, turn =>
      selectStep(turn, { shell: 'touch mcp__goal-sidecar__get_goal "get_goal (goal-sidecar MCP Server)"' }),
    )
    const goal = await (await startGoal('run', agent, 'Ask first', ['--allow', 'read'])).expectOutcome('needs-input')
    assert.match(goal.blockedReason.message, /--allow \S*execute/)
  })
}
