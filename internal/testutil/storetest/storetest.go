// Package storetest verifies that a store satisfies the contract of core.Store and core.Tx.
// Every store runs this suite against a real database.
package storetest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// Database is one new, empty database.
type Database struct {
	// Open returns another store on the database, and creates its tables if necessary.
	Open func() (core.Store, error)
	// Exec runs SQL on a separate connection that bypasses the store.
	Exec func(sql string) error
	// SetFormat is the SQL that sets the format version, with a %d placeholder for the version.
	SetFormat string
}

// Run runs each contract test on a separate database.
func Run(t *testing.T, newDatabase func(t *testing.T) Database) {
	for _, test := range contractTests {
		t.Run(test.name, func(t *testing.T) {
			f := &fixture{T: t, database: newDatabase(t)}
			f.a = f.openStore()
			f.b = f.openStore()
			test.run(f)
		})
	}
}

// fixture is one test, with two stores on its database.
type fixture struct {
	*testing.T
	database Database
	a, b     core.Store
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) assertStoreFailed(operation string, err error) {
	f.Helper()
	if core.CodeOf(err) != core.StoreFailed {
		f.Errorf("%s: got %v, expected %s", operation, err, core.StoreFailed)
	}
}

func (f *fixture) openStore() core.Store {
	store, err := f.database.Open()
	f.requireNoError(err)
	f.Cleanup(func() { f.requireNoError(store.Close()) })
	f.beginRead(store).Rollback()
	return store
}

func (f *fixture) beginRead(store core.Store) core.Tx {
	f.Helper()
	tx, err := store.Begin(false)
	f.requireNoError(err)
	return tx
}

func (f *fixture) beginWrite(store core.Store) core.Tx {
	f.Helper()
	tx, err := store.Begin(true)
	f.requireNoError(err)
	return tx
}

// runTx runs work in a transaction and commits it. It retries once on core.ErrRetry.
func (f *fixture) runTx(store core.Store, write bool, work func(core.Tx) error) error {
	runAttempt := func() error {
		tx, err := store.Begin(write)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := work(tx); err != nil {
			return err
		}
		return tx.Commit()
	}
	if err := runAttempt(); !errors.Is(err, core.ErrRetry) {
		return err
	}
	return runAttempt()
}

// commitRecords appends records in one transaction.
func (f *fixture) commitRecords(store core.Store, records ...*core.Record) {
	f.Helper()
	f.requireNoError(f.runTx(store, true, func(tx core.Tx) error {
		for _, r := range records {
			if err := tx.Append(r); err != nil {
				return err
			}
		}
		return nil
	}))
}

// newSessionReader returns a function that visits all events of session.
func newSessionReader(tx core.Tx, session string) func(core.RecordVisitor) error {
	return func(visit core.RecordVisitor) error {
		return tx.ReadEvents(core.Query{Session: session, Through: core.Latest}, visit)
	}
}

// assertVisited checks the records that read visits. Each is formatted as its session and seq, as in "x1 y1".
func (f *fixture) assertVisited(expected string, read func(core.RecordVisitor) error) {
	f.Helper()
	var names []string
	f.requireNoError(read(func(r *core.Record) bool {
		names = append(names, fmt.Sprint(r.Session, r.Seq))
		return true
	}))
	if got := strings.Join(names, " "); got != expected {
		f.Errorf("got records %q, expected %q", got, expected)
	}
}

// assertLog checks the entire log, read through store b.
func (f *fixture) assertLog(expected string) {
	f.Helper()
	f.assertVisited(expected, f.beginRead(f.b).Scan)
}

func newRecord(session string, seq int64) *core.Record {
	return &core.Record{Session: session, Seq: seq, Type: "t", Data: []byte("{}"), Actor: core.Host, Phase: core.Active}
}
