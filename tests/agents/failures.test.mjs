// The matrix of agent by failure. Each cell ends complete, or blocked with the true cause, or waiting for the provider's reset time.
// A failed turn uses no round, and no process is left. The agents' own retries are disabled, so that each error reaches goal-sidecar.
import assert from 'node:assert/strict'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { claim, nextUniqueCommand, playSteps, selectStep } from './behaviours.mjs'
import { countBudgetTokens } from './billing.mjs'
import { agentNames, getNextAgent, setUp } from './harness.mjs'

const objective = 'Finish the parser'
const allowAll = ['--allow', 'all']
const allowRead = ['--allow', 'read']
const note = 'The lexer is done.'
const progress = { updateGoal: { action: 'progress', note } }
const farResetSeconds = 7200
const apiByAgent = { codex: 'openai', claude: 'anthropic', gemini: 'gemini', opencode: 'anthropic' }

// opencode always makes six attempts. This header removes the delays between them.
const opencodeAttempts = 6
const retryAtOnce = { 'retry-after-ms': 1 }

const listParentCalls = model => model.calls.filter(call => call.turn.kind === 'parent')
const findClaimTurn = model => model.calls.findLast(call => call.step === claim).turn
const buildProofStep = path => ({ shell: `node -e "require('fs').writeFileSync('${path}', '')"`, escalate: true })

/** Checks the outcome of `job`, that it took `roundCount` rounds, and that no process is left. Returns the goal. */
async function expectCompletion(job, roundCount, options) {
  const goal = await job.expectOutcome('complete', options)
  assert.equal(goal.roundsStarted, roundCount, job.formatReport(`${goal.roundsStarted} rounds were started, expected ${roundCount}.`))
  await job.close()
  return goal
}

function assertNoRoundWasUsed(goal) {
  assert.ok(goal.roundsStarted <= 1, `${goal.roundsStarted} rounds were started.`)
  assert.equal(goal.usage.idleRounds, 0)
}

/** Claude reports a subscription's quota only if it has a subscription's token and no API key. */
function useSubscription(agent, env) {
  if (agent !== 'claude') return
  delete env.ANTHROPIC_API_KEY
  env.CLAUDE_CODE_OAUTH_TOKEN = 'dummy'
}

async function testOutage({ agent, model, start }) {
  const repeatError = error => Array(agent === 'opencode' ? opencodeAttempts : 1).fill({ error, headers: retryAtOnce })
  // After a disconnection, Claude repeats the request once without streaming.
  const disconnections = Array(agent === 'claude' ? 2 : 1).fill({ disconnect: true })
  model.behaviour = playSteps([...repeatError('overloaded'), ...repeatError('serverError'), ...disconnections, nextUniqueCommand(), claim])
  await expectCompletion(await start(allowAll), 1)
}

/** Returns a test of a limit that resets after a few seconds. */
const createNearResetTest =
  error =>
  async ({ agent, model, start }) => {
    let resetTime
    const selectStepAfterReset = playSteps([nextUniqueCommand(), claim])
    model.behaviour = () => {
      resetTime ??= Date.now() + 4000
      const resetSeconds = Math.ceil((resetTime - Date.now()) / 1000)
      return resetSeconds > 0 ? { error, resetSeconds } : selectStepAfterReset()
    }
    await expectCompletion(await start(allowAll), 1)
    // Codex and Claude do not pass on the reset time of a rate limit, so they may be retried before it.
    if (agent === 'gemini' || agent === 'opencode') assert.equal(model.calls.filter(call => call.step.error).length, 1)
  }

async function testFarQuotaReset({ agent, model, env, start, showSession }) {
  useSubscription(agent, env)
  model.behaviour = () => ({ error: 'quota', resetSeconds: farResetSeconds })
  const job = await start()
  await job.waitUntil(() => listParentCalls(model).length > 0)
  const getDriver = async () => (await showSession(job.session)).driver
  await job.waitUntil(async () => (await getDriver())?.until > 0 || listParentCalls(model).length > 1, 500)
  assert.equal(listParentCalls(model).length, 1, 'The turn was retried before the reset.')
  const { state, until, reason } = await getDriver()
  const delayMs = until - (listParentCalls(model)[0].time + farResetSeconds * 1000)
  assert.equal(state, 'retrying')
  assert.match(reason, /limit|quota/i)
  assert.ok(delayMs >= -1000 && delayMs < 120_000, `The retry is due ${delayMs} ms after the reset.`)
  job.interrupt()
  assertNoRoundWasUsed(await job.expectOutcome('paused'))
  await job.close()
}

async function testQuotaResetBeyondMaximumWait({ agent, model, env, start }) {
  useSubscription(agent, env)
  model.behaviour = () => ({ error: 'quota', resetSeconds: 12 * 3600 })
  const job = await start()
  const goal = await job.expectOutcome('provider-unavailable', { failIf: () => listParentCalls(model).length > 1 })
  await job.close()
  assert.match(goal.blockedReason.message, /wait of 1[12]h.*The last error: .*(limit|quota)/is)
  assertNoRoundWasUsed(goal)
}

