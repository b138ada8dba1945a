package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// ResolvePatterns returns the patterns of globs, which are relative to directory.
func (c *Checkpointer) ResolvePatterns(globs []string, directory string) ([]verifier.Pattern, error) {
	var patterns []verifier.Pattern
	for _, glob := range globs {
		pattern, err := verifier.NewPattern(glob, c.Workspace.Root, c.resolveDirectory(directory))
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// protectTurn returns turn followed by a revert of the protected files. It belongs inside the round's
// checkpoints, so that neither the round's diff nor a worktree's commit has the reverted changes.
func (v *verification) protectTurn(turn turnFunc) turnFunc {
	return func(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
		v.reportUnmatchedPatterns(ctx)
		reply := turn(ctx, request)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkpointTimeout)
		defer cancel()
		reverted, err := v.revertProtected(ctx, core.RoundCheckpoint, request.Round)
		if err != nil {
			v.Observer.OnNotice("The protected files could not be reverted: " + formatError(err))
		}
		if len(reverted) > 0 {
			v.Observer.OnNotice("Reverted the agent's changes to protected files: " + FormatPaths(reverted) + ".")
			v.reverted, v.revertedRound = reverted, request.Round
		}
		return reply
	}
}

// recordRunStart is recordRunStartBefore for a callback between two rounds.
func (v *verification) recordRunStart(ctx context.Context, request *schema.Callback) error {
	return v.recordRunStartBefore(ctx, &schema.TurnRequest{Callback: *request, Round: request.Goal.RoundsStarted + 1})
}

// recordRunStartBefore records the working tree before turn. On its first call it also reverts the changes to protected files
// that are not known to be the owner's. After a crash they may be either party's, so the owner gets the command that restores them.
func (v *verification) recordRunStartBefore(ctx context.Context, turn *schema.TurnRequest) error {
	if v.Checkpoints == nil {
		return nil
	}
	if err := v.checkpoints.recordBeforeTurn(ctx, turn); err != nil || v.hasRecordedRunStart {
		return err
	}
	reverted, err := v.revertProtected(ctx, core.ExternalCheckpoint, turn.Round-1)
	v.hasRecordedRunStart = err == nil
	if err != nil || len(reverted) == 0 {
		return err
	}
	note := v.buildRevertNote("were changed before this run, by the agent or by you after a run was killed", reverted)
	v.Observer.OnNotice(note.Text + " " + note.Commands[0])
	v.checkpoints.notes = append(v.checkpoints.notes, note)
	return v.checkpoints.recordBeforeTurn(ctx, turn)
}

// buildRevertNote returns the note on paths, which revertProtected has just reverted, with the command that restores them.
func (v *verification) buildRevertNote(cause string, paths []string) WorkspaceNote {
	args := []string{"--to-checkpoint", v.checkpoints.revertBackup[:12]}
	for _, name := range paths {
		args = append(args, "--path", name)
	}
	text := fmt.Sprintf("Reverted protected files that %s: %s. To restore those changes that are yours:", cause, FormatPaths(paths))
	return WorkspaceNote{text, []string{v.Checkpoints.FormatCommand("rollback", v.Session, args...)}}
}

// revertProtected reverts the changes to protected files, and returns their paths.
func (v *verification) revertProtected(ctx context.Context, kind core.CheckpointKind, round core.Int) ([]string, error) {
	c := v.getCheckpointer()
	if len(v.Protect) == 0 || c == nil {
		return nil, nil
	}
	patterns, err := c.ResolvePatterns(v.Protect, v.Directory)
	if err != nil {
		return nil, err
	}
	return c.revertPaths(ctx, patterns, kind, round)
}

// reportUnmatchedPatterns tells the user once of each glob that may be misspelt. Such a glob still prevents new files.
func (v *verification) reportUnmatchedPatterns(ctx context.Context) {
	c := v.getCheckpointer()
	if len(v.Protect) == 0 || c == nil || v.hasCheckedPatterns {
		return
	}
	v.hasCheckedPatterns = true
	paths, err := c.Workspace.ListPaths(ctx, c.Latest.Commit)
	patterns, _ := c.ResolvePatterns(v.Protect, v.Directory) // The revert reports this error.
	for _, pattern := range patterns {
		if err == nil && !slices.ContainsFunc(paths, pattern.MatchPath) {
			v.Observer.OnNotice(fmt.Sprintf("--protect %q matches no file. Files that git ignores cannot be protected.", pattern.Text))
		}
	}
}
