//go:build unix

package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

func newWriterAndReader(t *testing.T) (writer, reader *Store) {
	path := filepath.Join(t.TempDir(), "goals.db")
	writer, _ = New(path, Options{Mode: store.MayCreate})
	reader, _ = New(path, Options{Mode: store.ReadOnly})
	t.Cleanup(func() { requireNoError(t, errors.Join(reader.Close(), writer.Close())) })
	return writer, reader
}

func commitTx(t *testing.T, s *Store, work func(core.Tx)) {
	t.Helper()
	tx, err := s.Begin(true)
	requireNoError(t, err)
	work(tx)
	requireNoError(t, tx.Commit())
}

func appendEvents(t *testing.T, tx core.Tx, session string, events int64, data string) {
	for seq := range events {
		requireNoError(t, tx.Append(&core.Record{Session: session, Seq: seq + 1, Type: "x", Data: []byte(data)}))
	}
}

func eraseSession(t *testing.T, tx core.Tx, session string, seq int64) {
	requireNoError(t, tx.Append(&core.Record{Session: session, Seq: seq, Type: core.DeleteEvent, Data: []byte("{}")}))
	requireNoError(t, tx.Erase(session, seq))
}

func TestReadTx_DetectsConcurrentDelete(t *testing.T) {
	writer, reader := newWriterAndReader(t)
	commitTx(t, writer, func(tx core.Tx) {
		appendEvents(t, tx, "kept", 1, "{}")
		appendEvents(t, tx, "half read", 3, strings.Repeat("x", pageBytes))
		appendEvents(t, tx, "unread", 2, "{}")
	})
	tx, err := reader.Begin(false)
	requireNoError(t, err)
	before := tx.Head()
	var seen []string
	requireNoError(t, tx.Scan(func(record *core.Record) bool {
		seen = append(seen, record.Session+" "+record.Type)
		if len(seen) == 2 {
			// The purge would fail here if the scan had a statement running.
			commitTx(t, writer, func(tx core.Tx) {
				eraseSession(t, tx, "half read", 4)
				eraseSession(t, tx, "unread", 3)
			})
		}
		return true
	}))
	if expected := []string{"kept x", "half read x", "half read goal/delete", "unread goal/delete"}; !slices.Equal(seen, expected) {
		t.Errorf("scanned %q", seen)
	}
	err = tx.ReadEvents(core.Query{Session: "unread", After: 1, Through: core.Latest, ReplayFieldsOnly: true}, func(*core.Record) bool { return true })
	if !errors.Is(err, core.ErrRetry) {
		t.Errorf("a replay of deleted events gave %v", err)
	}
	tx, err = reader.Begin(false)
	requireNoError(t, err)
	if after := tx.Head(); after.Generation != before.Generation || after.Position != before.Position+2 {
		t.Errorf("the head went from %+v to %+v", before, after)
	}
}

func TestCommit_PurgesOnceForMultipleErases(t *testing.T) {
	s, _ := newWriterAndReader(t)
	sessions := []string{"a", "b", "c"}
	commitTx(t, s, func(tx core.Tx) {
		for _, session := range sessions {
			appendEvents(t, tx, session, 1, "{}")
		}
	})
	// Each VACUUM increments schema_version.
	var before, after int64
	commitTx(t, s, func(tx core.Tx) {
		before, _ = s.conn.queryInt("PRAGMA schema_version")
		for _, session := range sessions {
			eraseSession(t, tx, session, 2)
		}
	})
	commitTx(t, s, func(core.Tx) { after, _ = s.conn.queryInt("PRAGMA schema_version") })
	if after != before+1 {
		t.Errorf("got %d purges, expected 1", after-before)
	}
}

func TestTriggers_AllowDeleteOnlyBeforeDeletionEvent(t *testing.T) {
	s, _ := newWriterAndReader(t)
	commitTx(t, s, func(tx core.Tx) {
		appendEvents(t, tx, "other", 2, "{}")
		appendEvents(t, tx, "s", 2, "{}")
		requireNoError(t, tx.Append(&core.Record{Session: "s", Seq: 9, Type: core.DeleteEvent}))
		requireNoError(t, tx.Append(&core.Record{Session: "s", Seq: 10, Type: "x"}))
	})
	s.acquireConn()
	defer s.releaseConn()
	const insert = "INSERT OR REPLACE INTO events (session, seq, type, data) VALUES "
	for _, sql := range []string{
		"DELETE FROM events", "DELETE FROM events WHERE session = 'other'", "DELETE FROM events WHERE seq = 9", "DELETE FROM events WHERE seq = 10",
		insert + "('s', 12, 'x', '')", insert + "('s', 10, 'goal/delete', '')", insert + "('s', 5, 'goal/delete', '')",
		insert + "('s', 'far', 'goal/delete', '')", insert + "('new', 0, 'goal/delete', '')",
	} {
		if err := s.conn.execScript(sql); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s: %v", sql, err)
		}
	}
	requireNoError(t, s.conn.execScript("DELETE FROM events WHERE session = 's' AND seq < 9"))
}

func TestCopies_IgnoresIdenticalDeletionEvents(t *testing.T) {
	s, _ := newWriterAndReader(t)
	commitTx(t, s, func(tx core.Tx) {
		for session, data := range map[string]string{"parent": "1", "fork": "1", "stranger": "2"} {
			appendEvents(t, tx, session, 1, data)
			requireNoError(t, tx.Append(&core.Record{Session: "reused " + session, Seq: 5, Type: core.DeleteEvent}))
			requireNoError(t, tx.Append(&core.Record{Session: "reused " + session, Seq: 6, Type: "x", Data: []byte(data)}))
		}
		requireNoError(t, tx.Append(&core.Record{Session: "empty", Seq: 5, Type: core.DeleteEvent}))
		for session, expected := range map[string]string{"parent": "fork", "reused fork": "reused parent", "stranger": "", "empty": "", "none": ""} {
			copies, err := tx.ListCopies(session)
			requireNoError(t, err)
			if strings.Join(copies, ",") != expected {
				t.Errorf("%s has the copies %q", session, copies)
			}
		}
	})
}

func TestReadTx_BlockedVisitorDoesNotGrowWAL(t *testing.T) {
	for name, read := range map[string]func(core.Tx, core.RecordVisitor) error{
		"all": core.Tx.Scan,
		"one session": func(tx core.Tx, visit core.RecordVisitor) error {
			return tx.ReadEvents(core.Query{Session: "s", Through: core.Latest}, visit)
		},
	} {
		writer, reader := newWriterAndReader(t)
		commitTx(t, writer, func(tx core.Tx) { appendEvents(t, tx, "s", 2, "{}") })
		tx, err := reader.Begin(false)
		requireNoError(t, err)
		requireNoError(t, read(tx, func(*core.Record) bool {
			for i := range 20 {
				commitTx(t, writer, func(tx core.Tx) { appendEvents(t, tx, string(rune('A'+i)), 1, strings.Repeat("x", 1<<20)) })
			}
			return false
		}))
		wal, err := os.Stat(writer.path + walSuffix)
		requireNoError(t, err)
		if wal.Size() > 10<<20 {
			t.Errorf("%s: the -wal file has %d bytes", name, wal.Size())
		}
	}
}
