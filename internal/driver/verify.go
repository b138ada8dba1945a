package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// DefaultVerifyTimeout is the timeout of a verification if RunParams.VerifyTimeoutMs is not set.
const DefaultVerifyTimeout = 30 * time.Minute

// verification is the check of one claim. An exhausted budget does not stop it, because it may complete the goal.
type verification struct {
	*loop
	ticket ticket
	call   *workerCall[*schema.VerifyReply]
	// unsavedCharges are the charges not yet stored, and chargedMs is the total time in all charges so far.
	unsavedCharges []*methods.Call
	chargedMs      core.Int
}

// prepareGoal calls Options.Prepare, and holds the lease meanwhile.
func (l *loop) prepareGoal(goal *schema.GoalView) {
	ctx, release := l.newStopContext(func(state snapshot) schema.StopReason { return state.checkStopReason(goal) })
	defer release()
	l.setState(schema.Verifying, "", time.Time{})
	l.sendHeartbeat()
	request := &schema.Callback{Session: l.options.Session, Goal: goal}
	call := startWorkerCall(func() bool {
		l.options.Prepare(ctx, request)
		return ctx.Err() == nil
	})
	if l.waitWithHeartbeat(call.done, nil, l.sendHeartbeat); call.reply {
		l.preparedGoalID = goal.ID
	}
}

// verifyClaim runs the verifier, and retries transient errors with backoff, because a verifier may call a model.
func (l *loop) verifyClaim(goal *schema.GoalView) error {
	if goal.Claim.Blocked && !l.options.VerifyBlocked {
		return l.blockGoal(goal, core.ModelReported, goal.Claim.Evidence) // An earlier run left the report unjudged.
	}
	claimCtx, release := l.newStopContext(func(state snapshot) schema.StopReason {
		if reason := state.checkStopReason(goal); reason != "" || state.goal.Claim != nil && state.goal.Phase == core.Active {
			return reason
		}
		return schema.StopEdited
	})
	defer release()
	retryBackoff := newBackoff(&l.options.RunParams)
	for claimCtx.Err() == nil && l.ctx.Err() == nil {
		verdict, err := l.callVerifier(claimCtx, goal)
		if err != nil || claimCtx.Err() != nil || l.ctx.Err() != nil {
			return err
		}
		if verdict == nil || verdict.Error == nil {
			return l.applyVerdict(claimCtx, verdict)
		}
		failure := classifyHostError(verdict.Error)
		if !failure.transient {
			return l.applyVerdict(claimCtx, verdict)
		}
		delay, noRetryReason := retryBackoff.nextDelay(failure.retryAfter)
		if noRetryReason != "" {
			return l.blockGoal(goal, ProviderUnavailable, noRetryReason+" The verifier's last error: "+failure.message)
		}
		l.setState(schema.Retrying, formatHostError(verdict.Error), time.Now().Add(delay))
		l.sendHeartbeat()
		l.sleepWithHeartbeat(claimCtx, delay)
	}
	return nil
}

// callVerifier requests one verdict and stores its spend.
func (l *loop) callVerifier(claimCtx context.Context, goal *schema.GoalView) (*schema.VerifyReply, error) {
	l.setState(schema.Verifying, "", time.Time{})
	l.sendHeartbeat()
	timeout := durationOrDefault(l.options.VerifyTimeoutMs, DefaultVerifyTimeout)
	ctx, stop := context.WithCancelCause(claimCtx)
	defer stop(schema.StopCancelled)
	defer time.AfterFunc(timeout, func() { stop(schema.StopTimeout) }).Stop()
	// A verifier that ignores cancellation is abandoned at its timeout, or when the run is cancelled.
	abandonCtx, cancelAbandonCtx := context.WithTimeout(l.ctx, timeout+time.Millisecond)
	defer cancelAbandonCtx()

	v := &verification{loop: l, ticket: ticket{kind: verifyTicket, goalID: goal.ID, round: goal.RoundsStarted, requestID: rand.Text()}}
	request := l.newCallback(v.ticket, goal)
	v.call = startWorkerCall(func() *schema.VerifyReply { return l.worker.Verify(ctx, &request) })
	replied := l.waitWithHeartbeat(v.call.done, abandonCtx.Done(), v.sendHeartbeatWithTime)
	timedOut := !replied || StopReason(ctx) == schema.StopTimeout
	if !replied && l.ctx.Err() == nil {
		stop(schema.StopTimeout)
	}
	if timedOut && goal.Claim.Blocked {
		return &schema.VerifyReply{Block: "The verifier timed out."}, v.saveSpend(replied)
	}
	if timedOut {
		// The model's changes may have caused the hang, so the timeout is reported to it as feedback.
		feedback := fmt.Sprintf("The check of your claim did not finish within %s.", formatDuration(timeout))
		return &schema.VerifyReply{Feedback: feedback}, v.saveSpend(replied)
	}
	return v.call.reply, v.saveSpend(replied)
}

