package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
	"github.com/goal-sidecar/goal-sidecar/postgres"
)

// buildCheckpointSettings places private repositories and worktrees beside the SQLite file, or in the state directory for PostgreSQL.
func (a *app) buildCheckpointSettings() (*runner.CheckpointSettings, error) {
	location, err := a.resolveLocation()
	if err != nil {
		return nil, err
	}
	settings := &runner.CheckpointSettings{FormatCommand: a.formatCommand}
	if postgres.IsURL(location) {
		state, err := backend.GetStateDirectory()
		if err != nil {
			return nil, fmt.Errorf("checkpoints need a state directory; set XDG_STATE_HOME or add --no-checkpoints: %w", err)
		}
		settings.DataDirectory = filepath.Join(state, "goal-sidecar", "workspaces")
	} else {
		if resolved, err := filepath.EvalSymlinks(location); err == nil {
			location = resolved
		}
		settings.DataDirectory = location + "-workspaces"
		// Even opening and closing one of these files would cancel this process's locks on it.
		settings.Excluded = []string{location, location + "-wal", location + "-shm", location + "-journal"}
	}
	for _, output := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := output.Stat(); err == nil {
			settings.OutputFiles = append(settings.OutputFiles, info)
		}
	}
	return settings, nil
}

// sessionCheckpoints is what a session's log says about its working tree.
type sessionCheckpoints struct {
	core.CheckpointHistory
	// lastRound is the latest round of the history's goal.
	lastRound core.Int
}

// readCheckpoints replays session. It returns an error if the session has no checkpoint.
func (a *app) readCheckpoints(session string) (*sessionCheckpoints, error) {
	var state core.State
	var event core.Event
	found := new(sessionCheckpoints)
	err := a.withReadTx(func(tx core.Tx) error {
		return tx.ReadEvents(core.Query{Session: session, Through: core.Latest}, func(record *core.Record) bool {
			if state.Replay(record, &event) {
				found.Add(&event)
			}
			if goal, start := state.Goal(), found.GetStart(); goal != nil && start != nil && goal.ID == start.GoalID {
				found.lastRound = goal.RoundsStarted
			}
			return true
		})
	})
	if err = errors.Join(err, state.Err()); err != nil {
		return nil, err
	}
	if found.GetStart() == nil {
		return nil, core.Errorf(core.NotFound, "session %s has no checkpoints; only run and acp record them", core.Excerpt(session))
	}
	return found, nil
}

// requireRound returns the checkpoint of round, or an error that says which rounds have one.
func (s *sessionCheckpoints) requireRound(round core.Int) (*core.Checkpoint, error) {
	if checkpoint := s.FindRound(round); checkpoint != nil {
		return checkpoint, nil
	}
	for _, checkpoint := range slices.Backward(s.CheckpointHistory) {
		if checkpoint.IsOfRound(round) {
			return nil, fmt.Errorf("the checkpoint of round %d failed: %s", round, checkpoint.Error)
		}
	}
	latest := s.FindLatest(func(c *core.Checkpoint) bool { return c.Kind == core.RoundCheckpoint || c.Kind == core.StartCheckpoint })
	return nil, fmt.Errorf("round %d has no checkpoint; the first is of round %d, and the latest of round %d", round, s.GetStart().Round, latest.Round)
}

// checkpointRefs maps a session to the latest checkpoint under each of its refs.
type checkpointRefs map[string][]core.Checkpoint

// readCheckpointRefs finds the refs of sessions. It decodes events without replaying them, since a corrupt session can be deleted too.
func (a *app) readCheckpointRefs(sessions ...string) (checkpointRefs, error) {
	refs := checkpointRefs{}
	return refs, a.withReadTx(func(tx core.Tx) error {
		for _, session := range sessions {
			err := tx.ReadEvents(core.Query{Session: session, Through: core.Latest}, func(record *core.Record) bool {
				var event core.Event
				if record.Type == core.CheckpointEvent && event.Decode(record) == nil && event.Checkpoint.Commit != "" {
					refs.addCheckpoint(session, event.Checkpoint)
				}
				return true
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (r checkpointRefs) addCheckpoint(session string, checkpoint core.Checkpoint) {
	r[session] = append(slices.DeleteFunc(r[session], func(earlier core.Checkpoint) bool {
		return earlier.GoalID == checkpoint.GoalID && earlier.Repository == checkpoint.Repository
	}), checkpoint)
}

// deleteCheckpointRefs deletes the refs of the sessions in deleted. It first gives forks refs of their own to the checkpoints that they copied.
// The sessions are deleted already, so a failure is only reported.
func (a *app) deleteCheckpointRefs(refs checkpointRefs, deleted, forks []string) {
	if len(refs) == 0 {
		return
	}
	ctx := context.Background()
	forkRefs, err := a.readCheckpointRefs(forks...)
	if err != nil {
		printNotice("goal-sidecar: the checkpoints were not deleted, because forks may need them: %s", format.EscapeControls(err.Error()))
		return
	}
	for fork, checkpoints := range forkRefs {
		for _, checkpoint := range checkpoints {
			// This fails if the repository or the commit no longer exists, and then there is nothing to retain.
			_ = runner.GetLocation(&checkpoint).CreateRef(ctx, workspace.BuildRef(fork, checkpoint.GoalID), checkpoint.Commit)
		}
	}
	for _, session := range deleted {
		for _, checkpoint := range refs[session] {
			for _, ref := range []string{runner.BuildPendingRef(session), workspace.BuildRef(session, checkpoint.GoalID)} {
				if err := runner.GetLocation(&checkpoint).DeleteRef(ctx, ref); err != nil {
					printNotice("goal-sidecar: %s", format.EscapeControls(fmt.Sprintf("cannot delete %s in %s: %v", ref, checkpoint.Repository, err)))
				}
			}
			if _, err := os.Stat(checkpoint.Root); err == nil && checkpoint.Branch != "" {
				printNotice("%s", format.EscapeControls("The branch "+checkpoint.Branch+" and its worktree remain: "+checkpoint.Root))
			}
		}
	}
}
