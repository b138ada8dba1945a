// Package sqlite stores the log in one SQLite file that many processes share.
//
// A commit is synced before it returns. No lock is held between transactions, and only
// a backup and the purge after a delete wait for a lock. A file that is not a goal-sidecar
// database is never written to, and a store in ReadOnly mode modifies no database.
//
// One process may have many stores on one file. While a store is open, the rest of the
// program must not open that file by other means: closing it releases the POSIX locks.
package sqlite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// Options configures how a database is opened.
type Options struct {
	// Mode specifies whether the database may be modified, or created together with its parent directories.
	Mode store.Mode
	// AllowNetwork opens a database on a network file system, which is safe only if one machine uses it.
	AllowNetwork bool
}

// Store implements core.Store.
type Store struct {
	path    string
	options Options
	guard   store.Guard
	// conn is nil while disconnected. The next Begin reconnects.
	conn *conn
	// justOpened is set during the first transaction of conn.
	justOpened bool
	files      trackedFiles
	// databaseFile and shmFile are owned by openFiles, and are open while conn is. shmFile is nil if there is no -shm file.
	databaseFile, shmFile *os.File
	baseline              baseline
	// needsIntegrityCheck is set after the file was corrupted while open. It is then reopened only if it passes checkIntegrity.
	needsIntegrityCheck bool
	checkpointer        idleCheckpointer
	// format is below core.FormatVersion if the database is read-only and has not been migrated.
	format    int64
	head      core.Head
	headEvent eventID
	// dataVersion is SQLite's counter of other connections' commits, as of head. 0 means unknown.
	dataVersion int64
	// refreshedAt is the WAL index header that refreshForRead read before its latest refresh.
	refreshedAt walIndexHeader
}

// eventID distinguishes an event from another at the same position.
type eventID struct {
	session   string
	seq, time int64
}

// New returns the store at path. The file is opened by the first Begin.
func New(path string, options Options) (*Store, error) {
	absolute, err := filepath.Abs(path)
	return &Store{path: absolute, options: options}, err
}

// Path returns the absolute path of the database.
func (s *Store) Path() string { return s.path }

// Begin implements core.Store.
func (s *Store) Begin(write bool) (core.Tx, error) {
	s.acquireConn()
	t, err := s.beginTx(write)
	if err != nil {
		s.releaseConn()
	}
	return t, err
}

func (s *Store) beginTx(write bool) (core.Tx, error) {
	if write && s.options.Mode == store.ReadOnly {
		return nil, core.Errorf(core.StoreFailed, "%s was opened only for reading; nothing was written", s.path)
	}
	if err := s.ensureConnected(); err != nil {
		return nil, err
	}
	start := s.refreshForRead
	if write {
		start = s.beginWrite
	}
	if err := start(); err != nil {
		return nil, s.handleError(err)
	}
	t := &tx{store: s, write: write, head: s.head, headEvent: s.headEvent}
	return s.guard.Wrap(t, write, s.format), nil
}

func (s *Store) beginWrite() error {
	if err := s.conn.execPrepared("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	if !s.conn.hasWriterCache {
		s.conn.hasWriterCache = true
		if err := s.conn.execScript(writerCachePragma); err != nil {
			return err
		}
	}
	return s.refreshHead()
}

// ensureConnected opens the connection, or verifies that the files of an open connection are unchanged.
func (s *Store) ensureConnected() error {
	if s.conn != nil && s.conn.accessMode.isUnlocked() {
		_ = s.disconnect() // An unlocked connection cannot see later commits, and has no pending writes.
	}
	s.justOpened = s.conn == nil
	if s.justOpened {
		return s.handleError(s.openDatabase())
	}
	return s.handleError(s.checkFiles())
}

// refreshHead rereads the head and the format if another connection has committed.
func (s *Store) refreshHead() error {
	version, err := s.conn.queryInt("PRAGMA data_version")
	if err != nil || version == s.dataVersion {
		return err
	}
	// The format is checked after the head is read. In the other order, a newer build could
	// migrate and write in between, and the head would include events that this build cannot read.
	if err := s.readHead(); err != nil {
		return errors.Join(s.checkFormat(), err)
	}
	if err := s.checkFormat(); err != nil {
		return err
	}
	s.dataVersion = version
	return nil
}

// readHead loads the latest event. If the event at the previous head is missing without a deletion event,
// as after a restore through SQLite's backup API, it increments the generation.
func (s *Store) readHead() error {
	const sql = "SELECT position, session, seq, time FROM events WHERE position IN (?, (SELECT max(position) FROM events)) ORDER BY position"
	var position int64
	var event eventID
	oldHeadFound := s.head.Position == 0
	r := make(row, 4)
	err := s.conn.forEachRow(sql, r, func() bool {
		position = asInt(r[0])
		event = eventID{asString(r[1]), asInt(r[2]), asInt(r[3])}
		if position == s.head.Position && event == s.headEvent {
			oldHeadFound = true
		}
		return true
	}, s.head.Position)
	if err != nil {
		return err
	}
	if !oldHeadFound {
		deletion, err := s.findDeletionAfter(s.headEvent.session, s.head.Position)
		if err != nil {
			return err
		}
		oldHeadFound = deletion != nil && deletion.Seq > s.headEvent.seq
	}
	s.head.Position = position
	s.headEvent = event
	if !oldHeadFound {
		s.head.Generation++
	}
	return nil
}

func (s *Store) checkFormat() error {
	format, err := s.conn.queryInt("PRAGMA user_version")
	if err != nil {
		return err
	}
	s.format = format
	return core.CheckFormat(s.path, format)
}

// CheckIntegrity implements core.Store.
func (s *Store) CheckIntegrity() ([]string, error) {
	s.acquireConn()
	defer s.releaseConn()
	if err := s.ensureConnected(); err != nil {
		return nil, err
	}
	var problems []string
	dest := make(row, 1)
	err := s.conn.forEachRow("PRAGMA integrity_check", dest, func() bool {
		if line := asString(dest[0]); line != "ok" {
			problems = append(problems, line)
		}
		return true
	})
	if err != nil || problems != nil {
		return problems, s.finishRead(err)
	}
	wrongCount, err := s.conn.queryInt(countWrongHeadsQuery)
	if wrongCount > 0 {
		problems = append(problems, fmt.Sprintf("the derived heads table is wrong for %d sessions; run DELETE FROM heads in sqlite3 to rebuild it", wrongCount))
	}
	return problems, s.finishRead(err)
}

// Close implements core.Store.
func (s *Store) Close() error {
	s.acquireConn()
	defer s.releaseConn()
	s.runPendingCheckpoint()
	if s.conn != nil && !s.conn.accessMode.isUnlocked() {
		// If a file has changed, checkFiles recovers the writes in the -wal file and closes the connection.
		_ = s.checkFiles()
	}
	if err := s.disconnect(); err != nil {
		return fmt.Errorf("closing %s: %w", s.path, err)
	}
	return nil
}
