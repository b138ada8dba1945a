package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runWorkspace is the part of a run's state that concerns its working tree.
type runWorkspace struct {
	// useWorktree is the value of --worktree.
	useWorktree bool
	// createdWorktree is set if this run created the goal's worktree.
	createdWorktree *workspace.Worktree
	// checkpointer is nil with --no-checkpoints.
	checkpointer *runner.Checkpointer
	// workspaceSummary is set when a run with checkpoints has ended.
	workspaceSummary *runner.WorkspaceSummary
}

// acquireWorkspaceAndGoal selects and reserves the working tree, and then acquires the goal. After a failure it retains neither.
func (r *runCommand) acquireWorkspaceAndGoal(ctx context.Context, conn *methods.Conn, settings *runner.Settings) (*schema.GoalView, error) {
	var goal *schema.GoalView
	err := r.prepareWorkspace(ctx, conn, settings.Checkpoints)
	if err == nil {
		err = r.prepareVerification(ctx, conn, settings)
	}
	if err == nil {
		goal, err = r.acquireGoal(conn, settings.GetProvider())
	}
	if err != nil {
		if r.checkpointer != nil {
			if notice := r.checkpointer.DiscardPendingStart(ctx, r.createdWorktree != nil); notice != "" {
				printNotice("%s", notice)
			}
		}
		r.releaseWorkspace()
		if r.createdWorktree != nil {
			_ = r.createdWorktree.Remove(context.WithoutCancel(ctx)) // The worktree holds no work, and err is the error to report.
		}
		return nil, err
	}
	if r.checkpointer != nil {
		r.checkpointer.RecordPendingStart(ctx, goal.ID)
	}
	if r.createdWorktree != nil && r.createdWorktree.OmitsChanges {
		printNotice("The worktree starts from HEAD, without your uncommitted changes.")
	}
	return goal, nil
}

func (r *runCommand) prepareWorkspace(ctx context.Context, conn *methods.Conn, settings *runner.CheckpointSettings) error {
	if settings == nil {
		return nil
	}
	current, err := getGoal(conn, r.session)
	if err != nil {
		return err
	}
	// Arguments that acquireGoal would reject must not create a worktree or cost a snapshot.
	if _, err := r.planAcquire(current.Goal); err != nil {
		return r.addAcquireHint(err)
	}
	goalDirectory := ""
	if current.Goal != nil && current.Goal.Phase != core.Complete {
		goalDirectory = current.Goal.Directory
	}
	if err := r.selectWorktree(ctx, conn, settings, goalDirectory); err != nil {
		return err
	}
	if acquirer := r.newAcquirer(); acquirer.CheckDirectory(goalDirectory) != nil {
		return r.addAcquireHint(acquirer.CheckDirectory(goalDirectory))
	}
	r.checkpointer, err = runner.OpenCheckpointer(ctx, settings, conn, r.session, r.directory)
	return err
}

// selectWorktree sets r.directory to the goal's worktree, if it has one or --worktree requests one.
// Only --directory without --worktree moves a goal out of its worktree.
func (r *runCommand) selectWorktree(ctx context.Context, conn *methods.Conn, settings *runner.CheckpointSettings, goalDirectory string) (err error) {
	if workspace.IsInWorktree(goalDirectory, settings.DataDirectory) && (r.useWorktree || r.directoryFlag == "") {
		r.directory = goalDirectory
		return r.restoreWorktree(ctx, conn, settings)
	}
	if !r.useWorktree {
		return nil
	}
	source := r.directory
	if r.directoryFlag == "" {
		source = cmp.Or(goalDirectory, r.directory)
	}
	r.createdWorktree, err = workspace.CreateWorktree(ctx, source, r.session, settings.DataDirectory)
	if err == nil {
		r.directory = r.createdWorktree.Directory
	}
	return err
}

// restoreWorktree checks the goal's branch out again if its worktree has been removed.
func (r *runCommand) restoreWorktree(ctx context.Context, conn *methods.Conn, settings *runner.CheckpointSettings) error {
	stored, err := conn.GetCheckpoints(r.session)
	if err != nil || stored.Start == nil {
		return err
	}
	if _, err := runner.ReopenWorkspace(ctx, stored.Start, settings.Options); err != nil {
		return err
	}
	return os.MkdirAll(r.directory, 0o777)
}

func (w *runWorkspace) releaseWorkspace() {
	if w.checkpointer != nil {
		w.checkpointer.Close()
		w.checkpointer = nil
	}
}

func (w *runWorkspace) summarizeWorkspace() {
	if w.checkpointer != nil {
		w.workspaceSummary = w.checkpointer.Summarize()
	}
}
