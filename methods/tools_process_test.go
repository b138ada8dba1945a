package methods_test

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

var (
	humanTurn      = M{"humanTurn": true}
	completeAction = M{"action": "complete"}
)

func TestCallTool_CannotResumePausedGoal(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	c.Create("s")
	c.StartRound("s")
	c.Mutate("s", "pause")
	testkit.RequireContains(t, c.UpdateGoal("s", M{"action": "resume"}, humanTurn).RequireFields("isError", true, "goal.phase", "paused").Text("text"), "/goal resume")
	c.UpdateGoal("s", M{"action": "blocked", "blocked_reason": "so that I may resume"}, humanTurn).RequireFields("isError", true)
	c.UpdateGoal("s", completeAction).RequireFields("isError", true)
	c.UpdateGoal("s", M{"action": "clear"}, humanTurn).RequireFields("isError", true, "seq", 3)
}

func TestCallTool_CannotSetLimits(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	create := func(arguments any, context ...M) testkit.Object {
		limits := M{"maxGoalRounds": 5, "budget": M{"tokens": 10}, "completion": "verified"}
		return c.Call("goals.callTool", testkit.Merge(M{"session": "s", "name": "create_goal", "arguments": arguments, "limits": limits}, context...))
	}
	for _, arguments := range []any{M{"objective": "x", "token_budget": 1e6}, M{"objective": "x", "max_goal_rounds": 9}, M{"objective": 7}, M{}, "x", nil} {
		create(arguments, humanTurn).RequireFields("isError", true, "seq", 0)
	}
	create(M{"objective": "x"}).RequireFields("isError", true)
	create(M{"objective": "x", "token_budget": 0, "note": "", "other": nil}, humanTurn).
		RequireFields("isError", false, "goal.maxGoalRounds", 5, "goal.budget.tokens", 10, "goal.completion", "verified", "goal.activation", "armed")
	c.UpdateGoal("s", M{"action": "edit", "objective": "y", "completion": "self"}, humanTurn).RequireFields("isError", true)
	c.UpdateGoal("s", M{"action": "edit", "objective": "y", "evidence": ""}, humanTurn).RequireFields("goal.objective", "y")
	c.History("s").RequireFields("events.0.actor", "model", "events.1.actor", "model")
}

func TestCallTool_InvalidUnicodeReturnsToolError(t *testing.T) {
	c := testkit.SpawnRaw(t, testkit.Command(testkit.NewDB(t)))
	c.Send([]byte(`{"jsonrpc":"2.0","id":1,"method":"goals.callTool","params":{"session":"s","name":"get_goal","arguments":{"a":"\ud800"}}}`))
	c.ReadReply().RequireFields("result.isError", true)
}

func TestCallTool_UnattendedModelFinishesOnlyCurrentRound(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	blocked := M{"action": "blocked", "blocked_reason": "No access"}
	c.Create("s")
	c.UpdateGoal("s", completeAction).RequireFields("isError", true)
	c.StartRound("s")
	c.UpdateGoal("s", M{"action": "pause"}).RequireFields("isError", true)
	c.UpdateGoal("s", M{"action": "edit", "objective": "Something easier"}).RequireFields("isError", true)
	c.UpdateGoal("s", blocked).RequireFields("isError", true)
	c.Mutate("s", "edit", M{"objective": "Changed under it"})
	c.UpdateGoal("s", completeAction).RequireFields("isError", true)
	c.StartRound("s")
	c.UpdateGoal("s", completeAction, M{"round": 1}).RequireFields("isError", true)
	c.StartRound("s")
	c.UpdateGoal("s", blocked, M{"round": 3}).RequireFields("isError", false, "goal.blockedReason.code", "model-reported")
	c.UpdateGoal("s", M{"action": "resume"}).RequireFields("isError", true)
	c.UpdateGoal("s", M{"action": "resume"}, humanTurn).RequireFields("goal.activation", "armed")
}

func TestCommand_RunsEachVerb(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	runCommand := func(line string, more ...M) testkit.Object {
		return c.Call("goals.command", testkit.Merge(M{"session": "s", "line": line}, more...))
	}
	testkit.RequireContains(t, runCommand(" ").RequireFields("isError", false).Text("text"), "no goal", "/goal <objective>")
	runCommand("pause").RequireFields("isError", true)
	runCommand("pause the \x1b[2Jdeploy", M{"limits": M{"maxGoalRounds": 2}}).RequireFields("goal.objective", "pause the \x1b[2Jdeploy", "goal.maxGoalRounds", 2)
	testkit.RequireContains(t, runCommand("").Text("text"), `\x1b[2J`, "/goal pause")
	runCommand("something else").RequireFields("isError", true, "seq", 1)
	runCommand("EDIT").RequireFields("isError", true)
	runCommand("Edit\nTwo\nlines").RequireFields("goal.objective", "Two\nlines", "goal.revision", 2)
	testkit.RequireContains(t, runCommand(" PAUSE\r\n").RequireFields("goal.phase", "paused").Text("text"), "/goal resume")
	runCommand("Resume").RequireFields("goal.activation", "armed")
	c.Mutate("s", "complete")
	runCommand("edit Next", M{"drive": false}).RequireFields("goal.revision", 1, "goal.activation", "disarmed")
	runCommand("clear").RequireFields("goal", nil)
	c.History("s").RequireFields("events.0.actor", "user")
}