func (v *verification) sendHeartbeatWithTime() {
	if msToDuration(v.call.getElapsedMs()-v.chargedMs) >= maxUnsavedTime {
		v.chargeElapsedTime()
	}
	if v.callOnce(append(v.unsavedCharges, v.newHeartbeatCall())...) {
		v.unsavedCharges = nil
	}
}

func (v *verification) chargeElapsedTime() {
	elapsedMs := v.call.getElapsedMs()
	charge := core.Charge{Measurements: core.Measurements{ElapsedMs: new(elapsedMs - v.chargedMs)}}
	v.unsavedCharges = append(v.unsavedCharges, newVerifierChargeCall(v.conn, v.newTarget(), v.ticket, rand.Text(), charge))
	v.chargedMs = elapsedMs
}

func (v *verification) saveSpend(replied bool) error {
	v.chargeElapsedTime()
	if replied {
		v.unsavedCharges = append(v.unsavedCharges, newVerdictChargeCalls(v.conn, v.newTarget(), v.ticket, v.call.reply)...)
	} else {
		lateLoop := &loop{ctx: v.ctx, options: v.options, conn: v.conn.ConnectSibling(nil)}
		cmp.Or(v.options.BackgroundTasks, new(sync.WaitGroup)).Go(func() { v.saveLateSpend(lateLoop) })
	}
	v.callWithRetry(v.unsavedCharges...)
	return findStoreError(v.unsavedCharges)
}

// saveLateSpend charges a verdict that arrives after the call was abandoned. lateLoop has its own connection.
func (v *verification) saveLateSpend(lateLoop *loop) {
	<-v.call.done
	if calls := newVerdictChargeCalls(lateLoop.conn, lateLoop.newTarget(), v.ticket, v.call.reply); calls != nil {
		lateLoop.callWithRetry(calls...)
	}
}

// newVerdictChargeCalls returns the call that charges the spend in reply, or nil if reply reports none.
func newVerdictChargeCalls(conn *methods.Conn, target schema.Target, t ticket, reply *schema.VerifyReply) []*methods.Call {
	if reply == nil {
		return nil
	}
	charge, hasSpend := reply.Charge()
	if !hasSpend {
		return nil
	}
	return []*methods.Call{newVerifierChargeCall(conn, target, t, t.requestID, charge)}
}

func newVerifierChargeCall(conn *methods.Conn, target schema.Target, t ticket, requestID string, charge core.Charge) *methods.Call {
	charge.GoalID, charge.Round, charge.Source = t.goalID, t.round, core.VerifierSource
	params := &schema.ChargeParams{Write: schema.Write{Target: target, RequestID: &requestID}, Charge: charge}
	return &methods.NewCall(conn, methods.Charge, params).Call
}

// applyVerdict stores verdict, unless claimCtx is cancelled first. Dropping the claim cancels it, and an edit of limits does not.
func (l *loop) applyVerdict(claimCtx context.Context, verdict *schema.VerifyReply) error {
	if verdict == nil {
		<-l.ctx.Done() // The worker has disconnected, so the run is about to be cancelled.
		return nil
	}
	if verdict.Error != nil {
		return &permanentError{VerifierFailed, formatHostError(verdict.Error)}
	}
	for goal := l.view.getGoal(); claimCtx.Err() == nil; goal = l.view.getGoal() {
		var err error
		switch {
		case verdict.Block != "" && goal.Claim.GetPhase() == core.Blocked:
			return l.blockGoal(goal, core.ModelReported, goal.Claim.Evidence)
		case verdict.Block != "":
			return l.blockGoal(goal, cmp.Or(verdict.BlockCode, VerifierBlocked), verdict.Block)
		case verdict.Complete:
			_, err = callMethod(l, methods.Mutate, &schema.MutateParams{Write: l.newWrite(), Operation: core.Finish, Ref: newGoalRef(goal)})
		default:
			_, err = callMethod(l, methods.RejectClaim, &schema.RejectClaimParams{Write: l.newWrite(), Ref: newGoalRef(goal), Feedback: verdict.Feedback})
		}
		if !isStaleError(err) {
			return err
		}
	}
	return nil
}
