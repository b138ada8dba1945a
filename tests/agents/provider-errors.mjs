// The providers' error responses, as { status, body, headers? }, or as { events } for an error inside a stream.
// A rate limit or a quota resets after `resetSeconds`.

const computeResetEpoch = resetSeconds => Math.ceil(Date.now() / 1000) + resetSeconds

function listOpenaiErrors(modelName, resetSeconds) {
  const build = (status, type, code, message, headers) => ({ status, headers, body: { error: { message, type, param: null, code } } })
  const resetEpoch = computeResetEpoch(resetSeconds)
  const overflow = {
    code: 'context_length_exceeded',
    message: 'Your input exceeds the context window of this model. Please adjust your input and try again.',
  }
  return {
    overloaded: build(
      503,
      'service_unavailable_error',
      'server_is_overloaded',
      'Our servers are currently overloaded. Please try again later.',
    ),
    serverError: build(500, 'server_error', null, 'The server had an error while processing your request. Sorry about that!'),
    rateLimit: build(
      429,
      'tokens',
      'rate_limit_exceeded',
      `Rate limit reached for ${modelName} in organization org-test on tokens per min (TPM): Limit 500000, Used 499120, Requested 12400. Please try again in ${resetSeconds}s.`,
      { 'retry-after': resetSeconds },
    ),
    quota: {
      status: 429,
      headers: { 'x-codex-primary-used-percent': 100, 'x-codex-primary-window-minutes': 300, 'x-codex-primary-reset-at': resetEpoch },
      body: {
        error: {
          type: 'usage_limit_reached',
          message: 'The usage limit has been reached',
          plan_type: 'plus',
          resets_at: resetEpoch,
          resets_in_seconds: resetSeconds,
        },
      },
    },
    noCredit: build(
      429,
      'insufficient_quota',
      'insufficient_quota',
      'You exceeded your current quota, please check your plan and billing details.',
    ),
    badKey: build(401, 'invalid_request_error', 'invalid_api_key', 'Incorrect API key provided: dummy.'),
    unknownModel: build(
      404,
      'invalid_request_error',
      'model_not_found',
      `The model \`${modelName}\` does not exist or you do not have access to it.`,
    ),
    // The number 503 in the message must not make the error look transient.
    badRequest: build(400, 'invalid_request_error', 'invalid_value', "Invalid 'tools[503].name': string does not match pattern."),
    contextOverflow: { events: [{ type: 'response.failed', response: { id: 'resp_failed', status: 'failed', error: overflow } }] },
  }
}

function listAnthropicErrors(modelName, resetSeconds) {
  const build = (status, type, message, headers) => ({
    status,
    headers: { 'x-should-retry': status === 429 || status >= 500, ...headers },
    body: { type: 'error', error: { type, message } },
  })
  const resetEpoch = computeResetEpoch(resetSeconds)
  return {
    overloaded: build(529, 'overloaded_error', 'Overloaded'),
    serverError: build(500, 'api_error', 'Internal server error'),
    rateLimit: build(
      429,
      'rate_limit_error',
      'This request would exceed the rate limit for your organization of 450,000 input tokens per minute.',
      {
        'retry-after': resetSeconds,
      },
    ),
    quota: build(429, 'rate_limit_error', "This request would exceed your account's rate limit. Please try again later.", {
      'retry-after': resetSeconds,
      'anthropic-ratelimit-unified-status': 'rejected',
      'anthropic-ratelimit-unified-reset': resetEpoch,
      'anthropic-ratelimit-unified-representative-claim': 'five_hour',
      'anthropic-ratelimit-unified-5h-status': 'rejected',
      'anthropic-ratelimit-unified-5h-utilization': 1,
      'anthropic-ratelimit-unified-5h-reset': resetEpoch,
      'anthropic-ratelimit-unified-overage-status': 'rejected',
    }),
    noCredit: build(
      400,
      'invalid_request_error',
      'Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing to upgrade or purchase credits.',
    ),
    badKey: build(401, 'authentication_error', 'invalid x-api-key'),
    unknownModel: build(404, 'not_found_error', `model: ${modelName}`),
    // opencode itself retries any error whose message contains 503.
    badRequest: build(400, 'invalid_request_error', "tools.12.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'"),
    contextOverflow: build(400, 'invalid_request_error', 'prompt is too long: 1004512 tokens > 1000000 maximum'),
  }
}

function listGeminiErrors(modelName, resetSeconds) {
  const build = (code, status, message, details) => ({ status: code, body: { error: { code, message, status, details } } })
  const buildDetail = (type, fields) => ({ '@type': `type.googleapis.com/google.rpc.${type}`, ...fields })
  const retryInfo = buildDetail('RetryInfo', { retryDelay: `${resetSeconds}s` })
  const resetDelay = `${Math.floor(resetSeconds / 3600)}h${Math.floor(resetSeconds / 60) % 60}m${resetSeconds % 60}s`
  return {
    overloaded: build(503, 'UNAVAILABLE', 'The model is overloaded. Please try again later.'),
    serverError: build(
      500,
      'INTERNAL',
      'An internal error has occurred. Please retry or report in https://developers.generativeai.google/guide/troubleshooting',
    ),
    rateLimit: build(429, 'RESOURCE_EXHAUSTED', 'You exceeded your current quota, please check your plan and billing details.', [
      buildDetail('QuotaFailure', { violations: [{ quotaId: 'GenerateContentInputTokensPerModelPerMinute', quotaValue: '2000000' }] }),
      retryInfo,
    ]),
    quota: build(429, 'RESOURCE_EXHAUSTED', `You have exhausted your capacity on this model. Your quota will reset after ${resetDelay}.`, [
      buildDetail('ErrorInfo', {
        reason: 'QUOTA_EXHAUSTED',
        domain: 'cloudcode-pa.googleapis.com',
        metadata: { quotaResetDelay: resetDelay },
      }),
      retryInfo,
    ]),
    noCredit: build(
      429,
      'RESOURCE_EXHAUSTED',
      'Your project has exceeded its monthly spending cap. Please go to AI Studio to manage your project spend cap.',
    ),
    badKey: build(400, 'INVALID_ARGUMENT', 'API key not valid. Please pass a valid API key.', [
      buildDetail('ErrorInfo', { reason: 'API_KEY_INVALID', domain: 'googleapis.com' }),
    ]),
    unknownModel: build(
      404,
      'NOT_FOUND',
      `models/${modelName} is not found for API version v1beta, or is not supported for generateContent.`,
    ),
    badRequest: build(400, 'INVALID_ARGUMENT', '* GenerateContentRequest.tools[0].function_declarations[503].name: Invalid function name.'),
    contextOverflow: build(
      400,
      'INVALID_ARGUMENT',
      'The input token count (1052311) exceeds the maximum number of tokens allowed (1048576).',
    ),
  }
}

const errorListers = { openai: listOpenaiErrors, anthropic: listAnthropicErrors, gemini: listGeminiErrors }

/** Returns the response of the API `apiName` for a step { error, resetSeconds?, headers? }. */
export function buildErrorResponse(apiName, modelName, { error, resetSeconds = 1, headers }) {
  const response = errorListers[apiName](modelName, resetSeconds)[error]
  if (!response) throw new Error(`The step has an unknown error: ${error}`)
  return { ...response, headers: { ...response.headers, ...headers } }
}
