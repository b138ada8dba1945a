package runner

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/keepawake"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// keepaliveTimeout is how long this process may be suspended before the watchdogs stop its agent and its check.
// The latest heartbeat may be 4 seconds old by then, and stopping takes up to a second, so they have exited when the lease expires.
const keepaliveTimeout = methods.DriverLeaseTTL - 6*time.Second

// GetProvider identifies the agents and models of a run, as methods.Acquirer.Provider.
func (s *Settings) GetProvider() string {
	var names []string
	for _, agent := range s.ListAgents() {
		names = append(names, agent.KeyWithModel())
	}
	return core.TruncateMiddle(strings.Join(names, ","), core.MaxNoteBytes)
}

// resolveDeadline returns the deadline of a run that starts now, or the zero time if there is none.
func (s *Settings) resolveDeadline() (time.Time, error) {
	if s.Deadline == "" {
		return time.Time{}, nil
	}
	return quantity.ParseDeadline(s.Deadline, time.Now())
}

// runDriver is driver.Run for a goal that r.Conn has acquired, under the run's deadline and with the machine kept awake.
// If the goal is complete but VerifyCommand fails on the final tree, the result's Failure says so.
func (r *Run) runDriver(ctx context.Context, worker driver.Worker, options driver.Options) (*schema.RunResult, error) {
	deadline, err := r.resolveDeadline()
	if err != nil {
		return nil, err
	}
	if !deadline.IsZero() {
		r.Observer.OnNotice("The run stops by " + deadline.Format("Mon 2006-01-02 15:04 MST") + ".")
	}
	defer keepawake.PreventIdleSleep()()
	defer subprocess.RequireKeepalive(keepaliveTimeout)()
	options.IsAcquired, options.Provider, options.Deadline = true, r.GetProvider(), deadline
	options.KeepsLease, options.OnState = r.keepsLease, r.addWaitNotifications(options.OnState)
	tracker := &verdictTracker{Worker: worker}
	result, err := driver.Run(ctx, r.Conn, tracker, options)
	if err == nil && result.Goal != nil && result.Goal.Phase == core.Complete && !tracker.isVerified.Load() {
		result.Failure = r.checkFinalTree(ctx, result.Goal, deadline)
	}
	return result, err
}

// verdictTracker records whether this run's own check has passed since the latest turn. The goal's
// phase does not show that, because anyone who can open the database can complete the goal.
type verdictTracker struct {
	driver.Worker
	isVerified atomic.Bool
}

func (t *verdictTracker) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	t.isVerified.Store(false)
	return t.Worker.Turn(ctx, request)
}

func (t *verdictTracker) Verify(ctx context.Context, request *schema.Callback) *schema.VerifyReply {
	verdict := t.Worker.Verify(ctx, request)
	t.isVerified.Store(verdict != nil && verdict.Complete && ctx.Err() == nil)
	return verdict
}

// CheckCompletedGoal returns the result of a run whose goal is complete at the start. It has a Failure unless VerifyCommand passes.
func (r *Run) CheckCompletedGoal(ctx context.Context, goal *schema.GoalView) (*schema.RunResult, error) {
	deadline, err := r.resolveDeadline()
	if err != nil {
		return nil, err
	}
	return &schema.RunResult{Reason: schema.RunReason(core.Complete), Goal: goal, Failure: r.checkFinalTree(ctx, goal, deadline)}, nil
}

// checkFinalTree runs VerifyCommand for a goal that was completed without it. It returns "" if there is no command or it passes.
func (r *Run) checkFinalTree(ctx context.Context, goal *schema.GoalView, deadline time.Time) (failure string) {
	if r.VerifyCommand == "" {
		return ""
	}
	finishCheck, err := r.recordBeforeFinalCheck(ctx, goal)
	if err != nil {
		return "The check did not run: " + formatError(err) + "."
	}
	defer finishCheck()
	timeout := driver.DefaultVerifyTimeout
	if !deadline.IsZero() {
		const stopMargin = 2 * time.Second
		timeout = min(timeout, time.Until(deadline)-stopMargin)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it timed out after %s", max(0, timeout).Round(time.Second)))
	defer cancel()
	r.Observer.OnNotice("The goal is marked complete, but this run's check has not passed. Checking.")
	output := r.startCheckTranscript(goal.ID, goal.RoundsStarted, verifierOutput{r.Observer})
	verdict := verifier.New(r.VerifyCommand, r.Directory, output).Verify(ctx, &schema.Callback{Session: r.Session, Goal: goal})
	r.endFinalCheckTranscript(verdict)
	switch {
	case verdict.Complete:
		return ""
	case verdict.Error != nil:
		return "The check did not finish: " + verdict.Error.Message + "."
	case verdict.Block != "":
		return verdict.Block
	}
	firstLine, _, _ := strings.Cut(verdict.Feedback, "\n")
	return firstLine
}
