package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/maintenance"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

func (a *app) newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "verify", Short: "Check the database and replay every session", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.withStore(store.ReadOnly, a.verifyStore) },
	}
}

func (a *app) verifyStore(store core.Store) error {
	result, err := verifyWithProgress(store)
	if err != nil {
		return err
	}
	err = a.printResult(result, func(out *render.Screen) {
		drawCorruption(out, result)
		checked := formatVerifiedCounts(result)
		switch {
		case result.OK:
			out.WriteParagraph("OK: %s.", checked)
		case result.Problems != nil:
			out.WriteParagraph("The database is damaged. Export what can be read, and see goal-sidecar restore FILE.")
		default:
			out.WriteParagraph("Checked %s; %d damaged. See goal-sidecar repair SESSION.", checked, len(result.Faults))
		}
	})
	if err == nil && !result.OK {
		return errReported
	}
	return err
}

func verifyWithProgress(store core.Store) (*maintenance.Verification, error) {
	progress := render.NewProgress(os.Stderr, "Replayed")
	defer progress.End()
	result, err := maintenance.Verify(store, progress.Report)
	if err == nil && result.Problems != nil {
		// A concurrent restore or lock is also reported as a problem, so verify again. Real corruption is reproducible.
		return maintenance.Verify(store, progress.Report)
	}
	return result, err
}

func drawCorruption(out *render.Screen, result *maintenance.Verification) {
	for _, problem := range result.Problems {
		out.WriteParagraph("database: %s", problem)
	}
	drawFaults(out, result.Faults)
}

func formatVerifiedCounts(result *maintenance.Verification) string {
	return format.CountWithNoun(result.Events, "event") + " in " + format.CountWithNoun(result.Sessions, "session")
}
