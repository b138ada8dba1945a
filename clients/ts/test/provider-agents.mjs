// Builds each adapter's turn on the real provider packages, with the SDKs' own retries disabled.
import { after } from 'node:test'
import { startProviders } from '../../testdata/providers.mjs'
import { frameworks, newProject } from './frameworks.mjs'

export const { load } = await newProject(frameworks)
const parameters = { type: 'object', properties: {}, required: [], additionalProperties: false }
globalThis.AI_SDK_LOG_WARNINGS = false

export const providers = await startProviders()
after(providers.close)

export async function createAiSdkModel(provider, baseURL, name) {
  const [packageName, factoryName] = {
    openai: ['@ai-sdk/openai', 'createOpenAI'],
    anthropic: ['@ai-sdk/anthropic', 'createAnthropic'],
    google: ['@ai-sdk/google', 'createGoogleGenerativeAI'],
    bedrock: ['@ai-sdk/amazon-bedrock', 'createAmazonBedrock'],
  }[provider]
  return (await load(packageName))[factoryName]({ baseURL, apiKey: 'none', region: 'us-east-1' })(name)
}

async function createAgentsModel(provider, baseURL, name) {
  if (provider !== 'openai') return (await load('@openai/agents-extensions/ai-sdk')).aisdk(await createAiSdkModel(provider, baseURL, name))
  const [sdk, { OpenAI }] = await Promise.all(['@openai/agents', 'openai'].map(load))
  return new sdk.OpenAIResponsesModel(new OpenAI({ baseURL, apiKey: 'none', maxRetries: 0 }), name)
}

/** Each returns a turn whose agent has the tools `work` and `delegate`. That runs a nested agent, with no signal, on another model. */
export const turnFactories = {
  async 'ai-sdk'(provider, url, options) {
    const [ai, { agentTurn }] = await Promise.all(['ai', 'goal-sidecar/ai-sdk'].map(load))
    const createTool = execute => ai.tool({ inputSchema: ai.jsonSchema(parameters), execute })
    const settings = { maxRetries: 0, onWarning() {}, tools: { work: createTool(() => 'done') } }
    const helper = new ai.ToolLoopAgent({ ...settings, model: await createAiSdkModel(provider, url, 'helper-alias') })
    const tools = { ...settings.tools, delegate: createTool(async () => (await helper.generate({ prompt: 'Help' })).text) }
    return agentTurn(new ai.ToolLoopAgent({ ...settings, tools, model: await createAiSdkModel(provider, url, 'main-alias') }), options)
  },
  async 'openai-agents'(provider, url, options) {
    const [sdk, { agentTurn }] = await Promise.all(['@openai/agents', 'goal-sidecar/openai-agents'].map(load))
    sdk.setTracingDisabled(true)
    const createTool = (name, execute) => sdk.tool({ name, description: name, parameters, execute })
    const work = createTool('work', () => 'done')
    const helper = new sdk.Agent({ name: 'helper', tools: [work], model: await createAgentsModel(provider, url, 'helper-alias') })
    const tools = [work, createTool('delegate', async () => (await sdk.run(helper, 'Help')).finalOutput)]
    return agentTurn(new sdk.Agent({ name: 'main', tools, model: await createAgentsModel(provider, url, 'main-alias') }), options)
  },
}
