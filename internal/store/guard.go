// Package store contains the logic that the SQLite and PostgreSQL stores share.
//
// A transaction that is wrapped by a Guard never reports success for a record
// that will not be stored.
package store

import "github.com/goal-sidecar/goal-sidecar/core"

// Guard enforces the contract of core.Tx for one store, so that the store's own
// transaction type need not handle misuse. The zero value is ready to use.
type Guard struct {
	latest *guardedTx
}

// Wrap returns tx with the contract enforced. format is the database's format version, which is older in an unmigrated database.
func (g *Guard) Wrap(tx core.Tx, write bool, format int64) core.Tx {
	g.latest = &guardedTx{inner: tx, write: write, format: format}
	return g.latest
}

// EndOpenTx rolls back the store's transaction, if one is open. A store calls it
// before any other use of its connection.
func (g *Guard) EndOpenTx() {
	if g.latest != nil {
		g.latest.Rollback()
		g.latest = nil
	}
}

type guardedTx struct {
	inner  core.Tx
	write  bool
	format int64
	ended  bool
	// failure is the error that ended the transaction, if one did.
	failure error
}

// runOperation runs operation, and ends the transaction if it fails. A store rolls back
// on failure, so a later Commit would otherwise acknowledge discarded records.
func (t *guardedTx) runOperation(operation func() error) error {
	if t.failure != nil {
		return t.failure
	}
	if t.ended {
		return core.Errorf(core.StoreFailed, "the transaction has already ended")
	}
	t.failure = operation()
	if t.failure != nil {
		t.Rollback()
	}
	return t.failure
}

// runRead is runOperation for an operation with a result.
func runRead[T any](t *guardedTx, operation func() (T, error)) (result T, err error) {
	err = t.runOperation(func() (err error) {
		result, err = operation()
		return err
	})
	return result, err
}

// runTableRead is runRead for a table that was added in minFormat. In an older format, the table reads
// as empty and operation is not called, so neither store needs to handle a missing table.
func runTableRead[T any](t *guardedTx, minFormat int64, operation func() (T, error)) (empty T, err error) {
	if t.format < minFormat {
		return empty, t.runOperation(func() error { return nil })
	}
	return runRead(t, operation)
}

// runWrite is runOperation for an operation that requires a write transaction.
func (t *guardedTx) runWrite(operation func() error) error {
	return t.runOperation(func() error {
		if !t.write {
			return core.Errorf(core.StoreFailed, "a read transaction cannot append or change anything; nothing was written")
		}
		return operation()
	})
}

func (t *guardedTx) Head() core.Head { return t.inner.Head() }

func (t *guardedTx) ReadEvents(query core.Query, visit core.RecordVisitor) error {
	return t.runOperation(func() error { return t.inner.ReadEvents(query, visit) })
}

func (t *guardedTx) ListUpdatesSince(from core.Head, watched *core.WatchSet) ([]core.SessionUpdate, error) {
	return runRead(t, func() ([]core.SessionUpdate, error) { return t.inner.ListUpdatesSince(from, watched) })
}

func (t *guardedTx) AssumeSessionHead(session string, head core.SessionHead) {
	t.inner.AssumeSessionHead(session, head)
}

func (t *guardedTx) Scan(visit core.RecordVisitor) error {
	return t.runOperation(func() error { return t.inner.Scan(visit) })
}

func (t *guardedTx) FindRequest(key string) (*core.Record, error) {
	return runRead(t, func() (*core.Record, error) { return t.inner.FindRequest(key) })
}

func (t *guardedTx) ListCandidates(query core.CandidateQuery) ([]core.Candidate, error) {
	return runRead(t, func() ([]core.Candidate, error) { return t.inner.ListCandidates(query) })
}

func (t *guardedTx) ListCopies(session string) ([]string, error) {
	return runRead(t, func() ([]string, error) { return t.inner.ListCopies(session) })
}

func (t *guardedTx) ListDrivers(sessions []string) ([]core.DriverRecord, error) {
	return runTableRead(t, 2, func() ([]core.DriverRecord, error) { return t.inner.ListDrivers(sessions) })
}

func (t *guardedTx) Append(record *core.Record) error {
	return t.runWrite(func() error { return t.inner.Append(record) })
}

func (t *guardedTx) Erase(session string, seq int64) error {
	return t.runWrite(func() error { return t.inner.Erase(session, seq) })
}

func (t *guardedTx) SetDriver(record core.DriverRecord) error {
	return t.runWrite(func() error { return t.inner.SetDriver(record) })
}

func (t *guardedTx) Commit() error {
	err := t.runOperation(t.inner.Commit)
	t.ended = true
	return err
}

func (t *guardedTx) Rollback() {
	if !t.ended {
		t.ended = true
		t.inner.Rollback()
	}
}
