// Package driver implements the goal loop that every host and agent shares.
//
// It calls the service like any other client. It never arms a goal, except to acquire one after a
// user's create or resume in serve mode. It times each turn and verification, retries the writes of
// each round's end and spend across store outages, and signals its worker when to stop. Regardless
// of the worker's behaviour, each run ends with the goal complete or with a stored reason.
package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Worker implements the loop's callbacks. The loop makes one call at a time, except that it may abandon
// a Verify or BeforeRound call that is still running. To stop a call, it cancels ctx with a
// schema.StopReason as the cause. The call should then return promptly and report its spend.
type Worker interface {
	// Turn returns nil only if the worker has disconnected.
	Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply
	// Verify is called only if RunParams.Verify is set, and BeforeRound only if RunParams.BeforeRound is.
	Verify(ctx context.Context, request *schema.Callback) *schema.VerifyReply
	BeforeRound(ctx context.Context, request *schema.Callback) *schema.HostError
}

// Options configure a run.
type Options struct {
	schema.RunParams
	// OnState, if set, is called on each change of the driver's state.
	OnState func(schema.DriverReport)
	// OnEnded, if set, is called in serve mode each time work on a goal ends.
	OnEnded func(*schema.RunResult)
	// BackgroundTasks, if set, tracks the goroutines that outlive Run to store the spend of an abandoned Verify call.
	BackgroundTasks *sync.WaitGroup
	// Prepare, if set, is called once for each goal before the run's first round of it. It must return when ctx is done.
	Prepare func(ctx context.Context, request *schema.Callback)
	// IsAcquired is set if the caller has acquired the goal, and so already holds the lease that the run must release.
	IsAcquired bool
	// KeepsLease leaves the release of the lease to the caller.
	KeepsLease bool
	// Provider is the methods.Acquirer.Provider of the worker.
	Provider string
	// Deadline, if set, is the time by which the run blocks the goal with a hand-off note and returns.
	Deadline time.Time
	// Now is the wall clock for waits and the deadline. The default is time.Now.
	Now func() time.Time
}

// ErrWorkerDisconnected is the cancellation cause for a run whose worker has died. The goal is not paused: it stays as it would after a crash.
var ErrWorkerDisconnected = errors.New("the worker has disconnected")

// Blocked reason codes that the loop sets.
const (
	TurnFailed          = "turn-failed"
	ProviderUnavailable = "provider-unavailable"
	ProviderRejected    = "provider-rejected"
	VerifierBlocked     = "verifier-blocked"
	VerifierFailed      = "verifier-failed"
	NeedsVerifier       = "needs-verifier"
)

// loop is the state of one run. Only the goroutine that called Run accesses it.
type loop struct {
	// ctx is done when the run is cancelled.
	ctx     context.Context
	options Options
	worker  Worker
	conn    *methods.Conn
	view    *sessionView
	// startTimeMs is the run's start time, in milliseconds since the Unix epoch.
	startTimeMs core.Int
	// roundCount is the number of rounds started for the current result.
	roundCount core.Int
	// interruptionChecked is set by the first call of consumeInterruption.
	interruptionChecked bool
	// preparedGoalID is the latest goal for which Options.Prepare has returned.
	preparedGoalID string

	deadline  deadline
	waitTimer waitTimer

	report          schema.DriverReport
	heartbeatTicker *time.Ticker
	// lastWriteTime is the send time of the latest write that reached the store.
	lastWriteTime time.Time
}

// Run drives a session using the activations of conn, which other goroutines may keep using.
// It returns an error only for a store failure or invalid options. Cancelling ctx pauses the goal.
func Run(ctx context.Context, conn *methods.Conn, worker Worker, options Options) (*schema.RunResult, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	l := &loop{ctx: ctx, options: options, worker: worker, view: newSessionView(), heartbeatTicker: time.NewTicker(heartbeatInterval)}
	l.startTimeMs = core.Int(time.Now().UnixMilli())
	l.report.Host, l.report.PID = methods.IdentifyDriver(options.Host, options.PID)
	l.conn = conn.ConnectSibling(l.view)
	defer l.conn.Close()
	defer l.heartbeatTicker.Stop()
	if !options.KeepsLease {
		defer l.releaseLease()
	}
	if options.VerifyBlocked {
		defer conn.VerifyBlockedReports(options.Session)()
	}
	defer l.startDeadline()()

	if err := l.saveInterruptedReply(); err != nil {
		return nil, err
	}
	return l.driveSession()
}

func (l *loop) driveSession() (*schema.RunResult, error) {
	for {
		result, err := l.driveGoal()
		if err != nil || result.Reason == schema.RunCancelled || l.isStoppedByDeadline() {
			return result, err
		}
		if !l.options.Serve && (result.Failure != "" || !l.shouldWaitForResume(result.Goal)) {
			return result, nil
		}
		if err := l.waitInStandby(); err != nil {
			return nil, err
		}
	}
}

func (l *loop) shouldWaitForResume(goal *schema.GoalView) bool {
	return l.options.WaitForResume && goal != nil && goal.Phase != core.Complete
}

// permanentError is a non-transient error from a callback.
type permanentError struct {
	// code is the blocked reason code used in serve mode, where there is no caller to return the error to.
	code, message string
}

func (e *permanentError) Error() string { return e.message }

