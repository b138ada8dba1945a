// Meters the OpenAI Agents SDK's model calls. No hook of the SDK sees the responses of a nested run, so this module wraps
// Runner.prototype.run to find each model, and then that model's two methods. Outside an agent run the wrappers do nothing.
import { AsyncLocalStorage } from 'node:async_hooks'
import { type Model, type ModelRequest, type ModelResponse, Runner, type StreamEvent } from '@openai/agents'
import { getPath } from '../properties.js'
import type { Meter, ModelCall } from './meter.js'
import { isInterruptedFinish, readAiSdkPart, readAiSdkResult, readProviderEvent } from './provider-usage.js'
import { createPrematureCloseError } from './turn.js'

/** The meter of the agent run in progress. */
export const activeMeter = new AsyncLocalStorage<Meter>()
/** The model call in progress. If its model delegates to another metered model, only the inner call is charged. */
const enclosingCall = new AsyncLocalStorage<{ isDelegated: boolean }>()
const instrumented = new WeakSet<object>()

/** Reports whether `value` is an object that is not yet instrumented, and marks it. */
function markInstrumented(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || instrumented.has(value)) return false
  instrumented.add(value)
  return true
}

async function startCall(meter: Meter, requestedModel: unknown): Promise<ModelCall> {
  const outer = enclosingCall.getStore()
  if (outer) outer.isDelegated = true
  await meter.checkNotStopped()
  return meter.createCall(requestedModel)
}

/** Marks `call` as complete. The SDK's own counters omit one-hour cache writes, so they apply only if the provider's were not seen. */
function completeCall(call: ModelCall, usage: unknown): void {
  const details = [getPath(usage, 'inputTokensDetails')].flat()
  const sumDetail = (key: string): number => details.reduce((sum: number, entry) => sum + Number(getPath(entry, key) ?? 0), 0)
  call.usage ??= {
    input: Number(getPath(usage, 'inputTokens')),
    output: Number(getPath(usage, 'outputTokens')),
    cacheRead: sumDetail('cached_tokens'),
    cacheWrite: sumDetail('cache_write_tokens'),
  }
  call.isComplete = true
}

async function meterResponse(meter: Meter, name: unknown, getResponse: () => Promise<ModelResponse>): Promise<ModelResponse> {
  const call = await startCall(meter, name)
  const scope = { isDelegated: false }
  const response = await enclosingCall.run(scope, getResponse)
  if (scope.isDelegated) return response
  readProviderEvent(call, response.providerData)
  readAiSdkResult(call, response.providerData)
  completeCall(call, response.usage)
  await meter.chargeCall(call)
  return response
}

async function* meterStream(meter: Meter, name: unknown, openStream: () => AsyncIterable<StreamEvent>): AsyncIterable<StreamEvent> {
  const call = await startCall(meter, name)
  const scope = { isDelegated: false }
  const iterator = enclosingCall.run(scope, () => openStream()[Symbol.asyncIterator]())
  try {
    for (;;) {
      const { done, value: event } = await enclosingCall.run(scope, () => iterator.next())
      if (done) return
      if (!scope.isDelegated) readStreamEvent(call, event)
      if (call.isComplete) await meter.chargeCall(call)
      yield event
    }
  } finally {
    await meter.chargeCall(call)
    await iterator.return?.()
  }
}

function readStreamEvent(call: ModelCall, event: StreamEvent): void {
  if (event.type === 'response_done') {
    call.setModel(event.response.providerData?.model)
    call.setPriceVariant(event.response.providerData?.service_tier)
    completeCall(call, event.response.usage)
  }
  if (event.type !== 'model') return
  // The event is the provider's own, or a part of an AI SDK model's stream.
  readProviderEvent(call, event.event)
  readAiSdkPart(call, event.event)
  // The SDK would take the partial response for a whole one.
  if (isInterruptedFinish(event.event)) throw createPrematureCloseError()
}

/** Asks an AI SDK model for the provider's own chunks, which alone have Gemini's model name and partial usage. */
function requestRawChunks(model: Model, request: ModelRequest): ModelRequest {
  if (model.constructor?.name !== 'AiSdkModel') return request
  const providerData = { ...request.modelSettings.providerData, includeRawChunks: true }
  return { ...request, modelSettings: { ...request.modelSettings, providerData } }
}

function instrumentModel(model: Model | string | undefined, requestedName?: string): void {
  if (!model || typeof model === 'string' || !markInstrumented(model)) return
  const getResponse = model.getResponse.bind(model)
  const getStreamedResponse = model.getStreamedResponse.bind(model)
  model.getResponse = (request: ModelRequest) => {
    const meter = activeMeter.getStore()
    return meter ? meterResponse(meter, requestedName, () => getResponse(request)) : getResponse(request)
  }
  model.getStreamedResponse = (request: ModelRequest) => {
    const meter = activeMeter.getStore()
    if (!meter) return getStreamedResponse(request)
    return meterStream(meter, requestedName, () => getStreamedResponse(requestRawChunks(model, request)))
  }
}

function instrumentRunner(runner: Runner): void {
  if (!markInstrumented(runner)) return
  // This event precedes the first model call of each agent, including the target of a handoff.
  runner.on('agent_start', (_, agent) => instrumentModel(agent.model))
  instrumentModel(runner.config.model)
  const provider = runner.config.modelProvider
  if (!provider || !markInstrumented(provider)) return
  const getModel = provider.getModel.bind(provider)
  provider.getModel = async name => {
    const model = await getModel(name)
    instrumentModel(model, name)
    return model
  }
}

const { run } = Runner.prototype
Runner.prototype.run = function (this: Runner, ...args: Parameters<typeof run>) {
  if (activeMeter.getStore()) instrumentRunner(this)
  return run.apply(this, args)
} as typeof run
