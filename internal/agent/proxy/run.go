package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/slash"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// goalRun is one run of the driver in a chat.
type goalRun struct {
	*chat
	// runCtx is done when the user presses stop, the editor disconnects or the agent exits.
	runCtx context.Context
	// promptKey is the canonical id of the prompt request that started the run, or "" if there is none.
	promptKey string
	// done is closed once the driver has returned and the outcome has been shown in the chat.
	done chan struct{}
	// rearmed is set if a command left the goal armed, possibly just after the driver saw it stopped. chat.controlMu guards it.
	rearmed bool
}

// applyUserChange applies a user's change. If that leaves the goal armed with no run in progress, it starts and returns one.
func (c *chat) applyUserChange(ctx context.Context, promptKey string, change func() (*schema.GoalView, error)) (*goalRun, error) {
	c.waitForCancelledRun()
	c.controlMu.Lock()
	defer c.controlMu.Unlock()
	goal, err := change()
	if err != nil || goal.WhyNotArmed() != "" {
		return nil, err
	}
	if activeRun := c.getActiveRun(); activeRun != nil {
		activeRun.rearmed = true
		return nil, nil
	}
	r := &goalRun{chat: c, runCtx: ctx, promptKey: promptKey, done: make(chan struct{})}
	c.mu.Lock()
	c.activeRun = r
	c.mu.Unlock()
	c.proxy.tasks.startTask(r.runUntilStopped)
	return r, nil
}

// waitForCancelledRun waits for a cancelled run to finish, so that its pause cannot undo the user's next command.
func (c *chat) waitForCancelledRun() {
	if r := c.getActiveRun(); r != nil && r.runCtx.Err() != nil {
		<-r.done
	}
}

func (r *goalRun) runUntilStopped() {
	defer close(r.done)
	r.mu.Lock()
	agentIdle := r.agentIdle
	r.mu.Unlock()
	select {
	case <-agentIdle:
	case <-r.runCtx.Done():
	}
	for {
		if r.tryFinish(r.runDriver()) {
			return
		}
	}
}

// runDriver runs the driver until the goal stops.
func (r *goalRun) runDriver() error {
	result, err := r.run.Drive(r.runCtx, r.newBackend)
	switch {
	case core.CodeOf(err) == core.NeedsVerifier:
		return r.blockGoal(driver.NeedsVerifier, "The goal's claims must be verified. Add --verify to this agent's command in the editor's settings.")
	case err != nil:
		return err
	case r.proxy.hasAgentExited(): // The run started just as the agent exited.
		return r.blockGoal(supervisor.AgentCrashed, r.proxy.getExitMessage())
	case result.Failure != "" && result.Goal != nil && result.Goal.Phase == core.Complete:
		return errors.New("the goal is marked complete, but it is not verified. " + result.Failure + " To go on, use /goal reopen.")
	case result.Failure != "":
		return r.blockGoal(driver.VerifierFailed, result.Failure) // A failed turn has blocked the goal already.
	}
	return nil
}

// blockGoal blocks the goal with code and message, if it is still armed on this connection.
func (r *goalRun) blockGoal(code, message string) error {
	conn := r.conn.ConnectSibling(nil)
	defer conn.Close()
	current, err := methods.Invoke(conn, methods.Get, &schema.GetParams{Target: r.getTarget()})
	if err != nil || current.Goal == nil {
		return err
	}
	return conn.BlockIfArmed(r.session, current.Goal.ID, code, message)
}

// tryFinish ends the run and shows its outcome. It returns false instead if the goal was rearmed and the driver must run again.
func (r *goalRun) tryFinish(failure error) bool {
	r.controlMu.Lock()
	defer r.controlMu.Unlock()
	if r.rearmed && failure == nil && r.runCtx.Err() == nil {
		r.rearmed = false
		return false
	}
	// A goal left armed would restart at the next status command.
	current, err := callService(r.chat, methods.Disarm, &schema.DisarmParams{Target: r.getTarget()})
	var goal *schema.GoalView
	if err == nil {
		goal = current.Goal
	}
	r.run.NotifyOutcome(goal, cmp.Or(failure, err))
	summary := r.formatShortReport(goal)
	switch {
	case failure != nil:
		r.showMessage("The rounds have stopped: " + failure.Error() + summary)
	case err != nil:
		r.showMessage("The rounds have stopped: " + err.Error() + summary)
	case r.watch.isDropped.Load():
		r.showMessage("The rounds have stopped: the database was restored or replaced." + summary + "\n" + slash.DescribeGoal(current.Goal))
	default:
		r.showMessage(describeOutcome(current.Goal) + summary + "\n" + slash.DescribeGoal(current.Goal))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.activeRun = nil
	return true
}

// formatShortReport returns the lines of the report's short form, each preceded by a line feed. goal may be nil.
func (r *goalRun) formatShortReport(goal *schema.GoalView) string {
	conn := r.conn.ConnectSibling(nil)
	defer conn.Close()
	lines := []string{""}
	for _, note := range report.ReadAfterRun(conn, r.session, goal, r.run.TakeWorkspaceSummary(), r.run.ListDenials()).ListSummary("") {
		lines = append(append(lines, note.Text), note.Commands...)
	}
	return strings.Join(lines, "\n")
}

func describeOutcome(goal *schema.GoalView) string {
	switch {
	case goal == nil:
		return "The goal was cleared."
	case goal.Phase == core.Active:
		return "The goal was taken over elsewhere."
	case goal.BlockedReason != nil && goal.BlockedReason.Code == core.NeedsInput:
		return "The goal needs an answer. Your next message goes to it, and the rounds go on."
	}
	return fmt.Sprintf("The goal is %s.", goal.Phase)
}
