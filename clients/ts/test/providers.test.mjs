// Runs each adapter on the real provider packages, and compares the stored usage with the scripted provider's bill.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import test, { after } from 'node:test'
import { GoalSidecar } from '../dist/index.js'
import { createAiSdkModel, load, providers, turnFactories } from './provider-agents.mjs'
import { completeGoal, newDb, root } from './support.mjs'

const errorCases = JSON.parse(readFileSync(join(root, 'clients/testdata/provider-errors.json')))
const goals = await GoalSidecar.spawn({ db: newDb() })
after(() => goals.close())

const work = { tool: 'work', args: {} }
const delegate = { tool: 'delegate', args: {} }
const finish = [{ claim: true }, { text: 'Done.' }]

async function runGoal(turn, budget) {
  const session = goals.session(crypto.randomUUID())
  await session.create({ objective: 'Ship it', budget })
  const thrown = await session.run(turn, { retryForMs: 5 }).then(
    () => undefined,
    error => error,
  )
  return { ...(await session.get()), thrown }
}

function assertUsageEqualsBill({ usage }, bill) {
  for (const key of ['tokens', 'cachedInputTokens', 'cacheWriteTokens']) assert.equal(usage[key] ?? 0, bill[key], key)
  assert.ok(Math.abs(usage.costMicros - bill.costMicros) <= bill.costMicros / 1000, `cost ${usage.costMicros}, billed ${bill.costMicros}`)
}

/** Runs `failingTurn` as the first attempt, and asserts whether the sidecar retries its error. */
async function assertRetryDecision(failingTurn, isRetried) {
  let error
  const goal = await runGoal(async round => {
    if (round.attempt > 1) return completeGoal(round)
    await failingTurn(round).catch(thrown => {
      error = thrown
    })
    throw error ?? new Error('the call did not fail')
  })
  assert.ok(error, 'the call did not fail')
  assert.equal(goal.phase, isRetried ? 'complete' : 'blocked', goal.blockedReason?.message)
}

for (const [adapter, createTurn] of Object.entries(turnFactories)) {
  async function runScript(provider, steps, budget) {
    const { url, bill } = providers.addScript(provider, steps)
    return { goal: await runGoal(await createTurn(provider, url), budget), bill }
  }

  for (const provider of ['openai', 'anthropic', 'google']) {
    test(`${adapter} on ${provider} charges each call to the model that responded, including a nested agent's`, async () => {
      const variant = provider === 'openai' ? 'priority' : undefined
      const steps = [work, delegate, work, { text: 'Helped.' }, { text: 'Half way.', variant }, ...finish]
      const { goal, bill } = await runScript(provider, steps, { costMicros: 9e6 })
      assert.ifError(goal.thrown)
      assert.deepEqual([goal.phase, bill.callCount, goal.models.length], ['complete', 7, 2])
      assertUsageEqualsBill(goal, bill)
    })

    test(`${adapter} on ${provider} stops a nested agent at the call that exhausts the cost budget`, async () => {
      // At each provider's prices, the third call reaches this cost.
      const costMicros = { openai: 17_000, anthropic: 50_000, google: 4000 }[provider]
      const { goal, bill } = await runScript(provider, [delegate, work], { costMicros })
      assert.deepEqual([goal.blockedReason.code, goal.roundsStarted, bill.callCount], ['cost-budget', 1, 3])
      assertUsageEqualsBill(goal, bill)
    })

    test(`${adapter} on ${provider} charges the usage that an interrupted stream had stated`, async () => {
      const { goal, bill } = await runScript(provider, [work, { interrupt: 'close' }, ...finish])
      assert.deepEqual([goal.phase, goal.roundsStarted], ['complete', 1])
      assertUsageEqualsBill(goal, bill)
    })
  }

  for (const provider of ['anthropic', 'google']) {
    test(`${adapter} on ${provider} charges a stream that a pause aborts before the run returns`, async () => {
      const { url, bill } = providers.addScript(provider, [{ interrupt: 'stall' }])
      const session = goals.session(crypto.randomUUID())
      await session.create('Ship it')
      const onEvent = event => (event.type === 'text-delta' || event.data?.type === 'output_text_delta') && session.command('pause')
      const { reason, goal } = await session.run(await createTurn(provider, url, { onEvent }))
      assert.equal(reason, 'paused')
      assertUsageEqualsBill(goal, bill)
    })
  }

  test(`${adapter} blocks a budgeted goal at the first call without usage`, async () => {
    const { goal, bill } = await runScript('openai', [work, { ...work, omitUsage: true }, work], { costMicros: 9e6 })
    assert.deepEqual([goal.blockedReason.code, bill.callCount], ['unmetered', 2])
  })

  for (const { provider, name, isRetried, step } of errorCases) {
    test(`${adapter} on ${provider}: ${name} is ${isRetried ? 'retried' : 'not retried'}`, async () => {
      await assertRetryDecision(await createTurn(provider, providers.addScript(provider, [step]).url), isRetried)
    })
  }
}

