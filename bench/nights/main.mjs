// Runs each scenario under each loop, and prints a Markdown table. scripts/nights starts this inside the tests/agents/box sandbox.
// It exits with status 1 if a goal-sidecar loop ends a scenario with an unexpected outcome.
import { spawnSync } from 'node:child_process'
import { rmSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { makeHome } from '../../tests/agents/home.mjs'
import { startModel } from '../../tests/agents/model.mjs'
import { loops } from './loops.mjs'
import { scenarios } from './scenarios.mjs'

const defaultTimeoutSeconds = 25
// Every call costs the same, so that the loops' totals are comparable.
const usagePerCall = { input: 400, cached: 600, cacheWrite5m: 0, cacheWrite1h: 0, output: 50, reasoning: 0 }

function createScenarioState() {
  let counter = 0
  let startTime
  return {
    nextCount: () => ++counter,
    get elapsedSeconds() {
      startTime ??= Date.now()
      return (Date.now() - startTime) / 1000
    },
  }
}

/** Returns the scenario's outcome, or undefined if the loop was still running at the timeout. */
async function waitForOutcome(scenario, loop, model) {
  const hasTimedOut = () => Date.now() - model.calls[0].time >= 1000 * (scenario.timeoutSeconds ?? defaultTimeoutSeconds)
  const isIdle = () => Date.now() - model.calls.at(-1).time >= 1000 * (scenario.idleSeconds ?? 0)
  for (;;) {
    const outcome = await loop.getOutcome()
    if (outcome === 'complete' || (outcome && isIdle()) || hasTimedOut()) return outcome
    await sleep(100)
  }
}

function isExpectedOutcome(scenario, outcome, work) {
  if (scenario.expected === 'stopped') return outcome !== undefined && !['complete', 'active', 'turn-failed'].includes(outcome)
  return outcome === 'complete' && spawnSync(scenario.postcondition ?? 'true', { shell: true, cwd: work }).status === 0
}

async function runScenario(scenario, startLoop) {
  const state = createScenarioState()
  const model = await startModel(turn => ({ usage: usagePerCall, ...scenario.model(turn, state) }), { maxLatencyMs: 0 })
  const home = makeHome(model.url, { codexModel: 'scripted-model' })
  const loop = await startLoop(scenario, home, model.url)
  const waitUntil = async condition => {
    const deadline = Date.now() + 60_000
    while (!condition()) {
      if (Date.now() > deadline) throw new Error(`${scenario.name}: the loop did not call the model as expected.`)
      await sleep(5)
    }
  }
  try {
    await waitUntil(() => model.calls.length > 0)
    await scenario.intervene?.({ loop, model, state, waitUntil, sleep })
    const outcome = await waitForOutcome(scenario, loop, model)
    const recorded = await loop.getTokens()
    const { input, cacheWrite5m, output } = model.getBill()
    if (model.errors.length > 0) throw model.errors[0]
    return {
      outcome,
      passed: isExpectedOutcome(scenario, outcome, home.work),
      calls: model.calls.length,
      billed: input + cacheWrite5m + output,
      recorded,
    }
  } finally {
    await loop.stop()
    model.close()
    rmSync(home.root, { recursive: true, force: true, maxRetries: 10 })
  }
}

function filterByName(list, text = '') {
  const selected = list.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()))
  if (selected.length > 0) return selected
  console.error(`No name contains "${text}". Choose from:\n${list.map(({ name }) => `  ${name}`).join('\n')}`)
  process.exit(2)
}

const printRow = (...cells) => console.log(`| ${cells.map(cell => cell.toLocaleString('en-US')).join(' | ')} |`)

const { values } = parseArgs({ options: { night: { type: 'string' }, loop: { type: 'string' }, ours: { type: 'boolean' } } })
const selectedLoops = filterByName(loops, values.loop).filter(loop => loop.isSidecar || !values.ours)
const selectedScenarios = filterByName(scenarios, values.night)
printRow('night', 'loop', 'ended', 'right', 'model calls', 'fewer than Codex', 'tokens billed', 'tokens recorded')
console.log(`|${'---|'.repeat(8)}`)
for (const scenario of selectedScenarios) {
  let codexCalls
  for (const loop of selectedLoops) {
    const { outcome, passed, calls, billed, recorded } = await runScenario(scenario, loop.start)
    if (!loop.isSidecar) codexCalls = calls
    const reduction = scenario.runaway && loop.isSidecar && codexCalls ? `${Math.floor(codexCalls / calls)}x` : ''
    printRow(scenario.name, loop.name, outcome ?? 'still running', passed ? 'yes' : '**no**', calls, reduction, billed, recorded)
    if (loop.isSidecar && !passed) process.exitCode = 1
  }
}
