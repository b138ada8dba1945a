package methods_test

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestCreate_RejectsHostBudgetOfZero(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	for key, flag := range map[string]string{"tokens": "--tokens 5", "costMicros": "--cost 5", "elapsedMs": "--time 5m"} {
		noCredit := M{"budget": M{key: 0}}
		c.RequireRejected("GOAL_INVALID_BUDGET", "goals.mutate", testkit.CreateParams("s", noCredit))
		for _, line := range []string{"Ship it", flag + " Ship it"} {
			rejected := c.Call("goals.command", M{"session": "s", "line": line, "limits": noCredit}).RequireFields("isError", true, "goal", nil)
			testkit.RequireContains(t, rejected.Text("text"), key)
		}
		c.Call("goals.callTool", M{"session": "s", "name": "create_goal", "arguments": M{"objective": "Ship it"}, "humanTurn": true, "limits": noCredit}).
			RequireFields("isError", true, "goal", nil)
		c.Call("goals.command", M{"session": "s", "line": "", "limits": noCredit}).RequireFields("isError", false)
	}
	c.Create("s", M{"budget": M{"idleRounds": 0}}).RequireFields("goal.budget.idleRounds", nil, "goal.budget.costMicros", nil)
	c.Call("goals.command", M{"session": "other", "line": "--cost 0 Ship it"}).RequireFields("isError", false, "goal.budget.costMicros", nil)
}

func TestEdit_AcceptsBudgetOfView(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	budget := c.Create("s", M{"budget": M{"costMicros": 5, "defaultCost": true, "fallbackTokens": 9}}).At("goal.budget")
	c.Mutate("s", "edit", M{"budget": budget}).RequireFields("goal.budget.defaultCost", true, "goal.budget.fallbackTokens", 9)
}
