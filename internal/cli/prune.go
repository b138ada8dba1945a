package cli

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/maintenance"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// pruneResult is the output of the prune subcommand.
type pruneResult struct {
	Deleted []string `json:"deleted"`
	// Kept lists the sessions that have a live driver, or were modified after they were selected.
	Kept []string `json:"kept"`
	// Forks lists the remaining sessions that contain a copy of a deleted one.
	Forks []string `json:"forks"`
}

func (a *app) newPruneCommand() *cobra.Command {
	var skipConfirmation bool
	var ageMs core.Int
	command := &cobra.Command{
		Use: "prune --older-than AGE", Short: "Delete old sessions whose goal is complete or cleared", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.pruneSessions(time.UnixMilli(time.Now().UnixMilli()-int64(ageMs)), skipConfirmation)
		},
	}
	command.Flags().Func("older-than", "only sessions not written for this `age`, such as 30d", func(value string) (err error) {
		ageMs, err = quantity.ParseAge(value)
		return err
	})
	_ = command.MarkFlagRequired("older-than") // This fails only for an unknown flag.
	command.Flags().BoolVarP(&skipConfirmation, "yes", "y", false, "skip the confirmation prompt")
	return command
}

func (a *app) pruneSessions(cutoff time.Time, skipConfirmation bool) error {
	var selected []maintenance.FinishedSession
	err := a.withStore(store.ReadOnly, func(store core.Store) (err error) {
		selected, err = maintenance.ListFinishedBefore(store, cutoff)
		return err
	})
	if err != nil {
		return err
	}
	if len(selected) == 0 {
		return a.printResult(&pruneResult{}, func(out *render.Screen) { out.WriteParagraph("No finished session is that old.") })
	}
	var names []string
	for _, finished := range selected {
		names = append(names, finished.Session)
	}
	question := fmt.Sprintf("%s\nDelete %s? This cannot be undone. [y/N] ", formatSessionNames(names), format.CountWithNoun(len(names), "finished session"))
	if !skipConfirmation && !promptConfirmation(question) {
		return errNotConfirmed
	}
	refs, err := a.readCheckpointRefs(names...)
	if err != nil {
		return err
	}
	return a.withConn(store.MustExist, nil, func(conn *methods.Conn) error {
		result, err := deleteAll(conn, selected)
		a.deleteLastSettings(result.Deleted...)
		a.deleteCheckpointRefs(refs, result.Deleted, result.Forks)
		if err != nil {
			return fmt.Errorf("after deleting %s: %w", format.CountWithNoun(len(result.Deleted), "session"), err)
		}
		return a.printResult(result, func(out *render.Screen) {
			out.WriteParagraph("Deleted %s.", format.CountWithNoun(len(result.Deleted), "session"))
			if len(result.Kept) > 0 {
				out.WriteParagraph("Kept, because they are in use: %s", formatSessionNames(result.Kept))
			}
			printForks(out, result.Forks)
		})
	})
}

// deleteAll batches the deletes, so that they share group commits and the store purges its files less often.
func deleteAll(conn *methods.Conn, selected []maintenance.FinishedSession) (*pruneResult, error) {
	calls := make([]*methods.Call, len(selected))
	for i, finished := range selected {
		params := &schema.DeleteParams{Seq: new(core.Int(finished.Seq)), Attribution: schema.Attribution{Actor: new(core.User), Note: "Pruned."}}
		params.Session = finished.Session
		calls[i] = &methods.NewCall(conn, methods.Delete, params).Call
	}
	for remaining := calls; len(remaining) > 0; {
		remaining = conn.Do(remaining)
	}
	result, forks := new(pruneResult), map[string]bool{}
	var failure error
	for i, call := range calls {
		switch code := core.CodeOf(call.Err); {
		case call.Err == nil:
			result.Deleted = append(result.Deleted, selected[i].Session)
			for _, fork := range call.Result.(*schema.DeleteResult).Forks {
				forks[fork] = true
			}
		case code == core.AlreadyRunning || code == core.StaleRevision:
			result.Kept = append(result.Kept, selected[i].Session)
		default:
			failure = call.Err
		}
	}
	for _, session := range result.Deleted {
		delete(forks, session)
	}
	result.Forks = slices.Sorted(maps.Keys(forks))
	return result, failure
}
