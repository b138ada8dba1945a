package errorclass

import (
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

var now = time.Date(2027, time.January, 8, 12, 0, 0, 0, time.UTC)

type hostError = schema.HostError

func TestClassify_KnownErrors(t *testing.T) {
	for expected, errs := range map[Result][]hostError{
		transient: {
			{Status: 408}, {Status: 409}, {Status: 429}, {Status: 499}, {Status: 529},
			{Status: 200, Names: []string{"Error", "timeout_error"}},
			{Status: 400, Names: []string{"throttlingException"}},
			{Status: 424, Names: []string{"ModelStreamErrorException"}},
			{Status: 400, ShouldRetry: new(true)},
			{Status: 429, Message: "Too many tokens: the request exceeds the context limit for this minute"},
			{Status: 429, Names: []string{"RESOURCE_EXHAUSTED"}, Message: "You exceeded your current quota, please check your plan and billing details."},
			{Message: `got status: UNAVAILABLE. {"error":{"code":503,"message":"The model is overloaded."}}`},
			{Message: "503 Service Unavailable"},
			{Message: "Selected model is at capacity. Please try a different model."},
			{Message: "exceeded retry limit, last status: 429 Too Many Requests"},
			{Message: "stream disconnected before completion: stream closed before response.completed"},
			{Message: "Internal error: API Error: 500 Internal server error"},
			{Message: "Internal error: Overloaded", Names: []string{"APIError"}},
		},
		noCredit: {
			{Status: 402},
			{Status: 429, Names: []string{"RateLimitError", "insufficient_quota"}, RetryAfter: "20"},
			{Status: 429, Message: "Your project has exceeded its monthly spending cap."},
			{Status: 429, Message: "Quota exceeded for metric: generate_content_free_tier_requests, limit: 0\nPlease retry in 3s."},
			{Status: 400, Names: []string{"invalid_request_error"}, Message: "Your credit balance is too low to access the Anthropic API."},
			{Names: []string{"usage_limit_reached"}, Message: "Quota exceeded. Check your plan and billing details."},
		},
		authentication: {
			{Status: 401},
			{Status: 400, Message: `{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}`},
			{Message: "Internal error: invalid x-api-key", Names: []string{"APIError"}},
		},
		contextOverflow: {
			{Status: 413},
			{Status: 400, Message: "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."},
			{Message: "Internal error: 400 the input exceeds the model's context window"},
			{Message: "Codex ran out of room in the model's context window."},
			{Names: []string{"invalid_request"}, Message: "Prompt is too long"},
		},
		unknownModel: {
			{Status: 500, Message: "models/gemini-9 is not found for API version v1beta"},
			{Message: "unexpected status 404 Not Found: no such model"},
			{Message: "Internal error: model: claude-9", Names: []string{"APIError"}},
		},
		{Class: Permanent}: {{Status: 500, ShouldRetry: new(false)}},
	} {
		for _, err := range errs {
			if actual := Classify(&err, now); actual != expected {
				t.Errorf("Classify(%+v) = %+v; expected %+v", err, actual, expected)
			}
		}
	}
}

func TestClassify_StrayTextIsNotTransient(t *testing.T) {
	for _, err := range []hostError{
		{Message: "API Error: 400 max_tokens must be under 500, or the server is overloaded; retry in 5s"},
		{Message: `{"error":{"type":"invalid_request_error","message":"tool rate_limit_error: 429 is not a valid quota"}}`},
		{Status: 400, Names: []string{"api_error"}, RetryAfter: "5"},
		{Status: 422, Message: "Selected model is at capacity"},
		{Names: []string{"KeyError"}, Message: "'quota'"},
		{Names: []string{"APIError"}, Message: "messages.503.content: the function is overloaded"},
		{Message: "expected 500 rows, got 429"},
		{Message: "500 rows failed validation"},
	} {
		if actual := Classify(&err, now); actual.IsRetryable() || actual.RetryAfter != 0 {
			t.Errorf("Classify(%+v) = %+v; expected no retry", err, actual)
		}
	}
}

func TestClassify_ParsesReset(t *testing.T) {
	for _, test := range []struct {
		err      hostError
		expected time.Duration
	}{
		{hostError{RetryAfter: " 1.5 "}, 1500 * time.Millisecond},
		{hostError{RetryAfter: "9", RetryAfterMs: "250"}, 250 * time.Millisecond},
		{hostError{RetryAfter: "Fri, 08 Jan 2027 12:10:00 GMT"}, 10 * time.Minute},
		{hostError{RetryAfter: "1e300"}, maxDelay},
		{hostError{RetryAfter: "600", ShouldRetry: new(false)}, 10 * time.Minute},
		{hostError{Message: "Suggested retry after 600s."}, 10 * time.Minute},
		{hostError{Message: "Your quota will reset after 2h0m30s."}, 2*time.Hour + 30*time.Second},
		{hostError{Message: "quota exhausted, retry in 2 hours 10 minutes"}, 130 * time.Minute},
		{hostError{Message: "Please try again in 20ms."}, 20 * time.Millisecond},
		{hostError{Message: "try again in 1 day, 3 hours and 1 minute"}, 27*time.Hour + time.Minute},
		{hostError{Message: `check your plan and billing details "retryDelay": "37s"`}, 37 * time.Second},
		{hostError{Message: `"quotaId": "GenerateRequestsPerDayPerProject", "retryDelay": "37s"`}, 20 * time.Hour},
		{hostError{Message: "The limit resets at 2027-01-08T15:00:00+02:00."}, time.Hour},
		{hostError{Message: "Try again at 2:00 PM."}, 121 * time.Minute},
		{hostError{Message: "try again at Jan 9th, 2027 12:26 PM."}, 24*time.Hour + 27*time.Minute},
		{hostError{Message: "resets 2:02pm (UTC)"}, 123 * time.Minute},
		{hostError{Message: "resets 1am (UTC)"}, 13*time.Hour + time.Minute},
		{hostError{Message: "resets Jan 10, 12pm (UTC)"}, 48*time.Hour + time.Minute},
		{hostError{Message: "resets 11:55am (UTC)"}, 0},
	} {
		test.err.Status = 429
		actual := Classify(&test.err, now)
		if !actual.IsRetryable() || actual.RetryAfter != test.expected || (actual.Class == RateLimited) != (test.expected > 0) {
			t.Errorf("Classify(%+v) = %+v; expected a retry after %s", test.err, actual, test.expected)
		}
	}
}
