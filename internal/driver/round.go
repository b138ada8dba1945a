package driver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runRounds starts a round of goal, and continues while the next round can start immediately after each one.
func (l *loop) runRounds(goal *schema.GoalView) error {
	next, err := l.startRound(goal)
	for err == nil && next != nil {
		next, err = l.runRound(next)
	}
	return err
}

// startRound returns an admitted round, or nil if the goal needs another action first. precedingCalls run in the same commit.
func (l *loop) startRound(goal *schema.GoalView, precedingCalls ...*methods.Call) (*schema.StartRoundResult, error) {
	l.setState(schema.Working, "", time.Time{})
	// Ref ensures that the round belongs to the goal revision that was checked.
	params := &schema.StartRoundParams{Write: l.newIdempotentWrite(), Ref: newGoalRef(goal), WillEnd: true, ElapsedWait: l.getElapsedWait(goal)}
	call := methods.NewCall(l.conn, methods.StartRound, params)
	l.callWithRetry(append(precedingCalls, &call.Call, l.newHeartbeatCall())...)
	started, err := call.GetResult()
	if isStaleError(err) {
		return nil, nil
	}
	if err == nil && started.Replayed && started.Goal.Phase == core.Active {
		// An earlier try committed but was reported as failed. The replay does not admit the round, which still needs an end record.
		lostTicket := ticket{goalID: started.Goal.ID, round: started.Goal.RoundsStarted}
		calls := l.newEndCalls(lostTicket, nil, nil, roundEnd{outcome: core.Lost, reason: "The store did not confirm the round's start."})
		l.callWithRetry(calls...)
		return nil, findStoreError(calls)
	}
	if err != nil || !started.Admitted {
		return nil, err
	}
	l.roundCount++
	logging.Logger().Info("round started", "session", l.options.Session, "goal", goal.ID, "round", started.Round)
	return started, nil
}

// round is the state of one admitted round across all its attempts.
type round struct {
	*loop
	started *schema.StartRoundResult
	// stopCtx is cancelled when the round should stop.
	stopCtx context.Context
	// attempt is 1-based. reply and getElapsedMs belong to the latest attempt.
	attempt   core.Int
	reply     *schema.TurnReply
	elapsedMs core.Int
	// stopReason is why the latest attempt was signalled to stop, or "".
	stopReason schema.StopReason
	// isHandOff is set if the latest attempt asked for a hand-off note.
	isHandOff bool
	backoff   backoff
}

// roundEnd is the outcome of a round and its effect on the goal.
type roundEnd struct {
	outcome core.Outcome
	reason  string
	// blockCode is set if the goal must be blocked.
	blockCode string
}

// runRound runs an admitted round to its end. It returns the next round, if that was admitted in the same commit.
func (l *loop) runRound(started *schema.StartRoundResult) (*schema.StartRoundResult, error) {
	stopCtx, release := l.newStopContext(func(state snapshot) schema.StopReason {
		if reason := state.checkStopReason(started.Goal); reason != "" || state.goal.Exhausted == "" {
			return reason
		}
		return schema.StopExhausted
	})
	r := &round{loop: l, started: started, stopCtx: stopCtx, backoff: newBackoff(&l.options.RunParams)}
	end := r.runAttempts()
	l.deadline.isHandedOff = r.isHandOff && end.outcome == core.Done
	if end.outcome == core.Stopped && l.isStoppedByDeadline() {
		end.reason = string(StopDeadline)
	}
	logging.Logger().Info("round ended", "session", l.options.Session, "round", started.Round, "outcome", end.outcome, "attempts", r.attempt)
	release()

	calls := l.newEndCalls(r.newTicket(), r.reply, &r.elapsedMs, end)
	goal := l.view.getGoal()
	if end.outcome == core.Done && l.canStartNextRound(goal) && goal.ID == started.Goal.ID {
		return l.startRound(goal, calls...)
	}
	l.callWithRetry(calls...)
	if err := findStoreError(calls); err != nil || end.blockCode == "" {
		return nil, err
	}
	if goal != nil && goal.ID == started.Goal.ID {
		if err := l.blockGoal(goal, end.blockCode, end.reason); err != nil {
			return nil, err
		}
	}
	if end.blockCode == TurnFailed {
		return nil, &permanentError{TurnFailed, end.reason}
	}
	return nil, nil
}

func (l *loop) canStartNextRound(goal *schema.GoalView) bool {
	return goal.WhyNotArmed() == "" && goal.Claim == nil && !l.lacksVerifier(goal) && !l.options.BeforeRound && l.ctx.Err() == nil && !l.deadline.isHandedOff
}

