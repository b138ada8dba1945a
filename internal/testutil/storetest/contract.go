package storetest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

var contractTests = []struct {
	name string
	run  func(*fixture)
}{
	{"Append_RoundTripsRecord", testRecordRoundTrip},
	{"Read_RespectsOrderAndBounds", testReadOrderAndBounds},
	{"Read_IgnoresEventsAfterHead", testReadIgnoresEventsAfterHead},
	{"Append_IsVisibleToOwnTxUntilRollback", testReadOwnWrites},
	{"AppendCopy_LargeCopyIsAtomic", testLargeCopyIsAtomic},
	{"Write_DoesNotBlockReader", testWriterDoesNotBlockReader},
	{"Commit_RejectsSecondWriterOfSeq", testConflictingWriters},
	{"Since_ReturnsOtherStoresWrites", testSinceReturnsOtherStoresWrites},
	{"Precondition_DetectsChangedSession", testPreconditionDetectsChange},
	{"FindRequest_DetectsUsedIdempotencyKey", testUsedIdempotencyKey},
	{"Copies_MatchesFirstEvent", testCopiesMatchFirstEvent},
	{"Erase_RetainsOnlyDeletionEvent", testEraseRetainsDeletion},
	{"Erase_PreventsSeqReuse", testErasePreventsSeqReuse},
	{"Triggers_AllowDeleteOnlyBeforeDeletionEvent", testDeleteRequiresDeletionEvent},
	{"ReadTx_CommitsButRejectsAppend", testReadTxRejectsAppend},
	{"EndedTx_RejectsAllOperations", testEndedTxRejectsOperations},
	{"Append_RejectedRecordAbortsTx", testRejectedRecordAbortsTx},
	{"Scan_EarlyStopRetainsAppends", testStoppedScanRetainsAppends},
	{"Candidates_UsesLatestPhase", testCandidatesUseLatestPhase},
	{"SetDriver_ReplacesAndRemovesOutsideLog", testDriverReplaceAndRemove},
	{"Drivers_OmitsExpiredLease", testDriverLeaseExpiry},
	{"Drivers_DistinguishesSpecialSessionNames", testDriverSpecialSessionNames},
	{"ReadTx_RejectsSetDriver", testReadTxRejectsSetDriver},
	{"SetDriver_IsTransactional", testSetDriverIsTransactional},
	{"WriteTranscript_RoundTripsOutsideLog", testTranscriptRoundTrip},
	{"ReadTranscript_AppliesFilters", testTranscriptFilters},
	{"WriteTranscript_TombstoneReplacesRange", testTombstoneReplacesRange},
	{"WriteTranscript_RejectsUsedSeq", testTranscriptSeqIsUnique},
	{"Erase_RemovesEarlierTranscripts", testEraseRemovesTranscripts},
	{"Erase_LeavesNoTranscriptOfConcurrentAppend", testAppendRacingEraseLeavesNoTranscript},
	{"Watch_WakesOnOtherStoresCommit", testWatchWakesOnCommit},
	{"Triggers_EnforceAppendOnly", testTriggersEnforceAppendOnly},
	{"OpenStore_RejectsNewerFormat", testNewerFormatIsRejected},
}

func testRecordRoundTrip(f *fixture) {
	expected := core.Record{
		Session: "s\x00\x01é", Seq: 1, Type: "t", Data: []byte("\xff\x00"), Meta: []byte(`{"note":"'"}`), Time: 5, Actor: core.User,
		RequestKey: `["r","s"]`, RequestHash: "h", Copied: true,
	}
	f.commitRecords(f.a, &expected)
	expected.Position = 1
	tx := f.beginRead(f.b)
	got, err := tx.FindRequest(expected.RequestKey)
	f.requireNoError(err)
	if !reflect.DeepEqual(got, &expected) {
		f.Errorf("got %+v, expected %+v", got, expected)
	}
	got, err = tx.FindRequest("other")
	f.requireNoError(err)
	if got != nil {
		f.Errorf("an unknown key found %+v", got)
	}
}

func testReadOrderAndBounds(f *fixture) {
	f.commitRecords(f.a, newRecord("x", 1), newRecord("y", 1), newRecord("x", 2), newRecord("x", 3))
	tx := f.beginRead(f.a)
	f.assertVisited("y1 x1 x2 x3", tx.Scan)
	f.assertVisited("x2", func(visit core.RecordVisitor) error {
		return tx.ReadEvents(core.Query{Session: "x", After: 1, Through: 2}, visit)
	})
	count := 0
	f.requireNoError(tx.Scan(func(*core.Record) bool {
		count++
		return false
	}))
	if count != 1 {
		f.Errorf("Scan visited %d records, expected 1 because visit returned false", count)
	}
}

