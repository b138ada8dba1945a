// Compares the spend that goal-sidecar records on each real agent with the scripted model's bill.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { claim, nextReadOnlyCommand, nextUniqueCommand, playSteps, runSubagents, selectStep } from './behaviours.mjs'
import { countBudgetTokens } from './billing.mjs'
import { agentNames, getNextAgent, pollUntil, setUp } from './harness.mjs'
import { compactionPromptTokens } from './home.mjs'

// With --allow, Claude is not in auto mode, whose classifier calls are missing from its telemetry.
const allowAll = ['--allow', 'all']
const costTolerance = 0.001
const exportTimeoutMs = 20_000

const countHangs = model => model.calls.filter(call => call.step.hang).length

/** Checks that the usage of `goal` equals the bill of the calls that match `predicate`. */
function assertSpendEqualsBill({ model, formatReport }, goal, stage, predicate = () => true) {
  const bill = model.getBill(predicate)
  const { tokens, inputTokens = 0, cachedInputTokens = 0, cacheWriteTokens = 0, outputTokens = 0, costMicros } = goal.usage
  const recorded = { tokens, inputTokens, cachedInputTokens, cacheWriteTokens, outputTokens }
  const expected = {
    tokens: countBudgetTokens(bill),
    inputTokens: bill.input,
    cachedInputTokens: bill.cached,
    cacheWriteTokens: bill.cacheWrite5m + bill.cacheWrite1h,
    outputTokens: bill.output,
  }
  const report = formatReport(
    `${stage}\nrecorded ${JSON.stringify(recorded)} ${costMicros}\nbilled   ${JSON.stringify(expected)} ${bill.costMicros}`,
  )
  assert.ok(bill.costMicros > 0, `The bill is empty, or prices.mjs lacks one of ${[...new Set(model.calls.map(call => call.modelName))]}.`)
  assert.deepEqual(recorded, expected, report)
  assert.ok(Math.abs(costMicros - bill.costMicros) <= costTolerance * bill.costMicros, report)
}

/**
 * Returns a behaviour whose first round has parallel subagents, a background subagent and a compaction, and whose second round hangs
 * after two commands. Under ACP, Gemini compacts only a subagent's conversation, and only after a reply that calls no tool.
 */
function createBusyBehaviour(model, agent) {
  const largeTextStep = { text: 'I am nearly done.', promptTokens: compactionPromptTokens }
  function* listParentSteps() {
    yield nextUniqueCommand()
    yield* runSubagents(model, ['first', 'second'])
    yield* runSubagents(model, ['background'], { background: true })
    yield { ...nextUniqueCommand(), promptTokens: compactionPromptTokens }
    yield nextUniqueCommand()
  }
  const selectFirstRoundStep = playSteps(listParentSteps())
  const selectFirstTaskStep = playSteps([nextReadOnlyCommand(), nextReadOnlyCommand(), ...(agent === 'gemini' ? [largeTextStep] : [])])
  return {
    parent: turn =>
      turn.round === 1 ? selectFirstRoundStep() : selectStep(turn, nextUniqueCommand(), nextUniqueCommand(), { hang: true }),
    subagent: turn => (turn.task === 'first' ? selectFirstTaskStep() : selectStep(turn, nextReadOnlyCommand())),
  }
}

/** Checks that the agent did what createBusyBehaviour intends. */
function assertBusyRoundHappened({ model, formatReport }, predicate = () => true) {
  const billedCalls = model.calls.filter(call => call.usage && predicate(call))
  const listDistinct = select => [...new Set(billedCalls.flatMap(call => select(call) ?? []))].sort()
  assert.deepEqual(
    listDistinct(call => call.turn.task),
    ['background', 'first', 'second'],
  )
  assert.ok(listDistinct(call => call.turn.kind).includes('compaction'), formatReport('The agent did not compact.'))
  assert.ok(listDistinct(call => call.modelName).length > 1, 'The subagents did not use another model.')
  assert.ok(model.getBill().cached > 0, 'No call read from the cache.')
}

/** Checks that the latest call of the parent agent continues the conversation of the earlier rounds. */
function assertConversationWasLoaded(model) {
  const { turn } = model.calls.findLast(call => call.turn.kind === 'parent')
  assert.ok(turn.rounds.length > 1, `The conversation has only the rounds ${turn.rounds}.`)
}

const completeAfterCommand = turn => selectStep(turn, nextUniqueCommand(), claim)

