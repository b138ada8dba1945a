// Adapts an OpenAI Agents SDK agent to a turn function.
import {
  type Agent,
  type AgentInputItem,
  MaxTurnsExceededError,
  RunContext,
  type RunItem,
  Runner,
  type RunStreamEvent,
  tool,
} from '@openai/agents'
import { activeMeter } from './openai-agents-meter.js'
import { type AdapterOptions, type AgentRunContext, type AgentTurn, createAgentTurn } from './turn.js'

export type { AgentTurn, HumanOptions } from './turn.js'

export interface AgentTurnOptions extends AdapterOptions {
  /** The conversation history. The turn appends to this array, so you can store it, or truncate it between turns. */
  history?: AgentInputItem[]
  /** Receives each event of the agent's stream, for display. */
  onEvent?: (event: RunStreamEvent) => unknown
  /** Runs the agent, with your own provider, guardrails or tracing. */
  runner?: Runner
  /** The context passed to the agent's tools. */
  context?: unknown
  /** The maximum number of model calls in one round. The default is the SDK's. */
  maxTurns?: number | null
}

// biome-ignore lint/suspicious/noExplicitAny: the SDK has no other type that fits an agent with any context and output.
type AnyAgent = Agent<any, any>

/** Clones the agent, and adds the goal's tools and their instructions. */
function cloneWithGoalTools(agent: AnyAgent, runContext: AgentRunContext): AnyAgent {
  const tools = runContext.tools.map(({ name, description, inputSchema, call }) =>
    tool({ name, description, parameters: inputSchema as never, strict: true, execute: async input => (await call(input)).text }),
  )
  const copy = agent.clone({
    tools: [...agent.tools, ...tools],
    instructions: async context => [await agent.getSystemPrompt(context), runContext.instructions].filter(Boolean).join('\n\n'),
  })
  // A clone starts with none of the agent's listeners.
  return Object.assign(copy, { eventEmitter: Reflect.get(agent, 'eventEmitter') })
}

/** Records the messages and the tool calls that have a result, and returns the last message. */
function recordItems(items: RunItem[], runContext: AgentRunContext): string {
  const inputs = new Map<string, unknown>()
  for (const runItem of items) {
    if (runItem.type === 'message_output_item') runContext.recordReply(runItem.content)
    const item = runItem.rawItem
    if (item.type === 'function_call') inputs.set(item.callId, item.arguments)
    else if (item.type === 'function_call_result') runContext.recordToolCall(item.name, inputs.get(item.callId), item.output)
    else if (item.type === 'hosted_tool_call')
      runContext.recordToolCall(item.name, item.arguments ?? item.providerData?.action, item.output)
    else if (item.type === 'shell_call' || item.type === 'computer_call') runContext.recordToolCall(item.type, item.action, undefined)
    else if (item.type === 'apply_patch_call') runContext.recordToolCall(item.type, item.operation, undefined)
    else if (item.type === 'shell_call_output') runContext.recordToolCall(item.type, undefined, item.output)
  }
  return items.findLast(item => item.type === 'message_output_item')?.content ?? ''
}

/** Creates a turn function from `agent`, for one conversation. Reaching `maxTurns` ends a round. */
export function agentTurn(agent: AnyAgent, options: AgentTurnOptions = {}): AgentTurn {
  const { history = [], onEvent, runner = new Runner(), maxTurns } = options

  async function runAgent(runContext: AgentRunContext): Promise<string> {
    if (runContext.prompt !== undefined) history.push({ role: 'user', content: runContext.prompt })
    const result = await runner.run(cloneWithGoalTools(agent, runContext), [...history], {
      stream: true,
      context: new RunContext(options.context),
      signal: runContext.signal,
      ...(maxTurns === undefined ? {} : { maxTurns }),
    })
    let lastMessage: string
    try {
      for await (const event of result) await onEvent?.(event)
      await result.completed
    } catch (error) {
      if (!(error instanceof MaxTurnsExceededError)) throw error
    } finally {
      // The SDK omits from its history any tool call that has no result.
      history.splice(0, history.length, ...result.history)
      lastMessage = recordItems(result.newItems, runContext)
    }
    runContext.signal.throwIfAborted()
    return lastMessage
  }

  return createAgentTurn(runContext => activeMeter.run(runContext.meter, runAgent, runContext), options)
}
