package cli

import (
	"os"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runEndEvent is the final event in the output of a run.
type runEndEvent struct {
	Type string `json:"type"`
	schema.RunResult
	// Text is the reason that the run stopped, and Next lists the commands that continue it.
	Text      string                   `json:"text"`
	Next      []string                 `json:"next,omitzero"`
	Workspace *runner.WorkspaceSummary `json:"workspace,omitzero"`
	// Denials lists the permissions that the agent was denied.
	Denials []core.Denial `json:"denials,omitzero"`
}

// outputStallTimeout is how long a run that has ended waits for a reader that takes none of its output.
const outputStallTimeout = 10 * time.Second

// finishOutput closes live, and prints the outcome of a run that returned result and runErr.
// Everything is stored by now, so the process exits even if no one reads its output.
func (r *runCommand) finishOutput(live *render.Live, result *schema.RunResult, runErr error) error {
	status := exitFailure
	if runErr == nil && isSuccessful(result) {
		status = 0
	}
	isDrained := live.Close(outputStallTimeout)
	timeout := outputStallTimeout
	if !isDrained {
		timeout = time.Second // Standard error may be the same pipe.
	}
	time.AfterFunc(timeout, func() { os.Exit(status) })
	switch {
	case runErr != nil:
		return runErr
	case isDrained:
		return r.printOutcome(result)
	}
	message, _ := r.explainOutcome(result)
	printNotice("goal-sidecar: standard output is not being read. %s", format.EscapeControls(message))
	if status != 0 {
		return errReported
	}
	return nil
}

// isSuccessful reports whether the goal is complete, and --verify has passed if it is set.
func isSuccessful(result *schema.RunResult) bool {
	return result.Goal != nil && result.Goal.Phase == core.Complete && result.Failure == ""
}

// printOutcome prints the stop reason and the next commands. It returns an error unless the run was successful.
func (r *runCommand) printOutcome(result *schema.RunResult) error {
	hideActivation(result.Goal)
	event := runEndEvent{Type: "end", RunResult: *result, Denials: r.denials, Workspace: r.workspaceSummary}
	event.Text, event.Next = r.explainOutcome(result)
	err := r.app.printResult(event, func(out *render.Screen) {
		out.WriteBlankLine()
		out.WriteParagraph("%s", event.Text)
		r.drawShortReport(out)
		if event.Next != nil {
			out.WriteParagraph("To go on:")
		}
		for _, line := range event.Next {
			out.WriteCommand(line)
		}
	})
	if err == nil && !isSuccessful(result) {
		return errReported
	}
	return err
}

func (r *runCommand) explainOutcome(result *schema.RunResult) (message string, next []string) {
	goal := result.Goal
	switch {
	case r.isLogReplaced && !isSuccessful(result):
		return "Stopped: the database was restored or replaced during the run.", []string{r.formatCommand("show"), r.formatRerunCommand()}
	case goal == nil:
		return "Stopped: the goal was cleared.", nil
	case goal.Phase == core.Complete && result.Failure != "":
		return "The goal is marked complete, but it is not verified. " + result.Failure, []string{r.formatCommand("reopen"), r.formatRerunCommand()}
	case goal.Phase == core.Complete:
		return "The goal is complete.", nil
	case goal.Phase == core.Blocked:
		return r.explainBlock(goal)
	case goal.Phase == core.Paused && result.Reason == schema.RunCancelled:
		return "Interrupted. The goal is paused.", []string{r.formatRerunCommand(format.FlagsToRaise(goal)...)}
	case goal.Phase == core.Paused:
		return "Stopped: the goal was paused from elsewhere.", []string{r.formatRerunCommand(format.FlagsToRaise(goal)...)}
	case result.Failure != "":
		return "Stopped: " + result.Failure, []string{r.formatRerunCommand()}
	}
	return "Stopped: another process has taken the goal over.", []string{r.formatCommand("watch")}
}

func (r *runCommand) explainBlock(goal *schema.GoalView) (message string, next []string) {
	reason := goal.BlockedReason
	message = "Blocked (" + reason.Code + "): " + reason.Message
	extraFlags := format.ListResumeFlags(goal)
	switch {
	case reason.Code == core.Unmetered:
		message += "\nThe command below removes the budget that cannot be measured. To limit the run in another way, add --time or --max-rounds."
	case reason.Code == core.NeedsInput && r.blockedByModel:
		message = "The agent asks: " + reason.Message
		next = []string{r.formatCommand("tell", "YOUR ANSWER")}
	case reason.Code == core.NeedsReview:
		next = []string{r.formatCommand("diff"), r.formatCommand("tell", "WHAT TO RESTORE")}
	case reason.Code == core.NoProgress:
		next = []string{r.formatCommand("tell", "A HINT")}
	}
	if kinds := core.ListDeniedKinds(r.denials); kinds != nil && (reason.Code == core.NeedsInput || reason.Code == core.ModelReported) {
		extraFlags = append(extraFlags, "--allow", strings.Join(kinds, ","))
	}
	return message, append(next, r.formatRerunCommand(extraFlags...))
}

func isStoppedByDeadline(goal *schema.GoalView) bool {
	return goal != nil && goal.BlockedReason != nil && goal.BlockedReason.Code == driver.DeadlineReached
}

// toCoreGoal converts goal to a core.Goal with only the fields that the limit checks read.
func toCoreGoal(goal *schema.GoalView) *core.Goal {
	return &core.Goal{Snapshot: goal.Snapshot, RoundsStarted: goal.RoundsStarted, Budget: goal.Budget, Usage: goal.Usage}
}

// formatRerunCommand returns the command line that reruns with the same flags, plus extraFlags.
func (r *runCommand) formatRerunCommand(extraFlags ...string) string {
	args := r.listRerunArguments(extraFlags)
	redactor := redact.NewForProcess(r.flags.verify)
	for index, argument := range args {
		args[index] = redactor.Redact(argument)
	}
	return r.formatCommand("run", args...)
}

func (r *runCommand) formatCommand(subcommand string, args ...string) string {
	return r.app.formatCommand(subcommand, r.session, args...)
}
