// Runs each adapter, with its framework's real OpenAI provider, against the scripted model.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { frameworks, newProject } from './frameworks.mjs'
import { createUpdateCall, startModel } from './scripted-model.mjs'
import { command, setUpSession, start, waitForStop } from './support.mjs'

const { load } = await newProject(frameworks)
const parameters = { type: 'object', properties: {}, required: [], additionalProperties: false }

// Each creates a turn function for an agent with the tools `work` and `helper` (a nested agent). The SDK's retries are disabled.
const adapters = {
  async 'ai-sdk'(baseURL, { work, steps, needsApproval, ...options }) {
    const [ai, { createOpenAI }, { agentTurn }] = await Promise.all(['ai', '@ai-sdk/openai', 'goal-sidecar/ai-sdk'].map(load))
    const settings = { model: createOpenAI({ baseURL, apiKey: 'none' })('scripted'), maxRetries: 0, onWarning() {} }
    const helper = new ai.ToolLoopAgent(settings)
    const tool = execute => ai.tool({ inputSchema: ai.jsonSchema(parameters), needsApproval, execute })
    const tools = { work: tool(work), helper: tool(async () => (await helper.generate({ prompt: 'Help' })).text) }
    const agentSettings = { instructions: 'Be brief.', tools, stopWhen: steps && ai.isStepCount(steps), telemetry: { isEnabled: false } }
    return agentTurn(new ai.ToolLoopAgent({ ...settings, ...agentSettings }), options)
  },
  async 'openai-agents'(baseURL, { work, steps, needsApproval, ...options }) {
    const [sdk, { OpenAI }, { agentTurn }] = await Promise.all(['@openai/agents', 'openai', 'goal-sidecar/openai-agents'].map(load))
    sdk.setTracingDisabled(true)
    const model = new sdk.OpenAIResponsesModel(new OpenAI({ baseURL, apiKey: 'none', maxRetries: 0 }), 'scripted')
    const helper = new sdk.Agent({ name: 'helper', model }).asTool({ toolName: 'helper', toolDescription: 'Helps.' })
    const tools = [sdk.tool({ name: 'work', description: 'Works.', parameters, needsApproval, execute: work }), helper]
    return agentTurn(new sdk.Agent({ name: 'main', instructions: 'Be brief.', model, tools }), { ...options, maxTurns: steps })
  },
}

const completeGoal = request => (request.afterTool ? { message: 'All done.' } : createUpdateCall('complete', { note: 'Checked' }))
const countOccurrences = (text, part) => text.split(part).length - 1

