//go:build unix

package methods_test

import (
	"fmt"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRepair_QuarantinesCorruptionWhileSidecarRuns(t *testing.T) {
	for name, corruptingSQL := range map[string]string{
		"not JSON":     "UPDATE events SET data = '{\"goalId' WHERE session = 's' AND seq = 4",
		"a gap":        "DELETE FROM events WHERE session = 's' AND seq = 4",
		"unknown type": "UPDATE events SET type = 'goal/other' WHERE session = 's' AND seq = 4",
		"null meta":    `UPDATE events SET meta = '{"note":null}' WHERE session = 's' AND seq = 4`,
	} {
		t.Run(name, func(t *testing.T) {
			testkit.OnBothStores(t, func(t *testing.T, db string) { testRepair(t, db, corruptingSQL) })
		})
	}
}

func testRepair(t *testing.T, db, corruptingSQL string) {
	driver := testkit.Spawn(t, db)
	driver.Create("other")
	id := driver.Create("s").At("goal.id")
	driver.StartRound("s")
	driver.ReportRound("s", 1, M{"tokens": 100})
	driver.StartRound("s")
	driver.StartRound("s", M{"requestId": "lost"})
	driver.ReportRound("s", 1, M{"tokens": 130})
	driver.ReportRound("s", 3, M{"tokens": 1200})
	driver.Mutate("s", "edit", M{"objective": "In the tail"})
	driver.Call("goals.watch", M{"session": "s"})
	driver.DropNotifications()
	testkit.ExecWithoutTriggers(t, db, corruptingSQL)

	c := testkit.Spawn(t, db)
	c.RequireRejected("GOAL_LOG_CORRUPT", "goals.get", M{"session": "s"}).RequireFields("data.seq", 4)
	c.RequireRejected("GOAL_LOG_CORRUPT", "goals.mutate", testkit.CreateParams("s"))
	c.RequireRejected("GOAL_LOG_CORRUPT", "goals.fork", M{"session": "s", "child": "x"})
	c.Call("goals.list", nil).RequireFields("sessions.0.goal.phase", "active", "sessions.1.fault.seq", 4, "sessions.1.goal", nil)
	testkit.Run(db, "verify").RequireExit(t, 1, "session s, seq 4")
	testkit.Run(db, "list").RequireExit(t, 0, "damaged")
	testkit.Run(testkit.NewDB(t), "import", testkit.WriteFile(t, testkit.Run(db, "export").RequireExit(t, 1, "session s, seq 4").Stdout)).RequireExit(t, 1, "line 6")

	testkit.RunWithInput("n\n", "repair", "s", "--db", db).RequireExit(t, 1, "events 4 to 8", "1,230 tokens", "nothing was changed")
	testkit.Run(db, "repair", "s").RequireExit(t, 1)
	testkit.RunWithInput("Yes\r\n", "repair", "s", "--db", db).RequireExit(t, 0, "Repaired")
	testkit.Run(db, "repair", "s", "--yes").RequireExit(t, 0, "nothing to repair")
	testkit.Run(db, "verify").RequireExit(t, 0)

	repaired := []any{"seq", 9, "goal.phase", "paused", "goal.objective", "Ship it", "goal.roundsStarted", 1, "goal.usage.tokens", 100}
	driver.RequireNotification("goal/status").RequireFields(repaired...)
	c.Get("s").RequireFields(repaired...)
	for revision := range 7 {
		c.RequireRejected("GOAL_STALE_REVISION", "goals.mutate", M{"session": "s", "operation": "clear", "ref": M{"id": id, "revision": revision}})
	}
	c.History("s").RequireFields("events.2.setAside", nil, "events.3.setAside", true)
	c.RequireRejected("GOAL_REQUEST_CONFLICT", "goals.startRound", M{"session": "s", "requestId": "lost"})
	c.RequireRejected("GOAL_LOG_CORRUPT", "goals.fork", M{"session": "s", "child": "x", "throughSeq": 6})
	c.Call("goals.fork", M{"session": "s", "child": "before", "throughSeq": 3}).RequireFields("goal.phase", "active")
	c.Call("goals.fork", M{"session": "s", "child": "after"})
	testkit.Spawn(t, db).Get("after").RequireFields(repaired...)
	testkit.Run(db, "history", "s").RequireExit(t, 0, "(set aside)", "repaired the log")
	testkit.Run(db, "export", "s", "--format", "dsh").RequireExit(t, 1, "through seq 3")

	moved := testkit.NewDB(t)
	testkit.Run(moved, "import", testkit.WriteFile(t, testkit.Run(db, "export").RequireExit(t, 0).Stdout)).RequireExit(t, 0)
	testkit.Spawn(t, moved).Get("s").RequireFields(repaired...)

	c.Mutate("s", "resume", M{"drive": false})
	driver.StartRound("s").RequireFields("reason", "disarmed")
}

func TestRepair_HandlesRepeatedAndFirstEventCorruption(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s")
	c.StartRound("s")
	c.StartRound("s")
	highest := 1
	for _, seq := range []int{3, 2} {
		testkit.ExecWithoutTriggers(t, db, fmt.Sprint("UPDATE events SET data = x'ff00' WHERE seq = ", seq))
		repaired := testkit.Run(db, "repair", "s", "--yes", "--json").RequireExit(t, 0).Stdout
		revision := testkit.Parse(t, repaired).Number("goal.revision")
		if revision <= highest {
			t.Errorf("revision %d after %d", revision, highest)
		}
		highest = c.Mutate("s", "resume").RequireFields("goal.roundsStarted", seq-2).Number("goal.revision")
	}
	testkit.ExecWithoutTriggers(t, db, "UPDATE events SET data = '[]' WHERE seq = 1")
	testkit.Run(db, "repair", "s", "-y").RequireExit(t, 0, "has no goal")
	c.Create("s")

	// The bytes of corrupt events must round-trip through both stores.
	exported, pg := testkit.Run(db, "export").RequireExit(t, 0, "dataBase64").Stdout, testkit.NewPostgresDB(t)
	testkit.Run(pg, "import", testkit.WriteFile(t, exported)).RequireExit(t, 0)
	if testkit.Run(pg, "export").Stdout != exported {
		t.Error("the export changed")
	}
}

func TestList_IncludesCorruptSessionWithClearedGoal(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	for _, session := range []string{"a", "b", "c"} {
		c.Create(session)
	}
	c.Mutate("b", "clear")
	testkit.ExecWithoutTriggers(t, db, "UPDATE events SET data = '{}' WHERE session = 'b' AND seq = 1")
	testkit.ExecSQL(t, db, "INSERT INTO events (session, seq, type, data) VALUES (CAST(x'61ff' AS TEXT), 1, 't', ''), ('', 1, 't', '')")
	c = testkit.Spawn(t, db)
	c.RequireRejected("GOAL_LOG_CORRUPT", "goals.get", M{"session": "b"})
	if got := fmt.Sprint(c.ListAll(M{"limit": 1}), c.ListAll(M{"limit": 1, "order": "recent"})); got != "[a b c] [b c a]" {
		t.Error(got)
	}
}
