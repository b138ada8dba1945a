//go:build unix

package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRounds_SpendSumsToUsage(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		id := c.Create("s").Text("goal.id")
		call := func(method string, params M) { c.Call(method, testkit.Merge(M{"session": "s"}, params)) }
		call("goals.charge", M{"tokens": 1})
		c.StartRound("s", M{"willEnd": true})
		for tokens := 1; tokens <= 5; tokens++ {
			c.ReportRound("s", 1, M{"tokens": 100 * tokens})
			call("goals.charge", M{"tokens": 10})
		}
		call("goals.endRound", M{"goalId": id, "round": 1, "outcome": "done", "summary": "发布\U000e0041", "progressed": true})
		call("goals.charge", M{"goalId": id, "round": 1, "tokens": 20, "source": "verifier"})
		call("goals.charge", M{"tokens": 3, "source": "chat"})
		c.StartRound("s", M{"willEnd": true})
		call("goals.endRound", M{"goalId": id, "round": 2, "outcome": "failed", "reason": "HTTP 401"})
		c.StartRound("s")
		c.StartRound("s")
		c.ReportRound("s", 3, M{"tokens": 7000})

		testkit.Parse(t, testkit.Run(db, "rounds", "--json").Stdout).RequireFields("goal.usage.tokens", 7574, "rounds.#", 4,
			"rounds.0.spend.tokens", 570, "rounds.0.verifier.tokens", 20, "rounds.1.outcome", "failed", "rounds.2.outcome", "over",
			"rounds.2.spend.tokens", 7000, "rounds.3.outcome", "open", "between.0.spend.tokens", 1, "between.1.afterRound", 1)
		testkit.Run(db, "rounds").RequireExit(t, 0, " 550 ", `发布\U000e0041`, "(verifier)", "(chat)", "(between rounds)", "HTTP 401", "7,000  ██████", "7,574")
		testkit.Run(db, "history").RequireExit(t, 0, "reported round 1: 500 tokens (5 reports); charged 50 tokens in round 1 (5 charges)\n")
		testkit.Parse(t, testkit.Run(db, "history", "--json").Stdout).RequireFields("events.#", 21)

		call("goals.reportDriver", M{"driver": M{"state": "working", "since": 1}})
		testkit.Run(db, "rounds").RequireExit(t, 0, "running")
		testkit.Run(db, "block", "s", "Which region?", "--code", "needs-input").RequireExit(t, 0)
		testkit.Run(db, "rounds").RequireExit(t, 0, "asked: Which region?")
		testkit.Run(db, "complete", "s").RequireExit(t, 0)
		testkit.Run(db, "reopen", "s", "--tokens", "2k").RequireExit(t, 0, "Reopened.", "2,000")
		testkit.Run(db, "reopen", "s").RequireExit(t, 1, "only a complete one")
		testkit.Run(db, "rounds").RequireExit(t, 0, "No round has started.")
	})
}

func TestRounds_ReadsFormat1Log(t *testing.T) {
	db := testkit.WriteFile(t, string(testkit.Must(os.ReadFile("../../tests/testdata/format-1.db"))))
	roundCount := 0
	for _, session := range testkit.Spawn(t, db).ListAll(M{}) {
		result := testkit.Parse(t, testkit.Run(db, "rounds", session, "--json").RequireExit(t, 0).Stdout)
		result.RequireFields("rounds.#", result.Number("goal.roundsStarted"))
		roundCount += result.Number("goal.roundsStarted")
	}
	if roundCount == 0 {
		t.Error("no session had a round")
	}
}

func TestWait_RetriesMissingDatabase(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	wait := p.startShell("goal-sidecar wait 2>&1", "no goal can be read yet")
	p.runShell(runCommandLine).RequireExit(t, 0)
	waitForOutput(t, wait, "s: complete after 1 round")
	testkit.RequireNoError(t, wait.Wait())
}