// runAttempts runs the turn, and retries it after each transient error.
func (r *round) runAttempts() roundEnd {
	for {
		r.runAttempt()
		switch {
		case r.reply == nil:
			return roundEnd{outcome: core.Lost, reason: ErrWorkerDisconnected.Error()}
		case r.stopReason == schema.StopStoreAway:
			// The same round is retried when the store recovers, unless the goal has changed by then.
			r.saveAttempt()
		case r.stopReason == StopDeadline:
			// The round's next attempt is the hand-off turn.
			r.saveAttempt()
		case r.stopReason != "":
			// A turn that was signalled to stop never counts as failed, whatever it returns.
			return roundEnd{outcome: core.Stopped, reason: string(r.stopReason)}
		case r.reply.Error == nil && r.reply.Retry == nil:
			return roundEnd{outcome: core.Done}
		default:
			if end, isFinal := r.waitToRetry(); isFinal {
				return end
			}
		}
		if reason := StopReason(r.stopCtx); reason != "" {
			return roundEnd{outcome: core.Stopped, reason: string(reason)}
		}
		if r.isFinishedByModel() {
			return roundEnd{outcome: core.Done}
		}
		r.setState(schema.Working, "", time.Time{})
		report := r.newHeartbeatCall()
		r.callWithRetry(report)
		if report.Err != nil {
			return roundEnd{outcome: core.Stopped, reason: string(schema.StopStoreAway)}
		}
	}
}

// isFinishedByModel reports whether the model has completed, claimed, asked or blocked, which leaves nothing to retry.
func (r *round) isFinishedByModel() bool {
	goal := r.view.getGoal()
	return r.stopCtx.Err() == nil && (goal.WhyNotArmed() != "" || goal.Claim != nil)
}

// waitToRetry sleeps for the backoff delay after a failed attempt. If there will be no retry, it returns the round's end and true.
func (r *round) waitToRetry() (end roundEnd, isFinal bool) {
	failure := classifyFailure(r.reply)
	if !failure.transient {
		return roundEnd{core.Failed, failure.message, TurnFailed}, true
	}
	if r.isFinishedByModel() {
		return roundEnd{outcome: core.Done}, true
	}
	delay, noRetryReason := r.backoff.nextDelay(failure.retryAfter)
	if noRetryReason != "" {
		return roundEnd{core.Failed, noRetryReason + " The last error: " + failure.message, ProviderUnavailable}, true
	}
	logging.Logger().Info("retrying after a transient error", "session", r.options.Session, "round", r.started.Round, "backoff", delay)
	r.sleepBeforeRetry(delay, failure.message)
	return roundEnd{}, false
}

// saveAttempt stores the spend of an attempt that is not the round's last.
func (r *round) saveAttempt() {
	spend := r.reply.Spend()
	spend.ElapsedMs = r.elapsedMs
	r.callWithRetry(append(r.newChargeCalls(r.newTicket(), r.reply), r.newSpendCall(spend), r.newHeartbeatCall())...)
}

func (r *round) newTicket() ticket {
	return ticket{kind: turnTicket, goalID: r.started.Goal.ID, round: r.started.Round, attempt: r.attempt}
}

func (r *round) newSpendCall(spend core.Spend) *methods.Call {
	params := &schema.ReportRoundParams{Write: r.newWrite(), GoalID: r.started.Goal.ID, Round: &r.started.Round, Attempt: r.attempt, Spend: spend}
	return &methods.NewCall(r.conn, methods.ReportRound, params).Call
}

// newChargeCalls resends the charges that the host could not confirm, and charges the reply's totals to their model.
// The requestIds make this idempotent.
func (l *loop) newChargeCalls(turn ticket, reply *schema.TurnReply) []*methods.Call {
	charges := slices.Clip(reply.Charges)
	if totals, hasModel := reply.Charge(); hasModel {
		totals.GoalID, totals.Round, totals.Attempt = turn.goalID, turn.round, turn.attempt
		requestID := fmt.Sprintf("%s/%d/%d", turn.goalID, turn.round, turn.attempt)
		charges = append(charges, schema.ChargeParams{Write: schema.Write{RequestID: &requestID}, Charge: totals})
	}
	var calls []*methods.Call
	for _, charge := range charges {
		charge.Session = l.options.Session
		calls = append(calls, &methods.NewCall(l.conn, methods.Charge, &charge).Call)
	}
	return calls
}

// newEndCalls returns the calls that store a round's end. reply and getElapsedMs are nil if unknown.
func (l *loop) newEndCalls(turn ticket, reply *schema.TurnReply, elapsedMs *core.Int, end roundEnd) []*methods.Call {
	if reply == nil {
		reply = new(schema.TurnReply)
	}
	params := &schema.EndRoundParams{Write: l.newWrite(), RoundResult: core.RoundResult{
		GoalID: turn.goalID, Round: turn.round, Attempt: turn.attempt, Outcome: end.outcome, Reason: end.reason,
		Measurements: reply.Measurements, TurnReport: reply.TurnReport,
	}}
	params.ElapsedMs = elapsedMs
	return append(l.newChargeCalls(turn, reply), &methods.NewCall(l.conn, methods.EndRound, params).Call)
}

// findStoreError returns the first error that means the session is unwritable. It ignores rejections, such as those after the database was replaced.
func findStoreError(calls []*methods.Call) error {
	for _, call := range calls {
		if methods.IsStoreError(call.Err) || core.CodeOf(call.Err) == core.LogCorrupt {
			return call.Err
		}
	}
	return nil
}
