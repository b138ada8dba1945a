package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// rollbackCommand holds the state of one invocation of the rollback subcommand.
type rollbackCommand struct {
	app     *app
	session string
	// Exactly one of round, commit, undo and discarded is set.
	round           *core.Int
	commit          string
	undo, discarded bool
	paths           []string
}

// rollbackResult is the output of rollback --json.
type rollbackResult struct {
	Root string `json:"root"`
	// Commit is the restored checkpoint.
	Commit string `json:"commit"`
	// Changed lists the files that were written or deleted, and Retained those that were left because they may have been ignored.
	Changed  []string `json:"changed"`
	Retained []string `json:"retained"`
	// Merged and Conflicts list the files of --discarded that had newer content.
	Merged    []string             `json:"merged,omitzero"`
	Conflicts []workspace.Conflict `json:"conflicts,omitzero"`
}

func (a *app) newRollbackCommand() *cobra.Command {
	r := &rollbackCommand{app: a}
	command := a.newSessionCommand("rollback SESSION", "Restore the working tree from a checkpoint", 1, 1, func(_ *cobra.Command, args []string) error {
		r.session = args[0]
		if r.round == nil && r.commit == "" && !r.undo && !r.discarded {
			return usageError("pass one of --to-round N, --to-checkpoint COMMIT, --undo and --discarded")
		}
		return a.withConn(store.MustExist, nil, r.restoreCheckpoint)
	})
	addIntFlag(command, &r.round, "to-round", "restore the state after round `N`; 0 is the state before the goal")
	command.Flags().BoolVar(&r.undo, "undo", false, "restore the state before the latest rollback")
	command.Flags().BoolVar(&r.discarded, "discarded", false, "restore only the uncommitted work from before the goal that was discarded")
	command.Flags().StringVar(&r.commit, "to-checkpoint", "", "restore the checkpoint with this `commit`")
	command.Flags().StringArrayVar(&r.paths, "path", nil, "restore only this `path`, relative to the root of the working tree; repeatable")
	command.MarkFlagsMutuallyExclusive("to-round", "to-checkpoint", "undo", "discarded")
	command.MarkFlagsMutuallyExclusive("path", "discarded")
	return command
}

func (r *rollbackCommand) restoreCheckpoint(conn *methods.Conn) error {
	driver, err := getLiveDriver(conn, r.session)
	if err != nil {
		return err
	}
	if driver != nil && (driver.Holds || driver.State != schema.Idle) {
		return core.Errorf(core.AlreadyRunning, "process %d on %s is working on this goal; first run: %s",
			driver.PID, core.Excerpt(driver.Host), r.app.formatCommand("pause", r.session))
	}
	checkpoints, err := r.app.readCheckpoints(r.session)
	if err != nil {
		return err
	}
	target, description, err := r.selectTarget(checkpoints)
	if err != nil {
		return err
	}
	settings, err := r.app.buildCheckpointSettings()
	if err != nil {
		return err
	}
	rollback := &runner.Rollback{
		Settings: settings, Conn: conn, Session: r.session, History: checkpoints.CheckpointHistory, Round: checkpoints.lastRound,
		Target: target, OnlyDiscarded: r.discarded, Paths: r.paths,
	}
	plan, err := rollback.Run(context.Background())
	if _, isBusy := errors.AsType[*workspace.BusyError](err); isBusy {
		return core.Errorf(core.AlreadyRunning, "%v; stop that first", err)
	}
	if err != nil {
		return err
	}
	result := newRollbackResult(target, plan)
	if len(result.Changed) > 0 {
		err = r.informNextRound(conn, description, result.Changed)
	}
	return errors.Join(r.printRollback(result, description), err)
}

