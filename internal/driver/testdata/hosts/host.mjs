// The test host for the TypeScript client. README.md lists its commands and events.
import { createInterface } from 'node:readline'
import { GoalSidecar } from '../../../../clients/ts/dist/index.js'

const [binary, db] = process.argv.slice(2)
const goals = await GoalSidecar.spawn({ binary, db })
const session = goals.session('scenario')
const pending = []
let round
let cancel

function writeMessage(name, value) {
  console.log(JSON.stringify([name, value ?? null]))
}

function handleCallback(name, request, signal) {
  const { promise, resolve, reject } = Promise.withResolvers()
  const call = { resolve, reject }
  pending.push(call)
  writeMessage(name, request)
  signal.addEventListener('abort', () => pending.includes(call) && writeMessage('signal', { reason: signal.reason.reason }))
  return promise
}

function handleTurn(currentRound) {
  round = currentRound
  return handleCallback('turn', { round: round.number, attempt: round.attempt, prompt: round.prompt, goal: round.goal }, round.signal)
}

function buildRunOptions({ verify, beforeRound, ...others }) {
  cancel = new AbortController()
  return {
    ...others,
    signal: cancel.signal,
    verify: verify && (({ goal, signal }) => handleCallback('verify', { goal }, signal)),
    beforeRound: beforeRound && ((goal, signal) => handleCallback('before-round', { goal }, signal)),
  }
}

function writeRunResult(name, running) {
  running.then(
    result => writeMessage(name, result),
    error => writeMessage('raised', { message: error.message }),
  )
}

function createProviderError({ message, status, code, retryAfter }) {
  const headers = new Headers(retryAfter ? { 'Retry-After': retryAfter } : {})
  return Object.assign(new Error(message, { cause: { code } }), { status, headers })
}

const callTool = ({ tools }, call) => tools.find(tool => tool.name === call.name).call(call.arguments)

const commands = {
  run: args => writeRunResult('ended', session.run(handleTurn, buildRunOptions(args))),
  serve: args =>
    writeRunResult('served', session.serve(handleTurn, { ...buildRunOptions(args), onResult: result => writeMessage('result', result) })),
  cancel: () => cancel.abort(),
  return: args => pending.shift().resolve(args),
  throw: args => pending.shift().reject(createProviderError(args)),
  charge: args => round.charge(args),
  report: args => round.report(args),
  tool: args => callTool(round, args),
  'human-tool': async args => callTool(await session.humanTools({ limits: args.limits, drive: args.drive }), args),
  'session-charge': args => session.charge(args),
  tell: args => session.tell(args.text),
  driver: () => session.driver(),
  mutate: args => goals.call('goals.mutate', args),
  sidecar: () => goals.pid,
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, args] = JSON.parse(line)
  try {
    writeMessage('response', await commands[name](args))
  } catch (error) {
    writeMessage('response', { rejected: String(error) })
  }
}