for (const agent of agentNames) {
  const nextAgent = getNextAgent(agent)

  test(`${agent} run: spend equals the bill after a pause, a second run, kill -9 and a switch to ${nextAgent}`, async t => {
    const fixture = await setUp(t, {})
    const { model, runCommand, startRun } = fixture
    model.behaviour = createBusyBehaviour(model, agent)
    const firstRun = startRun(agent, { objective: 'Do the long job', flags: allowAll })
    await firstRun.waitUntil(() => countHangs(model) === 1)
    await runCommand('pause', firstRun.session)
    const pausedGoal = await firstRun.expectOutcome('paused')
    await firstRun.close()
    assertBusyRoundHappened(fixture)
    assert.ok(model.calls.find(call => call.step.hang).isAborted)
    assertSpendEqualsBill(fixture, pausedGoal, 'After a pause')

    // The calls of this turn must be stored while it is still running, so that only the call in flight is lost.
    const secondRun = startRun(agent, { flags: allowAll })
    await secondRun.waitUntil(() => countHangs(model) === 2)
    assertConversationWasLoaded(model)
    const billedTokens = countBudgetTokens(model.getBill())
    await pollUntil(async () => (await secondRun.getGoal()).usage.tokens >= billedTokens, exportTimeoutMs, 500)
    secondRun.child.kill('SIGKILL')
    await secondRun.close()
    assertSpendEqualsBill(fixture, await secondRun.getGoal(), 'After a second run and kill -9')

    model.behaviour = completeAfterCommand
    const thirdRun = startRun(nextAgent, { flags: [...allowAll, '--take-over'] })
    assertSpendEqualsBill(fixture, await thirdRun.expectOutcome('complete'), `After a switch to ${nextAgent}`)
  })

  test(`${agent} acp: spend equals the bill in two conversations, after a pause, a reload and a switch to ${nextAgent}`, async t => {
    const fixture = await setUp(t, {})
    const { model, startProxy, startRun } = fixture
    const isShortTurn = turn => turn.task === 'short' || turn.history.includes('Do the short job')
    const isShortCall = call => isShortTurn(call.turn)
    const isLongCall = call => !isShortCall(call)
    const busyBehaviour = createBusyBehaviour(model, agent)
    function* listShortSteps() {
      yield* runSubagents(model, ['short'])
      yield claim
    }
    const selectShortStep = playSteps(listShortSteps())
    model.behaviour = { ...busyBehaviour, parent: turn => (isShortTurn(turn) ? selectShortStep() : busyBehaviour.parent(turn)) }

    const proxy = await startProxy(agent, allowAll)
    const [longChat, shortChat] = [await proxy.openChat(), await proxy.openChat()]
    // Codex's record of a title call names no conversation, so it cannot be attributed while two are running.
    if (agent === 'codex') await Promise.all([longChat.setTitle('Long'), shortChat.setTitle('Short')])
    const longJob = proxy.sendGoalCommand(longChat, 'Do the long job')
    const shortJob = proxy.sendGoalCommand(shortChat, 'Do the short job')
    await longJob.waitUntil(() => countHangs(model) === 1)
    longJob.interrupt()
    await longJob.expectOutcome('paused')
    await shortJob.expectOutcome('complete')
    await proxy.close()
    assertBusyRoundHappened(fixture, isLongCall)
    assertSpendEqualsBill(fixture, await longJob.getGoal(), 'The paused conversation', isLongCall)
    assertSpendEqualsBill(fixture, await shortJob.getGoal(), 'The completed conversation', isShortCall)

    const secondProxy = await startProxy(agent, allowAll)
    const resumedJob = secondProxy.sendGoalCommand(await secondProxy.loadChat(longChat.sessionId), 'resume')
    await resumedJob.waitUntil(() => countHangs(model) === 2)
    assertConversationWasLoaded(model)
    await secondProxy.close()
    assertSpendEqualsBill(fixture, await resumedJob.getGoal(), 'After a reload, and closing the editor in mid-turn', isLongCall)

    model.behaviour = completeAfterCommand
    const run = startRun(nextAgent, { session: longJob.session, flags: allowAll })
    assertSpendEqualsBill(fixture, await run.expectOutcome('complete'), `After a switch to ${nextAgent}`, isLongCall)
  })
}

const callLatencyMs = 300
const maxOvershootCalls = 2
// Gemini exports a call up to 1.1 s after its response, whatever its settings.
const geminiExportDelayCalls = Math.ceil(1100 / callLatencyMs)
const buildRunawayStep = () => ({ ...nextReadOnlyCommand(), latencyMs: callLatencyMs, promptTokens: 40_000 })

const tokenBudget = { flag: '--tokens', code: 'token-budget', measure: call => countBudgetTokens(call.usage), toLimit: tokens => tokens }
const costBudget = { flag: '--cost', code: 'cost-budget', measure: call => call.costMicros, toLimit: dollars => dollars * 1e6 }

