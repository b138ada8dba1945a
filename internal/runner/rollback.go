package runner

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

// ReopenWorkspace returns the workspace that holds checkpoint. It checks a goal's worktree out again if that has been removed.
func ReopenWorkspace(ctx context.Context, checkpoint *core.Checkpoint, options workspace.Options) (*workspace.Workspace, error) {
	if checkpoint.Branch != "" {
		worktree := &workspace.Worktree{Location: GetLocation(checkpoint), Branch: checkpoint.Branch}
		if err := worktree.EnsureExists(ctx); err != nil {
			return nil, err
		}
	}
	return workspace.Reopen(ctx, GetLocation(checkpoint), options)
}

// Rollback restores one of a goal's checkpoints.
type Rollback struct {
	Settings *CheckpointSettings
	Conn     *methods.Conn
	Session  string
	History  core.CheckpointHistory
	// Round is the goal's latest round.
	Round  core.Int
	Target *core.Checkpoint
	// OnlyDiscarded restricts the rollback to the files whose uncommitted work from before the goal was discarded.
	OnlyDiscarded bool
	// Paths, if any, restrict the rollback to these files and directories, which are relative to the root of the working tree.
	Paths []string
}

// Run records the working tree, restores r.Target and records the result. If the tree already matches, it records nothing.
// It returns a *workspace.BusyError if a run is working in the tree.
func (r *Rollback) Run(ctx context.Context) (*workspace.RestorePlan, error) {
	c := &Checkpointer{settings: r.Settings, conn: r.Conn, session: r.Session, Start: r.History.GetStart()}
	c.Latest = r.History.FindLatest(func(*core.Checkpoint) bool { return true })
	var err error
	c.Workspace, err = ReopenWorkspace(ctx, c.Start, r.Settings.Options)
	if err != nil {
		return nil, err
	}
	c.release, err = c.Workspace.Acquire(r.Session)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	plan, err := r.planRestore(ctx, c)
	if err != nil || len(plan.Changes) == 0 {
		return plan, err
	}
	if c.Latest.Round < r.Round {
		// The process of the latest round was killed before its checkpoint.
		if err := c.Record(ctx, plan.Backup, c.Start.GoalID, core.RoundCheckpoint, r.Round); err != nil {
			return nil, err
		}
	}
	if err := c.Record(ctx, plan.Backup, c.Start.GoalID, core.BackupCheckpoint, r.Round); err != nil {
		return nil, err
	}
	if err := r.applyPlan(ctx, c, plan); err != nil {
		return nil, fmt.Errorf("the rollback is incomplete: %w\nTo return to the state before it, run: %s", err, r.Settings.FormatCommand("rollback", r.Session, "--undo"))
	}
	return plan, nil
}

func (r *Rollback) planRestore(ctx context.Context, c *Checkpointer) (*workspace.RestorePlan, error) {
	if r.OnlyDiscarded {
		return c.Workspace.PlanDiscardedRestore(ctx, c.Start.Commit)
	}
	options := workspace.RestoreOptions{Target: r.Target.Commit, Baseline: c.Start.Commit}
	if len(r.Paths) > 0 {
		options.Match = func(name string) bool {
			return slices.ContainsFunc(r.Paths, func(selected string) bool {
				selected = path.Clean(filepath.ToSlash(selected))
				return selected == "." || strings.HasPrefix(sanitizePath(name)+"/", selected+"/")
			})
		}
	}
	return c.Workspace.PlanRestore(ctx, options)
}

func (r *Rollback) applyPlan(ctx context.Context, c *Checkpointer, plan *workspace.RestorePlan) error {
	if err := plan.Apply(ctx); err != nil {
		return err
	}
	snapshot, err := c.Workspace.TakeSnapshot(ctx, c.Start.Commit)
	if err != nil {
		return err
	}
	if err := c.Record(ctx, snapshot, c.Start.GoalID, core.RollbackCheckpoint, r.Round); err != nil {
		return err
	}
	if worktree := c.Workspace.GetWorktree(); worktree != nil {
		return worktree.CommitChanges(ctx, fmt.Sprintf("Roll back to the checkpoint of round %d\n", r.Target.Round))
	}
	return nil
}
