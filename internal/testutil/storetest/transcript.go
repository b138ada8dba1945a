package storetest

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// newChunk returns the chunk at seq, which covers the 10 bytes before offset 10*seq.
func newChunk(session string, seq, round int64) *core.TranscriptChunk {
	return &core.TranscriptChunk{Session: session, Seq: seq, EventSeq: 1, GoalID: "g", Round: round, StartOffset: 10*seq - 10, EndOffset: 10 * seq, Data: []byte("d")}
}

func (f *fixture) commitChunks(chunks ...*core.TranscriptChunk) {
	f.Helper()
	tx := f.beginWrite(f.a)
	for _, chunk := range chunks {
		f.requireNoError(tx.WriteTranscript(chunk))
	}
	f.requireNoError(tx.Commit())
}

// assertChunks checks the chunks that match query. Each is formatted as its session and seq, and a tombstone also has its range.
func (f *fixture) assertChunks(tx core.Tx, query core.TranscriptQuery, expected string) {
	f.Helper()
	if query.Limit == 0 {
		query.Limit = 100
	}
	chunks, err := tx.ReadTranscript(query)
	f.requireNoError(err)
	var names []string
	for _, chunk := range chunks {
		name := fmt.Sprint(chunk.Session, chunk.Seq)
		if chunk.IsTombstone() {
			name += fmt.Sprintf("[%d,%d]", chunk.StartOffset, chunk.EndOffset)
		}
		names = append(names, name)
	}
	if actual := strings.Join(names, " "); actual != expected {
		f.Errorf("query %+v returned %q, expected %q", query, actual, expected)
	}
}

func (f *fixture) assertAllChunks(expected string) {
	f.Helper()
	f.assertChunks(f.beginRead(f.b), core.TranscriptQuery{IncludeLaterSessions: true}, expected)
}

func testTranscriptRoundTrip(f *fixture) {
	expected := core.TranscriptChunk{
		Session: "s\x00\x01é'", Seq: 1, EventSeq: 2, GoalID: "g\x00", Round: 3, StartOffset: 4, EndOffset: 5,
		RequestKey: `"r"`, RequestHash: "h", Data: []byte(strings.Repeat("\xff\x00\\", 100)),
	}
	f.assertStoreFailed("WriteTranscript in a read transaction", f.beginRead(f.a).WriteTranscript(&expected))
	f.commitChunks(&expected)
	chunks, err := f.beginRead(f.b).ReadTranscript(core.TranscriptQuery{Session: expected.Session, GoalID: expected.GoalID, RequestKey: `"r"`, Limit: 2})
	f.requireNoError(err)
	if !reflect.DeepEqual(chunks, []core.TranscriptChunk{expected}) {
		f.Errorf("got %+v, expected %+v", chunks, expected)
	}
	f.assertLog("")
}

func testTranscriptFilters(f *fixture) {
	otherGoal := newChunk("x", 5, 1)
	otherGoal.GoalID = "h"
	f.commitChunks(newChunk("y", 1, 1), newChunk("x", 1, 1), newChunk("x", 2, 2), newChunk("x", 3, 1), newChunk("x", 4, 1), otherGoal)
	tx := f.beginRead(f.b)
	for expected, query := range map[string]core.TranscriptQuery{
		"x1 x2 x3 x4 x5": {Session: "x"},
		"x2 x3":          {Session: "x", AfterSeq: 1, Limit: 2},
		"x5 y1":          {Session: "x", AfterSeq: 4, IncludeLaterSessions: true},
		"x5":             {Session: "x", GoalID: "h"},
		"x4 x3 x1":       {Session: "x", GoalID: "g", Round: 1, Descending: true},
		"x3":             {Session: "x", GoalID: "g", Round: 1, MinEndOffset: 30, MaxEndOffset: 30},
		"":               {Session: "x", RequestKey: "unused"},
	} {
		f.assertChunks(tx, query, expected)
	}
}

func testTombstoneReplacesRange(f *fixture) {
	f.commitChunks(newChunk("y", 2, 1), newChunk("x", 1, 1), newChunk("x", 2, 1), newChunk("x", 3, 2), newChunk("x", 4, 1), newChunk("x", 5, 1))
	tombstone := newChunk("x", 4, 1)
	tombstone.StartOffset, tombstone.Data = 10, nil
	const expected = "x1 x3 x4[10,40] x5"
	tx := f.beginWrite(f.a)
	f.requireNoError(tx.WriteTranscript(tombstone))
	f.assertChunks(tx, core.TranscriptQuery{Session: "x"}, expected)
	tx.Rollback()
	f.assertAllChunks("x1 x2 x3 x4 x5 y2")
	f.commitChunks(tombstone)
	f.assertAllChunks(expected + " y2")
}

func testTranscriptSeqIsUnique(f *fixture) {
	f.commitChunks(newChunk("x", 1, 1))
	if f.runTx(f.b, true, func(tx core.Tx) error { return tx.WriteTranscript(newChunk("x", 1, 2)) }) == nil {
		f.Error("seq 1 was written twice")
	}
	f.assertChunks(f.beginRead(f.b), core.TranscriptQuery{Session: "x", GoalID: "g", Round: 1}, "x1")
}

func testEraseRemovesTranscripts(f *fixture) {
	f.commitRecords(f.a, newRecord("y", 1), newRecord("x", 1))
	f.commitChunks(newChunk("x", 1, 1), newChunk("y", 1, 1))
	f.eraseSession("x", 2)
	f.assertAllChunks("y1")

	// An idempotent retry of the delete erases again, and must retain what was written since.
	later := newChunk("x", 1, 1)
	later.EventSeq = 3
	f.commitRecords(f.a, newRecord("x", 3))
	f.commitChunks(later)
	f.requireNoError(f.runTx(f.a, true, func(tx core.Tx) error { return tx.Erase("x", 2) }))
	f.assertAllChunks("x1 y1")
}

func testAppendRacingEraseLeavesNoTranscript(f *fixture) {
	f.commitRecords(f.a, newRecord("x", 1))
	writer := f.beginWrite(f.b)
	f.requireNoError(writer.WriteTranscript(newChunk("x", 1, 1)))
	probe, err := f.a.Begin(true)
	if err == nil {
		probe.Rollback()
		f.eraseSession("x", 2)
		_ = writer.Commit() // An optimistic store rejects it.
	} else {
		f.requireNoError(writer.Commit())
		f.eraseSession("x", 2)
	}
	f.assertAllChunks("")
}