// Each amount pays for about ten runaway calls on the model that makes them.
const runawayCases = [
  { command: 'run', caller: 'turn', budget: costBudget, amounts: { codex: 0.8, claude: 2.5, gemini: 0.5, opencode: 1.2 } },
  { command: 'run', caller: 'subagent', budget: tokenBudget },
  { command: 'acp', caller: 'turn', budget: tokenBudget },
  { command: 'acp', caller: 'subagent', budget: costBudget, amounts: { codex: 0.08, claude: 1, gemini: 0.5, opencode: 0.5 } },
]

function* listRunawayParentSteps() {
  yield nextUniqueCommand()
  yield { subagents: ['first', 'second'] }
  for (;;) yield { waitForSubagents: true }
}

/** Returns the calls that were billed after the one that reached `limit`, or undefined if the bill is below `limit`. */
function listCallsPastLimit(model, measure, limit) {
  const calls = model.calls.filter(call => call.usage).sort((a, b) => a.endTime - b.endTime)
  let total = 0
  const limitIndex = calls.findIndex(call => {
    total += measure(call)
    return total >= limit
  })
  return limitIndex < 0 ? undefined : calls.slice(limitIndex + 1)
}

for (const agent of agentNames) {
  for (const { command, caller, budget, amounts } of runawayCases) {
    test(`${agent} ${command}: a runaway ${caller} stops at ${budget.flag}`, async t => {
      const parent = caller === 'turn' ? buildRunawayStep : playSteps(listRunawayParentSteps())
      const { model, startGoal, formatReport } = await setUp(t, { parent, subagent: buildRunawayStep })
      const amount = amounts?.[agent] ?? 300_000
      const listOvershoot = () => listCallsPastLimit(model, budget.measure, budget.toLimit(amount))
      const job = await startGoal(command, agent, 'Never end the job', [...allowAll, budget.flag, String(amount)])
      const goal = await job.expectOutcome(budget.code, { failIf: () => listOvershoot()?.length > 30 })
      // Under a proxy, a subagent could outlive the rounds.
      if (command === 'acp') await sleep((maxOvershootCalls + geminiExportDelayCalls) * callLatencyMs)
      await job.close()

      assert.equal(goal.roundsStarted, 1)
      assert.equal(
        model.calls.some(call => call.turn.kind === 'subagent'),
        caller === 'subagent',
      )
      const overshoot = listOvershoot()
      assert.ok(overshoot, formatReport(`The goal was stopped below its limit of ${amount}.`))
      const callsByCaller = Map.groupBy(overshoot, call => call.turn.task ?? 'parent')
      const counts = [...callsByCaller].map(([name, calls]) => `${name} ${calls.length}`).join(', ')
      t.diagnostic(`Calls past the limit: ${counts || 'none'}`)
      const maxCalls = maxOvershootCalls + (agent === 'gemini' ? geminiExportDelayCalls : 0)
      for (const calls of callsByCaller.values()) assert.ok(calls.length <= maxCalls, formatReport(`Calls past the limit: ${counts}`))
    })
  }

  for (const command of ['run', 'acp']) {
    test(`${agent} ${command}: a long turn below its limit is never cancelled`, async t => {
      const fixture = await setUp(t, {})
      const { model } = fixture
      // Most of each prompt is cached, so an estimate from the context size would reach this limit within a few calls.
      const tokenLimit = 100_000
      function* listSteps() {
        while (model.calls.length < 25 && countBudgetTokens(model.getBill()) < tokenLimit * 0.6) yield nextUniqueCommand()
        yield claim
      }
      model.behaviour = playSteps(listSteps())
      const job = await fixture.startGoal(command, agent, 'Do the long job', [...allowAll, '--tokens', String(tokenLimit), '--cost', '5'])
      const { roundsStarted } = await job.expectOutcome('complete')
      await job.close()

      const turns = model.calls.filter(call => call.turn.kind === 'parent').map(call => call.turn)
      t.diagnostic(`The turn made ${turns.length} calls, and used ${countBudgetTokens(model.getBill())} of ${tokenLimit} tokens.`)
      assert.equal(roundsStarted, 1)
      // A second prompt, as after a cancellation, would restart the count of tool results.
      assert.deepEqual(
        turns.map(turn => turn.results.length),
        [...turns.keys()],
      )
      assert.ok(!model.calls.some(call => call.turn.kind === 'parent' && call.isAborted))
      assertSpendEqualsBill(fixture, await job.getGoal(), 'After a long turn')
    })
  }
}
