package acp_test

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// sendCommands sends a finished tool call for each letter, with the letter as its command.
func (fake *fakeAgent) sendCommands(letters string) {
	for i, letter := range letters {
		fake.sendUpdate(`{"sessionUpdate":"tool_call","toolCallId":"%d","title":"run %c","rawInput":{"command":"%[2]c"}}`, i, letter)
		fake.sendUpdate(`{"sessionUpdate":"tool_call_update","toolCallId":"%d","status":"failed","rawOutput":"FAIL in %[1]d ms"}`, i)
	}
}

func TestRepetition_CancelsTurnThatRepeatsToolCalls(t *testing.T) {
	for letters, expectedRounds := range map[string]core.Int{"aaaaa": 3, "ababababa": 3, "xyzaaaaa": 4} {
		f := newFixture(t, 9, core.BudgetPatch{})
		fake := f.newFakeAgent("mine", acp.Options{}, func(fake *fakeAgent) (string, error) {
			fake.sendCommands(letters)
			<-fake.cancels
			return `{"stopReason":"cancelled"}`, nil
		})
		if rounds := f.runUntilBlocked("s", fake, core.NoProgress).RoundsStarted; rounds != expectedRounds || fake.promptCount != int(expectedRounds) {
			t.Errorf("%s took %d rounds and %d prompts", letters, rounds, fake.promptCount)
		}
		testkit.RequireContains(t, fake.runSingleTurn(f).Summary, "cut off", "run a")
	}
}

func TestRepetition_AllowsRepeatsBetweenNewCalls(t *testing.T) {
	f := newFixture(t, 9, core.BudgetPatch{})
	fake := f.newFakeAgent("mine", acp.Options{}, func(fake *fakeAgent) (string, error) {
		fake.sendCommands("ttttatttbtctdtetftabcdef")
		// An agent may report only the kind of a call.
		for i := range 9 {
			fake.sendUpdate(`{"sessionUpdate":"tool_call","toolCallId":"read-%d","kind":"read","status":"completed"}`, i)
		}
		return endTurn, nil
	})
	if reply := fake.runSingleTurn(f); reply.Summary != "" || reply.Progressed != nil {
		t.Fatalf("%+v", reply)
	}
}