for (const [name, makeTurn] of Object.entries(adapters)) {
  async function setUpAdapter(t, script, { goal, ...options } = {}) {
    const { db, session } = await setUpSession(t, goal)
    const model = await startModel(t, script)
    let jobs = 0
    const turn = await makeTurn(model.url, { work: () => `job ${++jobs}`, ...options })
    async function run(runOptions) {
      const result = await session.run(turn, runOptions)
      const { tokens, cachedInputTokens = 0 } = result.goal.usage
      assert.deepEqual({ tokens, cachedInputTokens }, model.billedUsage)
      return [result.goal.blockedReason?.code ?? result.reason, result.goal.roundsStarted]
    }
    return { db, session, model, turn, run }
  }

  describe(name, { concurrency: true }, () => {
    test('agentTurn uses one conversation and charges a nested agent', async t => {
      const replies = [{ call: 'helper', input: { input: 'Help' } }, { message: 'Helped.' }, { message: 'Half way.' }]
      const { db, model, run } = await setUpAdapter(t, request => replies[request.n - 1] ?? completeGoal(request))
      assert.deepEqual(await run(), ['complete', 2])
      assert.equal(model.billedUsage.tokens, 250)
      const { body, text } = model.requests.at(-1)
      assert.match(JSON.stringify(body), /Be brief\..*update_goal/)
      assert.equal(countOccurrences(text, 'Helped.'), 1)
      const { events } = JSON.parse(command(db, 'history', 's', '--json'))
      const summaries = events.filter(event => event.type === 'goal/end').map(event => event.data.summary)
      assert.deepEqual(summaries, ['Half way.', 'All done.'])
    })

    for (const transcript of [true, undefined]) {
      test(`agentTurn stores a transcript only on request: ${transcript}`, async t => {
        const replies = [{ call: 'work' }, { message: 'Half way.' }]
        const { session, db, run } = await setUpAdapter(t, request => replies[request.n - 1] ?? completeGoal(request), { transcript })
        assert.deepEqual(await run(), ['complete', 2])
        await session.get()
        const expected = /prompt\n.*tool {2}work\n.*result {2}work\n[^\n]*job 1.*reply\n {4}Half way\.\n\nRound 2.*tool {2}update_goal/s
        assert.match(command(db, 'transcript', 's'), transcript ? expected : /^No transcript/)
      })
    }

    const error = { type: 'server_error', code: 'server_error', message: 'Try again', param: null }
    const transientFailures = {
      'a 429': { status: 429 },
      'a dropped stream': { midStream: response => response.destroy() },
      'a stream that is dropped after a tool call': { call: 'work', midStream: response => response.destroy() },
      'a stream that ends early': { midStream: response => response.end() },
      'an error in the stream': {
        midStream(response, send) {
          send('error', { error })
          response.end()
        },
      },
    }
    for (const [failureName, reply] of Object.entries(transientFailures)) {
      test(`agentTurn retries the round with the same history after ${failureName}`, async t => {
        const script = request => [{ call: 'work' }, reply, createUpdateCall('complete')][request.n - 1] ?? { message: 'All done.' }
        const { model, run } = await setUpAdapter(t, script)
        assert.deepEqual(await run(), ['complete', 1])
        assert.deepEqual(model.requests[2].items, model.requests[1].items)
      })
    }

    test('agentTurn blocks the goal on a 401', async t => {
      const { session, model, run } = await setUpAdapter(t, () => ({ status: 401 }))
      await assert.rejects(run(), /Rejected with 401/)
      assert.deepEqual([(await session.get()).blockedReason.code, model.requests.length], ['turn-failed', 1])
    })

    test('agentTurn blocks on repeated tool calls, ignoring call ids, message text and goal tools', async t => {
      const script = ({ n }) => [{ message: `Try ${n}` }, { call: 'work' }, { call: 'get_goal' }][n % 3]
      const { run } = await setUpAdapter(t, script, { work: () => 'the same' })
      assert.deepEqual(await run(), ['no-progress', 4])
    })

    test('agentTurn sends the feedback of a rejected claim to the model', async t => {
      const { model, run } = await setUpAdapter(t, completeGoal, { goal: { completion: 'verified' } })
      const verify = () => (model.requests.at(-1).text.includes('still red') ? { complete: true } : { feedback: 'still red' })
      assert.deepEqual(await run({ verify }), ['complete', 2])
    })

    for (const [steps, rounds] of [
      [100, 1],
      [undefined, name === 'ai-sdk' ? 4 : 7],
    ]) {
      test(`agentTurn makes 60 tool calls in ${rounds} rounds with a step limit of ${steps ?? 'the default'}`, async t => {
        const script = request =>
          request.n <= 60 ? { call: 'work' } : request.n === 61 ? createUpdateCall('complete') : { message: 'Done.' }
        const { model, run } = await setUpAdapter(t, script, { steps })
        assert.deepEqual(await run(), ['complete', rounds])
        assert.equal(countOccurrences(model.requests.at(-1).text, 'job '), 60)
      })
    }

    test('agentTurn stops before the next model call on an exhausted budget, excluding cached input', async t => {
      const { model, run } = await setUpAdapter(t, () => ({ call: 'work' }), { goal: { budget: { tokens: 150 } } })
      assert.deepEqual(await run(), ['token-budget', 1])
      assert.equal(model.requests.length, 3)
    })

    test('agentTurn blocks as unmetered when the provider reports no usage', async t => {
      const { session, turn } = await setUpAdapter(t, () => ({ message: 'Hello', unmetered: true }), { goal: { budget: { tokens: 150 } } })
      assert.equal((await session.run(turn)).goal.blockedReason.code, 'unmetered')
    })

    test('agentTurn closes the stream on pause, and continues on resume', async t => {
      const closed = Promise.withResolvers()
      function midStream(response) {
        response.on('close', closed.resolve)
        command(db, 'pause', 's')
      }
      const { db, session, model, run } = await setUpAdapter(
        t,
        request => [{ call: 'work' }, { midStream }][request.n - 1] ?? completeGoal(request),
      )
      assert.deepEqual(await run(), ['paused', 1])
      await closed.promise
      await session.command('resume')
      assert.deepEqual(await run(), ['complete', 2])
      assert.equal(countOccurrences(model.requests.at(-1).text, 'job 1'), 1)
    })

    test('agentTurn preserves charges and a valid history on a pause during a tool call', async t => {
      let signal
      async function work() {
        command(db, 'pause', 's')
        throw new Error(await waitForStop(signal))
      }
      const { db, session, turn, run } = await setUpAdapter(t, request => (request.n === 1 ? { call: 'work' } : completeGoal(request)), {
        work,
      })
      const { reason } = await session.run(round => {
        signal = round.signal
        return turn(round)
      })
      assert.equal(reason, 'paused')
      await session.command('resume')
      assert.deepEqual(await run(), ['complete', 2])
    })

    test('agentTurn skips a tool call that needs approval, and preserves a valid history', async t => {
      const work = t.mock.fn()
      const { run } = await setUpAdapter(t, request => (request.n === 1 ? { call: 'work' } : completeGoal(request)), {
        work,
        needsApproval: true,
      })
      assert.deepEqual(await run(), ['complete', 2])
      assert.equal(work.mock.callCount(), 0)
    })

    const getSystemText = ({ body, items }) =>
      JSON.stringify(body.instructions ?? items.filter(item => ['system', 'developer'].includes(item.role)))

    test('agentTurn sends the context in every request, with a prefix that is stable between rounds', async t => {
      const replies = [{ call: 'work' }, { message: 'Half way.' }, createUpdateCall('ask', { note: 'Which API?' }), { message: 'Asked.' }]
      const { session, model, turn, run } = await setUpAdapter(t, request => replies[request.n - 1] ?? completeGoal(request))
      const context = await session.context()
      assert.deepEqual(await run(), ['needs-input', 2])
      for (const [index, request] of model.requests.entries()) {
        const previous = model.requests[index - 1] ?? request
        assert.ok(getSystemText(request).includes(JSON.stringify(context).slice(1, -1)))
        assert.equal(getSystemText(request), getSystemText(previous))
        assert.deepEqual([request.body.tools, request.items.slice(0, previous.items.length)], [previous.body.tools, previous.items])
      }
      await session.tell('Use v2.')
      replies.push({ message: 'Hello.' })
      await turn.human(session, 'Hello')
      assert.deepEqual(await run(), ['complete', 3])
      for (const request of model.requests.slice(4)) assert.match(getSystemText(request), /Be brief\..*<goal>.*Use v2\./)
    })

    test('agentTurn omits the context if goalContext is false', async t => {
      const script = request => (request.n === 1 ? { message: 'Hello.' } : completeGoal(request))
      const { session, model, turn, run } = await setUpAdapter(t, script, { goalContext: false })
      await turn.human(session, 'Hello')
      assert.deepEqual(await run(), ['complete', 1])
      for (const { body } of model.requests) assert.doesNotMatch(JSON.stringify(body), /<goal>/)
    })

    test('human creates a goal within limits, charges it, and shares the history with later rounds', async t => {
      const session = (await start(t)).session('s')
      const replies = [{ call: 'create_goal', input: { objective: 'Ship it' } }, { message: 'I will.' }]
      const model = await startModel(t, request => replies[request.n - 1] ?? completeGoal(request))
      const history = []
      const events = []
      const turn = await makeTurn(model.url, { work() {}, history, onEvent: event => events.push(event) })
      assert.equal(await turn.human(session, 'Keep at it', { limits: { budget: { tokens: 900 } }, drive: false }), 'I will.')
      const { usage, budget, activation } = await session.get()
      assert.deepEqual([usage.tokens, budget.tokens, activation], [100, 900, 'disarmed'])
      assert.match(JSON.stringify(history), /Keep at it.*create_goal.*I will\./)
      assert.notEqual(events.length, 0)
      await session.command('resume')
      assert.equal((await session.run(turn)).goal.usage.tokens, 200)
      assert.match(model.requests.at(-1).text, /Keep at it/)
    })
  })
}

