package runner

import (
	"cmp"
	"context"
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// BuildPendingRef returns the ref of the commits of session that precede a check and belong to no goal.
func BuildPendingRef(session string) string { return workspace.BuildRef(session, "pending") }

func (c *Checkpointer) getPendingRef() string { return BuildPendingRef(c.session) }

// recordBeforeFinalCheck records the working tree of a complete goal. The caller must call finishCheck after the check.
func (r *Run) recordBeforeFinalCheck(ctx context.Context, goal *schema.GoalView) (finishCheck func(), err error) {
	if r.Checkpoints == nil {
		return func() {}, nil
	}
	c, release := r.Checkpointer, func() {}
	if c == nil {
		if c, err = OpenCheckpointer(ctx, r.Checkpoints, r.Conn, r.Session, cmp.Or(r.Directory, ".")); err != nil {
			return nil, err
		}
		release = c.Close
	}
	if c.Start != nil && c.Start.GoalID == goal.ID {
		turn := &checkpointedTurn{Checkpointer: c, run: r}
		err = turn.recordBeforeTurn(ctx, &schema.TurnRequest{Callback: schema.Callback{Session: r.Session, Goal: goal}, Round: goal.RoundsStarted + 1})
	} else {
		err = c.CommitPendingStart(ctx) // A StartCheckpoint would replace the goal's checkpoints in another working tree.
	}
	if err != nil {
		release()
		return nil, err
	}
	return func() {
		defer release()
		if notice := c.DiscardPendingStart(ctx, false); notice != "" {
			r.Observer.OnNotice(notice)
		}
	}, nil
}

// CommitPendingStart commits the working tree as the first checkpoint of a goal that is not stored yet, so that a check cannot
// destroy it. Follow it with RecordPendingStart or DiscardPendingStart. After a crash, the commit is the parent of the next one.
func (c *Checkpointer) CommitPendingStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	snapshot, err := c.Workspace.TakeSnapshot(ctx, "")
	if err != nil {
		return addCheckpointHint(err)
	}
	c.hasEarlierPendingStart = c.Workspace.HasCommit(ctx, c.getPendingRef())
	commit, err := c.Workspace.Commit(ctx, snapshot, workspace.CommitOptions{Ref: c.getPendingRef(), Subject: "Checkpoint (start, round 0)", IsBaseline: true})
	if err != nil {
		return addCheckpointHint(err)
	}
	c.pendingStart = c.newCheckpoint("", core.StartCheckpoint, 0)
	c.pendingStart.Commit, c.pendingStart.Tree = commit, snapshot.Tree
	return nil
}

// recordPendingStart appends the commit of CommitPendingStart, if there is one, to the log as the first checkpoint of goalID.
func (c *Checkpointer) recordPendingStart(ctx context.Context, goalID string) error {
	start := c.pendingStart
	if start == nil {
		return nil
	}
	start.GoalID = goalID
	if err := c.Workspace.CreateRef(ctx, workspace.BuildRef(c.session, goalID), start.Commit); err != nil {
		return err
	}
	if err := c.appendCheckpoint(start); err != nil {
		return err
	}
	c.Start, c.Latest, c.pendingStart = start, start, nil
	return c.Workspace.DeleteRef(ctx, c.getPendingRef())
}

// RecordPendingStart makes the commit of CommitPendingStart the first checkpoint of goalID. After a failure, the first round retries it.
func (c *Checkpointer) RecordPendingStart(ctx context.Context, goalID string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkpointTimeout)
	defer cancel()
	_ = c.recordPendingStart(ctx, goalID)
}

// DiscardPendingStart deletes the commit of CommitPendingStart if the working tree still equals it, or isNewWorktree is set.
// Otherwise it retains the commit, and returns a notice that names it.
func (c *Checkpointer) DiscardPendingStart(ctx context.Context, isNewWorktree bool) (notice string) {
	start := c.pendingStart
	if start == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkpointTimeout)
	defer cancel()
	snapshot, err := c.Workspace.TakeSnapshot(ctx, start.Commit)
	if err != nil || snapshot.Tree != start.Tree && !isNewWorktree {
		return fmt.Sprintf("The check may have changed files. To read a file as it was before the check, run: git --git-dir=%q show %.12s:PATH", start.Repository, start.Commit)
	}
	if !c.hasEarlierPendingStart {
		_ = c.Workspace.DeleteRef(ctx, c.getPendingRef()) // The session's next goal takes over a ref that remains.
	}
	return ""
}
