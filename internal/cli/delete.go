package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (a *app) newDeleteCommand() *cobra.Command {
	var skipConfirmation bool
	params := schema.DeleteParams{Attribution: schema.Attribution{Actor: new(core.User)}}
	command := a.newSessionCommand("delete SESSION", "Permanently delete a session's goal and history", 1, 1, func(_ *cobra.Command, args []string) error {
		params.Session = args[0]
		return a.withConn(store.MustExist, nil, func(conn *methods.Conn) error { return a.deleteSession(conn, &params, skipConfirmation) })
	})
	command.Flags().BoolVarP(&skipConfirmation, "yes", "y", false, "skip the confirmation prompt")
	command.Flags().StringVar(&params.Note, "note", "", "the reason, which is all that the history retains")
	return command
}

func (a *app) deleteSession(conn *methods.Conn, params *schema.DeleteParams, skipConfirmation bool) error {
	description := "the events"
	// A read error is ignored, because a corrupt session can still be deleted.
	if current, err := getGoal(conn, params.Session); err == nil {
		if current.Seq == 0 {
			return core.Errorf(core.NotFound, "session %s has no events", core.Excerpt(params.Session))
		}
		description = "the history"
		if current.Goal != nil {
			description = "the " + string(current.Goal.Phase) + " goal and the history"
		}
		if !skipConfirmation {
			params.Seq = new(core.Int(current.Seq))
		}
	}
	refs, err := a.readCheckpointRefs(params.Session)
	if err != nil {
		return err
	}
	if len(refs) > 0 {
		description += " and checkpoints"
	}
	if !skipConfirmation && !promptConfirmation(fmt.Sprintf("Delete %s of %s? This cannot be undone. [y/N] ", description, render.EscapeLine(params.Session))) {
		return errNotConfirmed
	}
	// A run may have recorded checkpoints during the prompt.
	if refs, err = a.readCheckpointRefs(params.Session); err != nil {
		return err
	}
	result, err := methods.Invoke(conn, methods.Delete, params)
	if err != nil {
		return err
	}
	a.deleteLastSettings(params.Session)
	a.deleteCheckpointRefs(refs, []string{params.Session}, result.Forks)
	return a.printResult(result, func(out *render.Screen) {
		out.WriteParagraph("Deleted. Backups and exports still have its history.")
		if len(refs) > 0 {
			out.WriteParagraph("The files in its checkpoints are in no backup or export, so only a fork can still restore them.")
		}
		printForks(out, result.Forks)
	})
}

func printForks(out *render.Screen, forks []string) {
	if len(forks) > 0 {
		out.WriteParagraph("A copy is kept by %s: %s", format.CountWithNoun(len(forks), "other session"), formatSessionNames(forks))
	}
}

// formatSessionNames joins the first maxNames sessions with commas, and appends the count of the remainder.
func formatSessionNames(sessions []string) string {
	const maxNames = 20
	var names []string
	for _, session := range sessions[:min(maxNames, len(sessions))] {
		names = append(names, render.EscapeLine(session))
	}
	if len(sessions) > maxNames {
		names = append(names, "and "+core.FormatCount(len(sessions)-maxNames)+" more")
	}
	return strings.Join(names, ", ")
}