// driveGoal works on the goal for as long as it is armed.
func (l *loop) driveGoal() (*schema.RunResult, error) {
	// lastGoal is the goal of the latest step. The session's goal may have been replaced by the time a step fails.
	var lastGoal *schema.GoalView
	var permanentErr *permanentError
	for permanentErr == nil && l.ctx.Err() == nil {
		goal, err := l.refreshGoal()
		if err != nil {
			return nil, err
		}
		if l.lacksVerifier(goal) && !l.options.Serve {
			return nil, core.Errorf(core.NeedsVerifier, "%s", lacksVerifierMessage)
		}
		if goal.WhyNotArmed() != "" {
			return l.finishGoal(goal, lastGoal != nil || l.consumeInterruption(goal), ""), nil
		}
		lastGoal = goal
		if err := l.runStep(goal); err != nil && !errors.As(err, &permanentErr) {
			return nil, err
		}
	}
	if permanentErr == nil {
		return l.finishCancelledRun()
	}
	if l.options.Serve {
		if err := l.blockGoal(lastGoal, permanentErr.code, permanentErr.message); err != nil {
			return nil, err
		}
	}
	return l.finishGoal(l.view.getGoal(), true, permanentErr.message), nil
}

// consumeInterruption reports whether goal was disarmed by the lost connection in options.Interrupted. Only the first call can return true.
func (l *loop) consumeInterruption(goal *schema.GoalView) bool {
	isFirstCall := !l.interruptionChecked
	l.interruptionChecked = true
	return isFirstCall && l.options.Interrupted != nil && goal.WhyNotArmed() == schema.RefusedDisarmed
}

// finishGoal builds the result of the work on goal. In serve mode it also passes the result to OnEnded, if worked is set.
func (l *loop) finishGoal(goal *schema.GoalView, worked bool, failure string) *schema.RunResult {
	// A verifier failure leaves the goal armed, with its claim pending for another run.
	reason := cmp.Or(schema.RunReason(goal.WhyNotArmed()), schema.RunDisarmed)
	result := &schema.RunResult{Reason: reason, Goal: goal, Rounds: l.roundCount, Failure: failure}
	if l.options.Serve && worked {
		l.roundCount = 0
		if l.options.OnEnded != nil {
			l.options.OnEnded(result)
		}
	}
	return result
}

func (l *loop) finishCancelledRun() (*schema.RunResult, error) {
	goal, err := l.refreshGoal()
	if err == nil && l.isStoppedByDeadline() {
		return l.blockAtDeadline(goal)
	}
	if err == nil && !errors.Is(context.Cause(l.ctx), ErrWorkerDisconnected) {
		err = l.mutateWhileArmed(goal, schema.MutateParams{Operation: core.Pause, Attribution: schema.Attribution{Note: "The run was cancelled."}})
	}
	return &schema.RunResult{Reason: schema.RunCancelled, Goal: l.view.getGoal(), Rounds: l.roundCount}, err
}

const lacksVerifierMessage = "the goal's completion is verified, so run needs a verify function"

func (l *loop) lacksVerifier(goal *schema.GoalView) bool {
	return goal != nil && goal.Completion == core.VerifiedCompletion && goal.Phase != core.Complete && !l.options.Verify
}

// runStep performs the next action for an armed goal: a verification, a wait or a series of rounds.
func (l *loop) runStep(goal *schema.GoalView) error {
	switch {
	case l.lacksVerifier(goal):
		return &permanentError{NeedsVerifier, lacksVerifierMessage}
	case goal.Claim != nil:
		return l.verifyClaim(goal)
	case l.deadline.isHandedOff:
		l.deadline.stopRun()
		return nil
	case l.isWaiting(goal):
		l.sleepThroughWait(goal)
		return nil
	case l.options.Prepare != nil && l.preparedGoalID != goal.ID:
		l.prepareGoal(goal)
		return nil
	case !l.options.BeforeRound:
		return l.runRounds(goal)
	}
	mayStart, err := l.callBeforeRound(goal)
	if err != nil || !mayStart {
		return err
	}
	// The host may have deliberately changed the goal during BeforeRound.
	goal = l.view.getGoal()
	if goal.WhyNotArmed() != "" || l.lacksVerifier(goal) {
		return nil
	}
	return l.runRounds(goal)
}

// callBeforeRound lets the host delay the next round, and reports whether the round may start.
func (l *loop) callBeforeRound(goal *schema.GoalView) (bool, error) {
	l.setState(schema.Idle, "the host is delaying the next round", time.Time{})
	l.sendHeartbeatIfDue()
	ctx, release := l.newStopContext(func(state snapshot) schema.StopReason { return state.checkStopReason(goal) })
	defer release()
	request := l.newCallback(ticket{kind: beforeRoundTicket, requestID: rand.Text()}, goal)
	call := startWorkerCall(func() *schema.HostError { return l.worker.BeforeRound(ctx, &request) })
	if !l.waitWithHeartbeat(call.done, l.ctx.Done(), l.sendHeartbeat) || ctx.Err() != nil || l.ctx.Err() != nil {
		return false, nil
	}
	if call.reply != nil {
		return false, &permanentError{TurnFailed, formatHostError(call.reply)}
	}
	return true, nil
}

// durationOrDefault converts an optional millisecond count to a duration. It returns defaultValue if optionMs is nil.
func durationOrDefault(optionMs *core.Int, defaultValue time.Duration) time.Duration {
	if optionMs == nil {
		return defaultValue
	}
	return msToDuration(*optionMs)
}

func msToDuration(ms core.Int) time.Duration {
	const maxMs = 1 << 40 // 35 years, well below the overflow limit of time.Duration.
	return time.Duration(min(ms, maxMs)) * time.Millisecond
}
