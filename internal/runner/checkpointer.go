package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

// CheckpointSettings enable checkpoints.
type CheckpointSettings struct {
	workspace.Options
	// FormatCommand returns the command line of a subcommand, for messages.
	FormatCommand func(subcommand, session string, args ...string) string
}

// Checkpointer records the checkpoints of one session's goal, in git and in the log. It is not safe for concurrent use.
type Checkpointer struct {
	Workspace *workspace.Workspace
	// Start and Latest are the goal's first and latest checkpoint in Workspace. Both are nil before the first.
	Start, Latest *core.Checkpoint

	settings *CheckpointSettings
	conn     *methods.Conn
	session  string
	// release ends the reservation of the working tree.
	release func()
	// failure is the error of the latest checkpoint, or nil.
	failure error
	// skipped lists the paths that the latest snapshot could not record.
	skipped []string
	// storedEdits replaces conn in a Checkpointer that only summarizes a history.
	storedEdits *core.UserEdits
	// pendingStart is the commit of CommitPendingStart until it is in the log.
	// hasEarlierPendingStart is set if its parent is that of an earlier run, which no goal's ref retains.
	pendingStart           *core.Checkpoint
	hasEarlierPendingStart bool
	// revertBackup is the commit with all the content that the latest revertPaths reverted.
	revertBackup string
	// notes are added to the summary.
	notes []WorkspaceNote
}

// OpenCheckpointer reserves the working tree that contains directory, and checks that it can be recorded.
// It writes nothing to the log. The caller must close the result.
func OpenCheckpointer(ctx context.Context, settings *CheckpointSettings, conn *methods.Conn, session, directory string) (*Checkpointer, error) {
	c := &Checkpointer{settings: settings, conn: conn, session: session}
	err := c.openWorkspace(ctx, directory)
	if err == nil {
		err = c.reserveWorkspace()
	}
	if _, isBusy := errors.AsType[*workspace.BusyError](err); isBusy {
		return nil, fmt.Errorf("%w. To work on the same repository at the same time, use run with --worktree", err)
	}
	if err == nil && c.Start == nil {
		if _, err = c.Workspace.TakeSnapshot(ctx, ""); err != nil {
			c.Close()
		}
	}
	if err != nil {
		return nil, addCheckpointHint(err)
	}
	return c, nil
}

func addCheckpointHint(err error) error {
	return fmt.Errorf("cannot record a checkpoint: %w. To work without checkpoints, add --no-checkpoints", err)
}

// Close ends the reservation of the working tree.
func (c *Checkpointer) Close() { c.release() }

// openWorkspace opens the workspace of the goal's earlier checkpoints if it still holds directory, and otherwise a new one.
func (c *Checkpointer) openWorkspace(ctx context.Context, directory string) error {
	stored, err := c.readStoredCheckpoints()
	if err != nil {
		return err
	}
	if stored.Start != nil && GetLocation(stored.Start).IsPrivateRoot(directory) {
		c.Workspace, err = workspace.Reopen(ctx, GetLocation(stored.Start), c.settings.Options)
	} else {
		c.Workspace, err = workspace.Open(ctx, directory, c.settings.Options)
	}
	if err == nil {
		c.adoptCheckpoints(stored)
	}
	return err
}

// GetLocation returns where checkpoint is stored.
func GetLocation(checkpoint *core.Checkpoint) workspace.Location {
	return workspace.Location{Root: checkpoint.Root, Repository: checkpoint.Repository}
}

func (c *Checkpointer) readStoredCheckpoints() (*core.Checkpoints, error) {
	conn := c.conn.ConnectSibling(nil)
	defer conn.Close()
	return conn.GetCheckpoints(c.session)
}

// adoptCheckpoints sets Start and Latest. A goal that has moved to another working tree starts again there.
func (c *Checkpointer) adoptCheckpoints(stored *core.Checkpoints) {
	c.Start, c.Latest = nil, nil
	if stored.Start != nil && GetLocation(stored.Start) == c.Workspace.Location {
		c.Start, c.Latest = stored.Start, stored.Latest
	}
}

