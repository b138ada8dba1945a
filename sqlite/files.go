package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// SQLite maintains two auxiliary files next to a database: the write-ahead log (WAL), which
// contains recent commits, and the WAL index, which processes map as shared memory.
const (
	walSuffix = "-wal"
	shmSuffix = "-shm"
	// A rollback journal exists only while a database is switched to WAL mode.
	journalSuffix = "-journal"
)

// fileID distinguishes a file from another at the same path. The zero value is no file.
type fileID struct{ device, inode uint64 }

// fileState is a file's metadata. modified is valid only if statWithTime returned it.
type fileState struct {
	id       fileID
	size     int64
	modified int64
}

type trackedFile struct {
	path string
	id   fileID
}

// trackedFiles identifies the database and its auxiliary files as of when the connection opened them.
type trackedFiles struct{ database, wal, shm trackedFile }

func identifyFiles(path, resolved string) (trackedFiles, error) {
	found := trackedFiles{trackedFile{path: path}, trackedFile{path: resolved + walSuffix}, trackedFile{path: resolved + shmSuffix}}
	for _, f := range []*trackedFile{&found.database, &found.wal, &found.shm} {
		state, err := statFile(f.path)
		if errors.Is(err, fs.ErrNotExist) && f != &found.database {
			continue // A backup has no auxiliary files.
		}
		if err != nil {
			return trackedFiles{}, err
		}
		f.id = state.id
	}
	return found, nil
}

// resolveSymlinks follows symbolic links, because SQLite creates the auxiliary files next to the link target.
func resolveSymlinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// checkFiles detects that a file was deleted, replaced, overwritten or truncated. SQLite would otherwise
// continue to write to an unlinked file that no other process can read, or to a corrupt file.
func (s *Store) checkFiles() error {
	anomaly, err := s.detectFileAnomaly()
	if anomaly != "" {
		err = s.resolveAnomaly(anomaly)
	}
	if err != nil && !isBusy(err) {
		s.closeStaleConn()
	}
	return err
}

// detectFileAnomaly is the part of checkFiles that does not use or close the connection.
func (s *Store) detectFileAnomaly() (anomaly string, err error) {
	state, err := s.files.database.verifyIdentity(statWithTime)
	if err != nil {
		return "", err
	}
	for _, auxFile := range []*trackedFile{&s.files.wal, &s.files.shm} {
		if auxFile.id == (fileID{}) {
			continue
		}
		if _, err := auxFile.verifyIdentity(statFile); err != nil {
			return "", err
		}
	}
	return s.describeAnomaly(state)
}

// verifyIdentity returns an error unless f.path still refers to the file f.id.
func (f *trackedFile) verifyIdentity(statFunc func(string) (fileState, error)) (fileState, error) {
	state, err := statFunc(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return state, fmt.Errorf("%s was deleted or moved while in use; call again, "+
			"and if the database itself is missing, move it back or %s", f.path, restoreHint)
	case err == nil && state.id != f.id:
		return state, fmt.Errorf("%s was replaced while in use; call again to use the file that is there now", f.path)
	}
	return state, err
}

func (f *trackedFile) isAtPath() bool {
	state, err := statFile(f.path)
	return err == nil && state.id == f.id
}

func (f *trackedFile) isReplaced() bool {
	state, err := statFile(f.path)
	return err == nil && state.id != f.id
}

func (f *trackedFiles) isAuxFileReplaced() bool { return f.wal.isReplaced() || f.shm.isReplaced() }

// closeStaleConn closes a connection whose files were changed externally.
func (s *Store) closeStaleConn() {
	s.conn.rollbackIfOpen()
	// A replaced auxiliary file means that another store has already run recoverWAL.
	if s.options.Mode != store.ReadOnly && !s.files.isAuxFileReplaced() {
		s.recoverWAL()
	}
	// The last connection to close deletes the -wal file by path, and that path may now belong to another database.
	_ = s.conn.persistAuxFiles()
	_ = s.disconnect() // The caller already has an error to report.
	s.files = trackedFiles{}
}

// recoverWAL checkpoints acknowledged writes from the -wal file into the old database, even if that was moved.
// It then removes the auxiliary files, because SQLite would apply them to any new database at the same path.
func (s *Store) recoverWAL() {
	_ = s.conn.execScript("PRAGMA busy_timeout = 1000")
	if err := s.conn.runCheckpoint("TRUNCATE"); err != nil {
		return
	}
	database, wal, shm := &s.files.database, &s.files.wal, &s.files.shm
	if database.isAtPath() && wal.isAtPath() && shm.isAtPath() {
		return
	}
	// The write lock prevents two stores from running the remaining steps concurrently.
	if err := s.conn.execPrepared("BEGIN IMMEDIATE"); err != nil || s.files.isAuxFileReplaced() {
		return
	}
	// The checkpoint emptied both files, so a failed removal is harmless.
	_ = os.Remove(wal.path)
	_ = os.Remove(shm.path)
	if database.isAtPath() {
		createAuxFiles(shm.path, wal.path)
	}
}

// createAuxFiles creates empty auxiliary files. They signal to other processes that the database
// is safe to open, although idle processes still have it open with the old auxiliary files.
func createAuxFiles(paths ...string) {
	openFiles.Lock()
	defer openFiles.Unlock()
	defer openFiles.closeUnused()
	for _, path := range paths {
		_, _ = openFiles.openDescriptor(path, os.O_CREATE|os.O_EXCL) // On failure, others wait until the idle processes detect the change.
	}
}

// createDirectory creates path and its missing parents with mode 0700. It syncs the parent
// of each new directory, because SQLite syncs only the directory that contains the database.
func createDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return err
	}
	if err := createDirectory(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	syncDirectory(filepath.Dir(path))
	return nil
}

func syncDirectory(path string) {
	if directory, err := os.Open(path); err == nil {
		_ = directory.Sync() // Not every platform supports syncing a directory.
		_ = directory.Close()
	}
}
