package methods_test

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestWatch_DeliversEveryChangeOnceInOrder(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		writer, one, all := testkit.Spawn(t, db), testkit.Spawn(t, db), testkit.Spawn(t, db)
		writer.Create("s")
		one.Call("goals.watch", M{"session": "s"}).RequireFields("seq", 1, "goal.revision", 1)
		all.Call("goals.watch", nil)
		all.Call("goals.watch", M{"session": "s"})
		for range 50 {
			writer.StartRound("s")
			writer.Mutate("s", "edit", M{"objective": "More"})
		}
		for _, watcher := range []*testkit.Client{one, all} {
			for i := range 50 {
				watcher.RequireNotification("goal/status").RequireFields("seq", 2+2*i, "goal.roundsStarted", i+1, "goal.activation", "disarmed")
				watcher.RequireNotification("goal/changed").RequireFields("seq", 3+2*i, "operation", "edit", "ref.revision", i+2)
			}
		}
		writer.Call("goals.fork", M{"session": "s", "child": "copy"})
		all.RequireNotification("goal/status").RequireFields("session", "copy", "seq", 101)
		all.RequireNoNotifications()
		all.Call("goals.unwatch", nil)

		one.Mutate("s", "resume")
		one.RequireNotification("goal/changed").RequireFields("seq", 102, "goal.activation", "armed")
		one.Call("goals.disarm", M{"session": "s"})
		one.RequireNotification("goal/status").RequireFields("seq", 102, "goal.activation", "disarmed")
		one.Call("goals.unwatch", M{"session": "s"})
		writer.Mutate("s", "clear")
		one.RequireNoNotifications()
		all.RequireNoNotifications()
	})
}
