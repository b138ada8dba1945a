// Shared code of the framework adapters. It imports no framework: each adapter supplies a function that runs its agent once.
import type { BoundTool } from '../calls.js'
import type { Round, TurnResult } from '../round.js'
import type { Session } from '../session.js'
import type { Spend } from '../spend.js'
import { hashBytes } from '../text.js'
import type { CallToolParams } from '../types.gen.js'
import { Meter } from './meter.js'

export type HumanOptions = Pick<CallToolParams, 'limits' | 'drive'> & { signal?: AbortSignal | undefined }

/** The options that every adapter accepts. */
export interface AdapterOptions {
  /** If false, the goal's context is not added to the agent's instructions. The default is true. */
  goalContext?: boolean | undefined
  /** If true, each round's prompt, replies and tool calls are stored in its transcript. The default is false. */
  transcript?: boolean | undefined
}

/** A turn function for `session.run` or `session.serve`. It owns one conversation, and serializes its turns. */
export interface AgentTurn {
  (round: Round): Promise<TurnResult>
  /** Sends a user message to the agent with the human tools, charges the usage to the session, and returns the agent's last message. */
  human(session: Session, text: string, options?: HumanOptions): Promise<string>
}

/** The inputs of one agent run, for a round or for a user message. */
export interface AgentRunContext {
  /** The message to append to the conversation. It is undefined on a retry whose prompt is already appended. */
  prompt: string | undefined
  /** The text to append to the agent's own instructions in every model request. */
  instructions: string
  tools: BoundTool[]
  signal: AbortSignal
  meter: Meter
  /** Records a finished tool call for the fingerprint and the transcript. */
  recordToolCall(name: string, input: unknown, output: unknown, failed?: boolean): void
  /** Records a message of the model for the transcript. */
  recordReply(text: string): void
}

/** Creates the error for a stream that closed cleanly but prematurely. The loop treats its code as transient, and retries the round. */
export function createPrematureCloseError(cause?: unknown): Error {
  return Object.assign(new Error("the model's stream ended early", { cause }), { code: 'ERR_STREAM_PREMATURE_CLOSE' })
}

const stringifyValue = (value: unknown): string =>
  JSON.stringify(value, (_, member) => (typeof member === 'bigint' ? String(member) : member))

const formatValue = (value: unknown): string => (typeof value === 'string' ? value : stringifyValue(value))

/** Hashes the input, because the sidecar ignores durations in fingerprint text. That suits output, but a changed input timeout is progress. */
async function describeCall(name: string, input: unknown, output: unknown): Promise<string> {
  const result = stringifyValue(output)
  return `${await hashBytes(new TextEncoder().encode(stringifyValue([name, input])))} ${result}`
}

/** Creates a turn function from `runAgent`, which runs the agent once and returns its last message. */
export function createAgentTurn(runAgent: (context: AgentRunContext) => Promise<string>, options: AdapterOptions): AgentTurn {
  const { goalContext = true, transcript = false } = options
  let queue: Promise<unknown> = Promise.resolve()
  let lastPrompt: string | undefined
  let calls: Promise<string>[] = []

  // The context is last, because it is the only part of the system prompt that can change between rounds.
  const appendContext = (instructions: string, context: string): string =>
    goalContext && context ? `${instructions}\n\n${context}` : instructions

  // Concurrent turns would interleave their messages.
  function enqueueRun(context: AgentRunContext & { prompt: string }, isRetry: boolean): Promise<string> {
    const result = queue.then(async () => {
      context.signal.throwIfAborted()
      const promptAlreadySent = isRetry && context.prompt === lastPrompt
      lastPrompt = context.prompt
      try {
        return await runAgent(promptAlreadySent ? { ...context, prompt: undefined } : context)
      } finally {
        await context.meter.flush()
      }
    })
    queue = result.catch(() => {})
    return result
  }

  async function runTurn(round: Round): Promise<TurnResult> {
    const { attempt, prompt, tools, signal, charge } = round
    const instructions = appendContext(round.instructions, round.context)
    // The tool calls of a failed attempt still count toward the round's fingerprint.
    if (attempt === 1) calls = []
    const recordToolCall: AgentRunContext['recordToolCall'] = (name, input, output, failed) => {
      if (transcript) {
        void round.appendTranscript([
          { kind: 'tool', title: name, text: formatValue(input) },
          { kind: 'result', title: name, text: formatValue(output), failed },
        ])
      }
      if (tools.some(tool => tool.name === name)) return
      calls.push(describeCall(name, input, output))
    }
    const recordReply = (text: string): void => {
      if (transcript && text) void round.appendTranscript([{ kind: 'reply', text }])
    }
    if (transcript) void round.appendTranscript([{ kind: 'prompt', text: prompt }])
    const context = { prompt, instructions, tools, signal, recordToolCall, recordReply }
    const summary = await enqueueRun({ ...context, meter: new Meter(charge, signal) }, attempt > 1)
    // Sorted and deduplicated: concurrent calls finish in any order, and a repeated call is not progress.
    return { fingerprint: [...new Set(await Promise.all(calls))].sort().join('\n') || undefined, summary: summary || undefined }
  }

  async function human(session: Session, prompt: string, options: HumanOptions = {}): Promise<string> {
    const { tools, instructions: toolInstructions } = await session.humanTools(options)
    const signal = options.signal ?? new AbortController().signal
    const instructions = appendContext(toolInstructions, goalContext ? await session.context({ signal }) : '')
    const spends: Spend[] = []
    const meter = new Meter(async spend => void spends.push({ ...spend, source: 'human turn' }), signal)
    try {
      return await enqueueRun({ prompt, instructions, tools, signal, meter, recordToolCall() {}, recordReply() {} }, false)
    } finally {
      // The charges are deferred so that all of them apply to a goal that this turn created.
      await Promise.all(spends.map(spend => session.charge(spend)))
    }
  }

  return Object.assign(runTurn, { human })
}