func TestWait_ReportsStopReason(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		c.Create("s")
		testkit.Run(db, "wait", "other", "--patience", "0s").RequireExit(t, 1, "no goal was created")
		testkit.Run(db, "wait", "--patience", "0s", "--json").RequireExit(t, 1, `"reason":"no-driver"`)
		testkit.Run(db, "block", "s", "Which\nregion?", "--code", "needs-input").RequireExit(t, 0)
		testkit.Run(db, "wait").RequireExit(t, 1, "s: asking: Which region?\n")
		testkit.Run(db, "resume", "s").RequireExit(t, 0)
		c.Mutate("s", "pause")
		testkit.Run(db, "wait").RequireExit(t, 1, "s: paused")
		c.Mutate("s", "clear")
		testkit.Run(db, "wait", "s").RequireExit(t, 1, "s: cleared")
		testkit.ExecWithoutTriggers(t, db, "UPDATE events SET data = '{}' WHERE seq = 2")
		testkit.Run(db, "wait", "s", "--json").RequireExit(t, 1, `"reason":"damaged"`)
	})
}

func TestMutationCommands_DescribeDriver(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s", M{"budget": M{"tokens": 100}})
	c.Mutate("s", "pause")
	testkit.Run(db, "resume", "s").RequireExit(t, 0, "No loop is running", "goal-sidecar run s --db")
	c.Call("goals.reportDriver", M{"session": "s", "driver": M{"state": "idle", "since": 1, "pid": 7, "host": "far"}})
	c.Mutate("s", "pause")
	testkit.Run(db, "resume", "s").RequireExit(t, 0, "process 7 on far, goes on")
	testkit.Run(db, "tell", "s", "Use staging").RequireExit(t, 0, "process 7 on far, goes on")
	testkit.Run(db, "create", "other", "Ship it").RequireExit(t, 0, "No loop is running", "goal-sidecar run other --db")
	c.Call("goals.reportDriver", M{"session": "served", "driver": M{"state": "idle", "since": 1, "pid": 7, "host": "far"}})
	testkit.Run(db, "create", "served", "Ship it").RequireExit(t, 0, "7 on far")
	c.Call("goals.charge", M{"session": "s", "tokens": 150})
	c.Mutate("s", "pause")
	testkit.Run(db, "resume", "s").RequireExit(t, 1, "goal-sidecar edit s", "--tokens 200", "GOAL_INVALID_TRANSITION")
}

func TestSessionArgument_OmittedOrMisspelled(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		c.Create("billing")
		testkit.Run(db, "history").RequireExit(t, 0, "created")
		c.Create("docs")
		for _, command := range []string{"show", "history", "rounds", "wait"} {
			testkit.Run(db, command).RequireExit(t, 2, `"docs" or "billing"`)
		}
		const suggestion = `did you mean "billing"?`
		for line := range strings.SplitSeq("pause biling,tell biling x,reopen biling,delete biling --yes,repair biling,export biling,wait biling --patience 0s", ",") {
			testkit.Run(db, strings.Fields(line)...).RequireExit(t, 1, suggestion)
		}
		testkit.Parse(t, testkit.Run(db, "pause", "biling", "--json").Stdout).RequireFields("error.code", "GOAL_NOT_FOUND")
		testkit.Parse(t, testkit.Run(db, "rounds", "biling", "--json").RequireExit(t, 0, suggestion).Stdout).RequireFields("goal", nil)
	})
}

func TestWait_DetectsCrashedDriver(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(hangingRound)
	run := p.startShell(runCommandLine, "Thinking")
	p.runShell("goal-sidecar rounds").RequireExit(t, 0, "running")
	// With a zero timeout, only the live driver keeps wait from returning.
	p.runShell("timeout 1 goal-sidecar wait --patience 0s").RequireExit(t, 124)
	run.Kill()
	p.runShell("goal-sidecar wait --patience 0s").RequireExit(t, 1, "no one driving")
	p.runShell("goal-sidecar rounds").RequireExit(t, 0, "open")
}
