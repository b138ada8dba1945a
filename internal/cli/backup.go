package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

func (a *app) newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the database to a new file, safely during concurrent writes", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withStore(store.ReadOnly, func(db core.Store) error {
				file, isSQLite := db.(*sqlite.Store)
				if !isSQLite {
					return usageError("backup copies an SQLite file; for PostgreSQL use export or pg_dump")
				}
				// Another process locks the file while opening or closing it. store.Begin waits for that lock.
				tx, err := store.Begin(db, false)
				if err != nil {
					return err
				}
				tx.Rollback()
				if err := file.Backup(args[0]); err != nil {
					return err
				}
				return a.printResult(map[string]string{"backup": args[0]}, func(out *render.Screen) { out.WriteParagraph("Backed up to %s.", args[0]) })
			})
		},
	}
}