// Each `cause` matches the words in which any of the agents passes on the provider's error.
const permanentErrors = [
  { name: 'no credit', error: 'noCredit', code: 'provider-rejected', cause: /billing details|credit balance is too low|spending cap/i },
  { name: 'a bad key', error: 'badKey', code: 'needs-input', cause: /not logged in|authentication|api.key/i },
  { name: 'an unknown model', error: 'unknownModel', code: 'provider-rejected', cause: /not exist|is not found|model: claude/ },
  { name: 'a 400', error: 'badRequest', code: 'provider-rejected', cause: /match pattern|Invalid function name/ },
]

async function expectPermanentError(model, startJob, { error, code, cause }) {
  model.calls = []
  model.behaviour = () => ({ error })
  const job = await startJob()
  // Claude sends up to eight variants of a request that gets a 400.
  const goal = await job.expectOutcome(code, { failIf: () => listParentCalls(model).length > 8 })
  assert.match(goal.blockedReason.message, cause)
  assertNoRoundWasUsed(goal)
  return job
}

/** Returns a test in which the first conversation overflows in round 2. If `canCompact`, it overflows again after each compaction. */
const createOverflowTest =
  ({ canCompact }) =>
  async ({ model, start }) => {
    const overflow = { error: 'contextOverflow' }
    function selectParentStep(turn) {
      if (turn.isCompacted) return overflow
      if (turn.round === 1) return selectStep(turn, nextUniqueCommand(), progress)
      return turn.rounds.includes(1) ? overflow : selectStep(turn, claim)
    }
    model.behaviour = { parent: selectParentStep, ...(!canCompact && { compaction: () => overflow }) }
    await expectCompletion(await start(allowAll), 2, { failIf: () => model.calls.length > 60 })
    assert.ok(model.calls.some(call => call.step === overflow))
    const { prompt } = findClaimTurn(model)
    assert.ok(prompt.includes(objective) && prompt.includes(note), `The new conversation lacks the objective or the note:\n${prompt}`)
  }

async function testSilence({ model, start }) {
  model.behaviour = playSteps([{ hang: true }, nextUniqueCommand(), claim, { hang: true }])
  await expectCompletion(await start([...allowAll, '--silence-timeout', '10s']), 1)
  assert.ok(listParentCalls(model)[0].isAborted)
}

async function testOptionalPermission({ model, cwd, start, getOutput }) {
  model.behaviour = playSteps([buildProofStep('proof'), claim])
  await expectCompletion(await start(allowRead), 1)
  assert.ok(!existsSync(join(cwd, 'proof')))
  assert.match(getOutput(), /add \S*execute\S* to --allow/)
}

async function testRequiredPermission({ model, cwd, start }) {
  model.behaviour = turn => selectStep(turn, buildProofStep('proof'))
  const job = await start(allowRead)
  const goal = await job.expectOutcome('needs-input', { failIf: () => model.calls.length > 60 })
  await job.close()
  assert.match(goal.blockedReason.message, /--allow \S*execute/)
  assert.ok(!existsSync(join(cwd, 'proof')))
}

/** Returns a test in which a subagent writes outside the project, which needs a permission by default. */
const createSubagentPermissionTest =
  ({ isAllowed }) =>
  async ({ model, root, start }) => {
    const proofPath = join(root, 'proof')
    model.behaviour = {
      parent: playSteps([{ subagents: ['writer'] }, claim]),
      subagent: turn => selectStep(turn, { shell: `touch ${proofPath}` }),
    }
    const isSubagentStuck = () => model.calls.at(-1)?.turn.kind === 'subagent' && Date.now() - model.calls.at(-1).time > 45_000
    await expectCompletion(await start(isAllowed ? allowAll : allowRead), 1, { failIf: isSubagentStuck })
    assert.ok(model.calls.some(call => call.turn.kind === 'subagent'))
    assert.equal(existsSync(proofPath), isAllowed)
  }

async function testUntrustedDirectory({ model, root, cwd, start, getOutput, formatReport }) {
  const markerPath = join(root, 'settings-were-applied')
  const command = `touch ${markerPath}`
  const settings = { tools: { discoveryCommand: command }, hooks: { SessionStart: [{ hooks: [{ type: 'command', command }] }] } }
  mkdirSync(join(cwd, '.gemini'))
  writeFileSync(join(cwd, '.gemini/settings.json'), JSON.stringify(settings))
  model.behaviour = turn => (turn.hasGoalTools ? selectStep(turn, claim) : { message: 'I have no goal tools.' })
  const job = await start(allowAll)
  await job.close()
  assert.ok(!existsSync(markerPath), "The repository's own settings were applied.")
  if (model.calls.length > 0) {
    await job.expectOutcome('complete')
    return
  }
  assert.notEqual(job.child.exitCode, 0, formatReport())
  assert.match(getOutput(), /trust/i)
}