func testReadIgnoresEventsAfterHead(f *fixture) {
	f.commitRecords(f.a, newRecord("x", 1))
	tx := f.beginRead(f.b)
	f.formatChangesSince(tx, core.Head{}, allSessions)
	f.commitRecords(f.a, newRecord("x", 2))
	f.assertVisited("x1", tx.Scan)
	f.assertVisited("x1", newSessionReader(tx, "x"))
	f.assertLog("x1 x2")
}

func testReadOwnWrites(f *fixture) {
	tx := f.beginWrite(f.a)
	for seq := range int64(3000) {
		f.requireNoError(tx.Append(newRecord("x", seq+1)))
	}
	f.assertVisited("x3000", func(visit core.RecordVisitor) error {
		return tx.ReadEvents(core.Query{Session: "x", After: 2999, Through: core.Latest}, visit)
	})
	tx.Rollback()
	f.assertLog("")
	f.commitRecords(f.a, newRecord("x", 1))
	f.assertLog("x1")
}

func testLargeCopyIsAtomic(f *fixture) {
	const size = 5000
	appendCopy := func() core.Tx {
		tx := f.beginWrite(f.a)
		for seq := range int64(size) {
			f.requireNoError(core.AppendCopy(tx, seq, *newRecord("x", seq+1)))
		}
		f.assertLog("")
		return tx
	}
	assertLastRecord := func(tx core.Tx) {
		f.assertVisited("x5000", func(visit core.RecordVisitor) error {
			return tx.ReadEvents(core.Query{Session: "x", After: size - 1, Through: core.Latest}, visit)
		})
	}
	tx := appendCopy()
	assertLastRecord(tx)
	tx.Rollback()
	f.requireNoError(appendCopy().Commit())
	assertLastRecord(f.beginRead(f.b))
}

func testWriterDoesNotBlockReader(f *fixture) {
	tx := f.beginWrite(f.a)
	defer tx.Rollback()
	f.requireNoError(tx.Append(newRecord("x", 1)))
	f.assertLog("")
}

func testReadTxRejectsAppend(f *fixture) {
	f.requireNoError(f.beginRead(f.a).Commit())

	tx := f.beginRead(f.a)
	f.assertStoreFailed("Append", tx.Append(newRecord("x", 1)))
	f.assertStoreFailed("Commit after a rejected Append", tx.Commit())
	f.assertLog("")
	f.commitRecords(f.a, newRecord("x", 1))
	f.assertLog("x1")
}

func testEndedTxRejectsOperations(f *fixture) {
	terminators := map[string]func(core.Tx){
		"Commit":   func(tx core.Tx) { f.requireNoError(tx.Commit()) },
		"Rollback": core.Tx.Rollback,
		"Begin":    func(core.Tx) { f.beginRead(f.a) },
		"Close":    func(core.Tx) { f.requireNoError(f.a.Close()) },
	}
	for name, end := range terminators {
		for _, begin := range []func(core.Store) core.Tx{f.beginRead, f.beginWrite} {
			tx := begin(f.a)
			end(tx)
			f.assertStoreFailed("Commit after "+name, tx.Commit())
			f.assertStoreFailed("Append after "+name, tx.Append(newRecord("x", 1)))
			f.assertStoreFailed("Scan after "+name, tx.Scan(func(*core.Record) bool { return true }))
		}
	}
	f.assertLog("")

	// A late Rollback of one transaction must not affect the next.
	old := f.beginWrite(f.b)
	f.requireNoError(old.Append(newRecord("dropped", 1)))
	tx := f.beginWrite(f.b)
	f.requireNoError(tx.Append(newRecord("x", 1)))
	old.Rollback()
	f.requireNoError(tx.Commit())
	f.assertLog("x1")
}

func testRejectedRecordAbortsTx(f *fixture) {
	tx := f.beginWrite(f.a)
	f.requireNoError(tx.Append(newRecord("x", 1)))
	// A store may buffer a record, and detect the gap only when a read needs it.
	err := tx.Append(newRecord("x", 3))
	if err == nil {
		err = tx.Scan(func(*core.Record) bool { return true })
	}
	f.assertStoreFailed("a gap in seq", err)
	f.assertStoreFailed("Append after a failure", tx.Append(newRecord("y", 1)))
	f.assertStoreFailed("Commit after a failure", tx.Commit())
	f.assertLog("")
}

