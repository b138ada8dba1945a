// A harness on the OpenAI Agents SDK, with a shell as its one tool. It takes { objective, tokens?, verify? } as JSON.
import { spawnSync } from 'node:child_process'
import { Agent, setTracingDisabled, tool } from '@openai/agents'
import { GoalSidecar } from 'goal-sidecar'
import { agentTurn } from 'goal-sidecar/openai-agents'
import { z } from 'zod'

const { objective, tokens, verify } = JSON.parse(process.argv[2])
const runShell = command => spawnSync(command, { shell: true, encoding: 'utf8' })

setTracingDisabled(true)
const bash = tool({
  name: 'bash',
  description: 'Runs a shell command.',
  parameters: z.object({ command: z.string(), description: z.string() }),
  execute: ({ command }) => runShell(command).stdout,
})
const agent = new Agent({ name: 'Worker', model: 'scripted-model', tools: [bash] })

function verifyClaim() {
  const { status, stdout } = runShell(verify)
  return status === 0 ? { complete: true } : { feedback: stdout }
}

const goals = await GoalSidecar.spawn()
const session = goals.session('night')
const existing = await session.get()
if (existing) await session.resume(existing)
else await session.create({ objective, budget: { tokens }, completion: verify ? 'verified' : 'self' })
await session.run(agentTurn(agent), { verify: verifyClaim })
await goals.close()
