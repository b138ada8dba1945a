package supervisor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// Each name starts with the agent that behaves so.
func getAgentName(testName string) string { return strings.Fields(testName)[0] }

var (
	overloadedError = failWith(`{"code":-32603,"message":"Internal error: Repeated 529 Overloaded errors","data":{"errorKind":"server_error"}}`)
	overflowError   = failWith(`{"code":-32603,"message":"Internal error: Prompt is too long"}`)
	noCreditError   = failWith(`{"code":-32603,"message":"Internal error: Credit balance is too low","data":{"errorKind":"billing_error"}}`)
	twoHourQuota    = failWith(`{"code":429,"message":"You have exhausted your capacity on this model. Your quota will reset after 2h0m0s."}`)
)

func TestTransientError_IsRetriedInSameRound(t *testing.T) {
	for name, failure := range map[string]behavior{
		"codex at capacity":       failLikeCodex("Selected model is at capacity. Please try a different model.\n\n"),
		"codex 429":               failLikeCodex("exceeded retry limit, last status: 429 Too Many Requests"),
		"codex after model text":  failLikeCodex("The credit balance is too low in this fixture.", "stream disconnected before completion: stream closed"),
		"claude 529":              overloadedError,
		"gemini 503":              failWith(`{"code":503,"message":"The model is overloaded. Please try again later."}`),
		"opencode 529":            failWith(`{"code":-32603,"message":"Internal error: Overloaded","data":{"errorName":"APIError"}}`),
		"custom overloaded code":  failWith(`{"code":-32004,"message":"Busy"}`),
		"custom empty turn":       endEmptyTurn,
		"custom zero usage":       replyWith(`{"stopReason":"end_turn","usage":{"inputTokens":0,"outputTokens":0,"totalTokens":0}}`, "\n"),
		"custom error as text":    replyWith(unbilledTurn, `API Error: 529 {"type":"error","error":{"type":"overloaded_error"}}`),
		"custom status as text":   replyWith(unbilledTurn, "503 Service Unavailable"),
		"custom labelled as text": replyWith(unbilledTurn, "Error: 503 upstream is down"),
	} {
		t.Run(name, func(t *testing.T) {
			newSimulation(t, getAgentName(name), failure, failure, failure, failure, claimCompletion).runGoal().requireComplete().requirePrompts("1 new, 1, 1, 1, 1")
		})
	}
}

func TestTransientError_BlocksWithProviderMessageWhenRetriesEnd(t *testing.T) {
	s := newSimulation(t, "codex", failLikeCodex("We're currently experiencing high demand.")).runGoal()
	s.requireBlocked(driver.ProviderUnavailable, "experiencing high demand")
	if s.goal.Usage.IdleRounds != 0 || s.prompts[len(s.prompts)-1].round != 1 {
		t.Errorf("the failed turns used %d idle rounds and %d rounds", s.goal.Usage.IdleRounds, s.prompts[len(s.prompts)-1].round)
	}
}

func TestModelReply_AboutErrorIsNotFailure(t *testing.T) {
	for name, reply := range map[string]behavior{
		"claude billed error text":  replyWith(billedTurn, "API Error: 429 Too Many Requests"),
		"codex billed quota text":   replyWith(billedTurn, "You've hit your usage limit. Try again at 2:00 PM."),
		"claude billed empty reply": replyWith(billedTurn),
		"custom sentence":           replyWith(unbilledTurn, "The server said API Error: 429 rate limit exceeded, so the quota resets in 2 hours."),
		"custom streamed reply":     replyWith(unbilledTurn, "API Error: 429", " is what the test expects."),
		"custom unknown error":      replyWith(unbilledTurn, "Error: 3 tests fail, and 500 pass."),
		"custom after a tool call":  runInOrder(makeProgress, replyWith(unbilledTurn, "API Error: 500 Internal server error")),
		"claude truncated reply":    replyWith(`{"stopReason":"max_tokens"}`, "A long"),
		"custom unreported note": func(a *scriptedAgent) (string, error) {
			a.updateGoal("progress", "note")
			return unbilledTurn, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			newSimulation(t, getAgentName(name), reply, claimCompletion).runGoal().requireComplete().requirePrompts("1 new, 2")
		})
	}
}

func TestQuota_IsWaitedOut(t *testing.T) {
	formatResetTime := func() string { return time.Now().Add(2 * time.Hour).Format(time.RFC3339) }
	for name, failure := range map[string]behavior{
		"gemini duration": twoHourQuota,
		"custom words":    failWith(`{"code":-32603,"message":"Internal error: quota exhausted, retry in 1 hour 60 minutes"}`),
		"codex time of day": func(a *scriptedAgent) (string, error) {
			return failWith(`{"code":-32003,"message":"You've hit your usage limit. Try again at ` + time.Now().Add(2*time.Hour).Format("3:04 PM") + `."}`)(a)
		},
		"claude data": func(a *scriptedAgent) (string, error) {
			return failWith(`{"code":-32003,"message":"Quota exceeded","data":{"errorKind":"rate_limit","resetsAt":"` + formatResetTime() + `"}}`)(a)
		},
		"claude quota status": func(a *scriptedAgent) (string, error) {
			a.quota = fmt.Sprintf(`{"pools":[{"poolId":"plan","meters":[{"status":"exceeded","resetsAt":%q},{"status":"ok","resetsAt":"2100-01-01T00:00:00Z"}]}]}`, formatResetTime())
			return failWith(`{"code":-32603,"message":"Internal error: You've hit your limit","data":{"errorKind":"rate_limit"}}`)(a)
		},
	} {
		t.Run(name, func(t *testing.T) {
			newSimulation(t, getAgentName(name), failure, claimCompletion).runGoal().requireComplete().requirePrompts("1 new, 1").requirePromptTime(1, 2*time.Hour)
		})
	}
}

