//go:build unix

package postgres_test

import (
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

func TestConnect_ErrorsOmitPassword(t *testing.T) {
	db := testkit.NewPostgresDB(t)
	withPassword := func(password string) string { return strings.Replace(db, testserver.PostgresPassword, password, 1) }
	for _, args := range [][]string{
		{"--db", withPassword("wrong-hunter2")},
		{"--db", withPassword("hunter2%zz")},
		{"--db", db + "&password=hunter2&sslmode=nonsense"},
		{"--db", strings.Replace(withPassword("hunter2"), "postgres:", "postgress:", 1)},
		{"--db", "host=127.0.0.1 password=hunter2"},
		{withPassword("hunter2")},
	} {
		if out := testkit.RunWithInput("", args...); out.Status == 0 || strings.Contains(out.Stdout+out.Stderr, "hunter2") {
			t.Errorf("%v: %+v", args, out)
		}
	}
}

func TestConnect_RejectsForeignEventsTable(t *testing.T) {
	db := testkit.NewPostgresDB(t)
	testkit.Run(db, "list").RequireExit(t, 1, "do not exist")
	testkit.ExecSQL(t, db, "CREATE TABLE events (x int); CREATE SCHEMA goals")
	testkit.RunWithInput("", "--db", db).RequireExit(t, 1, "another program's")
	testkit.Spawn(t, db+"&search_path=goals").Create("s")
}
