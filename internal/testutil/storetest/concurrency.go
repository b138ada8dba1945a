package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

var allSessions = &core.WatchSet{All: true}

func watchSessions(sessions ...string) *core.WatchSet {
	return &core.WatchSet{Sessions: slices.Values(sessions)}
}

// formatChangesSince formats each changed session with the seq of its first new event, as in "x2 y1".
func (f *fixture) formatChangesSince(tx core.Tx, from core.Head, watched *core.WatchSet) string {
	f.Helper()
	changes, err := tx.ListUpdatesSince(from, watched)
	f.requireNoError(err)
	var names []string
	for _, growth := range changes {
		names = append(names, fmt.Sprint(growth.Session, growth.FirstSeq))
	}
	return strings.Join(names, " ")
}

// readHead returns a head that is valid as the from argument of Since.
func (f *fixture) readHead(store core.Store) core.Head {
	f.Helper()
	tx := f.beginRead(store)
	f.formatChangesSince(tx, core.Head{}, allSessions)
	f.requireNoError(tx.Commit())
	return tx.Head()
}

func testConflictingWriters(f *fixture) {
	first := f.beginWrite(f.a)
	f.requireNoError(first.Append(newRecord("x", 1)))
	second, err := f.b.Begin(true)
	f.requireNoError(first.Commit())
	// A store that locks rejects the second writer at Begin, and an optimistic store rejects it at Commit.
	if err == nil {
		f.requireNoError(second.Append(newRecord("y", 1)))
		f.requireNoError(second.Append(newRecord("x", 1)))
		err = second.Commit()
	}
	if core.CodeOf(err) != core.StoreBusy && !errors.Is(err, core.ErrRetry) {
		f.Errorf("the second writer got %v", err)
	}
	f.assertLog("x1")
}

func testSinceReturnsOtherStoresWrites(f *fixture) {
	f.commitRecords(f.a, newRecord("x", 1), newRecord("old", 1))
	from := f.readHead(f.b)
	f.commitRecords(f.a, newRecord("x", 2), newRecord("y\x00", 1))
	f.commitRecords(f.a, newRecord("x", 3))

	if got := f.formatChangesSince(f.beginRead(f.b), from, watchSessions("old", "y\x00")); !strings.Contains(got, "y\x001") || strings.Contains(got, "old") {
		f.Errorf("a watch by name got %q", got)
	}
	tx := f.beginWrite(f.b)
	if got := f.formatChangesSince(tx, from, allSessions); got != "y\x001 x2" {
		f.Errorf("a watch on all sessions got %q", got)
	}
	f.requireNoError(tx.Append(newRecord("own", 1)))
	f.requireNoError(tx.Commit())
	if got := f.formatChangesSince(f.beginRead(f.b), tx.Head(), allSessions); got != "" {
		f.Errorf("with nothing new but its own commit, the store got %q", got)
	}
}

func testPreconditionDetectsChange(f *fixture) {
	seq := int64(0)
	for _, write := range []bool{false, true} {
		for _, watched := range []*core.WatchSet{nil, allSessions, watchSessions("x"), watchSessions("other")} {
			seq += 2
			known := newRecord("x", seq-1)
			f.commitRecords(f.a, known)
			from := f.readHead(f.b)
			// detectsChange reports whether a transaction with the known event as its precondition detects a later event.
			detectsChange := func() bool {
				tx, err := f.b.Begin(write)
				f.requireNoError(err)
				defer tx.Rollback()
				if strings.Contains(f.formatChangesSince(tx, from, watched), "x") {
					return true
				}
				tx.AssumeSessionHead("x", known.SessionHead())
				tx.AssumeSessionHead("empty", core.SessionHead{})
				if write {
					f.requireNoError(tx.SetDriver(newDriverRecord("y", "1", longTTL)))
				}
				err = tx.Commit()
				if !errors.Is(err, core.ErrRetry) {
					f.requireNoError(err)
				}
				return err != nil
			}
			if detectsChange() {
				f.Errorf("at seq %d, a valid precondition failed", seq)
			}
			f.commitRecords(f.a, newRecord("x", seq))
			if !detectsChange() {
				f.Errorf("at seq %d, a change was not detected", seq)
			}
		}
	}
}

func testUsedIdempotencyKey(f *fixture) {
	first := newRecord("x", 1)
	first.RequestKey = "key"
	f.commitRecords(f.a, first)
	f.requireNoError(f.runTx(f.b, true, func(tx core.Tx) error {
		if found, err := tx.FindRequest("key"); err != nil || found != nil {
			return err
		}
		return tx.Append(newRecord("repeat", 1))
	}))
	f.assertLog("x1")

	tx := f.beginWrite(f.b)
	own := newRecord("y", 1)
	own.RequestKey = "own"
	f.requireNoError(tx.Append(own))
	if found, err := tx.FindRequest("own"); err != nil || found == nil || found.Session != "y" {
		f.Errorf("the transaction's own key found %+v, %v", found, err)
	}
}
