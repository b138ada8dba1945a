package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (a *app) newShowCommand() *cobra.Command {
	return a.newInspectCommand("show [SESSION]", "Show a session's goal and what it has spent", func(_ *cobra.Command, args []string) error {
		return a.withConn(store.ReadOnly, nil, func(conn *methods.Conn) error { return a.showGoal(conn, args[0]) })
	})
}

func (a *app) showGoal(conn *methods.Conn, session string) error {
	result, err := getGoal(conn, session)
	if err != nil {
		return err
	}
	driver, err := getLiveDriver(conn, session)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(showResult{*result, schema.DriverResult{Driver: driver}})
	}
	out := render.New(os.Stdout)
	out.WriteLiveGoal(session, result.Goal, driver)
	if result.Goal == nil {
		return out.Flush()
	}
	timeline := render.NewTimeline(out)
	latest, err := readEventAt(conn, timeline, session, result.Seq)
	if latest != nil {
		timeline.WriteLatest(latest)
	}
	out.WriteNextCommands(a.suggestNextCommands(session, result.Goal, driver))
	return errors.Join(err, out.Flush())
}

// showResult is the output of show --json.
type showResult struct {
	schema.GoalResult
	schema.DriverResult
}

const harnessResumeHint = "or, in its harness: /goal resume"

// suggestNextCommands returns the suggested next commands, in execution order.
func (a *app) suggestNextCommands(session string, goal *schema.GoalView, driver *schema.DriverStatus) []string {
	formatCommand := func(subcommand string, args ...string) string { return a.formatCommand(subcommand, session, args...) }
	switch {
	case goal.Phase == core.Complete:
		return []string{formatCommand("rounds")}
	case goal.Phase == core.Active && driver != nil && driver.Holds:
		return []string{formatCommand("watch")}
	}
	if goal.BlockedReason != nil && goal.BlockedReason.Code == core.NeedsReview {
		return []string{formatCommand("diff"), formatCommand("complete")}
	}
	var steps []string
	// A pending claim is verified even when a limit is exhausted.
	if flags := format.ListResumeFlags(goal); flags != nil && goal.Claim == nil {
		steps = append(steps, formatCommand("edit", flags...))
	}
	switch {
	case format.NeedsInput(goal):
		return append(steps, formatCommand("tell", "YOUR ANSWER"))
	case driver != nil:
		return append(steps, formatCommand("resume"))
	default:
		return append(steps, a.formatRunHint(session, goal), harnessResumeHint)
	}
}

// getGoal reads a session's goal, without its activation.
func getGoal(conn *methods.Conn, session string) (*schema.GoalResult, error) {
	result, err := methods.Invoke(conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: session}})
	if err == nil {
		hideActivation(result.Goal)
	}
	return result, err
}
