package proxy

import (
	"sync/atomic"

	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// goalWatch is the methods.Peer that caches a conversation's goal, so that a plain message never blocks on the store.
type goalWatch struct {
	goal atomic.Pointer[schema.GoalView]
	// changed is signalled by each change. Pending signals are coalesced.
	changed chan struct{}
	// isDropped is set when the watch ends because the database was replaced, until the next watch starts.
	isDropped atomic.Bool
}

func (w *goalWatch) setGoal(goal *schema.GoalView) {
	w.goal.Store(goal)
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *goalWatch) QueueResponse(call *methods.Call) {
	if result, ok := call.Result.(*schema.WatchResult); ok {
		w.isDropped.Store(false)
		w.setGoal(*result.Goal)
	}
}

func (w *goalWatch) Notify(_ string, params any, _ int) {
	switch notification := params.(type) {
	case *schema.GoalChanged:
		w.setGoal(notification.Goal)
	case *schema.GoalStatus:
		w.setGoal(notification.Goal)
	}
}

func (*goalWatch) ScheduleFlush() {}

// Drop clears the cached goal. The next /goal restarts the watch.
func (w *goalWatch) Drop(error) {
	w.isDropped.Store(true)
	w.setGoal(nil)
}