// reserveWorkspace acquires the working tree. Two holders may share it until the first has finished: a run that takes
// a goal over from another, and the conversations of one editor, whose turns are serialized.
func (c *Checkpointer) reserveWorkspace() error {
	release, err := c.Workspace.Acquire(c.session)
	busy, isBusy := errors.AsType[*workspace.BusyError](err)
	if !isBusy || !busy.IsSameSession && busy.PID != os.Getpid() {
		c.release = release
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func(w *workspace.Workspace) {
		defer close(done)
		holdWhenReleased(ctx, w, c.session)
	}(c.Workspace)
	c.release = func() {
		cancel()
		<-done
	}
	return nil
}

// holdWhenReleased acquires w as soon as its holder releases it, and holds it until ctx is done.
func holdWhenReleased(ctx context.Context, w *workspace.Workspace, session string) {
	const pollInterval = 200 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
		if release, err := w.Acquire(session); err == nil {
			<-ctx.Done()
			release()
			return
		}
	}
}

// takeSnapshot snapshots the working tree. After a failure it opens the workspace again, in case the agent deleted its repository.
func (c *Checkpointer) takeSnapshot(ctx context.Context) (*workspace.Snapshot, error) {
	baseline := ""
	if c.Start != nil {
		baseline = c.Start.Commit
	}
	snapshot, err := c.Workspace.TakeSnapshot(ctx, baseline)
	if err == nil || c.Workspace.HasStorage() {
		return snapshot, err
	}
	reopened, openErr := workspace.Open(ctx, c.Workspace.Root, c.settings.Options)
	if openErr != nil {
		return nil, err
	}
	lostRepository := c.Workspace.Repository
	c.Workspace = reopened
	if c.Start != nil && (GetLocation(c.Start) != reopened.Location || !reopened.HasCommit(ctx, baseline)) {
		c.Start, c.Latest = nil, nil
		return nil, fmt.Errorf("%s was deleted, with the goal's earlier checkpoints", lostRepository)
	}
	return reopened.TakeSnapshot(ctx, baseline)
}

// Record commits snapshot and appends it to the log. round is as in core.Checkpoint.
func (c *Checkpointer) Record(ctx context.Context, snapshot *workspace.Snapshot, goalID string, kind core.CheckpointKind, round core.Int) error {
	checkpoint := c.newCheckpoint(goalID, kind, round)
	options := workspace.CommitOptions{
		Ref: workspace.BuildRef(c.session, goalID), Subject: fmt.Sprintf("Checkpoint (%s, round %d)", kind, round), IsBaseline: kind == core.StartCheckpoint,
	}
	if !options.IsBaseline {
		options.Previous, checkpoint.Base = c.Latest.Commit, c.Latest.Commit
	}
	if kind == core.RoundCheckpoint && c.Latest.IsOfRound(round) {
		checkpoint.Base = c.Latest.Base
	}
	commit, err := c.Workspace.Commit(ctx, snapshot, options)
	if err != nil {
		return err
	}
	checkpoint.Commit, checkpoint.Tree = commit, snapshot.Tree
	if checkpoint.Base != "" {
		changes, err := c.Workspace.ListChanges(ctx, checkpoint.Base, commit)
		if err != nil {
			checkpoint.Base = "" // The base was pruned. The checkpoint is valid without a diffstat.
		}
		checkpoint.Stat = SumChanges(changes)
	}
	if err := c.appendCheckpoint(checkpoint); err != nil {
		return err
	}
	if options.IsBaseline {
		c.Start = checkpoint
	}
	c.Latest = checkpoint
	return nil
}

func (c *Checkpointer) newCheckpoint(goalID string, kind core.CheckpointKind, round core.Int) *core.Checkpoint {
	checkpoint := &core.Checkpoint{GoalID: goalID, Round: round, Kind: kind, Root: c.Workspace.Root, Repository: c.Workspace.Repository}
	if worktree := c.Workspace.GetWorktree(); worktree != nil {
		checkpoint.Branch = worktree.Branch
	}
	return checkpoint
}

func (c *Checkpointer) appendCheckpoint(checkpoint *core.Checkpoint) error {
	conn := c.conn.ConnectSibling(nil)
	defer conn.Close()
	return conn.AddCheckpoint(c.session, checkpoint)
}

// listNewlySkipped returns the paths that snapshot skips and the previous one did not.
func (c *Checkpointer) listNewlySkipped(snapshot *workspace.Snapshot) []string {
	previous := c.skipped
	c.skipped = snapshot.Skipped
	return slices.DeleteFunc(slices.Clone(c.skipped), func(name string) bool {
		_, wasSkipped := slices.BinarySearch(previous, name)
		return wasSkipped
	})
}

// SumChanges returns the diffstat of changes.
func SumChanges(changes []workspace.Change) core.DiffStat {
	stat := core.DiffStat{Files: core.Int(len(changes))}
	for _, change := range changes {
		stat.Insertions += core.Int(change.Insertions)
		stat.Deletions += core.Int(change.Deletions)
	}
	return stat
}