func TestPermanentError_BlocksAtOnceWithHint(t *testing.T) {
	for name, test := range map[string]struct {
		failure             behavior
		code, message, hint string
	}{
		"codex no credit":  {failWith(`{"code":-32003,"message":"Quota exceeded. Check your plan and billing details."}`), driver.ProviderRejected, "Quota exceeded", "Add credit"},
		"claude no credit": {noCreditError, driver.ProviderRejected, "Credit balance is too low", "Add credit"},
		"opencode no credit": {
			failWith(`{"code":-32603,"message":"Internal error: Your credit balance is too low to access the Anthropic API.","data":{"errorName":"APIError"}}`),
			driver.ProviderRejected, "credit balance is too low", "Add credit",
		},
		"codex unknown model":  {failLikeCodex("unexpected status 404 Not Found: The model `gpt-9` does not exist"), driver.ProviderRejected, "gpt-9", "Choose a model"},
		"gemini unknown model": {failWith(`{"code":500,"message":"models/gemini-9 is not found for API version v1beta"}`), driver.ProviderRejected, "gemini-9", "Choose a model"},
		"claude 400": {
			failWith(`{"code":-32603,"message":"Internal error: API Error: 400 tools.503.name is invalid","data":{"errorKind":"unknown"}}`),
			driver.ProviderRejected, "tools.503.name", "rejects the request",
		},
		"custom 400 as text": {replyWith(unbilledTurn, "API Error: 400 bad tool schema"), driver.ProviderRejected, "bad tool schema", "rejects the request"},
		"claude bad key": {
			runInOrder(replyWith("", "Invalid API key · Fix external API key"), failWith(`{"code":-32000,"message":"Authentication required"}`)),
			core.NeedsInput, "Invalid API key", "auth login",
		},
	} {
		t.Run(name, func(t *testing.T) {
			newSimulation(t, getAgentName(name), test.failure).runGoal().requireBlocked(test.code, test.message, test.hint).requirePrompts("1 new")
		})
	}
}

func TestPermanentError_KeepsConversationIfAccountIsCause(t *testing.T) {
	newSimulation(t, "claude", makeProgress, noCreditError).runGoal().requireBlocked(driver.ProviderRejected).requirePrompts("1 new, 2")
}

func TestUnusableHistory_StartsNewConversationFromNotes(t *testing.T) {
	storeNote := func(a *scriptedAgent) (string, error) {
		a.updateGoal("progress", "note")
		return billedTurn, nil
	}
	for name, failure := range map[string]behavior{
		"claude overflow":        overflowError,
		"codex overflow":         failLikeCodex("Codex ran out of room in the model's context window."),
		"gemini predicted":       replyWith(`{"stopReason":"max_tokens"}`),
		"opencode overflow":      failWith(`{"code":-32603,"message":"Internal error: Too large","data":{"errorName":"ContextOverflowError"}}`),
		"claude corrupt history": failWith(`{"code":-32603,"message":"Internal error: API Error: 400 tool_use ids were found without tool_result blocks"}`),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t, getAgentName(name), storeNote, failure, claimCompletion).runGoal().requireComplete().requirePrompts("1 new, 2, 2 new")
			testkit.RequireContains(t, s.prompts[2].text, "Ship it", `Round 1, progress: "Done."`, "outside this conversation")
		})
	}
}

func TestUnusableHistory_BlocksIfNewConversationFailsToo(t *testing.T) {
	invalidRequest := failWith(`{"code":400,"message":"Invalid function name."}`)
	newSimulation(t, "gemini", makeProgress, invalidRequest).runGoal().requireBlocked(driver.ProviderRejected, "Invalid function name").requirePrompts("1 new, 2, 2 new")
	newSimulation(t, "claude", makeProgress, overflowError).runGoal().requireBlocked(driver.ProviderRejected, "larger context window").requirePrompts("1 new, 2, 2 new")
	newSimulation(t, "claude", runInOrder(makeProgress, overflowError)).runGoal().requireBlocked(driver.ProviderRejected).requirePrompts("1 new, 1 new, 1 new, 1 new")
}

func TestClaim_IsVerifiedAfterAnyFailure(t *testing.T) {
	for name, failure := range map[string]behavior{"silence": hangUntilKilled, "no credit": noCreditError, "quota": twoHourQuota, "crash": exitProcess} {
		t.Run(name, func(t *testing.T) {
			newSimulation(t, "claude", runInOrder(claimCompletion, failure)).runGoal().requireComplete().requirePrompts("1 new")
		})
	}
}

func TestFreshContext_StartsEachRoundButNoRetryInNewConversation(t *testing.T) {
	s := newSimulation(t, "claude", makeProgress, overloadedError, makeProgress, claimCompletion)
	s.freshContext = true
	s.runGoal().requireComplete().requirePrompts("1 new, 2 new, 2, 3 new")
}
