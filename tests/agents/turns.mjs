// Determines what a request is for. This is the only file that depends on the wording of goal-sidecar's prompt, or of an agent's.
//
// A turn has:
//   kind          `parent`, `subagent`, `title`, `compaction`, `classifier` for the safety checks of Claude's auto mode,
//                 `review` for Codex's automatic review of a permission request, or `other`, such as Gemini's loop detection
//   api           `openai`, `anthropic` or `gemini`
//   round         the number of the goal's latest round in the conversation, if there is one
//   rounds        the numbers of all the rounds in `history`
//   task          a subagent's task name
//   prompt        the round's prompt or the subagent's task
//   results       the results of the tools that the model has called since that prompt
//   history       all user messages in the conversation
//   isCompacted   true if the conversation contains a compaction summary
//   hasGoalTools  false if the agent lists its tools, and goal-sidecar's are not among them
//   toolNames     the names of the tools that the model is offered, each with its namespace if it has one
//   codexGoal     true if the prompt is from Codex's built-in goal loop, not goal-sidecar's

const roundPattern = /<goal_round\b[\s\S]*?\bround\D{1,3}(\d+)/i
const taskPattern = /<subagent_task>(\w+)<\/subagent_task>/
const titlePattern = /generate a (very short )?title|<session>/i
const classifierPattern = /Respond with <severity>|MUST begin with <block>/
const compactionPattern =
  /CONTEXT CHECKPOINT COMPACTION|create a detailed summary of|generate the updated <state_snapshot>|Critically evaluate the <state_snapshot>|anchored summary|<(prior|previous)-summary>/

const summaryText = 'The work so far is on disk. The current task:'

const getText = item => item?.user ?? item?.assistant ?? ''
const isFromCodexGoal = item => getText(item).includes('<codex_internal_context source="goal">')

/** Returns the prompt by which a later request is recognized as the subagent for `task`. */
export const formatTaskPrompt = task => `Work on <subagent_task>${task}</subagent_task>.`

/** Returns the numbers of the rounds whose prompts are in `text`. */
const listRounds = text => [...text.matchAll(new RegExp(roundPattern, 'gi'))].map(match => Number(match[1]))

/** Returns the `goal_id` and `revision` arguments of update_goal, if `prompt` states them. */
export function parseGoalReference(prompt) {
  const [, goalId, revision] = prompt.match(/goal_id "(goal-[0-9a-f-]{36})", revision (\d+)/) ?? []
  return goalId ? { goal_id: goalId, revision: Number(revision) } : {}
}

function classifyRequest({ items, tools }, task) {
  const lastMessage = items.findLast(item => item.user)?.user ?? ''
  if (classifierPattern.test(lastMessage)) return 'classifier'
  if (items.some(item => item.user?.includes('>>> APPROVAL REQUEST START'))) return 'review'
  if (compactionPattern.test(lastMessage)) return 'compaction'
  // Codex offers tools in its title call.
  if (/generate a very short title/.test(lastMessage)) return 'title'
  if (tools.length === 0) return items.some(item => titlePattern.test(getText(item))) ? 'title' : 'other'
  return task ? 'subagent' : 'parent'
}

/** Returns the turn for a request that parseRequest of the API named `api` returned. */
export function parseTurn(api, request) {
  const { items } = request
  // After a compaction, the prompt is in the summary, which opencode sends as an assistant message.
  const promptIndex = items.findLastIndex(
    item => roundPattern.test(getText(item)) || taskPattern.test(getText(item)) || isFromCodexGoal(item),
  )
  const prompt = getText(items[promptIndex])
  const codexGoal = isFromCodexGoal(items[promptIndex])
  const task = roundPattern.test(prompt) ? undefined : prompt.match(taskPattern)?.[1]
  // Codex's built-in loop sends megabytes of history, and retaining it would slow the model down.
  const history = codexGoal ? '' : items.flatMap(item => item.user ?? []).join('\n')
  return {
    kind: classifyRequest(request, task),
    api,
    round: codexGoal ? items.filter(isFromCodexGoal).length : listRounds(prompt).at(-1),
    rounds: listRounds(history),
    task,
    prompt,
    results: items.slice(promptIndex + 1).flatMap(item => ('result' in item ? [item.result] : [])),
    history,
    isCompacted: items.some(item => getText(item).includes(summaryText)),
    hasGoalTools: request.tools.some(({ name }) => name === 'exec' || name.endsWith('update_goal')),
    toolNames: request.tools.map(({ name, namespace }) => (namespace?.startsWith('mcp__') ? `${namespace}__${name}` : name)),
    codexGoal,
  }
}

/** Returns a compaction summary that retains the round's prompt or the subagent's task, as a real model's retains the task. */
export function formatSummary(turn) {
  const prompt = turn.task ? formatTaskPrompt(turn.task) : (turn.prompt.match(/<goal_round\b[\s\S]*<\/goal_round>/)?.[0] ?? '')
  return `<summary><state_snapshot>${summaryText}\n${prompt}</state_snapshot></summary>`
}
