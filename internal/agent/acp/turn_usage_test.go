package acp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func TestMeter_NormalizesUsageOfEachAgent(t *testing.T) {
	for agent, result := range map[string]string{
		"codex": `"usage":{"inputTokens":800,"cachedReadTokens":1200,"outputTokens":100,"thoughtTokens":30,"totalTokens":2100}`,
		"claude": `"usage":{"inputTokens":1,"outputTokens":1},"_meta":{"quota":{"model_usage":[` +
			`{"token_count":{"inputTokens":100,"cachedWriteTokens":300,"cachedInputTokens":600,"outputTokens":50}},` +
			`{"token_count":{"inputTokens":400,"cachedInputTokens":600,"outputTokens":50}}]}}`,
		"gemini":     `"usage":{"inputTokens":2000,"cachedReadTokens":1200,"outputTokens":70,"thoughtTokens":30,"totalTokens":2070}`,
		"opencode":   `"usage":{"inputTokens":800,"cachedReadTokens":1200,"outputTokens":70,"thoughtTokens":30,"totalTokens":2100}`,
		"disjoint":   `"usage":{"inputTokens":700,"cachedWriteTokens":100,"cachedReadTokens":1200,"outputTokens":70,"thoughtTokens":30,"totalTokens":2100}`,
		"overlapped": `"usage":{"inputTokens":2000,"cachedReadTokens":1200,"outputTokens":100,"thoughtTokens":30,"totalTokens":2100}`,
	} {
		t.Run(agent, func(t *testing.T) {
			f := newFixture(t, 1, core.BudgetPatch{})
			fake := f.newFakeAgent(agent, acp.Options{}, func(*fakeAgent) (string, error) { return `{"stopReason":"end_turn",` + result + `}`, nil })
			got := f.runUntilBlocked("s", fake, core.RoundLimit).Usage
			if got.Tokens != 900 || got.Tokens-got.OutputTokens != 800 || got.CachedInputTokens != 1200 || got.OutputTokens != 100 {
				t.Fatalf("%+v", got)
			}
		})
	}
}

// runTurns runs one turn of a custom agent for each of steps, in a conversation that is new or loaded, and returns the goal's usage.
// A step is a cumulative cost such as $0.5, or the usage object of the result.
func (f *fixture) runTurns(isLoaded bool, steps ...string) core.Usage {
	fake := f.newFakeAgent("mine", acp.Options{}, func(fake *fakeAgent) (string, error) {
		step := steps[fake.promptCount-1]
		if dollars, isCost := strings.CutPrefix(step, "$"); isCost {
			fake.sendUpdate(`{"sessionUpdate":"usage_update","cost":{"amount":%s,"currency":"usd"}}`, dollars)
			return endTurn, nil
		}
		return `{"stopReason":"end_turn","usage":` + step + `}`, nil
	})
	if isLoaded {
		fake.conversation.RestoreBaseline("s")
	}
	for range steps {
		fake.runSingleTurn(f)
	}
	return f.getGoal("s").Usage
}

func TestCostCounter_ChargesEachIncreaseOnce(t *testing.T) {
	for name, test := range map[string]struct {
		first, afterLoad string
		expected         core.Int
	}{
		"a dip":                        {"$1 $2 $1.9 $2.5", "", 2_500_000},
		"a load that continues":        {"$1 $2", "$2.25 $3", 3_000_000},
		"a load that restarts":         {"$1 $2", "$0.25 $1", 3_000_000},
		"a dip after a load":           {"$1 $2", "$2.5 $2.25 $3", 3_000_000},
		"amounts that are not numbers": {`$1 $"9" $-5 $null $1.5`, "", 1_500_000},
	} {
		f := newFixture(t, 9, core.BudgetPatch{})
		f.runTurns(false, strings.Fields(test.first)...)
		if actual := f.runTurns(true, strings.Fields(test.afterLoad)...).CostMicros; actual != test.expected {
			t.Errorf("%s: %d micros, expected %d", name, actual, test.expected)
		}
	}
}

