#!/usr/bin/env node
// A scripted ACP agent on the official SDK. It starts the MCP servers in each session's mcpServers.
//
//   node agent.mjs SCRIPT        or with the script in $SCRIPTED_AGENT
//
// SCRIPT is JSON: { rounds, like, log, loggedOut, exportsCalls, ... }.
// - rounds[n - 1] lists the steps of round n, and the last entry applies to every later round. See `steps` below.
// - reviews lists { when, steps }. A reviewer plays the steps of the first entry whose `when` is in its prompt, or none.
// - like is the agent whose usage reporting is emulated: codex, claude (the default), gemini or opencode.
// - exportsCalls makes it export each model call as Claude does.
// - stopReasonOnDenial, if set, ends a turn at a denied permission. afterDenial lists the steps for the prompt that explains a denial.
// - mode and currentModel are those of a new session, and skipsMcpServers makes it ignore mcpServers.
// - log is a file that receives a JSON line for each request, model call, tool result and permission response.
import { spawn, spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { appendFileSync } from 'node:fs'
import { Readable, Writable } from 'node:stream'
import { setTimeout } from 'node:timers/promises'
import * as acp from '@agentclientprotocol/sdk'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'

const script = JSON.parse(process.env.SCRIPTED_AGENT ?? process.argv[2])
const like = script.like ?? 'claude'
const writeLog = entry => script.log && appendFileSync(script.log, `${JSON.stringify(entry)}\n`)
const sessions = new Map()

// The usage of one model call: 1,000 counted tokens, 500 cached tokens, and one cent.
const callUsage = { input: 900, cached: 500, output: 100, cost: 0.01 }

function computeUsage({ calls, signal }) {
  if (signal.aborted && like === 'gemini') return undefined
  let counted = calls
  if (like === 'opencode') counted = signal.aborted ? 0 : Math.min(calls, 1)
  return {
    inputTokens: counted * (callUsage.input + (like === 'gemini' ? callUsage.cached : 0)),
    cachedReadTokens: counted * callUsage.cached,
    outputTokens: counted * callUsage.output,
    totalTokens: counted * (callUsage.input + callUsage.cached + callUsage.output),
  }
}

function reportUsage(turn) {
  const reportsCost = like === 'claude' || like === 'opencode'
  const cost = reportsCost ? { amount: turn.session.calls * callUsage.cost, currency: 'USD' } : undefined
  return turn.update({ sessionUpdate: 'usage_update', used: callUsage.input + callUsage.cached + callUsage.output, size: 200000, cost })
}

function exportCall({ sessionId, session }) {
  const values = {
    'event.name': 'api_request',
    'event.sequence': session.calls,
    'session.id': sessionId,
    query_source: 'sdk',
    model: 'claude-sonnet-4-5',
    input_tokens: callUsage.input,
    cache_read_tokens: callUsage.cached,
    output_tokens: callUsage.output,
    cost_usd_micros: callUsage.cost * 1e6,
  }
  const attributes = Object.entries(values).map(([key, value]) => ({ key, value: { stringValue: String(value) } }))
  const record = { observedTimeUnixNano: `${Date.now()}000000`, body: { stringValue: 'claude_code.api_request' }, attributes }
  const body = JSON.stringify({ resourceLogs: [{ scopeLogs: [{ logRecords: [record] }] }] })
  return fetch(process.env.OTEL_EXPORTER_OTLP_LOGS_ENDPOINT, { method: 'POST', headers: { 'content-type': 'application/json' }, body })
}

async function useTool(turn, { title, kind, rawInput, permission }, execute) {
  const toolCall = { toolCallId: randomUUID(), title, kind, rawInput }
  await turn.update({ sessionUpdate: 'tool_call', status: 'pending', ...toolCall })
  let allowed = true
  if (permission) {
    const options = ['allow_always', 'allow_once', 'reject_once'].map(kind => ({ kind, name: kind, optionId: kind }))
    const { outcome } = await turn.client.request('session/request_permission', { sessionId: turn.sessionId, toolCall, options })
    writeLog({ permission: outcome.optionId ?? outcome.outcome })
    allowed = outcome.optionId?.startsWith('allow')
    if (!allowed) turn.stopReason = script.stopReasonOnDenial
  }
  const text = allowed ? await execute() : 'rejected'
  const content = [{ type: 'content', content: { type: 'text', text } }]
  await turn.update({
    sessionUpdate: 'tool_call_update',
    toolCallId: toolCall.toolCallId,
    status: allowed ? 'completed' : 'failed',
    content,
  })
}

// A step is an object whose first key selects the handler.
const steps = {
  message: (turn, { message }) => turn.update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: message } }),
  // Makes `calls` model calls. If it is -1, makes calls until the turn is cancelled.
  async calls(turn, { calls }) {
    for (let callCount = 0; callCount !== calls && !turn.signal.aborted; callCount++) {
      turn.calls++
      turn.session.calls++
      writeLog({ call: callUsage })
      if (script.exportsCalls) await exportCall(turn)
      if (like !== 'opencode') await reportUsage(turn)
      if (calls < 0) await setTimeout(50)
    }
  },
  // Makes a tool call with the title `tool`, in which ROUND is replaced by the round number. `kind` and `permission` are optional.
  tool(turn, { tool, kind = 'edit', permission }) {
    const title = tool.replace('ROUND', turn.round)
    return useTool(turn, { title, kind, rawInput: { title }, permission }, () => 'done')
  },
  shell: (turn, { shell, permission }) =>
    useTool(turn, { title: shell, kind: 'execute', rawInput: { command: shell }, permission }, () => {
      const { status, stdout, stderr } = spawnSync(shell, { shell: true, encoding: 'utf8' })
      writeLog({ shell, status, output: stdout + stderr })
      return stdout + stderr
    }),
  // Leaves a command running in its own session, as real agents do with their shells.
  background: (_, { background }) => spawn(background, { shell: true, detached: true, stdio: 'ignore' }).unref(),
  // Calls update_goal with the action `goal`, and the step's other members as arguments.
  goal(turn, { goal, ...extraArguments }) {
    const [, id, revision] = turn.text.match(/goal_id "([^"]+)", revision (\d+)/)
    const rawInput = { goal_id: id, revision: Number(revision), action: goal, ...extraArguments }
    const title = like === 'gemini' ? 'update_goal (goal-sidecar MCP Server)' : 'mcp__goal-sidecar__update_goal'
    return useTool(turn, { title, kind: 'other', rawInput, permission: like === 'gemini' }, async () => {
      const { content } = await turn.session.tools.callTool({ name: 'update_goal', arguments: rawInput })
      writeLog({ toolResult: content[0].text })
      return content[0].text
    })
  },
  // Calls a reviewer's submit_verdict.
  async verdict(turn, verdict) {
    const { content } = await turn.session.tools.callTool({ name: 'submit_verdict', arguments: verdict })
    writeLog({ toolResult: content[0].text })
  },
  hang: turn => turn.signal.aborted || once(turn.signal, 'abort'),
  fail(_, { fail }) {
    throw new acp.RequestError(fail.code ?? -32603, fail.message, fail.data)
  },
  exit: (_, { exit }) => process.exit(exit),
}

