package sqlite

import (
	"errors"

	sqlite3 "github.com/mattn/go-sqlite3"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// unwrapSQLiteError returns the sqlite3.Error in err's chain, or the zero value if there is none.
func unwrapSQLiteError(err error) sqlite3.Error {
	cause, _ := errors.AsType[sqlite3.Error](err)
	return cause
}

func isBusy(err error) bool {
	code := unwrapSQLiteError(err).Code
	return code == sqlite3.ErrBusy || code == sqlite3.ErrLocked || code == sqlite3.ErrProtocol
}

func isReadOnly(err error) bool { return unwrapSQLiteError(err).Code == sqlite3.ErrReadonly }

// mayBeAuxFileError reports whether err can mean that auxiliary files cannot be created, as in a read-only directory or on a full disk.
func mayBeAuxFileError(err error) bool {
	code := unwrapSQLiteError(err).Code
	return code == sqlite3.ErrCantOpen || code == sqlite3.ErrReadonly || code == sqlite3.ErrIoErr || code == sqlite3.ErrFull
}

// handleError rolls back any open transaction, and maps err to a coded error or core.ErrRetry.
func (s *Store) handleError(err error) error {
	if err == nil {
		return nil
	}
	if s.conn != nil {
		s.conn.rollbackIfOpen()
	}
	if coded, ok := errors.AsType[*core.Error](err); ok {
		return coded
	}
	if isBusy(err) {
		return core.NewBusyError(s.path)
	}
	// A connection retains its access mode and its cached corrupt pages, so recovery from these errors requires a reconnect.
	switch unwrapSQLiteError(err).Code {
	case sqlite3.ErrReadonly:
		_ = s.disconnect()
		if !s.justOpened {
			return core.ErrRetry
		}
	case sqlite3.ErrCorrupt, sqlite3.ErrNotADB:
		_ = s.disconnect()
		return core.Errorf(core.StoreFailed, "%s: %v; save what can be read with goal-sidecar export, and %s", s.path, err, restoreHint)
	}
	return &core.Error{Code: core.StoreFailed, Message: s.path + ": " + err.Error(), Cause: err}
}

// handleCommitError is handleError for a failed COMMIT. Unless the failure preceded the write of the last page, the
// commit is in doubt: the -wal file contains the whole transaction, and SQLite may recover it after a restart.
func (s *Store) handleCommitError(err error) error {
	cause := unwrapSQLiteError(err)
	if cause.Code == sqlite3.ErrNomem || cause.Code == sqlite3.ErrIoErr && cause.ExtendedCode != sqlite3.ErrIoErrWrite {
		s.conn.rollbackIfOpen()
		return s.newUnknownOutcomeError(err)
	}
	return s.handleError(err)
}

func (s *Store) newUnknownOutcomeError(err error) error {
	return core.Errorf(core.StoreFailed, "%s: %v; the outcome is unknown, as the write may appear later, even after a restart; "+
		"retry the call with the same requestId to resolve it", s.path, err)
}