// selectTarget returns the checkpoint that the flags name, and a description of it.
func (r *rollbackCommand) selectTarget(checkpoints *sessionCheckpoints) (*core.Checkpoint, string, error) {
	switch {
	case r.undo:
		backup := checkpoints.FindLatest(func(c *core.Checkpoint) bool { return c.Kind == core.BackupCheckpoint })
		if backup == nil {
			return nil, "", errors.New("there is no rollback to undo")
		}
		return backup, "the state before the previous rollback", nil
	case r.commit != "":
		const minPrefixLength = 7
		checkpoint := checkpoints.FindLatest(func(c *core.Checkpoint) bool { return strings.HasPrefix(c.Commit, strings.ToLower(r.commit)) })
		if checkpoint == nil || len(r.commit) < minPrefixLength {
			return nil, "", fmt.Errorf("--to-checkpoint is %s; expected at least %d digits of the commit of one of the goal's checkpoints", core.Excerpt(r.commit), minPrefixLength)
		}
		return checkpoint, "checkpoint " + r.commit, nil
	case r.discarded:
		return checkpoints.GetStart(), "the state before the goal", nil
	}
	checkpoint, err := checkpoints.requireRound(*r.round)
	if *r.round == 0 {
		return checkpoint, "the state before the goal", err
	}
	return checkpoint, fmt.Sprint("the state after round ", *r.round), err
}

func newRollbackResult(target *core.Checkpoint, plan *workspace.RestorePlan) *rollbackResult {
	result := &rollbackResult{Root: target.Root, Commit: target.Commit, Merged: plan.Merged, Conflicts: plan.Conflicts}
	sanitizePaths(plan.Changes)
	for _, change := range plan.Changes {
		result.Changed = append(result.Changed, change.Path)
	}
	for _, name := range plan.Retained {
		result.Retained = append(result.Retained, strings.ToValidUTF8(name, "\ufffd"))
	}
	return result
}

// informNextRound adds feedback to an unfinished goal, which also withdraws a pending claim. Unlike tell, it never resumes the goal.
func (r *rollbackCommand) informNextRound(conn *methods.Conn, description string, changed []string) error {
	current, err := getGoal(conn, r.session)
	if err != nil || current.Goal == nil || current.Goal.Phase == core.Complete {
		return err
	}
	feedback := fmt.Sprintf("The owner restored %s to %s: %s. Later changes to these files are undone, so read them again before you rely on them. "+
		"Git's HEAD and index were not rolled back.", format.CountWithNoun(len(changed), "file"), description, runner.FormatPaths(changed))
	if r.discarded {
		feedback = fmt.Sprintf("The owner restored their uncommitted work from before the goal in %s. Read these files again before you rely on them, and keep that work.",
			runner.FormatPaths(changed))
	}
	params := &schema.MutateParams{Operation: core.Edit, Ref: new(schema.GoalRef(current.Goal.Ref())), Attribution: schema.Attribution{Actor: new(core.User)}}
	params.Session, params.Feedback = r.session, core.NewInput(core.TruncateMiddle(feedback, core.MaxNoteBytes))
	if _, err := methods.Invoke(conn, methods.Mutate, params); err != nil {
		return fmt.Errorf("the files are restored, but the next round could not be informed: %w", err)
	}
	return nil
}

func (r *rollbackCommand) printRollback(result *rollbackResult, description string) error {
	return r.app.printResult(result, func(out *render.Screen) {
		if len(result.Retained) > 0 {
			out.WriteParagraph("Left in place, because the checkpoint ignored or could not read them: %s", runner.FormatPaths(result.Retained))
		}
		if len(result.Merged) > 0 {
			out.WriteParagraph("Merged with the newer changes: %s", runner.FormatPaths(result.Merged))
		}
		for _, conflict := range result.Conflicts {
			out.WriteParagraph("%q is unchanged, because its newer changes conflict with the discarded work. Your version from before the goal is in %q; merge it by hand.",
				conflict.Path, conflict.CopyPath)
		}
		if len(result.Changed) == 0 && len(result.Conflicts) > 0 {
			return
		}
		if len(result.Changed) == 0 {
			out.WriteParagraph("No file needs to be restored.")
			return
		}
		fileCount := format.CountWithNoun(len(result.Changed), "file")
		if len(result.Merged)+len(result.Conflicts) > 0 {
			out.WriteParagraph("Wrote %s in %s. To undo this:", fileCount, result.Root)
		} else {
			out.WriteParagraph("Restored %s in %s to %s. To undo this:", fileCount, result.Root, description)
		}
		out.WriteCommand(r.app.formatCommand("rollback", r.session, "--undo"))
	})
}
