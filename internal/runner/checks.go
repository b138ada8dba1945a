package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// maxFastCheckTime is the duration below which the check also runs after rounds, and roundCheckTimeout is its timeout there.
	maxFastCheckTime  = time.Minute
	roundCheckTimeout = 2 * maxFastCheckTime
)

// VerificationSettings hold the flags that accompany Settings.VerifyCommand.
type VerificationSettings struct {
	// VerifyOnClaim runs the check only for a claim.
	VerifyOnClaim bool
	// CompleteWhenVerified makes a claim for the model whenever the check passes.
	CompleteWhenVerified bool
	// Protect lists the globs of the files that the agent must not change. It requires checkpoints.
	Protect []string
	// Reviewer, if set, judges each claim that the check has passed, and each report that the goal is blocked.
	Reviewer *acp.Agent
}

// HasVerifier reports whether a claim is verified in any way.
func (s *Settings) HasVerifier() bool {
	return s.VerifyCommand != "" || s.Reviewer != nil || len(s.Protect) > 0
}

// RunsStartCheck reports whether the check runs before the first round.
func (s *Settings) RunsStartCheck() bool { return s.VerifyCommand != "" && !s.VerifyOnClaim }

// RunStartCheck runs the check that precedes a run's first round. It stores nothing, and returns an error if the check cannot run.
func (s *Settings) RunStartCheck(ctx context.Context, session, directory string) (*verifier.Result, error) {
	command := verifier.New(s.VerifyCommand, directory, nil)
	command.Timeout = driver.DefaultVerifyTimeout
	if deadline, err := s.resolveDeadline(); err == nil && !deadline.IsZero() {
		command.Timeout = min(command.Timeout, max(time.Second, time.Until(deadline)/2).Round(time.Second))
	}
	result, err := command.Run(ctx, session)
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("interrupted during the check, before any round")
	case err != nil:
		return nil, fmt.Errorf("--verify %w", err)
	case result.IsUnrunnable():
		const maxOutputBytes = 1000
		return nil, fmt.Errorf("--verify cannot run, so no round was started: `%s` exited with status %d.\n%s\nCorrect the command. If the agent is to create it, add --verify-on-claim",
			result.Check.Command, result.Check.ExitStatus, core.TruncateMiddle(result.Check.Output, maxOutputBytes))
	}
	return result, nil
}

// verification runs the checks, reverts and reviews of one call of Drive. The driver calls it from one goroutine at a time.
type verification struct {
	*Run
	checkpoints *checkpointedTurn
	// latest is the latest check, or nil. isLatestStale is set once files have changed since.
	latest        *verifier.Result
	isLatestStale bool
	// hasClaimedLatest is set while the pending claim is one that CompleteWhenVerified made from latest.
	hasClaimedLatest bool
	// changedRound is the latest round that changed files.
	changedRound core.Int
	// reverted lists the protected files that were reverted after a turn of revertedRound.
	reverted      []string
	revertedRound core.Int
	// hasReplacedConversation is set once the current streak of equal failures has caused a new conversation.
	hasReplacedConversation bool
	hasCheckedPatterns      bool
	// hasRecordedRunStart is set once recordRunStart has succeeded.
	hasRecordedRunStart bool
}

// callService calls function with a connection of its own, since the driver is using r.Conn's.
func (r *Run) callService(function func(conn *methods.Conn) error) error {
	conn := r.Conn.ConnectSibling(nil)
	defer conn.Close()
	return function(conn)
}

func (r *Run) readGoal() (goal *core.Goal, err error) {
	err = r.callService(func(conn *methods.Conn) error {
		goal, err = conn.GetGoalState(r.Session)
		return err
	})
	return goal, err
}

