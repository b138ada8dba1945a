//go:build linux

package sqlite_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestOpen_RejectsUnsupportedFileWithoutModifyingIt(t *testing.T) {
	for expected, prepare := range map[string]func(db string){
		"not a database":  func(db string) { testkit.RequireNoError(t, os.WriteFile(db, []byte("My notes\n"), 0o644)) },
		"another program": func(db string) { testkit.ExecSQL(t, db, "PRAGMA journal_mode = WAL; CREATE TABLE events (x)") },
		"GOAL_STORE_TOO_NEW": func(db string) {
			testkit.Run(db, "create", "s", "x").RequireExit(t, 0)
			testkit.SetNewerFormat(t, db)
		},
	} {
		db := testkit.NewDB(t)
		prepare(db)
		before := testkit.Must(os.ReadFile(db))
		testkit.RunWithInput(string(testkit.EncodeRequest("goals.mutate", testkit.CreateParams("t"))), "--db", db).RequireExit(t, 1, db, expected)
		testkit.Run(db, "repair", "s", "--yes").RequireExit(t, 1, expected)
		if files := testkit.Must(os.ReadDir(filepath.Dir(db))); len(files) != 1 || !bytes.Equal(before, testkit.Must(os.ReadFile(db))) {
			t.Errorf("%s: the files were modified: %v", expected, files)
		}
	}
}

func TestOpen_CreatesPrivateFilesAtPathWithURICharacters(t *testing.T) {
	top := filepath.Join(t.TempDir(), "new")
	db := filepath.Join(top, "é ?#%41", "a?b#c%41.db")
	testkit.Spawn(t, db).Create("s")
	for path, expected := range map[string]os.FileMode{top: 0o700, filepath.Dir(db): 0o700, db: 0o600, db + "-wal": 0o600, db + "-shm": 0o600} {
		if got := testkit.Must(os.Stat(path)).Mode().Perm(); got != expected {
			t.Errorf("%s is %o", path, got)
		}
	}
}

func TestCheckFiles_DetectsDeletedDatabase(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s")
	testkit.RequireNoError(t, os.Rename(db, db+".away"))
	testkit.RequireContains(t, c.RequireRejected("GOAL_STORE_FAILED", "goals.startRound", M{"session": "s"}).Text("message"), db, "deleted or moved")
	c.RequireRejected("GOAL_STORE_FAILED", "goals.get", M{"session": "s"})
	testkit.RequireNoError(t, os.Rename(db+".away", db))
	c.StartRound("s").RequireFields("reason", "disarmed", "seq", 1)

	testkit.RequireNoError(t, os.RemoveAll(filepath.Dir(db)))
	c.RequireRejected("GOAL_STORE_FAILED", "goals.mutate", testkit.CreateParams("t"))
	c.RequireRejected("GOAL_STORE_FAILED", "goals.get", M{"session": "s"})
}

func TestCheckFiles_DetectsReplacedDatabase(t *testing.T) {
	db := testkit.NewDB(t)
	a, b, watcher := testkit.Spawn(t, db), testkit.Spawn(t, db), testkit.Spawn(t, db)
	a.Create("s")
	testkit.Run(db, "backup", db+".backup").RequireExit(t, 0)
	a.StartRound("s")
	b.Create("later")
	watcher.Call("goals.watch", nil)
	testkit.RequireNoError(t, os.Rename(db+".backup", db))

	testkit.RequireContains(t, watcher.RequireNotification("goal/dropped").Text("reason"), "replaced")
	a.RequireRejected("GOAL_STORE_FAILED", "goals.startRound", M{"session": "s"})
	a.StartRound("s").RequireFields("reason", "disarmed", "seq", 1)
	a.Create("new")
	b.RequireRejected("GOAL_STORE_FAILED", "goals.mutate", testkit.CreateParams("x"))
	b.Call("goals.list", nil).RequireFields("sessions.#", 2, "sessions.0.session", "new")
	testkit.Run(db, "verify").RequireExit(t, 0, "2 events")
}

func TestCheckFiles_RecoversWritesFromDeletedAuxFile(t *testing.T) {
	for _, suffix := range []string{"-wal", "-shm"} {
		db := testkit.NewDB(t)
		c := testkit.Spawn(t, db)
		c.Create("s")
		testkit.RequireNoError(t, os.Remove(db+suffix))
		c.RequireRejected("GOAL_STORE_FAILED", "goals.startRound", M{"session": "s"})
		c.Create("t")
		testkit.Spawn(t, db).Call("goals.list", nil).RequireFields("sessions.#", 2)
	}
}

