//go:build unix

package sqlite

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// A process cannot detect its own locks. The tests therefore re-execute this binary with
// probeVariable set, and it then prints the lock state instead of running tests.
const probeVariable = "GOAL_SIDECAR_TEST_PROBE"

func init() {
	path := os.Getenv(probeVariable)
	if path == "" {
		return
	}
	database, _ := os.Open(path)
	shm, _ := os.Open(path + shmSuffix)
	fmt.Printf("database locked: %t, -shm locked: %t, ", isLockedByOtherProcess(database, databaseLockOffset), isLockedByOtherProcess(shm, shmLockOffset))
	store, _ := New(path, Options{Mode: store.MustExist})
	_, err := store.Begin(true)
	fmt.Printf("writer rejected: %t", core.CodeOf(err) == core.StoreBusy)
	os.Exit(0)
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T, path string) *Store {
	t.Helper()
	store, err := New(path, Options{Mode: store.MayCreate})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, store.Close()) })
	return store
}

func beginRead(store *Store) error {
	_, err := store.Begin(false)
	return err
}

func readAndClose(t *testing.T, path string) {
	t.Helper()
	store := newStore(t, path)
	requireNoError(t, beginRead(store))
	requireNoError(t, store.Close())
}

func assertErrorCode(t *testing.T, expected core.Code, err error) {
	t.Helper()
	if core.CodeOf(err) != expected {
		t.Errorf("got %v, expected %s", err, expected)
	}
}

func TestSecondStore_PreservesLocksOfFirst(t *testing.T) {
	for name, useSecondStore := range map[string]func(t *testing.T, path string){
		"same path": readAndClose,
		"relative path": func(t *testing.T, path string) {
			t.Chdir(filepath.Dir(path))
			readAndClose(t, filepath.Base(path))
		},
		"symbolic link": func(t *testing.T, path string) {
			requireNoError(t, os.Symlink(path, path+".link"))
			readAndClose(t, path+".link")
		},
		"linked directory": func(t *testing.T, path string) {
			directory := filepath.Join(t.TempDir(), "link")
			requireNoError(t, os.Symlink(filepath.Dir(path), directory))
			readAndClose(t, filepath.Join(directory, filepath.Base(path)))
		},
		// A hard link would get a separate -wal file, so it must be rejected.
		"hard link": func(t *testing.T, path string) {
			requireNoError(t, os.Link(path, path+".link"))
			assertErrorCode(t, core.StoreBusy, beginRead(newStore(t, path+".link")))
		},
		"-shm file opened as a database": func(t *testing.T, path string) {
			assertErrorCode(t, core.StoreFailed, beginRead(newStore(t, path+shmSuffix)))
		},
		"reopened after a fault": func(t *testing.T, path string) {
			link := path + ".link"
			requireNoError(t, os.Symlink(path, link))
			store := newStore(t, link)
			requireNoError(t, beginRead(store))
			requireNoError(t, os.Remove(link))
			assertErrorCode(t, core.StoreFailed, beginRead(store))
			requireNoError(t, os.Symlink(path, link))
			requireNoError(t, beginRead(store))
		},
		"concurrent stores": func(t *testing.T, path string) {
			var group sync.WaitGroup
			for range 8 {
				store := newStore(t, path)
				group.Go(func() {
					if err := beginRead(store); err != nil {
						t.Error(err)
					}
					if err := store.Close(); err != nil {
						t.Error(err)
					}
				})
			}
			group.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			self, err := os.Executable()
			requireNoError(t, err)
			path := filepath.Join(t.TempDir(), "goals.db")
			tx, err := newStore(t, path).Begin(true)
			requireNoError(t, err)
			requireNoError(t, tx.Append(&core.Record{Session: "s", Seq: 1}))

			useSecondStore(t, path)

			probe := exec.Command(self)
			probe.Env = append(os.Environ(), probeVariable+"="+path, "GORACE=atexit_sleep_ms=0")
			found, err := probe.CombinedOutput()
			if err != nil || string(found) != "database locked: true, -shm locked: true, writer rejected: true" {
				t.Errorf("another process found: %s (%v)", found, err)
			}
			requireNoError(t, tx.Commit())
		})
	}
}

func TestOpen_IsBusyUntilInProcessStoreDetectsChangedFiles(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"restored":     func(path string) error { return os.Rename(path+".backup", path) },
		"no -wal file": func(path string) error { return os.Remove(path + walSuffix) },
		"no -shm file": func(path string) error { return os.Remove(path + shmSuffix) },
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "goals.db")
			first, second := newStore(t, path), newStore(t, path)
			requireNoError(t, first.Backup(path+".backup"))
			requireNoError(t, change(path))
			assertErrorCode(t, core.StoreBusy, beginRead(second))
			assertErrorCode(t, core.StoreFailed, beginRead(first))
			requireNoError(t, beginRead(second))
			requireNoError(t, beginRead(first))
		})
	}
}

func TestOpen_DoesNotLeakDescriptors(t *testing.T) {
	countDescriptors := func() int {
		open, err := os.ReadDir("/dev/fd")
		requireNoError(t, err)
		return len(open)
	}
	path := filepath.Join(t.TempDir(), "goals.db")
	readAndClose(t, path) // The Go runtime opens its own descriptors at the first use of a file.
	atStart := countDescriptors()
	first := newStore(t, path)
	requireNoError(t, beginRead(first))
	readAndClose(t, path)
	afterOne := countDescriptors()
	for range 20 {
		readAndClose(t, path)
	}
	if got := countDescriptors(); got > afterOne {
		t.Errorf("%d descriptors grew to %d", afterOne, got)
	}
	requireNoError(t, first.Close())
	if got := countDescriptors(); got > atStart {
		t.Errorf("%d descriptors are left open", got-atStart)
	}
}
