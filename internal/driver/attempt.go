package driver

import (
	"context"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runAttempt runs the turn once. It always waits for the turn to return: until then the spend is unknown and another turn is unsafe.
func (r *round) runAttempt() {
	r.attempt++
	r.reply, r.elapsedMs, r.stopReason = new(schema.TurnReply), 0, StopReason(r.stopCtx)
	goal := r.view.getGoal()
	if r.stopReason != "" || goal == nil {
		r.stopReason = StopReason(r.stopCtx)
		return
	}
	ctx, stop := context.WithCancelCause(r.stopCtx)
	defer stop(schema.StopCancelled)
	request := &schema.TurnRequest{
		Callback: r.newCallback(r.newTicket(), r.started.Goal), Round: r.started.Round, Attempt: r.attempt,
		Prompt: r.started.Prompt, Context: r.started.Context,
	}
	defer r.prepareHandOff(request, stop)()
	call := startWorkerCall(func() *schema.TurnReply { return r.worker.Turn(ctx, request) })
	defer r.enforceTimeBudget(goal.Usage.ElapsedMs, call.startTime, stop)()

	// Once the driver lease expires, another host may acquire the goal. Expiry has its own timer because a heartbeat can block.
	timeUntilLeaseExpiry := func() time.Duration { return time.Until(r.lastWriteTime.Add(methods.DriverLeaseTTL)) }
	leaseTimer := time.AfterFunc(timeUntilLeaseExpiry(), func() { stop(schema.StopStoreAway) })
	defer leaseTimer.Stop()
	var savedMs core.Int
	r.waitWithHeartbeat(call.done, nil, func() {
		calls, elapsedMs := []*methods.Call{r.newHeartbeatCall()}, call.getElapsedMs()
		if msToDuration(elapsedMs-savedMs) < maxUnsavedTime {
			elapsedMs = savedMs
		} else {
			calls = append(calls, r.newSpendCall(core.Spend{ElapsedMs: elapsedMs}))
		}
		if !r.callOnce(calls...) {
			return
		}
		savedMs = elapsedMs
		leaseTimer.Reset(timeUntilLeaseExpiry())
		if findStoreError(calls) != nil {
			stop(schema.StopDisarmed) // The log is corrupt or in a newer format, so the rest of this turn cannot be stored.
		}
	})
	r.reply, r.elapsedMs, r.stopReason = call.reply, call.getElapsedMs(), StopReason(ctx)
	// Cancellation propagates to ctx on another goroutine, so a reply sent right after it can arrive first.
	if r.stopReason == "" && r.ctx.Err() != nil {
		r.stopReason = schema.StopCancelled
	}
}

// enforceTimeBudget stops the turn when the goal's time budget is exhausted. It tracks budget edits until release is called.
func (r *round) enforceTimeBudget(usedBeforeMs core.Int, startTime time.Time, stop context.CancelCauseFunc) (release func()) {
	timer := time.AfterFunc(msToDuration(core.MaxInt), func() { stop(schema.StopExhausted) })
	removeObserver := r.view.addObserver(func(state snapshot) {
		if state.goal == nil || state.goal.Budget.ElapsedMs == 0 {
			timer.Stop()
		} else {
			timer.Reset(msToDuration(max(0, state.goal.Budget.ElapsedMs-usedBeforeMs)) - time.Since(startTime))
		}
	})
	return func() {
		removeObserver()
		timer.Stop()
	}
}
