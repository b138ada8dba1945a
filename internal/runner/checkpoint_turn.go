package runner

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// CheckpointFailed is the blocked reason code of a goal whose working tree cannot be reserved or given its first checkpoint.
const CheckpointFailed = "checkpoint-failed"

// checkpointTimeout limits one checkpoint. It also applies after a cancellation, since the cancelled round must still be recorded.
const checkpointTimeout = 10 * time.Minute

// checkpointedTurn runs each turn between two checkpoints.
//
// No turn starts until the goal has its first checkpoint. A later failure is shown and stored, and the work continues:
// the next checkpoint that succeeds includes the changes.
type checkpointedTurn struct {
	*Checkpointer
	run  *Run
	turn turnFunc
	// ownsCheckpointer is set if the first turn opened Checkpointer, because the run had none.
	ownsCheckpointer bool
}

// turnFunc runs one turn of an agent, as driver.Worker's Turn does.
type turnFunc func(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply

func newCheckpointedTurn(run *Run, turn turnFunc) *checkpointedTurn {
	return &checkpointedTurn{Checkpointer: run.Checkpointer, run: run, turn: turn}
}

// finishRun summarizes a checkpointer that the caller of Drive does not have, and closes it.
func (t *checkpointedTurn) finishRun() {
	if !t.ownsCheckpointer {
		return
	}
	defer t.Close()
	t.run.workspaceSummary = t.Summarize()
}

// TakeWorkspaceSummary returns and clears the summary from the latest call of Drive that opened its own Checkpointer. It may be nil.
func (r *Run) TakeWorkspaceSummary() *WorkspaceSummary {
	summary := r.workspaceSummary
	r.workspaceSummary = nil
	return summary
}

func (t *checkpointedTurn) runTurn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	if t.run.Checkpoints == nil {
		return t.turn(ctx, request)
	}
	err := t.recordBeforeTurn(ctx, request)
	switch {
	case ctx.Err() != nil:
		return new(schema.TurnReply)
	case err != nil && (t.Checkpointer == nil || t.Start == nil || t.Start.GoalID != request.Goal.ID):
		return t.rejectTurn(request, err)
	case err != nil:
		t.reportFailure(t.newCheckpoint(request.Goal.ID, core.ExternalCheckpoint, request.Round-1), err)
	}
	reply := t.turn(ctx, request)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkpointTimeout)
	defer cancel()
	t.failure = nil
	if err := t.recordAfterTurn(ctx, request); err != nil {
		t.reportFailure(t.newCheckpoint(request.Goal.ID, core.RoundCheckpoint, request.Round), err)
	}
	if worktree := t.Workspace.GetWorktree(); worktree != nil {
		if err := worktree.CommitChanges(ctx, formatCommitMessage(request)); err != nil {
			t.run.Observer.OnNotice(fmt.Sprintf("Round %d was not committed to branch %s: %v", request.Round, worktree.Branch, err))
		}
	}
	return reply
}

// recordBeforeTurn records the first checkpoint, or whatever has changed since the latest one, so that the turn cannot destroy it.
func (t *checkpointedTurn) recordBeforeTurn(ctx context.Context, request *schema.TurnRequest) error {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	if t.Checkpointer == nil {
		opened, err := OpenCheckpointer(ctx, t.run.Checkpoints, t.run.Conn, t.run.Session, cmp.Or(t.run.Directory, "."))
		if err != nil {
			return err
		}
		t.Checkpointer, t.ownsCheckpointer = opened, true
	}
	if err := t.recordPendingStart(ctx, request.Goal.ID); err != nil {
		return err
	}
	stored, err := t.readStoredCheckpoints()
	if err != nil {
		return err
	}
	t.adoptCheckpoints(stored)
	snapshot, err := t.takeSnapshot(ctx)
	if err != nil {
		return err
	}
	t.reportSkipped(t.listNewlySkipped(snapshot))
	goalID, previousRound := request.Goal.ID, request.Round-1
	switch {
	case t.Start == nil:
		return t.Record(ctx, snapshot, goalID, core.StartCheckpoint, previousRound)
	case t.Latest.Round < previousRound:
		// The previous round has no checkpoint, because its process was killed or the checkpoint failed.
		return t.Record(ctx, snapshot, goalID, core.RoundCheckpoint, previousRound)
	case snapshot.Tree == t.Latest.Tree:
		return nil
	case t.Latest.IsOfRound(request.Round):
		return t.Record(ctx, snapshot, goalID, core.RoundCheckpoint, request.Round)
	}
	return t.Record(ctx, snapshot, goalID, core.ExternalCheckpoint, previousRound)
}

func (t *checkpointedTurn) recordAfterTurn(ctx context.Context, request *schema.TurnRequest) error {
	snapshot, err := t.takeSnapshot(ctx)
	if err != nil {
		return err
	}
	t.reportSkipped(t.listNewlySkipped(snapshot))
	return t.Record(ctx, snapshot, request.Goal.ID, core.RoundCheckpoint, request.Round)
}

// rejectTurn blocks a goal that has no first checkpoint, or retries the turn if only the store was unavailable.
func (t *checkpointedTurn) rejectTurn(request *schema.TurnRequest, cause error) *schema.TurnReply {
	if methods.IsStoreError(cause) {
		return &schema.TurnReply{Retry: &schema.RetryRequest{Reason: "The first checkpoint could not be stored: " + cause.Error()}}
	}
	if t.Checkpointer != nil {
		cause = addCheckpointHint(cause) // OpenCheckpointer adds its own hint.
	}
	conn := t.run.Conn.ConnectSibling(nil)
	defer conn.Close()
	message := formatError(cause)
	_ = conn.BlockIfArmed(t.run.Session, request.Goal.ID, CheckpointFailed, message) // After a failure, the driver blocks the goal with the reply's error.
	return &schema.TurnReply{Error: &schema.HostError{Message: message}}
}

func (t *checkpointedTurn) reportFailure(checkpoint *core.Checkpoint, cause error) {
	t.failure, checkpoint.Error = cause, formatError(cause)
	t.run.Observer.OnNotice("A checkpoint failed, and the work continues: " + checkpoint.Error)
	_ = t.appendCheckpoint(checkpoint) // The store may be the cause, and the notice has been shown.
}

func (t *checkpointedTurn) reportSkipped(paths []string) {
	if len(paths) > 0 {
		t.run.Observer.OnNotice("Checkpoints omit these paths, which are unreadable or too large: " + FormatPaths(paths))
	}
}

// formatError returns the message of err as text that the log accepts. Git's messages may quote file names that are not UTF-8.
func formatError(err error) string {
	return core.TruncateMiddle(strings.ToValidUTF8(err.Error(), "\ufffd"), core.MaxNoteBytes)
}

func formatCommitMessage(request *schema.TurnRequest) string {
	firstLine, _, _ := strings.Cut(strings.ReplaceAll(request.Goal.Objective, "\x00", ""), "\n")
	return fmt.Sprintf("Round %d: %.60s\n\nSession: %q\n", request.Round, firstLine, request.Session)
}
