package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
)

// maxJSONPatchBytes limits the patch in the output of diff --json, which is held in memory.
const maxJSONPatchBytes = 16 << 20

// diffResult is the output of diff --json.
type diffResult struct {
	// From and To are the compared commits.
	From  string             `json:"from"`
	To    string             `json:"to"`
	Stat  core.DiffStat      `json:"stat"`
	Files []workspace.Change `json:"files"`
	// Patch is absent with --stat.
	Patch       string `json:"patch,omitzero"`
	IsTruncated bool   `json:"truncated,omitzero"`
}

func (a *app) newDiffCommand() *cobra.Command {
	var round *core.Int
	var onlyStat bool
	command := a.newInspectCommand("diff [SESSION]", "Show the changes to files that a goal has made", func(_ *cobra.Command, args []string) error {
		return a.printDiff(context.Background(), args[0], round, onlyStat)
	})
	addIntFlag(command, &round, "round", "show only the changes of round `N`")
	command.Flags().BoolVar(&onlyStat, "stat", false, "list the files and their line counts")
	return command
}

func (a *app) printDiff(ctx context.Context, session string, round *core.Int, onlyStat bool) error {
	if round != nil && *round < 1 {
		return usageError("--round must be 1 or more")
	}
	checkpoints, err := a.readCheckpoints(session)
	if err != nil {
		return err
	}
	result, err := selectDiffRange(checkpoints, round)
	if err != nil {
		return err
	}
	store, err := workspace.OpenStore(ctx, runner.GetLocation(checkpoints.GetStart()))
	if err != nil {
		return err
	}
	if !a.json && !onlyStat {
		output := render.NewPatchWriter(os.Stdout)
		if err := store.WriteDiff(ctx, output, result.From, result.To); err != nil {
			return err
		}
		return output.Flush()
	}
	result.Files, err = store.ListChanges(ctx, result.From, result.To)
	if err == nil && !onlyStat {
		result.Patch, result.IsTruncated, err = store.ReadDiff(ctx, result.From, result.To, maxJSONPatchBytes)
	}
	if err != nil {
		return err
	}
	result.Stat = runner.SumChanges(result.Files)
	sanitizePaths(result.Files)
	return a.printResult(result, func(out *render.Screen) { out.WriteChanges(result.Files, result.Stat) })
}

// selectDiffRange returns the commits around round, or the first and the latest if round is nil.
func selectDiffRange(checkpoints *sessionCheckpoints, round *core.Int) (*diffResult, error) {
	if round == nil {
		latest := checkpoints.FindLatest(func(*core.Checkpoint) bool { return true })
		return &diffResult{From: checkpoints.GetStart().Commit, To: latest.Commit}, nil
	}
	checkpoint, err := checkpoints.requireRound(*round)
	if err != nil {
		return nil, err
	}
	if checkpoint.Base == "" {
		return nil, core.Errorf(core.NotFound, "the working tree before round %d has no checkpoint", *round)
	}
	return &diffResult{From: checkpoint.Base, To: checkpoint.Commit}, nil
}

// sanitizePaths makes the paths of changes valid UTF-8, which JSON requires.
func sanitizePaths(changes []workspace.Change) {
	for i := range changes {
		changes[i].Path = strings.ToValidUTF8(changes[i].Path, "\ufffd")
	}
}
