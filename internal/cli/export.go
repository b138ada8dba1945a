package cli

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/archive"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

func (a *app) newExportCommand() *cobra.Command {
	format := new("jsonl")
	command := a.newSessionCommand("export [SESSION]", "Write events and transcripts to standard output as JSON Lines", 0, 1, func(_ *cobra.Command, args []string) error {
		session := getOptionalSession(args)
		forHarness := *format != "jsonl"
		compressed := *format == "dsh-zstd"
		if forHarness && session == "" {
			return usageError("--format " + *format + " requires a SESSION argument")
		}
		if compressed && render.IsTerminal(os.Stdout) {
			return usageError("--format dsh-zstd is not text; add > session.jsonl.zstd")
		}
		return a.withStore(store.ReadOnly, func(store core.Store) error {
			if forHarness {
				return exportDSH(store, session, compressed)
			}
			return exportJSONL(store, session)
		})
	})
	addEnumFlag(command, &format, "format", "the `format`, where dsh is a DeepSeek Harness log and dsh-zstd is one compressed for its store", "jsonl", "dsh", "dsh-zstd")
	return command
}

func exportJSONL(store core.Store, session string) error {
	progress := render.NewProgress(os.Stderr, "Exported")
	audit, err := archive.Export(store, session, os.Stdout, progress.Report)
	progress.End()
	if err != nil || audit.Faults == nil {
		return err
	}
	out := render.New(os.Stderr)
	drawFaults(out, audit.Faults)
	out.WriteParagraph("Every event was exported, but import rejects a damaged session. Repair it and export again.")
	_ = out.Flush() // If this fails, the exit status still reports the corruption.
	return errReported
}

func exportDSH(store core.Store, session string, compressed bool) error {
	exported, err := archive.ExportDSH(store, session, os.Stdout, compressed)
	if err != nil {
		return err
	}
	var parts []string
	for _, eventType := range slices.Sorted(maps.Keys(exported.Events)) {
		parts = append(parts, format.CountWithNoun(exported.Events[eventType], eventType+" event"))
	}
	if exported.Annotated > 0 {
		parts = append(parts, "the budget, completion, claim, feedback, note, fork mark or actor of "+format.CountWithNoun(exported.Annotated, "event"))
	}
	if parts != nil {
		printNotice("Omitted, as the DeepSeek Harness format cannot represent them: %s.", strings.Join(parts, "; "))
	}
	printNotice("Put the file at %s under the root of DeepSeek Harness's session store.", exported.Path)
	return nil
}
