//go:build linux

package sqlite_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRestore_IsDetectedByRunningSidecars(t *testing.T) {
	t.Parallel()
	for _, laterRounds := range []int{0, 3} {
		db, backup := testkit.NewDB(t), testkit.NewDB(t)
		c, watcher := testkit.Spawn(t, db), testkit.Spawn(t, db)
		c.Create("s")
		testkit.Run(db, "backup", backup).RequireExit(t, 0)
		for range laterRounds {
			c.StartRound("s")
		}
		testkit.Run(db, "restore", backup).RequireExit(t, 1, "1 event in 1 session", "nothing was changed")
		c.Get("s").RequireFields("seq", 1+laterRounds, "goal.activation", "armed")
		testkit.RunWithInput("y\n", "--db", db, "restore", backup).RequireExit(t, 0, "Restored 1 event in 1 session")

		// A new process need not wait for the idle sidecars to detect the restore, and their recovery does not undo its write.
		testkit.Run(db, "create", "new", "x").RequireExit(t, 0)
		testkit.RequireContains(t, c.RequireRejected("GOAL_STORE_FAILED", "goals.startRound", M{"session": "s"}).Text("message"), "replaced", "call again")
		c.StartRound("s").RequireFields("reason", "disarmed", "seq", 1)
		watcher.RequireResponse("goals.get", M{"session": "s"})
		watcher.Call("goals.watch", nil)
		testkit.Run(db, "verify").RequireExit(t, 0, "2 events")
		testkit.Run(db, "restore", backup, "--yes").RequireExit(t, 0)
		watcher.RequireNotification("goal/dropped")
		c.Close()
		testkit.Run(db, "verify").RequireExit(t, 0, "1 event ")
	}
}

func TestRestore_ReplacesCorruptOrMissingDatabase(t *testing.T) {
	t.Parallel()
	backup := createClosedDatabases(t)["backup"]
	for name, corrupt := range map[string]func(db string) error{
		"killed":        func(string) error { return nil },
		"orphan -wal":   os.Remove,
		"empty":         func(db string) error { return os.Truncate(db, 0) },
		"truncated":     func(db string) error { return os.Truncate(db, 150) },
		"not SQLite":    func(db string) error { return os.WriteFile(db, []byte("My notes"), 0o600) },
		"no directory":  func(db string) error { return os.RemoveAll(filepath.Dir(db)) },
		"symbolic link": func(db string) error { return errors.Join(os.Rename(db, db+".real"), os.Symlink(db+".real", db)) },
	} {
		t.Run(name, func(t *testing.T) {
			db := testkit.NewDB(t)
			c := testkit.Spawn(t, db)
			c.Create("old")
			c.Process.Kill()
			testkit.RequireNoError(t, corrupt(db))
			testkit.Run(db, "restore", backup, "--yes").RequireExit(t, 0)
			testkit.Run(db, "pause", "look").RequireExit(t, 0)
			testkit.Run(db, "verify").RequireExit(t, 0, "2 events in 1 session")
			if preserved, _ := os.ReadFile(db + ".replaced"); (name == "not SQLite") != (string(preserved) == "My notes") {
				t.Errorf("preserved file contains %q", preserved)
			}
			if _, err := os.Readlink(db); name == "symbolic link" && err != nil {
				t.Error(err)
			}
		})
	}
}

func TestRestore_ModifiesNothingWhenRejected(t *testing.T) {
	t.Parallel()
	intact, truncated, invalid, foreign := testkit.NewDB(t), testkit.NewDB(t), testkit.NewDB(t), testkit.NewDB(t)
	testkit.Run(intact, "create", "s", "x").RequireExit(t, 0)
	copyFile(t, intact, invalid)
	testkit.ExecWithoutTriggers(t, invalid, "UPDATE events SET data = '{}'")
	copyFile(t, intact, truncated)
	testkit.RequireNoError(t, os.Truncate(truncated, 6144))
	testkit.ExecSQL(t, foreign, "CREATE TABLE notes (x)")
	for _, test := range []struct{ db, backup, expected string }{
		{intact, truncated, "malformed"}, {intact, invalid, "the backup is damaged"}, {intact, foreign, "another program"},
		{intact, testkit.NewDB(t), "does not exist"}, {intact, intact, "the database itself"}, {foreign, intact, "another program"},
	} {
		before := snapshotDirectory(test.db)
		testkit.Run(test.db, "restore", test.backup, "--yes").RequireExit(t, 1, test.expected)
		if !bytes.Equal(before, snapshotDirectory(test.db)) {
			t.Errorf("%s: the files changed", test.expected)
		}
	}
}

