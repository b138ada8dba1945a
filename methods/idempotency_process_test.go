package methods_test

import (
	"fmt"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestIdempotency_RetryReturnsOriginalResult(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		a, b := testkit.Spawn(t, db), testkit.Spawn(t, db)
		enterOptimisticMode(a)
		id := a.Create("s", M{"requestId": "c"}).At("goal.id")
		a.StartRound("s", M{"requestId": "r"}).RequireFields("admitted", true)
		a.StartRound("s", M{"requestId": "r"}).RequireFields("admitted", false, "reason", "replayed", "replayed", true, "prompt", nil, "seq", 2)
		a.DropNotifications()
		a.Create("s", M{"requestId": "c"}).RequireFields("replayed", true, "goal.id", id, "seq", 1, "goal.roundsStarted", 0, "goal.activation", "armed")
		a.RequireNoNotifications()
		b.Create("s", M{"requestId": "c"}).RequireFields("replayed", true, "goal.activation", "disarmed")
		b.RequireRejected("GOAL_REQUEST_CONFLICT", "goals.mutate", testkit.CreateParams("s", M{"requestId": "c", "objective": "Other"}))
		b.RequireRejected("GOAL_REQUEST_CONFLICT", "goals.startRound", M{"session": "s", "requestId": "c"})
		b.Create("elsewhere", M{"requestId": "c"}).RequireFields("replayed", nil)

		fork := M{"session": "s", "child": "child", "requestId": "f"}
		a.Call("goals.fork", fork).RequireFields("seq", 2)
		b.Mutate("child", "pause", M{"requestId": "r"}).RequireFields("replayed", nil)
		b.Call("goals.fork", fork).RequireFields("replayed", true, "seq", 2, "goal.phase", "active")

		command := M{"session": "s", "line": "clear", "requestId": "x"}
		text := a.Call("goals.command", command).At("text")
		a.Create("s")
		b.Call("goals.command", command).RequireFields("replayed", true, "text", text, "goal", nil)
		a.Create("s", M{"requestId": "c"}).RequireFields("goal.id", id, "goal.activation", "disarmed")
		a.StartRound("s").RequireFields("admitted", true)
		b.Get("s").RequireFields("seq", 5)
	})
}

func TestIdempotency_DetectsRetryWithinOneCommit(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.SpawnRaw(t, testkit.Command(db))
		enterOptimisticMode(c.Client)
		c.Create("s")
		round := testkit.EncodeRequest("goals.startRound", M{"session": "s", "requestId": "same commit"})
		c.Send(round, round)
		c.ReadReply().RequireFields("result.admitted", true)
		c.ReadReply().RequireFields("result.reason", "replayed")
		testkit.Spawn(t, db).Get("s").RequireFields("seq", 2)
	})
}

// enterOptimisticMode writes until the PostgreSQL store assumes no concurrent writer, and so skips the lookup of a requestId.
func enterOptimisticMode(c *testkit.Client) {
	for i := range 12 {
		c.Create(fmt.Sprint("alone", i))
	}
}
