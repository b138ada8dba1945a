package sqlite

import (
	"embed"
	"fmt"
	"os"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// applicationID is "GOAL" in ASCII.
const applicationID = 0x474f414c

//go:embed migrations/*.sql
var migrations embed.FS

// pageSize is small because a commit rewrites one index page for each session in it.
const pageSize = 2048

// A writer revisits the same index pages, so it benefits from a large page cache. A reader does
// not, because the service caches replayed state. Negative sizes are in KiB.
const (
	readerCachePragma = "PRAGMA cache_size = -512"
	writerCachePragma = "PRAGMA cache_size = -8192"
)

// A commit that extends the -wal file takes about twice as long as one that reuses it, so single writes benefit from a
// small file. Large group commits would trigger checkpoints too often, so the first one raises the checkpoint threshold.
const (
	smallWALPragma   = "PRAGMA wal_autocheckpoint = 500"
	largeWALPragma   = "PRAGMA wal_autocheckpoint = 2000"
	bulkCommitEvents = 8
)

const connectionPragmas = `
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 33554432;
` + readerCachePragma + ";" + smallWALPragma

func (s *Store) openDatabase() error {
	openFiles.Lock()
	defer openFiles.Unlock()
	defer openFiles.closeUnused()
	found, err := s.inspectFiles()
	if err != nil {
		return err
	}
	if err := s.connect(found); err != nil {
		return err
	}
	if err := s.registerFiles(found); err != nil {
		_ = s.conn.persistAuxFiles() // They may belong to another database.
		s.discardConn()
		return err
	}
	s.dataVersion = 0
	s.needsIntegrityCheck = false
	// After the first open, a missing file is data loss and must be reported. A new database would read as "no goal".
	if s.options.Mode == store.MayCreate {
		s.options.Mode = store.MustExist
	}
	return nil
}

// connect sets s.conn to an initialized connection in the first access mode that works, or to nil on error.
func (s *Store) connect(found inspection) (err error) {
	modes := []accessMode{readWrite}
	if s.options.Mode == store.ReadOnly {
		modes = s.listReadOnlyModes(found)
	} else {
		s.makeAuxFilesWritable()
	}
	for _, mode := range modes {
		if s.conn, err = openConn(s.path, mode); err == nil {
			if err = s.initConn(found.empty); err != nil {
				s.discardConn()
			}
		}
		if !mayBeAuxFileError(err) {
			break
		}
	}
	return err
}

// discardConn closes a connection that failed before it was registered in openFiles.
func (s *Store) discardConn() {
	_ = s.conn.close() // The caller's error takes precedence.
	s.conn = nil
}

// registerFiles records the identity and state of a new connection's files, for checkFiles.
func (s *Store) registerFiles(found inspection) error {
	resolved := s.conn.GetFilename("main")
	opened, err := identifyFiles(s.path, resolved)
	if err != nil {
		return err
	}
	if !found.empty && found.state.id != opened.database.id {
		return core.NewBusyError(s.path) // The file was replaced during the open, so the connection may have either file.
	}
	s.databaseFile, err = openFiles.openDescriptor(s.path, os.O_RDONLY)
	if err != nil {
		return err
	}
	s.shmFile, _ = openFiles.openDescriptor(resolved+shmSuffix, os.O_RDONLY) // A backup has no -shm file.
	s.baseline, err = s.readBaseline()
	if err != nil {
		return err
	}
	if s.conn.accessMode.isUnlocked() {
		s.baseline.fileState = found.state
	}
	openFiles.connections[s.conn] = statFileSet(resolved)
	if opened.database.id != s.files.database.id {
		s.head = core.Head{Generation: s.head.Generation + 1}
		s.headEvent = eventID{}
	}
	s.files = opened
	return nil
}

// disconnect closes the connection, if there is one. The next Begin opens another.
func (s *Store) disconnect() error {
	if s.conn == nil {
		return nil
	}
	openFiles.Lock()
	defer openFiles.Unlock()
	err := s.conn.close()
	delete(openFiles.connections, s.conn)
	openFiles.closeUnused()
	s.conn = nil
	return err
}

// makeAuxFilesWritable restores write access after a database was read-only. SQLite creates the auxiliary
// files with the database's permissions, and a later chmod of the database does not affect them.
func (s *Store) makeAuxFilesWritable() {
	const ownerWrites = 0o200
	database, err := os.Stat(s.path)
	if err != nil {
		return
	}
	for _, path := range []string{s.path + walSuffix, s.path + shmSuffix} {
		if auxFile, err := os.Stat(path); err == nil && auxFile.Mode()&ownerWrites == 0 {
			_ = os.Chmod(path, database.Mode().Perm()) // If another user owns it, writes continue to fail with SQLite's error.
		}
	}
}

// initConn configures a new connection, and migrates the database if it is writable. empty is true for a new file.
func (s *Store) initConn(empty bool) error {
	if s.needsIntegrityCheck {
		if err := s.checkIntegrity(); err != nil {
			return err
		}
	}
	if s.conn.accessMode.isUnlocked() {
		// Without locks, SQLite assumes that it is the last connection, and would delete the -wal file on close.
		if err := s.conn.persistAuxFiles(); err != nil {
			return err
		}
	}
	if empty {
		// application_id is set before WAL mode, so that it is written to the database file, where inspectFiles reads it.
		// It needs no separate sync, because the switch to WAL mode syncs the file.
		pragmas := fmt.Sprintf("PRAGMA synchronous = OFF; PRAGMA page_size = %d; PRAGMA application_id = %d", pageSize, applicationID)
		if err := s.conn.execScript(pragmas); err != nil {
			return err
		}
	}
	if err := s.conn.execScript(connectionPragmas); err != nil {
		return err
	}
	if err := s.checkFormat(); err != nil {
		return err
	}
	if s.options.Mode == store.ReadOnly {
		if s.format == 0 {
			return errNoTables
		}
		return nil
	}
	if err := s.requireDurability(); err != nil || s.format == core.FormatVersion {
		return err
	}
	err := s.applyMigrations()
	if isReadOnly(err) && s.format > 0 {
		s.conn.rollbackIfOpen()
		return nil // The file is read unmigrated. Once it is writable, the first write reopens and migrates it.
	}
	return err
}

// requireDurability enables WAL mode and reads the settings back, because SQLite silently ignores those that it cannot apply.
func (s *Store) requireDurability() error {
	mode, err := s.conn.queryValue("PRAGMA journal_mode = WAL")
	if isReadOnly(err) {
		return nil // A read-only backup is readable without WAL mode.
	}
	if err != nil {
		return err
	}
	const full = 2
	synchronous, err := s.conn.queryInt("PRAGMA synchronous")
	if err != nil {
		return err
	}
	if asString(mode) != "wal" || synchronous != full {
		return fmt.Errorf("SQLite cannot use WAL with full sync here (journal_mode %v, synchronous %d)", mode, synchronous)
	}
	// The first read in WAL mode creates the auxiliary files that identifyFiles expects.
	_, err = s.conn.queryInt("PRAGMA data_version")
	return err
}

func (s *Store) applyMigrations() error {
	if err := s.conn.execPrepared("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	// Another process may have migrated before this one acquired the lock.
	format, err := s.conn.queryInt("PRAGMA user_version")
	if err != nil {
		return err
	}
	for next := format + 1; next <= core.FormatVersion; next++ {
		logging.Logger().Info("applying a migration", "store", "sqlite", "format", next)
		script, err := migrations.ReadFile(fmt.Sprintf("migrations/%d.sql", next))
		if err != nil {
			return err
		}
		if err := s.conn.execScript(fmt.Sprintf("%s\nPRAGMA user_version = %d", script, next)); err != nil {
			return err
		}
	}
	s.scheduleCheckpoint()
	return s.conn.execPrepared("COMMIT")
}
