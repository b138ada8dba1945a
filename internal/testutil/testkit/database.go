package testkit

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/mattn/go-sqlite3" // SQL opens SQLite files through database/sql.

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

var (
	postgresOnce  sync.Once
	postgres      *testserver.Postgres
	errPostgres   error
	databaseCount atomic.Int64
)

// GetPostgres returns the server that a package's tests share. The first call starts it.
func GetPostgres(t testing.TB) *testserver.Postgres {
	t.Helper()
	if runtime.GOOS != "linux" && !testserver.IsPostgresInstalled() {
		t.Skip("PostgreSQL is not installed; scripts/test installs it only on Linux")
	}
	postgresOnce.Do(func() { postgres, errPostgres = testserver.StartPostgres() })
	RequireNoError(t, errPostgres)
	return postgres
}

func stopPostgres() error {
	if postgres == nil {
		return nil
	}
	return postgres.Close()
}

// NewDB returns a path for a SQLite database that does not exist yet.
func NewDB(t testing.TB) string { return filepath.Join(t.TempDir(), "goals.db") }

// NewPostgresDB returns the URL of an empty database.
func NewPostgresDB(t testing.TB) string {
	t.Helper()
	url, err := GetPostgres(t).NewDatabase(fmt.Sprint("test", databaseCount.Add(1)))
	RequireNoError(t, err)
	return url
}

// StartPooler starts a PgBouncer for this test, and returns the URL that reaches db through it.
func StartPooler(t testing.TB, db string) string {
	t.Helper()
	pooler, err := GetPostgres(t).StartPooler(false)
	RequireNoError(t, err)
	t.Cleanup(pooler.Close)
	return GetPostgres(t).ReplacePort(pooler.Port, db)
}

// IsPostgres distinguishes a result of NewPostgresDB from one of NewDB.
func IsPostgres(db string) bool { return strings.HasPrefix(db, "postgres://") }

// OnBothStores runs a test on a new database of each kind.
func OnBothStores(t *testing.T, test func(t *testing.T, db string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, NewDB(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, NewPostgresDB(t)) })
}

// OnBothStoresAndPooled also runs the test through PgBouncer.
func OnBothStoresAndPooled(t *testing.T, test func(t *testing.T, db string)) {
	OnBothStores(t, test)
	t.Run("pgbouncer", func(t *testing.T) { test(t, StartPooler(t, NewPostgresDB(t))) })
}

// ExecSQL executes statements directly on db, bypassing the sidecar.
func ExecSQL(t testing.TB, db, statements string) {
	t.Helper()
	if IsPostgres(db) {
		_, err := GetPostgres(t).Run("psql", "-v", "ON_ERROR_STOP=1", "-c", statements, db)
		RequireNoError(t, err)
		return
	}
	conn := Must(sql.Open("sqlite3", db))
	defer conn.Close()
	_, err := conn.Exec(statements)
	RequireNoError(t, err)
}

// ExecWithoutTriggers executes statements with the append-only triggers disabled.
func ExecWithoutTriggers(t testing.TB, db, statements string) {
	t.Helper()
	triggersOff := "DROP TRIGGER IF EXISTS events_no_update; DROP TRIGGER IF EXISTS events_no_delete; "
	if IsPostgres(db) {
		triggersOff = "SET session_replication_role = replica; "
	}
	ExecSQL(t, db, triggersOff+statements)
}

// SetNewerFormat sets the database's format version to one that only a later release supports.
func SetNewerFormat(t testing.TB, db string) {
	t.Helper()
	statement := "PRAGMA user_version = "
	if IsPostgres(db) {
		statement = "UPDATE goal_format SET version = "
	}
	ExecSQL(t, db, fmt.Sprint(statement, core.FormatVersion+1))
}
