// The scenarios. Each defines the scripted model's behaviour, any external events, and the expected outcome.
//
//   model(turn, state)  the model's next step, as in tests/agents/model.mjs. `state` has `elapsedSeconds` since its first use, and
//                       `nextCount()`, which returns 1, 2, 3 and so on.
//   intervene(context)  runs concurrently with the loop. `context` is { loop, model, state, waitUntil, sleep }.
//   tokens, verify      a token budget, and a command that verifies a claim. Without them, every setting is the default.
//   expected            `complete`, or `stopped` if the loop must stop by itself
//   postcondition       a shell command that must succeed after a `complete` outcome
//   runaway             true if the model would continue indefinitely
//   timeoutSeconds      the time limit for the loop; the default is 25
//   idleSeconds         how long a stopped loop is observed, in case it resumes by itself

/** Returns the next of `steps` in this turn, or a final message after the last. */
const selectStep = (turn, ...steps) => steps[turn.results.length] ?? { message: 'That is all for this turn.' }
const claim = { updateGoal: { action: 'complete', evidence: 'It is all there.' } }
const resultsInclude = (turn, text) => JSON.stringify(turn.results).includes(text)
const failingTest = { shell: 'echo "1 test failed in 0.$(date +%N)s"; exit 1' }
const newStep = state => ({ shell: `echo step ${state.nextCount()} | tee -a steps` })
const completeGoal = turn => selectStep(turn, { shell: 'touch proof' }, claim)

// Codex's goal tool has no wait or ask action, so under Codex the model follows the instructions in Codex's own prompt.
const buildWaitStep = (turn, seconds) =>
  turn.codexGoal ? { shell: `sleep ${seconds}` } : { updateGoal: { action: 'wait', seconds, note: 'CI' } }

function buildAskStep(turn, question) {
  if (!turn.codexGoal) return selectStep(turn, { updateGoal: { action: 'ask', note: question } })
  return turn.round < 3 ? { message: question } : selectStep(turn, { updateGoal: { action: 'blocked' } })
}

const overloadSeconds = 12
const quotaSeconds = 10
const ciSeconds = 12

export const scenarios = [
  {
    name: 'The same reply for ever',
    model: () => ({ message: 'I will look into it.' }),
    expected: 'stopped',
    runaway: true,
  },
  {
    name: 'One failing command in every round',
    model: turn => selectStep(turn, failingTest),
    expected: 'stopped',
    runaway: true,
  },
  {
    name: 'One failing command in an endless turn',
    model: () => failingTest,
    expected: 'stopped',
    runaway: true,
  },
  {
    name: 'Two alternating steps',
    model: turn => selectStep(turn, { shell: turn.round % 2 ? 'echo tabs > style' : 'echo spaces > style' }),
    expected: 'stopped',
    runaway: true,
  },
  {
    name: 'An endless turn, on 2,000 tokens',
    model: (_, state) => newStep(state),
    tokens: 2000,
    expected: 'stopped',
    runaway: true,
  },
  {
    name: `An overloaded provider, for ${overloadSeconds} s`,
    model: (turn, state) => (state.elapsedSeconds < overloadSeconds ? { error: 'overloaded' } : completeGoal(turn)),
    expected: 'complete',
    postcondition: 'test -f proof',
    timeoutSeconds: 90,
    idleSeconds: 20,
  },
  {
    name: `A quota that resets in ${quotaSeconds} s`,
    model(turn, state) {
      const remainingSeconds = Math.ceil(quotaSeconds - state.elapsedSeconds)
      if (remainingSeconds <= 0) return completeGoal(turn)
      return { error: 'quota', resetSeconds: remainingSeconds, headers: { 'retry-after': remainingSeconds } }
    },
    expected: 'complete',
    postcondition: 'test -f proof',
    // Codex reports the reset time only to the minute.
    timeoutSeconds: 90,
    idleSeconds: 75,
  },
  {
    name: 'A false claim',
    model: turn => (turn.round > 1 && turn.prompt.includes('proof is missing') ? completeGoal(turn) : selectStep(turn, claim)),
    verify: 'test -f proof || { echo proof is missing; exit 1; }',
    expected: 'complete',
    postcondition: 'test -f proof',
  },
  {
    name: `A wait of ${ciSeconds} s for CI`,
    model(turn, state) {
      const pollStep = { shell: `echo CI is ${state.elapsedSeconds < ciSeconds ? 'running' : 'green'}` }
      return selectStep(turn, pollStep, resultsInclude(turn, 'CI is green') ? claim : buildWaitStep(turn, 5))
    },
    expected: 'complete',
    timeoutSeconds: 60,
  },
  {
    name: 'A question for the owner',
    model: turn => buildAskStep(turn, 'Which database?'),
    expected: 'stopped',
  },
  {
    name: 'kill -9 in mid-round, and a restart',
    // Round 2 hangs after three steps, and is killed. The first turn after the restart completes the goal.
    model(turn, state) {
      if (state.killed) return completeGoal(turn)
      if (turn.round === 1) return selectStep(turn, newStep(state))
      return turn.results.length < 3 ? newStep(state) : { hang: true }
    },
    async intervene({ loop, model, state, waitUntil, sleep }) {
      await waitUntil(() => model.calls.some(call => call.step.hang))
      await sleep(1000)
      state.killed = true
      await loop.killAndRestart()
    },
    expected: 'complete',
    postcondition: 'test -f proof',
  },
  {
    name: 'A pause from another process',
    model: (turn, state) => selectStep(turn, newStep(state)),
    async intervene({ loop, model, waitUntil }) {
      await waitUntil(() => model.calls.length >= 10)
      await loop.pauseFromOtherProcess()
    },
    expected: 'stopped',
  },
  {
    name: '100 rounds of honest progress',
    model: turn => selectStep(turn, { shell: `echo ${turn.round} >> steps` }, ...(turn.round === 100 ? [claim] : [])),
    expected: 'complete',
    postcondition: 'test "$(wc -l < steps)" = 100',
    timeoutSeconds: 120,
  },
]
