// A temporary home directory that configures the four agents with only the scripted model and dummy keys.
import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs'
import { networkInterfaces, tmpdir } from 'node:os'
import { dirname, join } from 'node:path'

/** An agent compacts its conversation after a call whose prompt has this many tokens. It is also above every price tier. */
export const compactionPromptTokens = 280_000

const buildCodexConfig = (url, work, { codexModel = 'gpt-6-sol', retries = true }) => `model = "${codexModel}"
model_provider = "scripted"
model_auto_compact_token_limit = 200000
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.daemon_updates = false
[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
env_key = "SCRIPTED_KEY"
${retries ? '' : 'request_max_retries = 0\nstream_max_retries = 0'}
[projects."${work}"]
trust_level = "trusted"
`

/**
 * Returns the temporary root directory, the working directory, and the complete environment for an agent. The options are:
 *   codexModel  the model that Codex calls
 *   retries     false disables the agents' own retries, except opencode's, which has no such setting
 *   trusted     false leaves the working directory untrusted by Gemini
 */
export function makeHome(modelUrl, options = {}) {
  const { retries = true, trusted = true } = options
  if (Object.keys(networkInterfaces()).join() !== 'lo') throw new Error('Start the real agents only inside tests/agents/box.')
  const root = mkdtempSync(join(tmpdir(), 'goal-agents-'))
  const [home, work, tmp] = ['home', 'work', 'tmp'].map(name => mkdirSync(join(root, name), { recursive: true }))
  const files = {
    '.codex/config.toml': buildCodexConfig(modelUrl, work, options),
    '.claude.json': {
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: ['dummy'] },
      projects: { [work]: { hasTrustDialogAccepted: true } },
    },
    '.gemini/trustedFolders.json': trusted ? { [work]: 'TRUST_FOLDER' } : {},
    '.gemini/settings.json': {
      security: { auth: { selectedType: 'gemini-api-key' } },
      telemetry: { enabled: false },
      privacy: { usageStatisticsEnabled: false },
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false, ...(!retries && { maxAttempts: 1 }) },
      // Under ACP, Gemini denies a subagent that is not listed here.
      tools: { allowed: ['generalist'] },
      model: { compressionThreshold: 0.2 },
      agents: { overrides: { generalist: { modelConfig: { model: 'gemini-3.8-flash' } } } },
    },
    '.config/opencode/opencode.json': {
      autoupdate: false,
      share: 'disabled',
      model: 'anthropic/claude-sonnet-4-5',
      enabled_providers: ['anthropic'],
      agent: { general: { model: 'anthropic/claude-haiku-4-5' } },
      provider: {
        anthropic: {
          options: { baseURL: `${modelUrl}/v1` },
          models: { 'claude-sonnet-4-5': { limit: { context: 250_000, output: 32_000 } } },
        },
      },
    },
  }
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, name)), { recursive: true })
    writeFileSync(join(home, name), typeof content === 'string' ? content : JSON.stringify(content))
  }
  const env = {
    PATH: `${join(import.meta.dirname, 'node_modules/.bin')}:${process.env.PATH}`,
    HOME: home,
    TMPDIR: tmp,
    LANG: 'C.UTF-8',
    GOAL_SIDECAR_DB: join(root, 'goals.db'),
    SCRIPTED_KEY: 'dummy',
    ANTHROPIC_BASE_URL: modelUrl,
    ANTHROPIC_API_KEY: 'dummy',
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    CLAUDE_CODE_AUTO_COMPACT_WINDOW: '200000',
    CLAUDE_CODE_PROMPT_CACHE_TTL: '1h',
    CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL: '5m',
    ...(!retries && { CLAUDE_CODE_MAX_RETRIES: '0' }),
    DISABLE_TELEMETRY: '1',
    DISABLE_AUTOUPDATER: '1',
    GOOGLE_GEMINI_BASE_URL: modelUrl,
    GEMINI_API_KEY: 'dummy',
    GEMINI_MODEL: 'gemini-2.5-pro',
    OPENCODE_DISABLE_AUTOUPDATE: '1',
    OPENCODE_DISABLE_MODELS_FETCH: '1',
    OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
    OPENCODE_DISABLE_LSP_DOWNLOAD: '1',
    npm_config_offline: 'true',
  }
  execFileSync('git', ['init', '--quiet'], { cwd: work, env })
  return { root, work, env }
}
