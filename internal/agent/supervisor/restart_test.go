package supervisor_test

import (
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

var innerProcessError = failWith(`{"code":-32603,"message":"Internal error: The Claude Agent process exited unexpectedly. Please start a new session."}`)

func startToolCall(a *scriptedAgent) (string, error) {
	a.sendToolCall("in_progress")
	return "", nil
}

func announceCodexRetry(a *scriptedAgent) (string, error) {
	a.sendUpdate(`{"sessionUpdate":"session_info_update","_meta":{"codex":{"error":` +
		`{"message":"Reconnecting... 1/5","willRetry":true,"codexErrorInfo":{"responseStreamDisconnected":{"httpStatusCode":429}}}}}}`)
	return "", nil
}

// claimAfter returns a behavior that claims completion after duration, unless it is cancelled.
func claimAfter(duration time.Duration) behavior {
	return func(a *scriptedAgent) (string, error) {
		if !a.sleepUnlessCancelled(duration) {
			return cancelledTurn, nil
		}
		return claimCompletion(a)
	}
}

func TestSilence_RestartsAgentAndRetriesRound(t *testing.T) {
	for name, test := range map[string]struct {
		hang     behavior
		expected time.Duration
	}{
		"from the start":     {hangUntilCancelled, 10 * time.Minute},
		"ignoring a cancel":  {hangUntilKilled, 10 * time.Minute},
		"after a tool call":  {runInOrder(makeProgress, hangUntilCancelled), 10 * time.Minute},
		"during a tool call": {runInOrder(startToolCall, hangUntilCancelled), time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t, "claude", test.hang, claimCompletion).runGoal().requireComplete().requirePrompts("1 new, 1 load").requirePromptTime(1, test.expected)
			testkit.RequireContains(t, s.prompts[1].text, "produced no output")
		})
	}
}

func TestSilence_IsNotReportedForActiveAgent(t *testing.T) {
	for name, wait := range map[string]behavior{
		"tool call":   runInOrder(startToolCall, claimAfter(55*time.Minute)),
		"codex retry": runInOrder(announceCodexRetry, claimAfter(55*time.Minute)),
		"gemini retry": func(a *scriptedAgent) (string, error) {
			a.sendUpdate(`{"sessionUpdate":"agent_thought_chunk","content":{"type":"text","text":"[Retry 1/10] Waiting"}}`)
			return claimAfter(55 * time.Minute)(a)
		},
		"slow stream": func(a *scriptedAgent) (string, error) {
			for range 4 {
				a.sleepUnlessCancelled(9 * time.Minute)
				a.sendText(".")
			}
			return claimAfter(time.Minute)(a)
		},
		"permission prompt": func(a *scriptedAgent) (string, error) {
			resume := a.conversation.SuspendSilenceTimeout()
			a.sleepUnlessCancelled(90 * time.Minute)
			resume()
			return claimAfter(9 * time.Minute)(a)
		},
	} {
		t.Run(name, func(t *testing.T) {
			newSimulation(t, "custom", wait).runGoal().requireComplete().requirePrompts("1 new")
		})
	}
}

func TestSilence_DuringRetryIsProviderError(t *testing.T) {
	s := newSimulation(t, "codex", runInOrder(announceCodexRetry, hangUntilCancelled), claimCompletion).runGoal()
	s.requireComplete().requirePrompts("1 new, 1").requirePromptTime(1, time.Hour)
}

func TestRestart_IsBoundedAndEndsInNewConversation(t *testing.T) {
	for code, failure := range map[string]behavior{
		supervisor.AgentCrashed: exitProcess, supervisor.AgentUnresponsive: hangUntilCancelled, driver.TurnFailed: innerProcessError,
	} {
		t.Run(code, func(t *testing.T) {
			newSimulation(t, "claude", failure).runGoal().requireBlocked(code, "restarted 3 times").requirePrompts("1 new, 1 load, 1 load, 1 new")
		})
	}
}

func TestRestart_CountIsResetBySuccessfulTurn(t *testing.T) {
	s := newSimulation(t, "claude", innerProcessError, exitProcess, makeProgress, exitProcess, innerProcessError, claimCompletion).runGoal()
	s.requireComplete().requirePrompts("1 new, 1 load, 1 load, 2, 2 load, 2 load")
}
