package runner

import (
	"context"
	"errors"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/keepawake"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// InputOptions configure what a run does when its goal is blocked or paused.
type InputOptions struct {
	// Wait keeps the run alive until a user lets the goal continue.
	Wait bool
	// CanPrompt reports whether PromptUser can take the reply to the goal's question now.
	CanPrompt func() bool
	// PromptUser returns the user's reply, or "" if there is none or ctx is done.
	PromptUser func(ctx context.Context, question string) string
	// OnWait is called when a wait starts without a prompt.
	OnWait func(goal *schema.GoalView)
	// Changed is signalled by each change of the goal, and Dropped is closed if the database is replaced.
	Changed, Dropped <-chan struct{}
}

// DriveWithInput is DriveAgentProcess, repeated each time that a user lets a stopped goal continue. It sends the
// notification of each outcome. Between two drives, it holds the goal's lease and no agent process.
// r.Deadline must be an absolute time, because each drive resolves it.
func (r *Run) DriveWithInput(ctx context.Context, options acp.Options, input InputOptions) (*schema.RunResult, error) {
	deadline, err := r.resolveDeadline()
	if err != nil {
		return nil, err
	}
	r.keepsLease = true
	defer r.reportDriver(nil)
	var roundCount core.Int
	for {
		result, err := r.DriveAgentProcess(ctx, options)
		r.notifyResult(result, err)
		if err != nil {
			return nil, err
		}
		roundCount += result.Rounds
		result.Rounds = roundCount
		canPrompt := format.NeedsInput(result.Goal) && input.CanPrompt()
		if ctx.Err() != nil || !canContinueAfterInput(result.Goal) || !input.Wait && !canPrompt {
			return result, nil
		}
		wait := &inputWait{Run: r, InputOptions: input, stopped: result.Goal, deadline: deadline}
		goal := wait.waitForInput(ctx, canPrompt)
		if goal.WhyNotArmed() == "" {
			continue
		}
		result = &schema.RunResult{Reason: schema.RunReason(goal.WhyNotArmed()), Goal: goal, Rounds: roundCount}
		if goal != nil && goal.Phase == core.Complete {
			result.Failure = r.checkFinalTree(ctx, goal, deadline)
			r.notifyResult(result, nil)
		}
		return result, nil
	}
}

func (r *Run) notifyResult(result *schema.RunResult, err error) {
	switch {
	case err != nil:
		r.NotifyOutcome(nil, err)
	case result.Failure != "":
		r.NotifyOutcome(result.Goal, errors.New(result.Failure))
	default:
		r.NotifyOutcome(result.Goal, nil)
	}
}

// reportDriver renews the lease, or releases it if report is nil. After a failure the lease expires by its TTL.
func (r *Run) reportDriver(report *schema.DriverReport) {
	_, _ = methods.Invoke(r.Conn, methods.ReportDriver, &schema.ReportDriverParams{Target: schema.Target{Session: r.Session}, Driver: report})
}

func canContinueAfterInput(goal *schema.GoalView) bool {
	return goal != nil && (goal.Phase == core.Paused || goal.Phase == core.Blocked && goal.BlockedReason.Code != driver.DeadlineReached)
}

// inputWait is one period in which a run waits for a user.
type inputWait struct {
	*Run
	InputOptions
	// stopped is the goal as of its latest block or pause.
	stopped  *schema.GoalView
	deadline time.Time
}

// waitForInput returns the latest goal once that is armed again, or once there is nothing more to wait for.
func (w *inputWait) waitForInput(ctx context.Context, canPrompt bool) *schema.GoalView {
	defer keepawake.PreventIdleSleep()()
	report := schema.DriverReport{State: schema.Idle, Reason: "waiting for input", Since: core.Int(time.Now().UnixMilli())}
	report.Host, report.PID = methods.IdentifyDriver("", 0)
	w.reportDriver(&report)
	w.Observer.OnDriverState(report)
	var replies <-chan string
	if canPrompt {
		var cancelPrompt func()
		replies, cancelPrompt = w.startPrompt(ctx)
		defer cancelPrompt()
	} else {
		w.OnWait(w.stopped)
	}
	heartbeat := time.NewTicker(methods.DriverLeaseTTL / 4)
	defer heartbeat.Stop()
	goal, isWaiting := w.stopped, true
	for {
		// A failed read is repeated at the next heartbeat, so the wait outlasts a store outage.
		if current, err := w.readGoalView(); err == nil {
			goal = w.resumeIfUnblocked(current)
		}
		if !isWaiting || !canContinueAfterInput(goal) || goal.ID != w.stopped.ID {
			return goal
		}
		var deadlineTimer <-chan time.Time
		if !w.deadline.IsZero() {
			// Each heartbeat rereads the wall clock, which a timer does not follow through a system suspend.
			deadlineTimer = time.After(time.Until(w.deadline.Round(0)))
		}
		select {
		case <-w.Changed:
		case <-w.Dropped:
			isWaiting = false
		case <-heartbeat.C:
			w.reportDriver(&report)
		case reply := <-replies:
			replies, isWaiting = nil, w.Wait
			if isStored := w.storeReply(reply); w.Wait && ctx.Err() == nil && (!isStored || hasExhaustedLimit(goal)) {
				w.OnWait(goal)
			}
		case <-deadlineTimer:
			w.Observer.OnNotice("The deadline has passed, so the run no longer waits for input.")
			isWaiting = false
		case <-ctx.Done():
			isWaiting = false
		}
	}
}

// startPrompt prompts in the background. cancel returns once the prompt has ended.
func (w *inputWait) startPrompt(ctx context.Context) (replies <-chan string, cancel func()) {
	ctx, cancelContext := context.WithCancel(ctx)
	question, reply := w.stopped.BlockedReason.Message, make(chan string, 1)
	go func() {
		defer close(reply)
		reply <- w.PromptUser(ctx, question)
	}()
	return reply, func() {
		cancelContext()
		<-reply
	}
}

func (w *inputWait) storeReply(reply string) (isStored bool) {
	if reply == "" {
		return false
	}
	params := &schema.TellParams{Text: reply, Drive: new(false)}
	params.Session = w.Session
	_, err := methods.Invoke(w.Conn, methods.Tell, params)
	if err != nil {
		w.Observer.OnNotice("The answer was not stored: " + err.Error())
	}
	return err == nil
}

// resumeIfUnblocked resumes goal if a user has removed the cause of its block, and returns the resulting goal.
func (w *inputWait) resumeIfUnblocked(goal *schema.GoalView) *schema.GoalView {
	if goal == nil || goal.ID != w.stopped.ID || goal.Phase != core.Blocked {
		return goal
	}
	if w.stopped.Phase != core.Blocked || *goal.BlockedReason != *w.stopped.BlockedReason {
		w.stopped = goal
	}
	hasNewFeedback := goal.Feedback != "" && goal.Feedback != w.stopped.Feedback
	if hasExhaustedLimit(goal) || !hasNewFeedback && !isBlockingLimitRaised(w.stopped, goal) {
		return goal
	}
	// The ref makes the resume fail if the goal has changed since it was read. Drive is false so that no other driver is displaced.
	params := &schema.MutateParams{Operation: core.Resume, Drive: new(false)}
	params.Session, params.Ref = w.Session, new(schema.GoalRef(goal.Ref()))
	params.Actor, params.Note = new(core.User), "The run was waiting for input."
	resumed, err := methods.Invoke(w.Conn, methods.Mutate, params)
	if err != nil {
		return goal
	}
	return resumed.Goal
}

func hasExhaustedLimit(goal *schema.GoalView) bool { return format.FlagsToRaise(goal) != nil }

// isBlockingLimitRaised reports whether goal has a higher value than blocked for the limit that caused the block, or no such limit.
func isBlockingLimitRaised(blocked, goal *schema.GoalView) bool {
	code := blocked.BlockedReason.Code
	for _, kind := range core.BudgetKinds {
		if previous, current := *kind.Limit(&blocked.Budget), *kind.Limit(&goal.Budget); kind.Code == code && previous != current {
			return current == 0 || current > previous
		}
	}
	return code == core.RoundLimit && goal.MaxGoalRounds > blocked.MaxGoalRounds
}