// prepareGoal implements driver.Options.Prepare.
func (v *verification) prepareGoal(ctx context.Context, request *schema.Callback) {
	result := v.StartCheck
	v.StartCheck = nil
	if result == nil && v.latest != nil && v.latest.Check.GoalID == request.Goal.ID {
		return // The run began with a claim, which has been checked.
	}
	if result == nil {
		if err := v.recordRunStart(ctx, request); err != nil {
			return // The check could destroy unrecorded work. The turn retries the checkpoint, and reports its failure.
		}
		v.Observer.OnNotice("Running the check before the next round.")
		var err error
		if result, err = v.RunStartCheck(ctx, v.Session, v.Directory); err != nil {
			if ctx.Err() == nil {
				// If the store is unavailable, the next round cannot start either.
				_ = v.callService(func(conn *methods.Conn) error {
					return conn.BlockIfArmed(v.Session, request.Goal.ID, driver.VerifierFailed, err.Error()+".")
				})
			}
			return
		}
	}
	v.recordCheck(ctx, result, core.StartTrigger, request.Goal.ID, request.Goal.RoundsStarted)
	v.handleCheckWrites(ctx, request.Goal.RoundsStarted)
	v.Observer.OnNotice("At the start, the check " + format.DescribeCheck(&result.Check) + ".")
	v.claimIfVerified(request.Goal.ID)
}

// prepareTurn returns request with the verification status in its prompt. It requests a new conversation if the agent is stuck.
func (v *verification) prepareTurn(request *schema.TurnRequest) *schema.TurnRequest {
	v.hasClaimedLatest = false
	status := goaltools.VerificationStatus{Command: redact.NewForDirectory(v.Directory, v.VerifyCommand).Redact(v.VerifyCommand), Protected: v.Protect}
	if v.revertedRound >= request.Round-1 {
		status.Reverted = v.reverted
	}
	if v.latest != nil && !v.isLatestStale && v.latest.Check.GoalID == request.Goal.ID {
		// After a claim, the feedback has the output of a failure, or the reason that passing was not enough.
		if v.latest.Check.Trigger != core.ClaimTrigger || request.Goal.Feedback == "" {
			status.LatestCheck = &v.latest.Check
		}
		if goal, err := v.readGoal(); err == nil && goal.CountSameFailures() >= core.SameFailuresForNewConversation {
			status.SameFailureCount = goal.CountSameFailures()
		}
	}
	isStuck := status.SameFailureCount > 0
	if isStuck && !v.hasReplacedConversation {
		v.Observer.OnNotice(fmt.Sprintf("The check has failed in the same way after %d rounds of changes, so the agent gets a new conversation.", status.SameFailureCount))
		v.RequestNewConversation()
	}
	v.hasReplacedConversation = isStuck
	extended := *request
	extended.Prompt = status.AddToPrompt(request.Prompt)
	return &extended
}

// checkAfterTurn runs the check if the turn changed files, and no claim is about to run it.
func (v *verification) checkAfterTurn(ctx context.Context, request *schema.TurnRequest, reply *schema.TurnReply) {
	if !v.hasChangedFiles(request.Round, reply) {
		return
	}
	v.changedRound, v.isLatestStale = request.Round, true
	isFast := v.latest == nil || core.Duration(v.latest.Check.ElapsedMs) < maxFastCheckTime
	if !v.RunsStartCheck() || !isFast && !v.CompleteWhenVerified || ctx.Err() != nil || reply.Error != nil || reply.Retry != nil {
		return
	}
	if goal, err := v.readGoal(); err != nil || goal.Phase != core.Active || goal.Claim != nil && !goal.Claim.Blocked {
		return
	}
	timeout := roundCheckTimeout
	if v.CompleteWhenVerified {
		timeout = driver.DefaultVerifyTimeout
	}
	result, err := v.runCheck(ctx, core.RoundTrigger, request.Goal.ID, request.Round, nil, timeout)
	if err != nil {
		if ctx.Err() == nil {
			v.Observer.OnNotice("The check " + err.Error())
		}
		return
	}
	v.Observer.OnNotice("The check " + format.DescribeCheck(&result.Check) + ".")
	v.claimIfVerified(request.Goal.ID)
}

