package supervisor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// workFor returns a behavior that makes progress for duration, which is under the timeout of a tool call.
func workFor(duration time.Duration) behavior {
	return func(a *scriptedAgent) (string, error) {
		a.sendToolCall("in_progress")
		a.sleepUnlessCancelled(duration)
		return makeProgress(a)
	}
}

func TestFallback_TakesOverUntilQuotaResets(t *testing.T) {
	s := newSimulation(t, "gemini", twoHourQuota, claimCompletion).addAgent("codex", workFor(50*time.Minute)).runGoal().requireComplete()
	s.requirePrompts("gemini 1 new, codex 1 new, codex 2, codex 3, gemini 4 new").requirePromptTime(1, 0)
	testkit.RequireContains(t, s.prompts[4].text, "outside this conversation")
	if s.goal.Usage.Tokens != 4000 {
		t.Errorf("the goal used %d tokens, expected both agents' 4000", s.goal.Usage.Tokens)
	}
}

func TestFallback_TakesOverOnlyInLongOutage(t *testing.T) {
	newSimulation(t, "claude", overloadedError, overloadedError, claimCompletion).addAgent("codex", claimCompletion).runGoal().
		requirePrompts("claude 1 new, claude 1, claude 1")
	newSimulation(t, "claude", overloadedError, overloadedError, overloadedError, overloadedError, claimCompletion).addAgent("codex", workFor(6*time.Minute)).runGoal().
		requirePrompts("claude 1 new, claude 1, claude 1, claude 1, codex 1 new, codex 2, claude 3 new")
}

func TestFallback_WaitsForEarliestReset(t *testing.T) {
	oneHourQuota := failWith(`{"code":429,"message":"Suggested retry after 3600s."}`)
	s := newSimulation(t, "gemini", twoHourQuota).addAgent("custom", oneHourQuota, claimCompletion).addAgent("claude", noCreditError).runGoal()
	s.requireComplete().requirePrompts("gemini 1 new, custom 1 new, claude 1 new, custom 1 new").requirePromptTime(3, time.Hour)
}

func TestFallback_BlocksWithEveryAgentsReason(t *testing.T) {
	s := newSimulation(t, "claude", noCreditError).addAgent("codex", failWith(`{"code":-32000,"message":"Authentication required"}`)).runGoal()
	s.requireBlocked(core.NeedsInput, "Credit balance is too low", "codex login").requirePrompts("claude 1 new, codex 1 new")
}

// Whatever the order of faults, a goal ends complete or blocked by a fault, with one agent at a time and a round only for each successful turn.
func TestRandomFaults_EndWithTrueOutcome(t *testing.T) {
	faults := []behavior{
		overloadedError, overflowError, endEmptyTurn, exitProcess, innerProcessError, hangUntilCancelled, hangUntilKilled,
		failWith(`{"code":429,"message":"Suggested retry after 300s."}`), failLikeCodex("stream disconnected before completion: closed"), noCreditError,
	}
	faultCodes := []string{driver.ProviderRejected, driver.TurnFailed, supervisor.AgentCrashed, supervisor.AgentUnresponsive}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var successCount core.Int
			chooseBehavior := func(a *scriptedAgent) (string, error) {
				if random.IntN(3) > 0 {
					return faults[random.IntN(len(faults))](a)
				}
				if successCount++; successCount == 4 {
					return claimCompletion(a)
				}
				return makeProgress(a)
			}
			s := newSimulation(t, "claude", chooseBehavior).addAgent("codex", chooseBehavior).runGoal()
			expectedRound := successCount
			if reason := s.goal.BlockedReason; s.goal.Phase != core.Complete {
				expectedRound++
				if reason == nil || !slices.Contains(faultCodes, reason.Code) {
					t.Errorf("the goal is %s with the reason %+v", s.goal.Phase, reason)
				}
			}
			if round := s.prompts[len(s.prompts)-1].round; round != expectedRound || s.goal.Usage.IdleRounds != 0 {
				t.Errorf("the last round was %d, expected %d; %d rounds were idle", round, expectedRound, s.goal.Usage.IdleRounds)
			}
		})
	}
}
