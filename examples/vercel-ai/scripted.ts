// A fake model and test suite. The model claims completion prematurely, and fixes the tests after it receives feedback.
import { setTimeout as sleep } from 'node:timers/promises'
import { simulateStreamingMiddleware, wrapLanguageModel } from 'ai'
import { MockLanguageModelV4 } from 'ai/test'

let fixed = false
// A delay in the first round, during which the user can pause the goal.
const thinkingMs = 1000 * Number(process.env.THINKING_SECONDS ?? 0)

export const testsPass = (): boolean => fixed

const scripted = new MockLanguageModelV4({
  async doGenerate({ prompt, abortSignal }) {
    const usage = {
      inputTokens: { total: 90, noCache: 90, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 10, text: 10, reasoning: 0 },
    }
    if (prompt.at(-1)?.role === 'tool') {
      return { content: [{ type: 'text', text: 'Done.' }], finishReason: { unified: 'stop', raw: 'stop' }, usage, warnings: [] }
    }
    const text = JSON.stringify(prompt.at(-1))
    if (text.includes('round 1 of')) await sleep(thinkingMs, undefined, { signal: abortSignal })
    fixed = text.includes('still fails')
    const input = JSON.stringify({ action: 'complete', note: 'I ran the tests', seconds: 0 })
    const call = { type: 'tool-call', toolCallId: `call-${prompt.length}`, toolName: 'update_goal', input } as const
    return { content: [call], finishReason: { unified: 'tool-calls', raw: 'tool_calls' }, usage, warnings: [] }
  },
})

export const model = wrapLanguageModel({ model: scripted, middleware: simulateStreamingMiddleware() })
