package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// acquireGoal creates or resumes the session's goal as the user, which makes conn its driver.
// It writes nothing unless every check passes.
func (r *runCommand) acquireGoal(conn *methods.Conn, provider string) (*schema.GoalView, error) {
	params := &methods.AcquireParams{Acquirer: r.newAcquirer(), Session: r.session, Actor: core.User, Plan: r.planAcquire}
	params.Provider = provider
	acquired, err := conn.Acquire(params)
	if err != nil {
		return nil, r.addAcquireHint(err)
	}
	r.hasAcquiredGoal = true
	// The stored path is another name of the same directory. The agent's conversation is found under that name.
	if _, err := os.Stat(acquired.Goal.Directory); err == nil {
		r.directory = acquired.Goal.Directory
	}
	return acquired.Goal, nil
}

func (r *runCommand) newAcquirer() methods.Acquirer {
	return methods.Acquirer{TakeOver: r.takeOver, Directory: r.directory, ChangeDirectory: r.directoryFlag != "" || r.useWorktree}
}

// addAcquireHint appends to err the flags that would admit the run.
func (r *runCommand) addAcquireHint(err error) error {
	if _, isHeld := errors.AsType[*methods.HeldError](err); isHeld {
		return fmt.Errorf("%w; add --take-over to take the goal from it", err)
	}
	if mismatch, ok := errors.AsType[*methods.DirectoryError](err); ok {
		return fmt.Errorf("%w.\nTo work on it there, run: %s\nTo move it here, run: %s", err,
			r.formatRerunCommand("--directory", mismatch.GoalDirectory), r.formatRerunCommand("--directory", mismatch.Requested))
	}
	return err
}

// resolveDirectory returns the absolute path of the directory that path names, without symbolic links. "" is the current directory.
func resolveDirectory(path string) (string, error) {
	// Links are resolved first, because filepath.Abs would remove a ".." that follows one.
	resolved, err := filepath.EvalSymlinks(cmp.Or(path, "."))
	if err == nil && !filepath.IsAbs(resolved) {
		resolved, err = resolveRelativePath(resolved)
	}
	if err != nil {
		return "", fmt.Errorf("cannot use directory %q: %w", cmp.Or(path, "."), err)
	}
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return "", fmt.Errorf("--directory %q is not a directory", path)
	}
	return resolved, nil
}

func resolveRelativePath(path string) (string, error) {
	current, err := os.Getwd()
	if err != nil {
		return "", err
	}
	current, err = filepath.EvalSymlinks(current)
	return filepath.Join(current, path), err
}

// planAcquire returns the changes that the arguments make to goal, which may be nil.
func (r *runCommand) planAcquire(goal *schema.GoalView) (methods.AcquirePlan, error) {
	r.createsGoal = goal == nil || goal.Phase == core.Complete
	if !r.createsGoal {
		return r.planResume(goal)
	}
	plan := methods.AcquirePlan{Limits: limits.ApplyDefaults(r.flags.getNewGoalLimits())}
	if r.objective == nil && goal != nil {
		return plan, r.checkCompletedGoal(goal)
	}
	if r.objective == nil {
		return plan, core.Errorf(core.NotFound, "session %s has no goal; pass the objective after SESSION", core.Excerpt(r.session))
	}
	plan.Objective = core.NewInput(*r.objective)
	if r.flags.hasVerifier() {
		plan.Limits.Completion = new(core.VerifiedCompletion)
	}
	return plan, nil
}

// showDefaultBudget announces the default budget, if this run created goal with one.
func (r *runCommand) showDefaultBudget(live *render.Live, goal *schema.GoalView) {
	notice := limits.DescribeDefaults(goal.Budget)
	if r.createsGoal && !limits.HasSpendLimit(r.flags.getNewGoalLimits()) && notice != "" {
		live.Show(render.LiveEvent{Type: render.LiveNotice, Text: notice})
	}
}

// checkCompletedGoal returns alreadyCompleteError, unless --verify would check the wrong directory.
func (r *runCommand) checkCompletedGoal(goal *schema.GoalView) error {
	if acquirer := r.newAcquirer(); r.flags.verify != "" {
		if err := acquirer.CheckDirectory(goal.Directory); err != nil {
			return err
		}
	}
	return alreadyCompleteError{goal}
}

// alreadyCompleteError signals that the goal needs no run.
type alreadyCompleteError struct{ goal *schema.GoalView }

func (alreadyCompleteError) Error() string { return "the goal is complete" }

func (r *runCommand) planResume(goal *schema.GoalView) (methods.AcquirePlan, error) {
	var plan methods.AcquirePlan
	requested := toCoreGoal(goal)
	requested.Budget = r.flags.limits.applyToBudget(goal.Budget)
	if r.flags.limits.MaxGoalRounds.IsSet {
		requested.MaxGoalRounds = r.flags.limits.MaxGoalRounds.Value
	}
	if requested.Budget != goal.Budget || requested.MaxGoalRounds != goal.MaxGoalRounds {
		plan.Limits = r.flags.limits.GoalLimits
	}
	if r.flags.hasVerifier() && goal.Completion != core.VerifiedCompletion {
		plan.Limits.Completion = new(core.VerifiedCompletion)
	}
	return plan, r.checkResume(goal, requested)
}

// checkResume rejects arguments that conflict with goal. requested is goal with the limit flags applied.
func (r *runCommand) checkResume(goal *schema.GoalView, requested *core.Goal) error {
	if r.objective != nil && core.Trim(*r.objective) != goal.Objective {
		return core.Errorf(core.AlreadyExists, "the session has an unfinished goal with another objective, %s.\n"+
			"To continue it, omit the objective.\nTo change its objective, first run: %s\nTo clear it, first run: %s",
			core.Excerpt(goal.Objective), r.formatCommand("edit", "OBJECTIVE"), r.formatCommand("clear"))
	}
	if goal.Completion == core.VerifiedCompletion && !r.flags.hasVerifier() {
		return core.Errorf(core.NeedsVerifier, "the goal's completion is verified, and the database stores no command, so pass --verify COMMAND, --reviewer or --protect again.\n"+
			"To accept the model's claim unverified, first run: %s", r.formatCommand("edit", "--completion", "self"))
	}
	// A pending claim is verified even when a limit is exhausted.
	if limit := requested.LimitToRaise(); limit != nil && goal.Claim == nil {
		return core.Errorf(core.InvalidTransition, "cannot resume until a limit is raised. %s\nRun: %s", limit.Message, r.formatRerunCommand(format.FlagsToRaise(schema.View(requested, false))...))
	}
	return nil
}
