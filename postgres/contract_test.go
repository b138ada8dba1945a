//go:build unix

package postgres_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/storetest"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
	"github.com/goal-sidecar/goal-sidecar/postgres"
)

// runContract connects to one database through port. Each test gets an empty schema, which is faster to create than a database.
func runContract(t *testing.T, port int) {
	server, direct := testkit.GetPostgres(t), testkit.NewPostgresDB(t)
	other := openRawConn(t, direct)
	exec := func(sql string) error { return other.Exec(t.Context(), sql).Close() }
	storetest.Run(t, func(t *testing.T) storetest.Database {
		testkit.RequireNoError(t, exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
		return storetest.Database{
			Open:      func() (core.Store, error) { return postgres.New(server.ReplacePort(port, direct), store.MayCreate) },
			Exec:      exec,
			SetFormat: "UPDATE goal_format SET version = %d",
		}
	})
}

func TestStoreContract(t *testing.T) { runContract(t, testkit.GetPostgres(t).Port) }

func TestStoreContract_ThroughPgBouncer(t *testing.T) {
	for _, prepared := range []bool{false, true} {
		t.Run(fmt.Sprint("prepared=", prepared), func(t *testing.T) {
			pooler, err := testkit.GetPostgres(t).StartPooler(prepared)
			if errors.Is(err, testserver.ErrOldPooler) {
				t.Skip(err)
			}
			testkit.RequireNoError(t, err)
			t.Cleanup(pooler.Close)
			runContract(t, pooler.Port)
		})
	}
}

func TestStore_LeaksNoSessionStateThroughPooler(t *testing.T) {
	direct := testkit.NewPostgresDB(t)
	testkit.ExecSQL(t, direct, "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database()); END $$")
	db := testkit.StartPooler(t, direct)
	first, second := testkit.Spawn(t, db), testkit.Spawn(t, db)
	first.Create("s")
	second.Call("goals.watch", M{"session": "s"})
	first.StartRound("s", M{"requestId": "r"})
	second.RequireNotification("goal/status").RequireFields("seq", 2)
	second.Call("goals.list", M{})

	// Of the three excluded settings, the pooler sets two for each client, and each transaction resets the third.
	const leakedStateQuery = `SELECT concat((SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session'
			AND name NOT IN ('application_name', 'client_encoding', 'transaction_isolation')),
		(SELECT string_agg(statement, ' ') FROM pg_prepared_statements), (SELECT string_agg(c, ' ') FROM pg_listening_channels() c),
		(SELECT string_agg(mode, ' ') FROM pg_locks WHERE locktype = 'advisory'))`
	// The pooler assigns its three backends round-robin.
	for range 6 {
		if found := queryValue(t, db, leakedStateQuery); found != "" {
			t.Fatal(found)
		}
	}
}
