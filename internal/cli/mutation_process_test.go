//go:build unix

package cli_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestMutationCommands_ChangeRunningGoal(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		harness := testkit.Spawn(t, db)
		testkit.Run(db, "create", "s", "Ship it", "--max-rounds", "9", "--tokens", "5000", "--time", "90m", "--completion", "Verified").
			RequireExit(t, 0, "type /goal resume in its harness", "0 of 5,000", "1h30m")
		harness.StartRound("s").RequireFields("reason", "disarmed")
		harness.Mutate("s", "resume")
		harness.ReportRound("s", harness.StartRound("s").Number("round"), M{"tokens": 1234, "costMicros": 1_250_000})
		for _, args := range [][]string{{"show", "s"}, {"list"}, {"edit", "s", "Ship more"}} {
			for _, out := range []testkit.CommandResult{testkit.Run(db, args...), testkit.Run(db, append(args, "--json")...)} {
				out.RequireExit(t, 0, "active")
				if strings.Contains(out.Stdout, "armed") || strings.Contains(out.Stdout, "\x1b") {
					t.Error(out.Stdout)
				}
			}
		}
		testkit.Run(db, "pause", "s", "--revision", "1", "--json").RequireExit(t, 1, `"code":"GOAL_STALE_REVISION"`)
		testkit.Run(db, "pause", "s", "--goal-id", "goal-other").RequireExit(t, 1, "GOAL_STALE_REVISION")
		testkit.Run(db, "pause", "s", "--revision", "4", "--note", "Lunch").RequireExit(t, 0, "paused")
		harness.StartRound("s").RequireFields("reason", "paused")
		testkit.Run(db, "resume", "s").RequireExit(t, 0, "unless your harness starts the rounds itself")
		harness.StartRound("s").RequireFields("round", 2)
		testkit.Run(db, "block", "s", "No key", "--code", "no-key").RequireExit(t, 0, "no-key: No key")
		testkit.Run(db, "pause", "s").RequireExit(t, 1, "cannot pause")
		testkit.Run(db, "fork", "s", "copy", "--through-seq", "3").RequireExit(t, 0, "3 events")
		testkit.Run(db, "complete", "s").RequireExit(t, 0)
		testkit.Run(db, "clear", "s").RequireExit(t, 0)
		testkit.Run(db, "show", "s").RequireExit(t, 0, "no goal")
		testkit.Run(db, "history", "s").RequireExit(t, 0, "user   created: Ship it", "host   reported round 1: 1,234 tokens, cost 1.25", "note: Lunch", "user   cleared")
		history := testkit.Run(db, "history", "s", "--json", "--after", "2", "--limit", "3").Stdout
		testkit.ParseAs(t, "HistoryResult", history).RequireFields("events.#", 3, "events.0.seq", 3, "next", 5)
		blocked := testkit.Run(db, "list", "--json", "--phase", "blocked").Stdout
		testkit.ParseAs(t, "ListResult", blocked).RequireFields("sessions.#", 0)
		testkit.RunWithInput("", "__complete", "show", "--db", db, "co").RequireExit(t, 0, "copy\n")
		testkit.Run(db, "completion", "bash").RequireExit(t, 0, "goal-sidecar")
	})
}

func TestCreate_ReadsObjectiveFromFileOrStdin(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	for i, text := range []string{"é\nb\n", "\ufeffé\r\nb\r\n\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00"} {
		testkit.Run(db, "create", fmt.Sprint("file", i), "--file", testkit.WriteFile(t, text)).RequireExit(t, 0)
		testkit.RunWithInput(text, "create", fmt.Sprint("piped", i), "--db", db).RequireExit(t, 0)
		c.Get(fmt.Sprint("file", i)).RequireFields("goal.objective", "é\nb")
		c.Get(fmt.Sprint("piped", i)).RequireFields("goal.objective", "é\nb")
	}
	testkit.Run(db, "create", "s", "--file", testkit.WriteFile(t, "caf\xe9")).RequireExit(t, 1, "not UTF-8")
	testkit.Run(db, "create", "s", "caf\xe9").RequireExit(t, 2, "UTF-8")
}

func TestWatch_PrintsChanges(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s")
	watch := testkit.Start(t, testkit.Command(db, "watch", "s", "--json"))
	testkit.RequireNoError(t, watch.SetReadDeadline(time.Now().Add(testkit.Timeout)))
	nextLine := func(typeName string) testkit.Object {
		t.Helper()
		line, err := watch.Receive()
		testkit.RequireNoError(t, err)
		return testkit.ParseAs(t, typeName, string(line))
	}
	nextLine("GoalStatus").RequireFields("seq", 1)
	c.StartRound("s")
	c.Mutate("s", "pause")
	nextLine("GoalStatus").RequireFields("goal.roundsStarted", 1, "goal.activation", nil)
	nextLine("GoalChanged").RequireFields("operation", "pause")
	testkit.RequireNoError(t, watch.Cmd.Process.Signal(syscall.SIGINT))
	testkit.RequireNoError(t, watch.Wait())
}
