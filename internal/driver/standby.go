package driver

import (
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// waitInStandby returns when the goal is armed again, or when there is nothing to wait for.
func (l *loop) waitInStandby() error {
	var firstObservation holderObservation
	for l.ctx.Err() == nil {
		state := l.view.getSnapshot()
		idleReason := string(state.goal.WhyNotArmed())
		if idleReason == "" || !state.watching || !l.options.Serve && !l.shouldWaitForResume(state.goal) {
			return nil
		}
		if l.options.Serve && state.offerRevision != 0 {
			if err := l.tryAcquireGoal(state, &firstObservation); err != nil {
				return err
			}
		}
		if l.report.State != schema.Idle || l.report.Reason != idleReason {
			l.setState(schema.Idle, idleReason, time.Time{})
			l.sendHeartbeat()
		}
		select {
		case <-l.view.changed:
		case <-l.ctx.Done():
		case <-l.heartbeatTicker.C:
			l.sendHeartbeat()
		}
	}
	return nil
}

// holderObservation records the lease holder's last heartbeat time when an offer was first seen.
type holderObservation struct {
	goal   core.Ref
	seenAt core.Int
}

// tryAcquireGoal arms this host after a user's create or resume, unless a live driver holds the goal.
// It resumes at the current revision (compare-and-swap), so exactly one of the serving hosts succeeds.
func (l *loop) tryAcquireGoal(state snapshot, first *holderObservation) error {
	found, err := callMethod(l, methods.Driver, &schema.DriverParams{Target: l.newTarget()})
	if err != nil {
		return err
	}
	if holder := found.Driver; holder != nil && holder.Holds && !l.isOwnStaleReport(holder) {
		// The holder may have just died. The offer is declined only after a newer heartbeat from it.
		offer := core.Ref{ID: state.goal.ID, Revision: state.offerRevision}
		if first.goal != offer {
			*first = holderObservation{offer, holder.SeenAt}
		} else if first.seenAt != holder.SeenAt {
			l.declineOffer(state)
		}
		return nil
	}
	resumed, err := l.resumeIfOffered(state.goal)
	if err == nil && resumed.Replayed {
		l.renewOffer(resumed.Ref)
	}
	if core.CodeOf(err) == core.InvalidTransition {
		l.declineOffer(state) // A limit was reached in the meantime.
		return nil
	}
	if isStaleError(err) {
		return nil
	}
	return err
}

// isOwnStaleReport reports whether report was written by this host's previous run, on the connection that it lost.
func (l *loop) isOwnStaleReport(report *schema.DriverStatus) bool {
	return l.options.Interrupted != nil && report.Host == l.report.Host && report.PID == l.report.PID && report.SeenAt < l.startTimeMs
}

// resumeIfOffered rechecks the offer inside the transaction. The call may block on the store for a long
// time, and a round that another host starts meanwhile ends the offer without making the ref stale.
func (l *loop) resumeIfOffered(goal *schema.GoalView) (*schema.MutateResult, error) {
	params := &schema.MutateParams{Write: l.newIdempotentWrite(), Operation: core.Resume, Ref: newGoalRef(goal)}
	params.Note = "A serving host acquired the goal."
	call := methods.NewCall(l.conn, methods.Mutate, params)
	resume := call.Run
	call.Run = func(request *methods.Request) (any, error) {
		if state := l.view.getSnapshot(); state.offerRevision == 0 && state.goal != nil && state.goal.Ref() == goal.Ref() {
			return nil, core.Errorf(core.StaleRevision, "another host has already started a round of the goal")
		}
		return resume(request)
	}
	l.callWithRetry(&call.Call)
	return call.GetResult()
}

// renewOffer lets this host retry after a resume that was committed but reported as failed.
// Such a resume arms no host, and every other host has treated it as the end of the offer.
func (l *loop) renewOffer(resume core.Ref) {
	l.view.updateSnapshot(func(state *snapshot) {
		if state.phaseSetAt == resume {
			state.offerRevision = resume.Revision
		}
	})
}

func (l *loop) declineOffer(seen snapshot) {
	l.view.updateSnapshot(func(state *snapshot) {
		if state.offerRevision == seen.offerRevision && state.goal != nil && state.goal.ID == seen.goal.ID {
			state.offerRevision = 0
		}
	})
}
