package driver

import (
	"context"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// waitTimer times a stored wait on two clocks, and expires when either says so. The wall clock may
// be set back, and the monotonic clock does not advance during system suspend.
type waitTimer struct {
	wait         core.Wait
	monotonicEnd time.Time
}

// getWallTime returns the time without its monotonic reading, so that comparisons use the wall clock.
func (l *loop) getWallTime() time.Time {
	if l.options.Now != nil {
		return l.options.Now().Round(0)
	}
	return time.Now().Round(0)
}

// getRemainingWait returns the time until wait ends. The first call for a wait starts its timer.
func (l *loop) getRemainingWait(wait *core.Wait) time.Duration {
	byWallClock := time.UnixMilli(int64(wait.Until)).Sub(l.getWallTime())
	if l.waitTimer.wait != *wait {
		l.waitTimer = waitTimer{*wait, time.Now().Add(min(byWallClock, msToDuration(wait.Ms)))}
	}
	return min(byWallClock, time.Until(l.waitTimer.monotonicEnd))
}

// getElapsedWait returns goal's wait if it has ended, and otherwise nil.
func (l *loop) getElapsedWait(goal *schema.GoalView) *core.Wait {
	if goal.Wait == nil || l.getRemainingWait(goal.Wait) > 0 {
		return nil
	}
	return goal.Wait
}

// isWaiting reports whether goal has an unexpired wait, and limits that allow a round after it.
func (l *loop) isWaiting(goal *schema.GoalView) bool {
	hasRoundsRemaining := goal.Exhausted == "" && goal.RoundsStarted < goal.MaxGoalRounds
	return goal.Wait != nil && l.getRemainingWait(goal.Wait) > 0 && hasRoundsRemaining
}

// sleepThroughWait returns when the goal's wait ends, for any reason.
func (l *loop) sleepThroughWait(goal *schema.GoalView) {
	wait := goal.Wait
	if l.stopIfPastDeadline(l.getRemainingWait(wait)) {
		return
	}
	state := schema.Waiting
	if wait.InARow == 0 {
		state = schema.Retrying
	}
	l.setState(state, wait.Reason, l.getWallTime().Add(l.getRemainingWait(wait)))
	l.sendHeartbeat()
	l.sleepWhile(l.ctx, wait, func(goal *schema.GoalView) bool {
		return goal.WhyNotArmed() == "" && goal.Wait != nil && *goal.Wait == *wait && l.isWaiting(goal)
	})
}

// sleepWhile sends heartbeats until wait ends, ctx is done or shouldContinue rejects the session's goal.
func (l *loop) sleepWhile(ctx context.Context, wait *core.Wait, shouldContinue func(*schema.GoalView) bool) {
	for ctx.Err() == nil && l.getRemainingWait(wait) > 0 && shouldContinue(l.view.getGoal()) {
		timer := time.NewTimer(l.getRemainingWait(wait))
		// Each heartbeat also rereads the wall clock.
		select {
		case <-l.heartbeatTicker.C:
			l.sendHeartbeat()
		case <-l.view.changed:
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

// sleepBeforeRetry stores the failed attempt, and sleeps for delay. A wait for a provider's reset
// is stored too, so that it survives this run and a user can end it.
func (r *round) sleepBeforeRetry(delay time.Duration, reason string) {
	until := r.getWallTime().Add(delay)
	wait := &core.Wait{
		Ms: core.RoundUp(delay.Seconds() * 1000), Until: core.Int(until.Add(time.Millisecond - 1).UnixMilli()),
		Reason: reason, Provider: r.options.Provider,
	}
	r.waitTimer = waitTimer{*wait, time.Now().Add(delay)}
	r.setState(schema.Retrying, reason, until)
	r.saveAttempt()
	isStored := false
	if delay > maxBackoff {
		call := r.conn.NewResetWaitCall(r.options.Session, core.ResetWait{
			GoalID: r.started.Goal.ID, Round: r.started.Round, Ms: wait.Ms, Until: wait.Until, Reason: wait.Reason, Provider: wait.Provider,
		})
		r.callWithRetry(call)
		isStored = call.Err == nil
	}
	r.stopIfPastDeadline(r.getRemainingWait(wait))
	r.sleepWhile(r.stopCtx, wait, func(goal *schema.GoalView) bool { return !isStored || goal != nil && goal.Wait != nil })
}