// copyAfterCheckpoint returns a plain copy of an open database's main file, after that file contains all events.
func copyAfterCheckpoint(t *testing.T, db, events string) string {
	copied := testkit.NewDB(t)
	testkit.WaitUntil(t, "a plain copy is complete", func() bool {
		time.Sleep(100 * time.Millisecond) // This only reduces CPU use.
		copyFile(t, db, copied)
		return strings.Contains(testkit.Run(copied, "verify").Stdout, "OK: "+events)
	})
	return copied
}

func createGoals(c *testkit.Client, prefix string) {
	for i := range 100 {
		c.Create(fmt.Sprint(prefix, i))
	}
}

func TestIdleCheckpoint_MakesFileCopyComplete(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	testkit.Spawn(t, db).Create("s")
	copyAfterCheckpoint(t, db, "1 event")
	// A command checkpoints when it exits, although it is not the last connection to close.
	testkit.Run(db, "pause", "s").RequireExit(t, 0)
	copyAfterCheckpoint(t, db, "2 events")
}

func TestCheckFiles_DetectsOverwrittenDatabase(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"backup", "plain copy", "larger plain copy"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			db, backup := testkit.NewDB(t), testkit.NewDB(t)
			c := testkit.Spawn(t, db)
			createGoals(c, "a")
			testkit.Run(db, "backup", backup).RequireExit(t, 0)
			source := backup
			if kind != "backup" {
				source = copyAfterCheckpoint(t, db, "100 events")
			}
			if kind == "larger plain copy" {
				other := testkit.Spawn(t, source)
				for _, prefix := range []string{"x", "y", "z"} {
					createGoals(other, prefix)
				}
				other.Close()
			}
			createGoals(c, "b")
			copyAfterCheckpoint(t, db, "200 events")
			c.Create("in the -wal file")
			copyFile(t, source, db)

			// The -wal file may happen to be consistent with the copy. The sidecar then continues with the copy, but with no goal armed.
			for range 2 {
				reply := c.RequireResponse("goals.startRound", M{"session": "a0"})
				if reply.At("error") != nil {
					testkit.RequireContains(t, reply.RequireFields("error.data.code", "GOAL_STORE_FAILED").Text("error.message"), "goal-sidecar restore")
					continue
				}
				reply.RequireFields("result.reason", "disarmed")
				c.Mutate("a0", "edit", M{"objective": "Later"})
				testkit.Run(db, "verify").RequireExit(t, 0)
			}
			testkit.Run(db, "restore", backup, "--yes").RequireExit(t, 0)
			c.RequireResponse("goals.get", M{"session": "t"})
			c.Create("t").RequireFields("seq", 1)
			testkit.Run(db, "verify").RequireExit(t, 0, "101 events")
		})
	}
}

func TestCheckFiles_AcceptsVacuumAndTouch(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s")
	testkit.ExecSQL(t, db, "CREATE TABLE big AS SELECT zeroblob(500000); PRAGMA wal_checkpoint(TRUNCATE)")
	c.StartRound("s").RequireFields("round", 1)
	testkit.ExecSQL(t, db, "DROP TABLE big; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
	c.StartRound("s").RequireFields("round", 2)
	testkit.RequireNoError(t, os.Chtimes(db, time.Time{}, time.Unix(1e9, 0)))
	c.StartRound("s").RequireFields("round", 3)
}

// copyFile overwrites the destination in place, as cp does.
func copyFile(t *testing.T, from, to string) {
	testkit.RequireNoError(t, os.WriteFile(to, testkit.Must(os.ReadFile(from)), 0o600))
}