func TestCheckFiles_DetectsTruncatedDatabase(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	for i := range 200 {
		c.Create(fmt.Sprint(i))
	}
	c.Close()
	testkit.Run(db, "backup", db+".backup").RequireExit(t, 0)
	c = testkit.Spawn(t, db)
	c.Get("0")
	testkit.RequireNoError(t, os.Truncate(db, testkit.Must(os.Stat(db)).Size()/2))
	testkit.RequireContains(t, c.RequireRejected("GOAL_STORE_FAILED", "goals.get", M{"session": "199"}).Text("message"), "truncated")
	c.RequireRejected("GOAL_STORE_FAILED", "goals.get", M{"session": "199"})
	testkit.Run(db, "verify").RequireExit(t, 1, db)
	testkit.Run(db, "show", "199").RequireExit(t, 1, "malformed", "goal-sidecar restore")
	testkit.RequireNoError(t, os.Rename(db+".backup", db))
	c.Get("199").RequireFields("seq", 1)

	c.Create("in the log file")
	c.Process.Kill()
	testkit.RequireNoError(t, os.Truncate(db, 0))
	testkit.RunWithInput("", "--db", db).RequireExit(t, 1, "-wal file still contains data", "goal-sidecar restore")
}

// watchReads returns a function that waits until path has been read three times. A sidecar reads the
// header on each attempt to open a database, so by then it has been rejected and has retried.
func watchReads(t *testing.T, path string) (wait func()) {
	fd := testkit.Must(unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK))
	events := os.NewFile(uintptr(fd), "inotify")
	t.Cleanup(func() { _ = events.Close() })
	testkit.Must(unix.InotifyAddWatch(fd, path, unix.IN_ACCESS))
	return func() {
		testkit.RequireNoError(t, events.SetReadDeadline(time.Now().Add(testkit.Timeout)))
		_, err := io.ReadFull(events, make([]byte, 3*unix.SizeofInotifyEvent))
		testkit.RequireNoError(t, err)
	}
}

// An idle sidecar has not yet detected that its files changed. A new sidecar must not combine that WAL with another database file, or create a second WAL.
func TestOpen_WaitsUntilOtherProcessRecoversChangedFiles(t *testing.T) {
	for name, c := range map[string]struct {
		change    func(db string) error
		objective string
	}{
		"restored":           {func(db string) error { return os.Rename(db+".backup", db) }, "Ship it"},
		"no -wal file":       {func(db string) error { return os.Remove(db + "-wal") }, "Later"},
		"no -shm file":       {func(db string) error { return os.Remove(db + "-shm") }, "Later"},
		"no auxiliary files": {func(db string) error { return errors.Join(os.Remove(db+"-wal"), os.Remove(db+"-shm")) }, "Later"},
	} {
		t.Run(name, func(t *testing.T) {
			db := testkit.NewDB(t)
			a, idle := testkit.Spawn(t, db), testkit.Spawn(t, db)
			a.Create("s")
			testkit.Run(db, "backup", db+".backup").RequireExit(t, 0)
			a.Mutate("s", "edit", M{"objective": "Later"})
			idle.Get("s")
			testkit.RequireNoError(t, c.change(db))
			newSidecar := testkit.Spawn(t, db)
			newSidecar.Call("initialize", nil)
			waitForAttempts := watchReads(t, db)
			var created sync.WaitGroup
			defer created.Wait()
			created.Go(func() { newSidecar.Create("new").RequireFields("seq", 1) })
			waitForAttempts()
			// This call makes the old sidecar detect the change and recover.
			a.RequireRejected("GOAL_STORE_FAILED", "goals.get", M{"session": "s"})
			created.Wait()
			for _, process := range []*testkit.Client{a, newSidecar, idle} {
				process.Close()
			}
			testkit.Spawn(t, db).Call("goals.list", nil).RequireFields("sessions.0.session", "new", "sessions.1.goal.objective", c.objective)
			testkit.Run(db, "verify").RequireExit(t, 0)
		})
	}
}

func TestStore_DetectsRolledBackLog(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s")
	c.StartRound("s")
	roundTime := int64(c.History("s").Number("events.1.time"))
	testkit.ExecWithoutTriggers(t, db, "DELETE FROM events WHERE seq = 2")
	// An event is identified by its session, seq and time, so the replacement event needs a later time.
	testkit.WaitUntil(t, "the clock advanced", func() bool { return time.Now().UnixMilli() > roundTime })
	testkit.Run(db, "pause", "s").RequireExit(t, 0)
	c.StartRound("s").RequireFields("reason", "paused", "goal.roundsStarted", 0)

	testkit.Run(db, "backup", db+".backup").RequireExit(t, 0)
	c.Mutate("s", "resume")
	c.Process.Kill()
	testkit.RequireNoError(t, os.Rename(db+".backup", db))
	testkit.Run(db, "list").RequireExit(t, 1, "-wal file still contains data", "goal-sidecar restore")
}

func TestBackup_SucceedsDuringConcurrentWrites(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s", M{"maxGoalRounds": 1 << 40})
	backups := make(chan testkit.CommandResult)
	go func() { backups <- testkit.Run(db, "backup", db+".copy") }()
	for {
		select {
		case result := <-backups:
			result.RequireExit(t, 0)
			testkit.Run(db+".copy", "verify").RequireExit(t, 0, "1 session")
			testkit.Run(db, "backup", db+".copy").RequireExit(t, 1, "already exists")
			testkit.Run(db, "backup", db).RequireExit(t, 1, "already exists")
			if mode := testkit.Must(os.Stat(db + ".copy")).Mode().Perm(); mode != 0o600 {
				t.Errorf("mode %o", mode)
			}
			return
		default:
			c.StartRound("s").RequireFields("admitted", true)
		}
	}
}
