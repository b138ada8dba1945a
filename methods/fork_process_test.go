package methods_test

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestFork_CopiesHistoryAndStartsDisarmed(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		c.Create("s", M{"budget": M{"tokens": 50}, "actor": "user", "note": "why"})
		c.StartRound("s")
		c.ReportRound("s", 1, M{"tokens": 7})
		c.Mutate("s", "complete")
		c.Call("goals.fork", M{"session": "s", "child": "a", "throughSeq": 3, "actor": "user", "note": "retry"}).
			RequireFields("seq", 3, "goal.phase", "active", "goal.activation", "disarmed", "goal.usage.tokens", 7, "goal.budget.tokens", 50)
		c.History("a").RequireFields("events.#", 3, "events.0.actor", "user", "events.0.note", "why", "events.2.forks.0.note", "retry")
		c.Mutate("a", "resume")
		c.StartRound("a").RequireFields("round", 2)
		c.Get("s").RequireFields("seq", 4, "goal.roundsStarted", 1)
		c.Call("goals.fork", M{"session": "never", "child": "b"}).RequireFields("seq", 0, "goal", nil)
		c.Mutate("a", "clear")
		c.RequireRejected("GOAL_SESSION_EXISTS", "goals.fork", M{"session": "s", "child": "a"})
	})
}
