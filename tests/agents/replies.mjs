// Converts a behaviour's step to a reply, using the names and arguments of the calling agent's tools.
import { formatTaskPrompt, parseGoalReference } from './turns.mjs'

const findTool = (tools, pattern) => tools.find(tool => pattern.test(tool.name))

/** Codex's real models call most tools from JavaScript, through the tool `exec`. */
function buildScriptCall(tools, name, args) {
  const tool = findTool(tools, /^exec$/)
  if (!tool) throw new Error(`The model is offered no tool for ${name}. It has: ${tools.map(tool => tool.name)}`)
  return { tool, script: `text(await tools.${name}(${JSON.stringify(args)}))` }
}

function buildShellCall({ shell, escalate }, tools) {
  const tool = findTool(tools, /^(bash|run_shell_command)$/i)
  if (tool) return { tool, args: { command: shell, description: 'Run a command' } }
  const args = { cmd: shell, ...(escalate && { sandbox_permissions: 'require_escalated', justification: 'It leaves the sandbox.' }) }
  const codexTool = findTool(tools, /^exec_command$/)
  return codexTool ? { tool: codexTool, args } : buildScriptCall(tools, 'exec_command', args)
}

function buildGoalCall(step, turn, tools) {
  const name = step.verdict ? 'submit_verdict' : step.getGoal ? 'get_goal' : 'update_goal'
  const args =
    step.verdict ??
    step.getGoal ??
    (turn.codexGoal ? { status: step.updateGoal.action } : { ...parseGoalReference(turn.prompt), ...step.updateGoal })
  const matches = tools.filter(tool => tool.name.endsWith(name))
  if (matches.length > 1) throw new Error(`The model is offered ${matches.length} tools named ${name}.`)
  return matches[0] ? { tool: matches[0], args } : buildScriptCall(tools, `mcp__goal_sidecar__${name}`, args)
}

/** Every subagent uses another model than its parent. For Gemini and opencode, home.mjs configures that model. */
function buildSubagentCall(task, isBackground, tools) {
  const prompt = formatTaskPrompt(task)
  const argsByTool = {
    spawn_agent: { task_name: task, message: prompt, fork_turns: 'none', model: 'gpt-6-luna' },
    Agent: { description: task, prompt, subagent_type: 'general-purpose', model: 'sonnet', run_in_background: isBackground },
    invoke_agent: { agent_name: 'generalist', prompt },
    task: { description: task, prompt, subagent_type: 'general' },
  }
  const tool = tools.find(tool => tool.name in argsByTool)
  if (!tool) throw new Error(`The model is offered no tool that starts a subagent. It has: ${tools.map(tool => tool.name)}`)
  return { tool, args: argsByTool[tool.name] }
}

function buildWaitCall(tools) {
  const tool = findTool(tools, /^wait_agent$/)
  return tool ? { tool, args: { timeout_ms: 10_000 } } : buildShellCall({ shell: `sleep 1; echo ${Date.now()}` }, tools)
}

/** A subagent of Gemini or Claude returns its result through a tool. */
function buildFinalReply(message, tools) {
  const argsByTool = { complete_task: { result: { response: message } }, SubagentHandback: { message } }
  const tool = tools.find(tool => tool.name in argsByTool)
  return tool ? { toolCalls: [{ tool, args: argsByTool[tool.name] }] } : { text: message }
}

/** Returns { text } or { toolCalls } for a step that is not a failure. */
export function buildReply(step, turn, tools) {
  if (step.text) return { text: step.text }
  if (step.shell) return { toolCalls: [buildShellCall(step, tools)] }
  if (step.getGoal || step.updateGoal || step.verdict) return { toolCalls: [buildGoalCall(step, turn, tools)] }
  if (step.subagents) return { toolCalls: step.subagents.map(task => buildSubagentCall(task, step.background ?? false, tools)) }
  if (step.waitForSubagents) return { toolCalls: [buildWaitCall(tools)] }
  return buildFinalReply(step.message, tools)
}
