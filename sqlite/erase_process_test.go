//go:build linux

package sqlite_test

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

const secret = "hunter2-secret"

// findFilesContaining lists the files in the directory of db that contain text. A subprocess reads them, to preserve this process's locks.
func findFilesContaining(t *testing.T, db, text string) string {
	grep := exec.Command("grep", "-rlaF", "-e", text, filepath.Dir(db))
	output, err := grep.Output()
	if grep.ProcessState.ExitCode() != 1 {
		testkit.RequireNoError(t, err)
	}
	return string(output)
}

// copyFormat1Fixture returns a copy of a database that the first release wrote.
func copyFormat1Fixture(t *testing.T) string {
	db := testkit.NewDB(t)
	copyFile(t, "../tests/testdata/format-1.db", db)
	return db
}

func TestDelete_PurgesTextFromAllFiles(t *testing.T) {
	t.Parallel()
	for name, db := range map[string]string{"new": testkit.NewDB(t), "format 1": copyFormat1Fixture(t)} {
		if name == "format 1" {
			// These rows are stored before the migration. Their session is corrupt, which does not prevent a delete.
			testkit.ExecSQL(t, db, strings.Repeat(`INSERT INTO events (session, seq, type, data)
				SELECT 's', count(*) + 1, 'x', replace(hex(zeroblob(count(*) * 9)), '00', '`+secret+`') FROM events WHERE session = 's';`, 40))
		}
		temporary := filepath.Join(filepath.Dir(db), "temporary")
		testkit.RequireNoError(t, os.Mkdir(temporary, 0o700))
		command := testkit.Command(db)
		command.Env = append(command.Environ(), "SQLITE_TMPDIR="+temporary)
		c, other, watcher := testkit.Connect(t, testkit.Start(t, command)), testkit.Spawn(t, db), testkit.Spawn(t, db)
		other.Create("armed")
		if name == "new" {
			other.Create("s", M{"objective": secret, "requestId": secret})
			for i := range 40 {
				other.Create(fmt.Sprint("neighbour ", i))
				other.Mutate("s", "edit", M{"objective": strings.Repeat(secret, 1+i*9), "note": secret})
			}
		}
		watcher.Call("goals.watch", M{"session": "armed"})
		if findFilesContaining(t, db, secret) == "" {
			t.Fatal("the text was never stored")
		}
		c.Call("goals.delete", M{"session": "s"})
		if files := findFilesContaining(t, db, secret); files != "" {
			t.Errorf("%s: the text is still in %s", name, files)
		}
		for _, descriptor := range testkit.Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", c.Process.Cmd.Process.Pid))) {
			if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, temporary) {
				t.Errorf("%s: %s is still open", name, target)
			}
		}
		// The other sidecars must not interpret the missing rows or the smaller file as a replaced database.
		other.StartRound("armed").RequireFields("admitted", true)
		other.Get("s").RequireFields("goal", nil)
		watcher.RequireNotification("goal/status").RequireFields("session", "armed")
	}
}

func TestDelete_ReportsFailedPurge(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s", M{"objective": secret})
	reader := testkit.Must(sql.Open("sqlite3", db))
	defer reader.Close()
	reading := testkit.Must(reader.Begin())
	testkit.RequireNoError(t, reading.QueryRow("SELECT count(*) FROM events").Scan(new(int)))

	message := c.RequireRejected("GOAL_STORE_FAILED", "goals.delete", M{"session": "s"}).Text("message")
	testkit.RequireContains(t, message, "the session is deleted", "text may remain", "run the delete again")
	c.Get("s").RequireFields("goal", nil, "seq", 2)
	testkit.RequireNoError(t, reading.Rollback())
	c.Call("goals.delete", M{"session": "s"})
	if files := findFilesContaining(t, db, secret); files != "" {
		t.Errorf("the text is still in %s", files)
	}
}