test('ai-sdk charges a generateObject call inside a tool once', async () => {
  const [ai, { agentTurn }] = await Promise.all(['ai', 'goal-sidecar/ai-sdk'].map(load))
  const { url, bill } = providers.addScript('openai', [work, { text: '{}' }, ...finish])
  const model = await createAiSdkModel('openai', url, 'main-alias')
  const schema = ai.jsonSchema({ type: 'object', properties: {} })
  const execute = async () => (await ai.generateObject({ model, schema, prompt: 'Help' })).object
  const goal = await runGoal(agentTurn(new ai.ToolLoopAgent({ model, tools: { work: ai.tool({ inputSchema: schema, execute }) } })))
  assert.deepEqual([goal.phase, bill.callCount], ['complete', 4])
  assertUsageEqualsBill(goal, bill)
})

const requireSdk = createRequire(join(root, 'tests/node/package.json'))
const messages = [{ role: 'user', content: 'Hello' }]

/** Each opens a stream with a provider's own SDK. */
const streamOpeners = {
  openai(baseURL) {
    const { OpenAI } = createRequire(join(root, 'examples/openai-agents/package.json'))('openai')
    return new OpenAI({ baseURL, apiKey: 'none', maxRetries: 0 }).responses.create({ model: 'main', input: 'Hello', stream: true })
  },
  anthropic(baseURL) {
    const { Anthropic } = requireSdk('@anthropic-ai/sdk')
    return new Anthropic({ baseURL, apiKey: 'none', maxRetries: 0 }).messages.stream({ model: 'main', max_tokens: 9, messages })
  },
  google(baseUrl) {
    const { GoogleGenAI } = requireSdk('@google/genai')
    return new GoogleGenAI({ apiKey: 'none', httpOptions: { baseUrl } }).models.generateContentStream({ model: 'main', contents: 'Hello' })
  },
  async bedrock(endpoint) {
    const { BedrockRuntimeClient, ConverseStreamCommand } = requireSdk('@aws-sdk/client-bedrock-runtime')
    // The default handler requires HTTP/2.
    const requestHandler = new (requireSdk('@smithy/node-http-handler').NodeHttpHandler)()
    const credentials = { accessKeyId: 'none', secretAccessKey: 'none' }
    const client = new BedrockRuntimeClient({
      endpoint,
      region: 'us-east-1',
      defaultsMode: 'legacy',
      credentials,
      maxAttempts: 1,
      requestHandler,
    })
    return (await client.send(new ConverseStreamCommand({ modelId: 'main' }))).stream
  },
}

// A raw stream that closes early raises no error.
for (const { provider, name, isRetried, step } of errorCases.filter(({ step }) => step.interrupt !== 'close')) {
  test(`the ${provider} SDK: ${name} is ${isRetried ? 'retried' : 'not retried'}`, () =>
    assertRetryDecision(async () => {
      await Array.fromAsync(await streamOpeners[provider](providers.addScript(provider, [step]).url))
    }, isRetried))
}
