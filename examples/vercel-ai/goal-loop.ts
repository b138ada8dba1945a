// A goal loop on the Vercel AI SDK: node --preserve-symlinks goal-loop.ts goals.db
// The flag is needed only because this directory links to goal-sidecar, where a project would install it.
import { ToolLoopAgent } from 'ai'
import { GoalSidecar, type Round } from 'goal-sidecar'
import { agentTurn } from 'goal-sidecar/ai-sdk'
import { model, testsPass } from './scripted.ts'

const agent = new ToolLoopAgent({ model, instructions: 'You fix failing tests.' })

const goals = await GoalSidecar.spawn({ db: process.argv[2] })
const session = goals.session('chat-1')
await session.create({ objective: 'Make the tests pass', budget: { tokens: 50_000 }, completion: 'verified' })
const turn = agentTurn(agent)
const loggedTurn = (round: Round) => {
  console.log(`round ${round.number}`)
  return turn(round)
}
const { reason, goal } = await session.run(loggedTurn, {
  verify: () => (testsPass() ? { complete: true } : { feedback: 'parser.test.ts still fails' }),
  waitForResume: true,
})
console.log(`${reason} after ${goal?.roundsStarted} rounds and ${goal?.usage.tokens} tokens`)
await goals.close()