func TestCostCounter_ExcludesCostFromBeforeFirstPrompt(t *testing.T) {
	f := newFixture(t, 1, core.BudgetPatch{})
	fake := f.newFakeAgent("claude", acp.Options{}, func(fake *fakeAgent) (string, error) {
		fake.sendCost(5.25)
		return endTurn, nil
	})
	fake.sendCost(5)
	if actual := f.runUntilBlocked("s", fake, core.RoundLimit).Usage.CostMicros; actual != 250_000 {
		t.Fatal(actual)
	}
}

func TestCostCounter_PricesTokensOfLoadedConversationWithoutBaseline(t *testing.T) {
	f := newFixture(t, 1, core.BudgetPatch{})
	fake := f.newFakeAgent("claude", acp.Options{}, func(fake *fakeAgent) (string, error) {
		fake.sendCost(99)
		return `{"stopReason":"end_turn","_meta":{"quota":{"model_usage":[` +
			`{"model":"claude-sonnet-4-5[1m]","token_count":{"inputTokens":1000,"outputTokens":100}}]}}}`, nil
	})
	fake.conversation.RestoreBaseline("s")
	if actual := f.runUntilBlocked("s", fake, core.RoundLimit).Usage.CostMicros; actual != 4500 {
		t.Fatal(actual)
	}
}

func TestCostCounter_DoesNotAddAnotherCurrency(t *testing.T) {
	f := newFixture(t, 5, core.BudgetPatch{CostMicros: new(core.Int(5_000_000))})
	var notices []string
	fake := f.newFakeAgent("mine", acp.Options{OnNotice: func(text string) { notices = append(notices, text) }}, func(fake *fakeAgent) (string, error) {
		fake.sendUpdate(`{"sessionUpdate":"usage_update","cost":{"amount":150,"currency":"JPY"}}`)
		fake.sendUpdate(`{"sessionUpdate":"usage_update","cost":{"amount":300,"currency":"JPY"}}`)
		return endTurn, nil
	})
	if cost := f.runUntilBlocked("s", fake, core.Unmetered).Usage.CostMicros; cost != 0 || len(notices) != 1 || !strings.Contains(notices[0], "JPY") {
		t.Fatalf("%d micros, and the notices %q", cost, notices)
	}
}

func TestTokenCounter_DistinguishesCumulativeFromPerTurnCounts(t *testing.T) {
	toSteps := func(totals []int) (steps []string) {
		for _, total := range totals {
			steps = append(steps, fmt.Sprintf(`{"inputTokens":%d,"outputTokens":%d}`, total*9/10, total/10))
		}
		return steps
	}
	for name, test := range map[string]struct {
		first, afterLoad []int
		expected         core.Int
	}{
		"cumulative":                    {[]int{1000, 2000, 3000, 4000}, nil, 4000},
		"cumulative with a dip":         {[]int{1000, 2000, 3000, 2900, 4000}, nil, 4000},
		"cumulative across a load":      {[]int{1000, 2000}, []int{3000, 4000}, 4000},
		"cumulative, restarted by load": {[]int{1000, 2000}, []int{500, 2000}, 4000},
		"per turn and constant":         {[]int{1000, 1000, 1000}, []int{1000}, 4000},
		"per turn, rising at first":     {[]int{1000, 2000, 500}, []int{3000}, 6500},
		"per turn, rising for long":     {[]int{1000, 2000, 3000, 500, 600}, nil, 7100},
	} {
		f := newFixture(t, 9, core.BudgetPatch{})
		f.runTurns(false, toSteps(test.first)...)
		if actual := f.runTurns(true, toSteps(test.afterLoad)...).Tokens; actual != test.expected {
			t.Errorf("%s: %d tokens, expected %d", name, actual, test.expected)
		}
	}
}

