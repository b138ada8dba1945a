package sqlite

import "github.com/goal-sidecar/goal-sidecar/core"

// pageBytes is the approximate size of the records that are buffered before any of them is visited.
const pageBytes = 256 << 10

// visitEventsPaginated calls visit only while no statement is running. A running statement prevents reuse of the
// -wal file, so a blocked visitor, such as an export into a full pipe, would make that file grow.
// It returns the session's deletion event if a concurrent delete removed records that were not yet visited.
func (t *tx) visitEventsPaginated(query core.Query, visit core.RecordVisitor) (deletion *core.Record, err error) {
	var page []core.Record
	for {
		page = page[:0]
		var size int64
		err := t.queryEvents(query, func(record *core.Record) bool {
			page = append(page, *record)
			size += record.Size()
			return size < pageBytes
		})
		for i := range page {
			if !visit(&page[i]) {
				return nil, err
			}
		}
		switch {
		case err != nil:
			return nil, err
		case len(page) == 0:
			return t.store.findDeletionAfter(query.Session, t.head.Position)
		case size < pageBytes:
			return nil, nil
		}
		query.After = page[len(page)-1].Seq
	}
}

// Scan visits the deletion event of a concurrently deleted session instead of the removed records.
func (t *tx) Scan(visit core.RecordVisitor) error {
	const sql = "SELECT session FROM events WHERE +position <= ? GROUP BY session ORDER BY max(position)"
	var sessions []string
	r := make(row, 1)
	err := t.store.conn.forEachRow(sql, r, func() bool {
		sessions = append(sessions, asString(r[0]))
		return true
	}, t.head.Position)
	if err != nil {
		return t.store.finishRead(err)
	}
	more := true
	visitUntilStopped := func(record *core.Record) bool {
		more = visit(record)
		return more
	}
	for _, session := range sessions {
		deletion, err := t.visitEventsPaginated(core.Query{Session: session, Through: core.Latest}, visitUntilStopped)
		if deletion != nil {
			visitUntilStopped(deletion)
		}
		if err != nil || !more {
			return t.store.finishRead(err)
		}
	}
	return t.store.finishRead(nil)
}