test('agentTurn charges a handoff, and starts the next round with the first agent and its listeners', async t => {
  const [sdk, { OpenAI }, { agentTurn }] = await Promise.all(['@openai/agents', 'openai', 'goal-sidecar/openai-agents'].map(load))
  const { session } = await setUpSession(t)
  const scripted = await startModel(
    t,
    request => [{ call: 'transfer_to_other' }, { message: 'Over.' }][request.n - 1] ?? completeGoal(request),
  )
  const model = new sdk.OpenAIResponsesModel(new OpenAI({ baseURL: scripted.url, apiKey: 'none' }), 'scripted')
  const agent = new sdk.Agent({ name: 'main', model, handoffs: [new sdk.Agent({ name: 'other', model })] })
  const started = t.mock.fn()
  agent.on('agent_start', started)
  const { reason, goal } = await session.run(agentTurn(agent))
  assert.deepEqual([reason, goal.usage.tokens, started.mock.callCount()], ['complete', 200, 2])
})

test('package loads with no framework installed, and an adapter names its missing framework', async () => {
  const bare = await newProject({})
  for (const name of ['goal-sidecar', 'goal-sidecar/browser']) assert.ok((await bare.load(name)).GoalSidecar)
  await assert.rejects(bare.load('goal-sidecar/ai-sdk'), /Cannot find package 'ai'/)
  await assert.rejects(bare.load('goal-sidecar/openai-agents'), /Cannot find package '@openai\/agents'/)
})