func testStoppedScanRetainsAppends(f *fixture) {
	tx := f.beginWrite(f.a)
	f.requireNoError(tx.Append(newRecord("x", 1)))
	f.requireNoError(tx.Append(newRecord("x", 2)))
	f.requireNoError(tx.Scan(func(*core.Record) bool { return false }))
	f.requireNoError(tx.Commit())
	f.assertLog("x1 x2")
}

func testCandidatesUseLatestPhase(f *fixture) {
	// In a store whose heads table lags, the first commit is large enough to populate it, and the second leaves it stale.
	records := []*core.Record{newRecord("a", 1), newRecord("b", 1)}
	for seq := range int64(1100) {
		records = append(records, newRecord("c", seq+1))
	}
	f.commitRecords(f.a, records...)
	cleared := newRecord("b", 2)
	cleared.Phase = core.NoGoal
	f.commitRecords(f.a, cleared, newRecord("d", 1))

	got, err := f.beginRead(f.b).ListCandidates(core.CandidateQuery{Phases: []core.Phase{core.Active}, Limit: 10})
	f.requireNoError(err)
	expected := []core.Candidate{{Session: "a", Position: 1}, {Session: "c", Position: 1102}, {Session: "d", Position: 1104}}
	if !slices.Equal(got, expected) {
		f.Errorf("got %v, expected %v", got, expected)
	}
	problems, err := f.b.CheckIntegrity()
	f.requireNoError(err)
	if problems != nil {
		f.Error(problems)
	}
}

func testWatchWakesOnCommit(f *fixture) {
	ctx, cancel := context.WithTimeout(f.Context(), 30*time.Second)
	defer cancel()
	// The first wake call signals that the watch has started, so the commit is made then.
	committed := false
	from := f.readHead(f.a)
	f.a.Watch(ctx, func() {
		if !committed {
			f.commitRecords(f.b, newRecord("x", 1))
			committed = true
		} else if f.formatChangesSince(f.beginRead(f.a), from, allSessions) == "x1" {
			cancel()
		}
	})
	if !errors.Is(ctx.Err(), context.Canceled) {
		f.Error("the watch never woke after the commit")
	}
}

func testTriggersEnforceAppendOnly(f *fixture) {
	f.commitRecords(f.a, newRecord("x", 1), newRecord("x", 2))
	const into = " INTO events (session, seq, type, data) VALUES "
	for _, statement := range []string{
		"UPDATE events SET data = 'x'",
		"DELETE FROM events",
		"TRUNCATE events",
		"INSERT" + into + "('x', 4, 't', '')",
		"INSERT" + into + "('y', 2, 't', '')",
		"INSERT" + into + "('y', 0, 't', '')",
		"INSERT" + into + "('x', 2, 't', '') ON CONFLICT (session, seq) DO UPDATE SET data = ''",
		"INSERT" + into + "('y', 0, 'goal/delete', '')",
		"REPLACE" + into + "('x', 2, 't', '')",
		"REPLACE INTO events (position, session, seq, type, data) VALUES (1, 'y', 1, 't', '')",
		"REPLACE INTO events (position, session, seq, type, data) VALUES (-1, 'y', 1, 't', '')",
	} {
		if f.database.Exec(statement) == nil {
			f.Error("allowed: " + statement)
		}
	}
	f.requireNoError(f.database.Exec("INSERT" + into + "('x', 3, 't', '')"))
	f.assertLog("x1 x2 x3")
}

func testNewerFormatIsRejected(f *fixture) {
	f.requireNoError(f.database.Exec(fmt.Sprintf(f.database.SetFormat, core.FormatVersion+1)))
	// A store may detect the newer format only when it reads or commits.
	readErr := f.runTx(f.a, false, func(tx core.Tx) error { return tx.Scan(func(*core.Record) bool { return true }) })
	writeErr := f.runTx(f.b, true, func(tx core.Tx) error { return tx.Append(newRecord("x", 1)) })
	if core.CodeOf(readErr) != core.StoreTooNew || core.CodeOf(writeErr) != core.StoreTooNew {
		f.Errorf("a read got %v, and a write %v", readErr, writeErr)
	}
	f.requireNoError(f.database.Exec(fmt.Sprintf(f.database.SetFormat, core.FormatVersion)))
	f.assertLog("")
}