async function openSession(method, params, sessionId) {
  writeLog({ method, params, sessionId, pid: process.pid })
  if (script.loggedOut) throw acp.RequestError.authRequired()
  const session = { calls: 0, mode: script.mode }
  for (const { name, command, args, env } of script.skipsMcpServers ? [] : params.mcpServers) {
    // The transport lets the server inherit only a few environment variables, as Codex does.
    const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]))
    const tools = new Client({ name: 'scripted', version: '1' })
    await tools.connect(new StdioClientTransport({ command, args, env: variables }))
    if (name === 'goal-sidecar') session.tools = tools
  }
  sessions.set(sessionId, session)
  const modes = script.mode && { currentModeId: script.mode, availableModes: [] }
  return { sessionId, modes, models: script.currentModel && { currentModelId: script.currentModel, availableModels: [] } }
}

function setMode({ params: { sessionId, modeId } }) {
  sessions.get(sessionId).mode = modeId
  return {}
}

async function handlePrompt({ params: { sessionId, prompt }, client }) {
  const session = sessions.get(sessionId)
  const text = prompt.map(block => block.text ?? '').join('')
  writeLog({ method: 'session/prompt', sessionId, text, promptMode: session.mode })
  session.stop = new AbortController()
  const round = Number(text.match(/This is round (\d+)/)?.[1] ?? 1)
  const update = update => client.notify('session/update', { sessionId, update })
  const turn = { session, sessionId, client, text, round, update, calls: 0, signal: session.stop.signal }
  const isExplanation = text.includes('Permission was denied')
  if (isExplanation) turn.text = session.roundText
  else session.roundText = text
  session.isReviewer ||= text.includes('<goal_review>')
  const roundSteps = session.isReviewer
    ? (script.reviews.find(review => text.includes(review.when))?.steps ?? [{ message: 'I accept the claim.' }])
    : script.rounds[Math.min(round, script.rounds.length) - 1]
  for (const step of isExplanation ? (script.afterDenial ?? [{ message: 'Understood.' }]) : roundSteps) {
    if (!turn.signal.aborted && !turn.stopReason) await steps[Object.keys(step)[0]](turn, step)
  }
  if (like === 'opencode') await reportUsage(turn)
  return { stopReason: turn.signal.aborted ? 'cancelled' : turn.stopReason || 'end_turn', usage: computeUsage(turn) }
}

process.stdin.on('end', () => process.exit())
acp
  .agent({ name: 'scripted' })
  .onRequest('initialize', () => ({
    protocolVersion: 1,
    agentInfo: { name: 'scripted', version: '1.0.0' },
    agentCapabilities: { loadSession: true },
  }))
  .onRequest('session/new', ({ params }) => openSession('session/new', params, randomUUID()))
  .onRequest('session/load', ({ params }) => openSession('session/load', params, params.sessionId))
  .onRequest('session/set_mode', setMode)
  .onRequest('session/prompt', handlePrompt)
  .onNotification('session/cancel', ({ params }) => sessions.get(params.sessionId)?.stop?.abort())
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)))
