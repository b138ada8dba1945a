package methods_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestGoal_SurvivesKillDisarmedAndStopsAtRoundLimit(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		first := testkit.Spawn(t, db, "--default-max-goal-rounds", "3")
		first.Create("s")
		first.StartRound("s")
		first.StartRound("s").RequireFields("admitted", true, "round", 2)
		first.Process.Kill()

		c := testkit.Spawn(t, db)
		c.StartRound("s").RequireFields("reason", "disarmed", "goal.phase", "active", "goal.roundsStarted", 2, "seq", 3)
		c.Mutate("s", "resume").RequireFields("goal.activation", "armed")
		c.StartRound("s").RequireFields("round", 3)
		c.StartRound("s").RequireFields("admitted", false, "reason", "blocked", "goal.blockedReason.code", "round-limit")
		c.Close()
	})
}

func TestActivation_OneDriverAcrossProcesses(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		a, b, editor := testkit.Spawn(t, db), testkit.Spawn(t, db), testkit.Spawn(t, db)
		assertDrivers := func(expected ...*testkit.Client) {
			t.Helper()
			for _, c := range []*testkit.Client{a, b, editor} {
				c.StartRound("s").RequireFields("admitted", slices.Contains(expected, c))
			}
		}
		withoutDriving := M{"drive": false}
		a.Create("s")
		assertDrivers(a)
		editor.Mutate("s", "edit", M{"objective": "More"})
		assertDrivers(a)
		editor.Mutate("s", "pause")
		assertDrivers()
		editor.Mutate("s", "resume", withoutDriving)
		assertDrivers(a)
		b.Mutate("s", "resume")
		assertDrivers(b)
		editor.Mutate("s", "pause")
		editor.Mutate("s", "resume", withoutDriving)
		assertDrivers(b)
		b.Call("goals.disarm", M{"session": "s"})
		editor.Mutate("s", "resume", withoutDriving)
		assertDrivers()
		a.Mutate("s", "resume")
		late := a.MutateParams("s", "edit", M{"objective": "Back again"})
		editor.Mutate("s", "clear")
		a.RequireRejected("GOAL_NOT_FOUND", "goals.mutate", late)
		editor.Create("s", withoutDriving)
		a.RequireRejected("GOAL_STALE_REVISION", "goals.mutate", late).RequireFields("data.goal.revision", 1)
		assertDrivers()
	})
}

func TestMutate_StoresMaximumValuesExactly(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		session := "'; --\x00\x01\"" + strings.Repeat("é", 252)
		objective := "\u0085\x00<\u2028>\x7f" + strings.Repeat("😀", (256<<10-9)/4) + "end"
		testkit.Spawn(t, db).Create(session, M{"objective": objective, "maxGoalRounds": 1<<53 - 1, "requestId": session, "note": "a\x00b"})
		c := testkit.Spawn(t, db)
		c.Get(session).RequireFields("goal.objective", objective, "goal.maxGoalRounds", 1<<53-1)
		c.Get(strings.ToUpper(session)).RequireFields("goal", nil)
		c.History(session).RequireFields("events.0.note", "a\x00b")
		c.Call("goals.list", nil).RequireFields("sessions.0.session", session)
	})
}

func TestService_NewerFormatReturnsStoreTooNew(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		running := testkit.Spawn(t, db)
		for i := range 12 {
			running.Create(fmt.Sprint(i))
		}
		testkit.SetNewerFormat(t, db)
		for _, c := range []*testkit.Client{running, testkit.Spawn(t, db)} {
			c.RequireRejected("GOAL_STORE_TOO_NEW", "goals.startRound", M{"session": "0"})
			c.RequireRejected("GOAL_STORE_TOO_NEW", "goals.get", M{"session": "0"})
		}
	})
}
