package errorclass

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// nameRule gives a result to errors that have one of its class names, codes or types. Letter case is ignored.
type nameRule struct {
	result Result
	names  []string
}

// decisiveNames take precedence over the status and the message.
var decisiveNames = []nameRule{
	{noCredit, []string{"insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active"}},
	{contextOverflow, []string{"context_length_exceeded", "ContextOverflowError", "contextWindowExceeded", "request_too_large"}},
	{authentication, []string{"authentication_error", "authentication_failed", "invalid_api_key", "API_KEY_INVALID", "ProviderAuthError", "ExpiredTokenException", "UnrecognizedClientException"}},
	{unknownModel, []string{"model_not_found", "ProviderModelNotFoundError"}},
	// Bedrock sends these under 4xx statuses, or as stream events.
	{transient, []string{"ThrottlingException", "ModelStreamErrorException", "ModelTimeoutException", "ModelNotReadyException"}},
}

// fallbackNames apply to an error with no HTTP error status. The first rule that matches applies, so permanent ones come first.
var fallbackNames = []nameRule{
	{authentication, []string{"UNAUTHENTICATED"}},
	{accessDenied, []string{"permission_error", "PERMISSION_DENIED", "AccessDeniedException"}},
	{unknownModel, []string{"not_found_error", "ResourceNotFoundException"}},
	{invalidRequest, []string{"invalid_request_error", "invalid_request", "INVALID_ARGUMENT", "FAILED_PRECONDITION", "ValidationException"}},
	{transient, []string{
		// System errors and Node.
		"ECONNRESET", "ECONNREFUSED", "ECONNABORTED", "ETIMEDOUT", "EPIPE", "EAI_AGAIN", "ENETDOWN", "ENETUNREACH", "EHOSTUNREACH",
		"ERR_STREAM_PREMATURE_CLOSE", "ERR_HTTP2_STREAM_ERROR",
		"UND_ERR_SOCKET", "UND_ERR_CONNECT_TIMEOUT", "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT",
		// Python, httpx, requests and aiohttp.
		"ConnectionError", "IncompleteRead", "NetworkError", "RemoteProtocolError", "TimeoutException",
		"ChunkedEncodingError", "ReadTimeout", "ClientConnectionError", "ClientPayloadError",
		// The OpenAI and Anthropic SDKs, and the error types in their streams.
		"APIConnectionError", "APIConnectionTimeoutError", "APITimeoutError",
		"overloaded_error", "rate_limit_error", "api_error", "timeout_error", "server_error", "rate_limit_exceeded",
		// Gemini and Bedrock.
		"UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED", "InternalServerException", "ServiceUnavailableException",
		// Pydantic AI, LangChain and the OpenAI Agents SDK.
		"ModelConnectionError", "ModelTimeoutError", "ModelRequestTimeout", "ModelRateLimitError", "ModelUnavailableError", "ModelServerError",
		"StreamChunkTimeoutError", "OpenAIStreamServerError", "OpenAIResponsesServerError",
		// Claude Code and Codex.
		"rate_limit", "usage_limit_reached",
		// A goal tool call within the turn, made while the store was unavailable.
		string(core.StoreBusy), string(core.StoreFailed),
	}},
}

func findName(rules []nameRule, names []string) (Result, bool) {
	for _, rule := range rules {
		for _, name := range names {
			if slices.ContainsFunc(rule.names, func(known string) bool { return strings.EqualFold(known, name) }) {
				return rule.result, true
			}
		}
	}
	return Result{}, false
}

// messageRule gives a result to errors whose lower-cased message matches.
type messageRule struct {
	result  Result
	pattern *regexp.Regexp
}

func newMessageRule(result Result, patterns ...string) messageRule {
	return messageRule{result, regexp.MustCompile(strings.Join(patterns, "|"))}
}

// messageStart matches the start of a message, and the prefix that an ACP agent's SDK adds to it.
const messageStart = `^\W*(?:internal error: )?(?:error: )?`

// The patterns are compiled on first use, so that a sidecar that sees no error does not pay for them at start-up.
var (
	// getDecisiveMessages take precedence over the status. None of them is transient.
	getDecisiveMessages = sync.OnceValue(func() []messageRule {
		return []messageRule{
			newMessageRule(noCredit, `credit balance is too low`, `"insufficient_quota"`, `exceeded its (?:monthly )?spending cap`,
				`quota exceeded for metric[^\n]*, limit: 0\b`, `billing hard limit has been reached`),
			newMessageRule(contextOverflow, `prompt is too long`, `input is too long for requested model`, `ran out of room in the model's context window`,
				`exceeds? the (?:model's )?context (?:window|limit)`, `maximum context length is \d+`, `exceeds the maximum number of tokens allowed`,
				`"context_length_exceeded"`),
			newMessageRule(authentication, `invalid (?:x-api-key|api key)`, `incorrect api key provided`, `api key not valid`, `\bapi_key_invalid\b`,
				`oauth token has expired`, messageStart+`authentication required`),
			newMessageRule(unknownModel, `is not found for api version`, `model \S+ does not exist`, `issue with the selected model`, `"model_not_found"`),
		}
	})
	// getFallbackMessages apply to an error with no status and no known name.
	getFallbackMessages = sync.OnceValue(func() []messageRule {
		return []messageRule{
			newMessageRule(unknownModel, `"not_found_error"`, messageStart+`model: \S+$`),
			newMessageRule(accessDenied, `"permission_error"`),
			newMessageRule(invalidRequest, `"invalid_request_error"`, `"invalid_argument"`),
			newMessageRule(transient,
				messageStart+`(?:[45]\d\d )?(?:overloaded|internal server error|service unavailable|bad gateway|gateway time-?out|too many requests|terminated)\W*$`,
				messageStart+`(?:rate limit(?:ed| exceeded| reached)|quota exhausted|resource has been exhausted|connection error|cannot connect to api|request timed out)`,
				`"(?:overloaded_error|rate_limit_error|api_error|timeout_error|server_error|rate_limit_exceeded)"`,
				`selected model is at capacity`, `currently experiencing high demand`, `repeated 529 overloaded errors`, `the model is overloaded`,
				// The OpenAI Agents SDK has no other sign of a stream that was closed early.
				`^modelbehaviorerror: .*(?:did not produce a final response|stream ended before)`,
				`stream disconnected before completion`, `connection to the api was lost`, `socket connection was closed unexpectedly`,
				`would exceed (?:the|your) [\w' ]*rate limit`, `(?:hit|reached) your [\w -]*limit\b`, `usage limit (?:has been )?reached`, `your quota will reset after`),
		}
	})
	getStatusPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:\b(?:api error|last status|unexpected status|status code|error code):? |"code": ?)([45]\d\d)(?:[\s,:;}]|\.?$)`)
	})
)

func findMessage(rules []messageRule, message string) (Result, bool) {
	for _, rule := range rules {
		if rule.pattern.MatchString(message) {
			return rule.result, true
		}
	}
	return Result{}, false
}
