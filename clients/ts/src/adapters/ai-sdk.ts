// Adapts a Vercel AI SDK agent to a turn function.
import {
  jsonSchema,
  type ModelMessage,
  NoOutputGeneratedError,
  type Output,
  type TelemetryOptions,
  type TextStreamPart,
  ToolLoopAgent,
  type ToolSet,
  tool,
} from 'ai'
import { getPath } from '../properties.js'
import { activeMeter, addMeterIntegration } from './ai-sdk-meter.js'
import { type AdapterOptions, type AgentRunContext, type AgentTurn, createAgentTurn, createPrematureCloseError } from './turn.js'

export type { AgentTurn, HumanOptions } from './turn.js'

export interface AgentTurnOptions extends AdapterOptions {
  /** The conversation history. The turn appends to this array, so you can store it, or truncate it between turns. */
  history?: ModelMessage[]
  /** Receives each part of the agent's stream, for display. */
  onEvent?: (part: TextStreamPart<ToolSet>) => unknown
}

type PlainAgent = ToolLoopAgent<never, ToolSet>

/** Returns the agent's prepareCall with metering added to its result, which may have replaced the telemetry options. */
function wrapPrepareCall({ prepareCall }: PlainAgent['settings']): (call: never) => Promise<object> {
  return async call => {
    const prepared: {
      telemetry?: TelemetryOptions | undefined
      experimental_telemetry?: TelemetryOptions | undefined
      include?: object | undefined
    } = (await prepareCall?.(call)) ?? call
    const telemetry = addMeterIntegration(prepared.telemetry ?? prepared.experimental_telemetry)
    // Only the raw chunks have the usage of an interrupted Gemini stream.
    return { ...prepared, telemetry, include: { ...prepared.include, rawChunks: true } }
  }
}

/** Clones the agent, and adds the goal's tools, their instructions and usage metering. */
function cloneWithGoalTools({ settings }: PlainAgent, context: AgentRunContext): PlainAgent {
  const tools: ToolSet = { ...settings.tools }
  for (const { name, description, inputSchema, call } of context.tools) {
    tools[name] = tool({ description, inputSchema: jsonSchema(inputSchema), execute: async input => (await call(input)).text })
  }
  const instructions = [settings.instructions ?? [], context.instructions].flat()
  const mergedSettings = {
    ...settings,
    tools,
    activeTools: settings.activeTools && [...settings.activeTools, ...context.tools.map(({ name }) => name)],
    instructions: instructions.map(content => (typeof content === 'string' ? { role: 'system', content } : content)),
    // The default prints the error, which the turn throws anyway.
    onError: settings.onError ?? (() => {}),
    prepareCall: wrapPrepareCall(settings),
  }
  return new ToolLoopAgent(mergedSettings as never)
}

/** Creates a turn function from `agent`, for one conversation. The agent's `stopWhen` ends a round. */
export function agentTurn<Tools extends ToolSet, Context extends Record<string, unknown>, Result extends Output.Output>(
  agent: ToolLoopAgent<never, Tools, Context, Result>,
  { history = [], onEvent, goalContext, transcript }: AgentTurnOptions = {},
): AgentTurn {
  async function runAgent(context: AgentRunContext): Promise<string> {
    if (context.prompt !== undefined) history.push({ role: 'user', content: context.prompt })
    let lastMessage = ''
    let failure: unknown
    const result = await cloneWithGoalTools(agent as unknown as PlainAgent, context).stream({
      messages: [...history],
      abortSignal: context.signal,
      onStepEnd({ content, toolCalls, text, response, finishReason, rawFinishReason, usage }) {
        const results = content.filter(part => part.type === 'tool-result' || part.type === 'tool-error')
        context.recordReply(text)
        for (const part of results) {
          if (part.type === 'tool-result') context.recordToolCall(part.toolName, part.input, part.output)
          else context.recordToolCall(part.toolName, part.input, String(part.error), true)
        }
        const hasNoFinishReason = finishReason === 'other' && rawFinishReason === undefined && usage.outputTokens === undefined
        const truncated = finishReason === 'interrupted' || hasNoFinishReason
        if (truncated) failure ??= createPrematureCloseError()
        // Providers reject a conversation that has a tool call with no result.
        const allCallsHaveResults = toolCalls.every(
          call => call.providerExecuted || results.some(part => part.toolCallId === call.toolCallId),
        )
        if (truncated || finishReason === 'error' || !allCallsHaveResults) return
        history.push(...response.messages)
        lastMessage = text || lastMessage
      },
    })
    for await (const part of result.stream) {
      if (part.type === 'error')
        failure = NoOutputGeneratedError.isInstance(part.error) ? createPrematureCloseError(part.error) : part.error
      // Unless context.signal has aborted, this is the agent's own timeout.
      if (part.type === 'abort') failure = createPrematureCloseError(part.reason)
      if (part.type !== 'raw' || getPath(agent.settings, 'include', 'rawChunks')) await onEvent?.(part)
    }
    context.signal.throwIfAborted()
    if (failure !== undefined) throw failure
    return lastMessage
  }

  return createAgentTurn(context => activeMeter.run(context.meter, runAgent, context), { goalContext, transcript })
}