func TestTurnUsage_ChargesTotalThatIsNotItemized(t *testing.T) {
	for _, usage := range []string{`{"totalTokens":700}`, `{"totalTokens":700,"inputTokens":"many","outputTokens":5}`, `{"totalTokens":700,"inputTokens":0,"outputTokens":0}`} {
		if actual := newFixture(t, 1, core.BudgetPatch{}).runTurns(false, usage).Tokens; actual != 700 {
			t.Errorf("%s: %d tokens", usage, actual)
		}
	}
}

func TestTurnUsage_BlocksTokenBudgetIfUnreadable(t *testing.T) {
	for _, usage := range []string{`{}`, `"lots"`, `[1]`, `{"prompt_tokens":5}`, `{"inputTokens":-5,"outputTokens":1}`, `{"inputTokens":"5","outputTokens":null}`} {
		f := newFixture(t, 5, core.BudgetPatch{Tokens: new(core.Int(1000))})
		fake := f.newFakeAgent("mine", acp.Options{}, func(*fakeAgent) (string, error) { return `{"stopReason":"end_turn","usage":` + usage + `}`, nil })
		f.runUntilBlocked("s", fake, core.Unmetered)
	}
}

func TestTurn_ContinuesWithCacheHitsUntilBudgetIsExhausted(t *testing.T) {
	f := newFixture(t, 5, core.BudgetPatch{Tokens: new(core.Int(10_000))})
	spent := 0
	fake := f.newFakeAgent("codex", acp.Options{}, func(fake *fakeAgent) (string, error) {
		// This is the minimum number of calls that may exhaust the remaining budget. A meter that needs more would hang the test.
		calls := max(3, (10_000-spent+999)/1000)
		fake.sendModelCalls(calls, 1000)
		<-fake.cancels
		spent += 200 * calls
		return fmt.Sprintf(`{"stopReason":"cancelled","usage":{"inputTokens":%d,"cachedReadTokens":%d}}`, 200*calls, 800*calls), nil
	})
	goal := f.runUntilBlocked("s", fake, core.TokenBudget)
	if goal.RoundsStarted != 1 || int(goal.Usage.Tokens) != spent || spent >= 10_600 {
		t.Fatalf("%d rounds, %d tokens stored, %d spent", goal.RoundsStarted, goal.Usage.Tokens, spent)
	}
}

func TestTurn_DoesNotContinueIfCustomAgentReportsNoCost(t *testing.T) {
	f := newFixture(t, 5, core.BudgetPatch{CostMicros: new(core.Int(1000))})
	fake := f.newFakeAgent("mine", acp.Options{}, func(fake *fakeAgent) (string, error) {
		fake.sendModelCalls(3, 1000)
		<-fake.cancels
		return `{"stopReason":"cancelled","usage":{"inputTokens":3000}}`, nil
	})
	f.runUntilBlocked("s", fake, core.Unmetered)
	if fake.promptCount != 1 {
		t.Fatal(fake.promptCount)
	}
}

func TestTurn_BlocksGoalOnUnenforceableBudgetMidTurn(t *testing.T) {
	f := newFixture(t, 5, core.BudgetPatch{})
	fake := f.newFakeAgent("opencode", acp.Options{}, func(fake *fakeAgent) (string, error) {
		budget := core.NewInput(core.BudgetPatch{Tokens: new(core.Int(1e9))})
		f.mutateGoal("s", &schema.MutateParams{Operation: core.Edit, GoalLimits: schema.GoalLimits{Budget: budget}})
		fake.sendUpdate(`{"sessionUpdate":"usage_update","used":1}`)
		<-fake.cancels
		return `{"stopReason":"cancelled"}`, nil
	})
	testkit.RequireContains(t, f.runUntilBlocked("s", fake, core.Unmetered).BlockedReason.Message, "It supports --cost and --time")

	f.mutateGoal("s", &schema.MutateParams{Operation: core.Resume})
	f.runUntilBlocked("s", fake, core.Unmetered)
	if fake.promptCount != 1 {
		t.Fatal("the agent was prompted under a budget that cannot be enforced")
	}
}
