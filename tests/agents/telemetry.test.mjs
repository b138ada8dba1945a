// Checks metering on each real agent beside the user's own collector, in ordinary editor turns, and against a subscription's quota.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { appendFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { test } from 'node:test'
import { claim, nextUniqueCommand, selectStep } from './behaviours.mjs'
import { agentNames, setUp } from './harness.mjs'

const sumOutput = model => model.getBill(call => call.turn.kind !== 'classifier').output

// Each function makes an agent export to `url` with the header x-key, as its user would.
const configureCollector = {
  codex: (env, url) =>
    appendFileSync(
      join(env.HOME, '.codex/config.toml'),
      `[otel.exporter.otlp-http]\nendpoint = "${url}/v1/logs"\nprotocol = "json"\nheaders = { x-key = "mine" }\n`,
    ),
  claude(env, url) {
    const variables = { CLAUDE_CODE_ENABLE_TELEMETRY: '1', OTEL_LOGS_EXPORTER: 'otlp', OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' }
    Object.assign(env, { CLAUDE_CONFIG_DIR: env.HOME, OTEL_EXPORTER_OTLP_HEADERS: 'x-key=mine' })
    const settings = { env: { ...variables, OTEL_EXPORTER_OTLP_LOGS_ENDPOINT: `${url}/v1/logs` } }
    writeFileSync(join(env.HOME, 'settings.json'), JSON.stringify(settings))
  },
  gemini: (env, url) =>
    Object.assign(env, {
      GEMINI_TELEMETRY_ENABLED: 'true',
      GEMINI_TELEMETRY_OTLP_PROTOCOL: 'http',
      GEMINI_TELEMETRY_OTLP_ENDPOINT: url,
      GEMINI_TELEMETRY_LOG_PROMPTS: 'false',
      OTEL_EXPORTER_OTLP_HEADERS: 'x-key=mine',
    }),
  opencode: (env, url) => Object.assign(env, { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_HEADERS: 'x-key=mine' }),
}

async function startCollector(t) {
  const exports = []
  const server = createServer(async (request, response) => {
    exports.push({ key: request.headers['x-key'], body: Buffer.concat(await request.toArray()).toString() })
    response.end('{}')
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  return { exports, url: `http://127.0.0.1:${server.address().port}` }
}

for (const agent of agentNames) {
  test(`${agent} acp: an ordinary turn and its title are charged, and the user's collector keeps its data`, async t => {
    const { model, env, runCommand, showSession, startProxy, getOutput, formatReport } = await setUp(t, {})
    const collector = await startCollector(t)
    configureCollector[agent](env, collector.url)
    const proxy = await startProxy(agent)
    const chat = await proxy.openChat()
    const session = `${agent}:${chat.sessionId}`
    await runCommand('create', session, 'Do the job')
    await chat.prompt('/goal')
    await chat.prompt('A private question')
    await chat.prompt('Another question')
    await proxy.close()

    assert.equal((await showSession(session)).goal.usage.outputTokens, sumOutput(model), formatReport())
    assert.doesNotMatch(getOutput(), /metered by turn|reconciled/)
    assert.deepEqual([...new Set(collector.exports.map(({ key }) => key))], ['mine'])
    assert.ok(!collector.exports.some(({ body }) => body.includes('Another question')), 'A prompt was forwarded.')
  })
}

test('claude run: the command after -- is metered by call, and a loaded conversation is not charged again', async t => {
  const { model, runCommand, showSession } = await setUp(t, turn => selectStep(turn, turn.round === 1 ? nextUniqueCommand() : claim))
  const run = maxRounds => runCommand('run', 's', 'Do the job', '--allow', 'all', '--max-rounds', maxRounds, '--', 'claude-agent-acp')
  await assert.rejects(run('1'))
  assert.doesNotMatch(await run('2'), /reconciled/)
  const { costMicros } = model.getBill(call => call.turn.kind !== 'classifier')
  const { usage } = (await showSession('s')).goal
  assert.ok(Math.abs(usage.costMicros - costMicros) <= costMicros / 1000, `${usage.costMicros} micros were charged for ${costMicros}.`)
})

const buildQuotaHeaders = {
  codex: (usedPercent, resetEpoch) => ({
    'x-codex-primary-used-percent': usedPercent,
    'x-codex-primary-window-minutes': 300,
    'x-codex-primary-reset-at': resetEpoch,
  }),
  // The plan is used up, and the call is served from extra usage.
  claude: (_, resetEpoch) => ({
    'anthropic-ratelimit-unified-status': 'rejected',
    'anthropic-ratelimit-unified-reset': resetEpoch,
    'anthropic-ratelimit-unified-representative-claim': 'five_hour',
    'anthropic-ratelimit-unified-overage-status': 'allowed',
  }),
}

for (const [agent, flags, reason] of [
  ['codex', ['--quota-limit', '80%'], /85% used.*--quota-limit is 80%/],
  ['claude', [], /--allow-overage/],
]) {
  test(`${agent} run: waits for the quota's reset${flags.length ? ' at --quota-limit' : ' instead of using overage'}`, async t => {
    const { model, env, startRun, getOutput } = await setUp(t, {})
    // Claude reads the quota headers only with a subscription's login.
    Object.assign(env, { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: 'dummy' })
    let resetEpoch
    model.behaviour = turn => {
      resetEpoch ??= Math.ceil(Date.now() / 1000) + 4
      if (Date.now() > resetEpoch * 1000) return selectStep(turn, claim)
      return { ...nextUniqueCommand(), latencyMs: 300, headers: buildQuotaHeaders[agent](85, resetEpoch) }
    }
    await startRun(agent, { objective: 'Do the job', flags: ['--allow', 'all', ...flags] }).expectOutcome('complete')
    assert.match(getOutput(), reason)
    const earlyCalls = model.calls.filter(call => call.turn.kind === 'parent' && call.usage && call.time < resetEpoch * 1000)
    assert.ok(earlyCalls.length <= 2, `${earlyCalls.length} calls were made before the reset.`)
  })
}
