// Meters the AI SDK's model calls through its telemetry hook, the only one that sees a call made inside a tool. It exports no telemetry.
import { AsyncLocalStorage } from 'node:async_hooks'
import { registerTelemetry, type Telemetry, type TelemetryOptions } from 'ai'
import { getPath } from '../properties.js'
import type { Meter, ModelCall } from './meter.js'
import { readAiSdkPart, readAiSdkResult } from './provider-usage.js'

/** The meter of the agent run in progress. Outside a run the integration does nothing. */
export const activeMeter = new AsyncLocalStorage<Meter>()

/** Returns a copy of `stream` that charges `call` when it finishes, fails or is cancelled. */
function meterStream(stream: ReadableStream<unknown>, meter: Meter, call: ModelCall): ReadableStream<unknown> {
  const reader = stream.getReader()
  return new ReadableStream({
    async pull(controller) {
      const { done, value: part } = await reader.read().catch(async error => {
        await meter.chargeCall(call)
        throw error
      })
      readAiSdkPart(call, part)
      // The SDK runs the tools after the finish part, so a stop during a tool call loses no charge.
      if (done || call.isComplete) await meter.chargeCall(call)
      if (done) controller.close()
      else controller.enqueue(part)
    },
    async cancel(reason) {
      await Promise.all([meter.chargeCall(call), reader.cancel(reason)])
    },
  })
}

const integration: Telemetry = {
  async executeLanguageModelCall({ execute, modelId }) {
    const meter = activeMeter.getStore()
    if (!meter) return execute()
    await meter.checkNotStopped()
    const result = await execute()
    const call = meter.createCall(modelId)
    const stream = getPath(result, 'stream')
    if (stream instanceof ReadableStream) return { ...result, stream: meterStream(stream, meter, call) }
    readAiSdkResult(call, result)
    call.isComplete = true
    await meter.chargeCall(call)
    return result
  },

  // generateObject and streamObject call only this hook.
  async onObjectStepEnd({ modelId, response, usage }) {
    const meter = activeMeter.getStore()
    if (!meter) return
    const call = meter.createCall(response.modelId || modelId)
    const { cacheReadTokens: cacheRead, cacheWriteTokens: cacheWrite } = usage.inputTokenDetails
    call.usage = { input: usage.inputTokens, output: usage.outputTokens, cacheRead, cacheWrite }
    call.isComplete = true
    await meter.chargeCall(call)
  },
}
registerTelemetry(integration)

/** Returns telemetry options that include the meter. If `options` disable telemetry, every other integration stays disabled. */
export function addMeterIntegration(options: TelemetryOptions | undefined): TelemetryOptions | undefined {
  if (options?.isEnabled === false) return { integrations: [integration] }
  return options?.integrations ? { ...options, integrations: [options.integrations, integration].flat() } : options
}
