//go:build unix

package postgres_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/postgres"
)

// dumpDatabase returns a function that restores db to its current state.
func dumpDatabase(t *testing.T, db string, psqlFlags ...string) (restore func()) {
	path := filepath.Join(testkit.PublicDir(t), "dump.sql")
	testkit.Must(testkit.GetPostgres(t).Run("pg_dump", "--clean", "-f", path, db))
	return func() { runFile(t, db, path, psqlFlags...) }
}

func runFile(t *testing.T, db, path string, psqlFlags ...string) {
	_, err := testkit.GetPostgres(t).Run("psql", append(psqlFlags, "-v", "ON_ERROR_STOP=1", "-f", path, db)...)
	testkit.RequireNoError(t, err)
}

func TestRestore_DisarmsIdleSidecar(t *testing.T) {
	for name, psqlFlags := range map[string][]string{"statement by statement": nil, "in one transaction": {"--single-transaction"}} {
		t.Run(name, func(t *testing.T) {
			db := testkit.NewPostgresDB(t)
			c := testkit.Spawn(t, db)
			c.Create("untouched")
			c.Create("s")
			restore := dumpDatabase(t, db, psqlFlags...)
			c.StartRound("s").RequireFields("admitted", true)
			restore()
			// The log now has the length that the sidecar has cached, but ends with a different event.
			testkit.Run(db, "pause", "s").RequireExit(t, 0)

			c.StartRound("s").RequireFields("admitted", false, "goal.phase", "paused", "goal.roundsStarted", 0)
			c.StartRound("untouched").RequireFields("admitted", false, "reason", "disarmed")
			c.Mutate("s", "resume")
			c.StartRound("s").RequireFields("admitted", true, "round", 1)
			testkit.Run(db, "verify").RequireExit(t, 0)
		})
	}
}

func TestWatch_IgnoresTransactionIDsFromOtherCluster(t *testing.T) {
	db := testkit.NewPostgresDB(t)
	writer, watcher := testkit.Spawn(t, db), testkit.Spawn(t, db)
	for i := range 30 {
		writer.Create(fmt.Sprint("old", i))
	}
	// A dump from a busier cluster has transaction ids that this cluster has not assigned yet.
	testkit.ExecWithoutTriggers(t, db, "UPDATE events SET xact = (pg_current_xact_id()::text::bigint + position)::text::xid8")
	watcher.Call("goals.watch", M{})
	watcher.Get("old29").RequireFields("seq", 1)
	for i := range 30 {
		writer.Create(fmt.Sprint("new", i))
	}
	for i := range 30 {
		watcher.RequireNotification("goal/changed").RequireFields("session", fmt.Sprint("new", i))
	}
	watcher.RequireNoNotifications()
}

// loadFormat1 returns a database that the last release of format 1 wrote.
func loadFormat1(t *testing.T) string {
	// psql may run as a user who cannot read the checkout.
	db, path := testkit.NewPostgresDB(t), filepath.Join(testkit.PublicDir(t), "dump.sql")
	testkit.RequireNoError(t, os.WriteFile(path, testkit.Must(os.ReadFile("../tests/testdata/format-1-loops.sql")), 0o644))
	runFile(t, db, path)
	return db
}

func TestMigration_SucceedsWithPublicationOfAllTables(t *testing.T) {
	for _, db := range []string{testkit.NewPostgresDB(t), loadFormat1(t)} {
		testkit.ExecSQL(t, db, "CREATE PUBLICATION everything FOR ALL TABLES")
		c := testkit.Spawn(t, db)
		c.Create("s")
		c.Call("goals.reportDriver", M{"session": "s", "driver": M{"state": "idle", "since": 1}})
		c.Create("gone")
		c.StartRound("gone")
		c.Call("goals.delete", M{"session": "gone"}).RequireFields("seq", 3)
	}
}

func TestReadOnlyCommands_DoNotMigrateFormat1(t *testing.T) {
	db := loadFormat1(t)
	testkit.Run(db, "list").RequireExit(t, 0, "silent")
	testkit.Run(db, "verify").RequireExit(t, 0, "OK")
	testkit.Run(db, "export", "silent").RequireExit(t, 0, "goal/round")
	store := testkit.Must(postgres.New(db, store.ReadOnly))
	defer store.Close()
	_, err := testkit.Must(store.Begin(false)).ListUpdatesSince(core.Head{}, &core.WatchSet{All: true})
	testkit.RequireContains(t, fmt.Sprint(err), "can read but not watch")
	if version := queryValue(t, db, "SELECT version FROM goal_format"); version != "1" {
		t.Errorf("the format is now %s", version)
	}
}

func TestMigration_RerunsAfterRestoreOfFormat1Dump(t *testing.T) {
	db := loadFormat1(t)
	restore := dumpDatabase(t, db)
	c := testkit.Spawn(t, db)
	c.Create("s")
	restore()
	c.StartRound("s").RequireFields("admitted", false, "goal", nil)
	c.Get("silent").RequireFields("goal.roundsStarted", 12)
	c.Create("s")
}