// hasChangedFiles falls back to whether the turn called any tool, if it has no checkpoint.
func (v *verification) hasChangedFiles(round core.Int, reply *schema.TurnReply) bool {
	if c := v.checkpoints.Checkpointer; c != nil && c.Latest.IsOfRound(round) {
		return c.Latest.Stat.Files > 0
	}
	return reply.Fingerprint != ""
}

// runCheck runs the check and records its result. output may be nil.
func (v *verification) runCheck(ctx context.Context, trigger core.CheckTrigger, goalID string, round core.Int, output io.Writer, timeout time.Duration) (*verifier.Result, error) {
	command := verifier.New(v.VerifyCommand, v.Directory, v.startCheckTranscript(goalID, round, output))
	command.Timeout = timeout
	result, err := command.Run(ctx, v.Session)
	v.endCheckTranscript(result, err)
	if err != nil {
		return nil, err
	}
	v.recordCheck(ctx, result, trigger, goalID, round)
	v.handleCheckWrites(ctx, round)
	return result, nil
}

// handleCheckWrites reverts what a check wrote to protected files, which must not be held against the next claim.
// In a worktree it commits the check's other changes, so that the branch has the checked tree and git can remove the worktree.
func (v *verification) handleCheckWrites(ctx context.Context, round core.Int) {
	c := v.getCheckpointer()
	if c == nil {
		return
	}
	reverted, err := v.revertProtected(ctx, core.ExternalCheckpoint, round)
	if err != nil {
		return // The failure recurs at the next claim, which reports it.
	}
	if len(reverted) > 0 {
		note := v.buildRevertNote("changed during the check", reverted)
		v.Observer.OnNotice(note.Text + " " + note.Commands[0])
	}
	if worktree := c.Workspace.GetWorktree(); worktree != nil {
		// After a failure, the summary reports the uncommitted changes.
		_ = worktree.CommitChanges(ctx, fmt.Sprintf("Add the changes of the check after round %d\n", round))
	}
}

func (v *verification) recordCheck(ctx context.Context, result *verifier.Result, trigger core.CheckTrigger, goalID string, round core.Int) {
	check := &result.Check
	check.GoalID, check.Round, check.Trigger = goalID, round, trigger
	check.FollowsChanges = trigger != core.StartTrigger && round > 0 && round == v.changedRound
	if c := v.getCheckpointer(); c != nil && c.Start.GoalID == goalID {
		changes, _ := c.listAgentChanges(ctx) // A claim reports this error, and the check's result is valid without the list.
		tests := listChangedTests(changes)
		check.ChangedTests = slices.Clip(tests[:min(len(tests), core.MaxListedFiles)])
	}
	v.latest, v.isLatestStale = result, false
	if err := v.callService(func(conn *methods.Conn) error { return conn.AddCheck(v.Session, check) }); err != nil {
		v.Observer.OnNotice("The check's result could not be stored: " + err.Error())
	}
}

// getCheckpointer returns nil unless the goal has a first checkpoint.
func (v *verification) getCheckpointer() *Checkpointer {
	if c := v.checkpoints.Checkpointer; c != nil && c.Start != nil {
		return c
	}
	return nil
}

// claimIfVerified makes the claim of CompleteWhenVerified, which is then verified like the model's own.
func (v *verification) claimIfVerified(goalID string) {
	if !v.CompleteWhenVerified || v.latest.Check.Status != core.CheckPassed {
		return
	}
	goal, err := v.readGoal()
	// Feedback that arrived in the round, or is pending before the first, has not reached the model yet.
	hasUnreadChange := err == nil && (goal.Feedback != "" && !goal.AwaitsEnd() || goal.AwaitsEnd() && goal.ChangedInRound() && goal.Claim == nil)
	if err != nil || goal.ID != goalID || goal.Phase != core.Active || hasUnreadChange {
		return
	}
	err = v.callService(func(conn *methods.Conn) error {
		return conn.ClaimCompletion(v.Session, goal.Ref(), "The check passed, and --complete-when-verified is set.")
	})
	v.hasClaimedLatest = err == nil
}
