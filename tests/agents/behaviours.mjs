// Steps and behaviours that several test files use. model.mjs describes their format.
import assert from 'node:assert/strict'

const maxWaitCount = 30

export const claim = { updateGoal: { action: 'complete', evidence: 'It is all there.' } }

/** Returns the next of `steps` in this turn, or a final message after the last. */
export const selectStep = (turn, ...steps) => steps[turn.results.length] ?? { message: `That was round ${turn.round}.` }

let commandCount = 0

/** Returns a command that changes the working tree. Gemini stops a model that repeats a tool call, so each command is unique. */
export const nextUniqueCommand = () => ({ shell: `echo step ${++commandCount} | tee -a steps` })

/** Returns a unique command that only prints. Gemini runs it without a permission request, which its subagents cannot make. */
export const nextReadOnlyCommand = () => ({ shell: `echo step ${++commandCount}` })

/** Returns a behaviour that takes its steps from the iterable `steps`, whatever the turn, and ends every turn after the last. */
export function playSteps(steps) {
  const iterator = steps[Symbol.iterator]()
  return () => iterator.next().value ?? { message: 'That is all.' }
}

/** Yields the steps that start a subagent for each of `tasks` and wait until all have sent their final message. */
export function* runSubagents(model, tasks, { background = false } = {}) {
  const hasFinished = task => model.calls.some(call => call.turn.task === task && call.step.message && call.usage)
  yield { subagents: tasks, background }
  for (let waitCount = 0; !tasks.every(hasFinished); waitCount++) {
    assert.ok(waitCount < maxWaitCount, `The subagents ${tasks} did not finish after ${maxWaitCount} waits.`)
    yield { waitForSubagents: true }
  }
}
