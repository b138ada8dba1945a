package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestDelete_LeavesTombstoneAndListsForks(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		harness, watcher := testkit.Spawn(t, db), testkit.Spawn(t, db)
		harness.Create("s", M{"objective": "Use key hunter2"})
		harness.StartRound("s")
		testkit.Run(db, "fork", "s", "copy").RequireExit(t, 0)
		watcher.Call("goals.watch", M{"session": "s"})

		testkit.RunWithInput("n\n", "delete", "s", "--db", db).RequireExit(t, 1, "the active goal", "nothing was changed")
		harness.Call("goals.reportDriver", M{"session": "s", "driver": M{"state": "working", "since": 1, "pid": 42}})
		testkit.Run(db, "delete", "s", "--yes").RequireExit(t, 1, "live loop", "42")
		harness.Call("goals.reportDriver", M{"session": "s"})
		testkit.RunWithInput("Y\r\n", "delete", "s", "--db", db).RequireExit(t, 0, "1 other session: copy")

		watcher.RequireNotification("goal/status").RequireFields("goal", nil, "seq", 3)
		harness.StartRound("s").RequireFields("reason", "no-goal")
		harness.History("s").RequireFields("events.#", 1, "events.0.type", "goal/delete", "events.0.seq", 3)
		harness.Create("s").RequireFields("seq", 4)
		harness.Call("goals.fork", M{"session": "s", "child": "later"}).RequireFields("seq", 4)
		testkit.Run(db, "delete", "nothing", "--yes").RequireExit(t, 1, "no events")
		testkit.Run(db, "verify").RequireExit(t, 0)

		// goals.delete over RPC runs outside the engine, and an idempotent retry deletes nothing more.
		params := M{"session": "copy", "requestId": "once"}
		harness.Call("goals.delete", params).RequireFields("seq", 3, "forks.#", 0)
		harness.Create("copy")
		harness.Call("goals.delete", params).RequireFields("replayed", true)
		harness.Get("copy").RequireFields("seq", 4, "goal.activation", "armed")

		exported, other := testkit.Run(db, "export").RequireExit(t, 0).Stdout, testkit.NewDB(t)
		if strings.Contains(exported, "hunter2") {
			t.Error(exported)
		}
		testkit.RunWithInput(exported, "import", "-", "--db", other).RequireExit(t, 0, "6 events")
		testkit.Spawn(t, other).Get("s").RequireFields("seq", 4, "goal.objective", "Ship it")
	})
}

func TestDelete_AcceptsCorruptSession(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		testkit.Run(db, "create", "s", "Ship it").RequireExit(t, 0)
		testkit.ExecWithoutTriggers(t, db, "UPDATE events SET data = 'garbage'")
		harness := testkit.Spawn(t, db)
		harness.RequireRejected("GOAL_LOG_CORRUPT", "goals.get", M{"session": "s"})
		testkit.Run(db, "delete", "s", "--yes").RequireExit(t, 0)
		harness.Get("s").RequireFields("seq", 2, "goal", nil)
		harness.Call("goals.list", M{}).RequireFields("sessions.#", 0)
	})
}

func TestPrune_DeletesOnlyOldFinishedSessions(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		harness := testkit.Spawn(t, db)
		for session, operation := range map[string]string{"done": "complete", "cleared": "clear", "paused": "pause", "served": "complete", "new": "complete"} {
			harness.Create(session)
			harness.Mutate(session, operation)
		}
		harness.Call("goals.fork", M{"session": "done", "child": "fork", "throughSeq": 1})
		harness.Call("goals.reportDriver", M{"session": "served", "driver": M{"state": "idle", "since": 1}})
		testkit.ExecWithoutTriggers(t, db, fmt.Sprint("UPDATE events SET time = time - ", 31*24*3600*1000, " WHERE session <> 'new'"))

		testkit.Run(db, "prune").RequireExit(t, 2, "older-than")
		testkit.Run(db, "prune", "--older-than", "6m").RequireExit(t, 2, "minutes or months")
		testkit.Run(db, "prune", "--older-than", "60d").RequireExit(t, 0, "No finished session")
		testkit.Run(db, "prune", "--older-than", "30d").RequireExit(t, 1, "cleared, done, served", "nothing was changed")
		testkit.Run(db, "prune", "--older-than", "30 days", "--yes", "--json").
			RequireExit(t, 0, `{"deleted":["cleared","done"],"kept":["served"],"forks":["fork"]}`)
		if remaining := fmt.Sprint(testkit.Spawn(t, db).ListAll(M{})); remaining != "[fork new paused served]" {
			t.Error(remaining)
		}
	})
}
