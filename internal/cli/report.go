package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (a *app) newReportCommand() *cobra.Command {
	var asHTML bool
	command := a.newInspectCommand("report [SESSION]", "Summarize a goal's outcome, changes, checks and spend", func(_ *cobra.Command, args []string) error {
		if asHTML && a.json {
			return usageError("--html and --json cannot be used together")
		}
		result, err := a.readReport(args[0])
		if err != nil {
			return err
		}
		ctx, commands := context.Background(), a.newReportCommands()
		result.ReadWorkspace(ctx, commands)
		result.AddGuidance(commands)
		switch {
		case a.json:
			return printJSON(result)
		case asHTML:
			output := bufio.NewWriter(os.Stdout)
			return errors.Join(result.RenderPage(result.ReadDiff(ctx, 0)).Render(output), output.Flush())
		}
		_, err = io.WriteString(os.Stdout, result.FormatMarkdown())
		return err
	})
	command.Flags().BoolVar(&asHTML, "html", false, "print one self-contained page instead of Markdown")
	return command
}

func (a *app) readReport(session string) (result *report.Report, err error) {
	err = a.withReadTx(func(tx core.Tx) (err error) {
		result, err = report.Read(tx, session, time.Now())
		return err
	})
	return result, err
}

func (a *app) newReportCommands() report.Commands {
	return report.Commands{Format: a.formatCommand, SuggestNext: a.suggestShellCommands}
}

// suggestShellCommands is suggestNextCommands for a shell script: it has only commands, and ends with one that starts a loop if none runs.
func (a *app) suggestShellCommands(session string, goal *schema.GoalView, driver *schema.DriverStatus) []string {
	commands := slices.DeleteFunc(a.suggestNextCommands(session, goal, driver), func(line string) bool { return line == harnessResumeHint })
	if format.NeedsInput(goal) && driver == nil {
		commands = append(commands, a.formatRunHint(session, goal))
	}
	return commands
}

func (r *runCommand) drawShortReport(out *render.Screen) {
	if r.report.Goal != nil {
		out.WriteParagraph("In all: %s.", r.report.DescribeTotals())
	}
	for _, note := range r.report.ListSummary(r.formatCommand("report")) {
		out.WriteParagraph("%s", note.Text)
		for _, line := range note.Commands {
			out.WriteCommand(line)
		}
	}
}