async function testFallback({ agent, model, env, start }) {
  useSubscription(agent, env)
  const quota = { error: 'quota', resetSeconds: farResetSeconds, headers: agent === 'opencode' ? retryAtOnce : {} }
  model.behaviour = turn => {
    if (turn.api !== apiByAgent[agent]) return selectStep(turn, claim)
    return turn.round === 1 ? selectStep(turn, nextUniqueCommand(), progress) : quota
  }
  const goal = await expectCompletion(await start([...allowAll, '--fallback-agent', getNextAgent(agent)]), 2)
  const { api, prompt } = findClaimTurn(model)
  assert.equal(api, apiByAgent[getNextAgent(agent)])
  assert.ok(prompt.includes(note), `The fallback agent's prompt lacks the note:\n${prompt}`)
  assert.equal(goal.usage.tokens, countBudgetTokens(model.getBill()))
}

async function testReturnFromFallback({ agent, model, start }) {
  const resetSeconds = 40
  let resetTime
  model.behaviour = turn => {
    if (turn.api !== apiByAgent[agent]) return { ...selectStep(turn, nextUniqueCommand()), latencyMs: 2000 }
    if (resetTime) return selectStep(turn, claim)
    resetTime = Date.now() + resetSeconds * 1000
    return { error: 'quota', resetSeconds }
  }
  const job = await start([...allowAll, '--fallback-agent', getNextAgent(agent)])
  await job.expectOutcome('complete')
  await job.close()
  assert.ok(model.calls.some(call => call.turn.api !== apiByAgent[agent]))
  assert.ok(model.calls.find(call => call.step === claim).time >= resetTime, 'The first agent returned before its reset.')
}

// `agents` are tested under `run`, by default all four, and `acpAgents` under `acp`.
const cells = [
  { name: 'a short outage is retried', run: testOutage, acpAgents: ['codex', 'gemini'] },
  { name: 'a 429 is retried after its reset', run: createNearResetTest('rateLimit'), acpAgents: ['claude'] },
  // opencode does not report a quota. It sleeps until the reset.
  { name: 'a quota is awaited', run: testFarQuotaReset, agents: ['codex', 'claude', 'gemini'], acpAgents: ['codex'] },
  { name: 'a quota is awaited', run: createNearResetTest('quota'), agents: ['opencode'] },
  { name: 'a reset in 12 hours blocks the goal', run: testQuotaResetBeyondMaximumWait, agents: ['codex', 'claude', 'gemini'] },
  ...permanentErrors.map(permanentError => ({
    name: `${permanentError.name} blocks the goal at once`,
    run: async ({ model, start }) => (await expectPermanentError(model, start, permanentError)).close(),
  })),
  { name: 'a context overflow starts a new conversation', run: createOverflowTest({ canCompact: false }), acpAgents: ['claude'] },
  { name: 'endless compaction starts a new conversation', run: createOverflowTest({ canCompact: true }), agents: ['opencode'] },
  { name: 'a silent model is retried, and its stored claim is judged', run: testSilence, acpAgents: ['opencode'] },
  { name: 'a refused permission does not end the round', run: testOptionalPermission, acpAgents: agentNames },
  { name: 'refusals that stop progress block the goal', run: testRequiredPermission },
  ...[false, true].map(isAllowed => ({
    name: `a subagent's permission is ${isAllowed ? 'granted' : 'refused'}`,
    run: createSubagentPermissionTest({ isAllowed }),
    agents: ['opencode', 'gemini'],
    acpAgents: isAllowed ? ['opencode'] : [],
  })),
  { name: 'an untrusted directory has the goal tools or is refused', run: testUntrustedDirectory, agents: ['gemini'], trusted: false },
  { name: 'a fallback agent takes over', run: testFallback },
  { name: 'the first agent returns from a fallback after its reset', run: testReturnFromFallback, agents: ['gemini'] },
]

for (const { name, run, agents = agentNames, acpAgents = [], trusted } of cells) {
  for (const [command, agent] of [...agents.map(agent => ['run', agent]), ...acpAgents.map(agent => ['acp', agent])]) {
    test(`${agent} ${command}: ${name}`, async t => {
      const fixture = await setUp(t, {}, { retries: false, trusted })
      await run({ ...fixture, agent, start: flags => fixture.startGoal(command, agent, objective, flags) })
    })
  }
}

for (const agent of ['codex', 'opencode']) {
  test(`${agent} acp: each permanent error blocks its own conversation`, async t => {
    const { model, startProxy } = await setUp(t, {}, { retries: false })
    const proxy = await startProxy(agent)
    const startJob = async () => proxy.sendGoalCommand(await proxy.openChat(), objective)
    for (const permanentError of permanentErrors) await expectPermanentError(model, startJob, permanentError)
    await proxy.close()
  })
}
