package storetest

import (
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func newDeletion(session string, seq int64) *core.Record {
	r := newRecord(session, seq)
	r.Type, r.Phase = core.DeleteEvent, core.NoGoal
	return r
}

// eraseSession deletes session through store a, with a deletion event at seq.
func (f *fixture) eraseSession(session string, seq int64) {
	f.Helper()
	tx := f.beginWrite(f.a)
	f.requireNoError(tx.Append(newDeletion(session, seq)))
	f.requireNoError(tx.Erase(session, seq))
	f.requireNoError(tx.Commit())
}

func testCopiesMatchFirstEvent(f *fixture) {
	newRecordWithData := func(session string, seq int64, data string) *core.Record {
		r := newRecord(session, seq)
		r.Data = []byte(data)
		return r
	}
	f.commitRecords(f.a, newRecordWithData("parent", 1, "1"), newRecordWithData("fork2", 1, "1"), newRecordWithData("fork1", 1, "1"), newRecordWithData("fork1", 2, "2"), newRecordWithData("other", 1, "2"))
	// Identical deletion events do not make sessions copies of each other.
	f.commitRecords(f.a, newDeletion("again", 4), newRecordWithData("again", 5, "3"), newDeletion("fork3", 4), newRecordWithData("fork3", 5, "3"), newDeletion("pruned", 4))
	tx := f.beginRead(f.b)
	for session, expected := range map[string]string{"parent": "fork1 fork2", "fork1": "fork2 parent", "other": "", "none": "", "again": "fork3", "pruned": ""} {
		copies, err := tx.ListCopies(session)
		f.requireNoError(err)
		if got := strings.Join(copies, " "); got != expected {
			f.Errorf("the copies of %s are %q, expected %q", session, got, expected)
		}
	}
}

func testEraseRetainsDeletion(f *fixture) {
	f.commitRecords(f.a, newRecord("y", 1), newRecord("x", 1), newRecord("x", 2))
	f.setDrivers(newDriverRecord("x", "1", longTTL), newDriverRecord("y", "2", longTTL))
	f.assertStoreFailed("Erase in a read transaction", f.beginRead(f.a).Erase("x", 3))
	from := f.readHead(f.b)

	f.eraseSession("x", 3)
	f.assertLog("y1 x3")
	f.assertDrivers(map[string]string{"y": "2"}, "x", "y")
	if got := f.formatChangesSince(f.beginRead(f.b), from, watchSessions("x")); got != "x3" {
		f.Errorf("a watcher got %q", got)
	}
	f.commitRecords(f.b, newRecord("x", 4))
	f.assertLog("y1 x3 x4")
	problems, err := f.b.CheckIntegrity()
	f.requireNoError(err)
	if problems != nil {
		f.Error(problems)
	}
}

func testErasePreventsSeqReuse(f *fixture) {
	f.commitRecords(f.a, newRecord("x", 1), newRecord("x", 2))
	f.eraseSession("x", 3)
	for _, seq := range []int64{1, 2} {
		if f.runTx(f.b, true, func(tx core.Tx) error { return tx.Append(newRecord("x", seq)) }) == nil {
			f.Errorf("seq %d was used again", seq)
		}
	}
	f.assertLog("x3")
}

func testDeleteRequiresDeletionEvent(f *fixture) {
	f.commitRecords(f.a, newRecord("y", 1), newRecord("x", 1), newDeletion("x", 2), newRecord("x", 3))
	for _, rows := range []string{"session = 'y'", "seq = 1", "session = 'x'", "seq = 2", "seq = 3"} {
		if f.database.Exec("DELETE FROM events WHERE "+rows) == nil {
			f.Error("allowed: " + rows)
		}
	}
	f.assertStoreFailed("Erase with no deletion", f.runTx(f.a, true, func(tx core.Tx) error { return tx.Erase("y", 2) }))
	f.requireNoError(f.database.Exec("DELETE FROM events WHERE session = 'x' AND seq = 1"))
	f.assertLog("y1 x2 x3")
}
