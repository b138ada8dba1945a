package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

func (a *app) newRestoreCommand() *cobra.Command {
	var skipConfirmation bool
	command := &cobra.Command{
		Use: "restore FILE", Short: "Replace the database with a backup, even while in use", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withStore(store.MayCreate, func(db core.Store) error {
				target, isSQLite := db.(*sqlite.Store)
				if !isSQLite {
					return usageError("restore replaces an SQLite file; for PostgreSQL use import or pg_restore")
				}
				backup, err := backend.OpenFile(args[0], store.ReadOnly)
				if err != nil {
					return err
				}
				return errors.Join(a.restoreBackup(target, backup, skipConfirmation), backup.Close())
			})
		},
	}
	command.Flags().BoolVarP(&skipConfirmation, "yes", "y", false, "skip the confirmation prompt")
	return command
}

func (a *app) restoreBackup(target, backup *sqlite.Store, skipConfirmation bool) error {
	result, err := verifyWithProgress(backup)
	if err != nil {
		return err
	}
	if !result.OK {
		out := render.New(os.Stderr)
		drawCorruption(out, result)
		_ = out.Flush() // If this fails, the error still reports the corruption.
		return errors.New("the backup is damaged, so nothing was changed; use another, or repair a copy of this one")
	}
	question := fmt.Sprintf("The backup has %s. Everything written since will be lost, and running goals disarmed.\nReplace %s? [y/N] ",
		formatVerifiedCounts(result), format.EscapeControls(target.Path()))
	if !skipConfirmation && !promptConfirmation(question) {
		return errNotConfirmed
	}
	preservedPath, err := target.Restore(backup)
	if err != nil {
		return err
	}
	restored := struct {
		Restored string `json:"restored"`
		Events   int64  `json:"events"`
		Sessions int64  `json:"sessions"`
		KeptAs   string `json:"keptAs,omitzero"`
	}{target.Path(), result.Events, result.Sessions, preservedPath}
	return a.printResult(restored, func(out *render.Screen) {
		out.WriteParagraph("Restored %s.", formatVerifiedCounts(result))
		if preservedPath != "" {
			out.WriteParagraph("The file that was there is not a database. It is kept as %s.", preservedPath)
		}
	})
}
