package driver

import (
	"context"
	"sync"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// snapshot is the loop's copy of the session state at one point in time.
type snapshot struct {
	goal *schema.GoalView
	// watching is false until the watch starts, and again after the database is replaced.
	watching bool
	// phaseSetBy is the actor of the latest operation other than an edit, and phaseSetAt is the resulting revision.
	phaseSetBy core.Actor
	phaseSetAt core.Ref
	// offerRevision is the revision of a user's create or resume from another connection that no host has acted on yet, or 0.
	offerRevision core.Int
}

// sessionView tracks the session. It is the methods.Peer of the loop's connection, so it
// receives every change in order, even while the loop is busy or blocked on the store.
type sessionView struct {
	// changed holds a value while there is a change that the loop has not been woken for.
	changed chan struct{}

	mu      sync.Mutex
	current snapshot
	// observers are called with each new snapshot, under mu.
	observers map[*func(snapshot)]struct{}
}

func newSessionView() *sessionView {
	return &sessionView{changed: make(chan struct{}, 1), observers: map[*func(snapshot)]struct{}{}}
}

func (v *sessionView) getSnapshot() snapshot {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.current
}

func (v *sessionView) getGoal() *schema.GoalView { return v.getSnapshot().goal }

func (v *sessionView) updateSnapshot(change func(state *snapshot)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.current)
	for observer := range v.observers {
		(*observer)(v.current)
	}
	select {
	case v.changed <- struct{}{}:
	default:
	}
}

// addObserver calls observer immediately and after each change, until release is called. observer must not block.
func (v *sessionView) addObserver(observer func(snapshot)) (release func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.observers[&observer] = struct{}{}
	observer(v.current)
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.observers, &observer)
	}
}

// QueueResponse applies the initial watch result here, so that a later notification cannot be applied before it.
func (v *sessionView) QueueResponse(call *methods.Call) {
	if watchResult, ok := call.Result.(*schema.WatchResult); ok {
		v.updateSnapshot(func(state *snapshot) { state.goal, state.watching = *watchResult.Goal, true })
	}
}

func (v *sessionView) Notify(_ string, params any, _ int) {
	v.updateSnapshot(func(state *snapshot) {
		switch notification := params.(type) {
		case *schema.GoalChanged:
			state.applyChange(notification)
		case *schema.GoalStatus:
			if notification.Goal == nil || state.goal == nil || notification.Goal.RoundsStarted != state.goal.RoundsStarted {
				state.offerRevision = 0
			}
			state.goal = notification.Goal
		}
	})
}

func (*sessionView) ScheduleFlush() {}

func (v *sessionView) Drop(error) { v.updateSnapshot(func(state *snapshot) { *state = snapshot{} }) }

func (s *snapshot) applyChange(change *schema.GoalChanged) {
	s.goal = change.Goal
	if change.Operation == core.Edit {
		return
	}
	s.phaseSetBy, s.phaseSetAt, s.offerRevision = change.Cause.Actor, change.Ref, 0
	starts := change.Operation == core.Create || change.Operation == core.Resume
	if starts && change.Cause.Actor == core.User && !change.Cause.Drives && !change.Cause.Own {
		s.offerRevision = change.Ref.Revision
	}
}

// checkStopReason returns why work that started on the armed goal initialGoal must stop, or "".
// A model that has completed or blocked its own goal may still finish its turn.
func (s snapshot) checkStopReason(initialGoal *schema.GoalView) schema.StopReason {
	byModel := s.phaseSetBy == core.Model
	switch goal := s.goal; {
	case !s.watching:
		return schema.StopDisarmed
	case goal == nil || goal.ID != initialGoal.ID:
		return schema.StopCleared
	case goal.Phase == core.Paused:
		return schema.StopPaused
	case goal.Phase == core.Blocked && !byModel:
		return schema.StopBlocked
	case goal.Phase == core.Complete && !byModel:
		return schema.StopCompleted
	case goal.Phase == core.Active && goal.Activation != schema.Armed:
		return schema.StopDisarmed
	case goal.Objective != initialGoal.Objective:
		return schema.StopEdited
	}
	return ""
}

// newStopContext returns the context for a worker call. It is cancelled when the run is, or when check first returns a reason.
func (l *loop) newStopContext(check func(snapshot) schema.StopReason) (ctx context.Context, release func()) {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(l.ctx))
	if l.ctx.Err() != nil {
		stop(schema.StopCancelled)
	}
	stopWatchingRun := context.AfterFunc(l.ctx, func() { stop(schema.StopCancelled) })
	removeObserver := l.view.addObserver(func(state snapshot) {
		if reason := check(state); reason != "" {
			stop(reason)
		}
	})
	return ctx, func() {
		removeObserver()
		stopWatchingRun()
		stop(schema.StopCancelled)
	}
}

// StopReason returns why the context of a worker call was cancelled, or "" if it was not.
func StopReason(ctx context.Context) schema.StopReason {
	reason, _ := context.Cause(ctx).(schema.StopReason) //nolint:errorlint // The loop never wraps it.
	return reason
}
