// A user message that may create a goal, on the OpenAI Agents SDK. It needs OPENAI_API_KEY:
//   node --preserve-symlinks goal-loop.ts goals.db 'Keep at it until you have a good sonnet about SQLite'
// The flag is needed only because this directory links to goal-sidecar, where a project would install it.
import { Agent } from '@openai/agents'
import { GoalSidecar } from 'goal-sidecar'
import { agentTurn } from 'goal-sidecar/openai-agents'

const agent = new Agent({ name: 'Writer', instructions: 'You write and revise short texts.' })

const [db, message] = process.argv.slice(2)
const goals = await GoalSidecar.spawn({ db })
const session = goals.session('chat-1')
const turn = agentTurn(agent)
console.log(await turn.human(session, message, { limits: { budget: { tokens: 50_000 } } }))
const { reason, goal } = await session.run(turn)
console.log(`${reason} after ${goal?.roundsStarted ?? 0} rounds and ${goal?.usage.tokens ?? 0} tokens`)
await goals.close()
