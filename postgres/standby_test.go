//go:build unix

package postgres_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// startDedicatedServer returns a server that no other test uses, and a database on it.
func startDedicatedServer(t *testing.T) (*testserver.Postgres, string) {
	server := testkit.Must(testserver.StartPostgres())
	t.Cleanup(func() { _ = server.Close() }) // The test may have stopped it.
	return server, testkit.Must(server.NewDatabase("goals"))
}

func startStandby(t *testing.T, primary *testserver.Postgres) *testserver.Postgres {
	standby := testkit.Must(primary.StartStandby())
	t.Cleanup(func() { testkit.RequireNoError(t, standby.Close()) })
	return standby
}

func TestFailover_ReconnectsToWritableServer(t *testing.T) {
	primary, db := startDedicatedServer(t)
	standby := startStandby(t, primary)
	onStandby := primary.ReplacePort(standby.Port, db)
	bothHosts := strings.Replace(db, "@", fmt.Sprint("@127.0.0.1:", standby.Port, ","), 1)

	replicated, unreplicated := testkit.Spawn(t, bothHosts), testkit.Spawn(t, bothHosts)
	replicated.Create("kept")
	unreplicated.Create("lost")
	testkit.WaitUntil(t, "the standby has both goals", func() bool {
		count, _ := standby.Run("psql", "-XAtc", "SELECT count(*) FROM events", onStandby)
		return strings.TrimSpace(count) == "2"
	})
	testkit.RunWithInput("", "--db", onStandby).RequireExit(t, 1, "read only")
	testkit.Run(onStandby, "list").RequireExit(t, 1, "standby")
	testkit.Run(onStandby+"&target_session_attrs=standby", "list").RequireExit(t, 0, "kept")

	// The old primary acknowledges a round that the new one never receives.
	testkit.Must(standby.Run("pg_ctl", "promote", "-D", "data", "-w"))
	unreplicated.StartRound("lost").RequireFields("admitted", true)
	testkit.ExecSQL(t, db, "ALTER SYSTEM SET default_transaction_read_only = on")
	testkit.ExecSQL(t, db, "SELECT pg_reload_conf()")
	testkit.WaitUntil(t, "the old primary is read-only", func() bool { return queryValue(t, db, "SHOW transaction_read_only") == "on" })

	// Both still have open connections to the old primary.
	unreplicated.Get("lost").RequireFields("goal.roundsStarted", 0, "goal.activation", "disarmed")
	replicated.StartRound("kept").RequireFields("admitted", true, "round", 1)
	testkit.Run(onStandby, "verify").RequireExit(t, 0)
}

func TestCommit_RequiresSynchronousStandbyConfirmation(t *testing.T) {
	primary, db := startDedicatedServer(t)
	store := openStore(t, db)
	// writeIdempotent appends an event with an idempotency key, unless an event already has that key.
	writeIdempotent := func(key string, seq int64) error {
		tx := testkit.Must(store.Begin(true))
		if testkit.Must(tx.FindRequest(key)) == nil {
			testkit.RequireNoError(t, tx.Append(&core.Record{Session: "s", Seq: seq, Type: "t", Data: []byte("{}"), RequestKey: key}))
		}
		return tx.Commit()
	}
	requireUnknownOutcome := func(err error) {
		t.Helper()
		if core.CodeOf(err) != core.StoreFailed || !strings.Contains(err.Error(), "outcome is unknown") {
			t.Fatalf("got %v", err)
		}
	}
	testkit.RequireNoError(t, writeIdempotent("first", 1))
	testkit.ExecSQL(t, db, "ALTER SYSTEM SET synchronous_standby_names = '*'")
	// The store must override this setting, or it would never wait for the standby.
	testkit.ExecSQL(t, db, "ALTER SYSTEM SET synchronous_commit = off")
	testkit.RequireNoError(t, primary.RunPgCtl("restart", "fast"))
	admin := openRawConn(t, db)
	testkit.WaitUntil(t, "the server waits for a standby", func() bool { return commitWaitsForStandby(t, db, admin) })
	testkit.RequireNoError(t, store.Close())
	store.SetTimeout(500 * time.Millisecond)

	// The store times out, and the row then becomes visible on the primary.
	requireUnknownOutcome(writeIdempotent("timed out", 2))
	testkit.WaitUntil(t, "the row is visible", func() bool { return queryValue(t, db, "SELECT max(seq) FROM events") == "2" })
	_ = writeIdempotent("timed out", 2) // The store assumes that the key is unused, and returns ErrRetry.
	requireUnknownOutcome(writeIdempotent("timed out", 2))

	// When another session cancels the wait, the server reports success.
	done := make(chan error, 1)
	go func() { done <- writeIdempotent("cancelled", 3) }()
	testkit.WaitUntil(t, "the call ended", func() bool {
		cancelWaits(t, admin)
		return len(done) > 0
	})
	requireUnknownOutcome(<-done)

	startStandby(t, primary)
	store.SetTimeout(testkit.Timeout)
	testkit.RequireNoError(t, writeIdempotent("cancelled", 3))
}

// cancelWaits cancels every wait for a standby, and reports whether there was one.
func cancelWaits(t *testing.T, admin *pgconn.PgConn) bool {
	const sql = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	return len(testkit.Must(admin.Exec(t.Context(), sql).ReadAll())[0].Rows) > 0
}

// commitWaitsForStandby reports whether a commit blocks on replication, which begins only some time after the server starts.
func commitWaitsForStandby(t *testing.T, db string, admin *pgconn.PgConn) (waited bool) {
	writer, done := openRawConn(t, db), make(chan error, 1)
	const sql = "SET synchronous_commit = on; UPDATE goal_format SET version = version"
	go func() { done <- writer.Exec(t.Context(), sql).Close() }()
	testkit.WaitUntil(t, "the commit ended", func() bool {
		waited = cancelWaits(t, admin) || waited
		return len(done) > 0
	})
	testkit.RequireNoError(t, <-done)
	return waited
}
