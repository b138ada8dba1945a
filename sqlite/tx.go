package sqlite

import (
	"database/sql/driver"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// tx implements core.Tx behind a store.Guard. A reader gets a consistent snapshot without a SQLite
// transaction: it ignores positions after its head, and detects a concurrent delete of a session.
type tx struct {
	store     *Store
	write     bool
	head      core.Head
	headEvent eventID
	// erased is set if Commit must purge deleted text from the files.
	erased bool
}

const (
	bareColumns = "seq, type, CAST(data AS BLOB), CAST(meta AS BLOB)"
	allColumns  = bareColumns + ", position, session, time, actor, request, request_hash, copied"
	// The unary + prevents SQLite from scanning the table by position.
	sessionRange = " FROM events WHERE session = ? AND seq > ? AND seq <= ? AND +position <= ? ORDER BY seq"
)

func (t *tx) Head() core.Head { return t.head }

func (s *Store) queryRecords(sql string, bare bool, visit core.RecordVisitor, args ...driver.Value) error {
	var record core.Record
	r := make(row, 11)
	if bare {
		r = r[:4]
	}
	return s.conn.forEachRow(sql, r, func() bool {
		record = core.Record{Seq: asInt(r[0]), Type: asString(r[1]), Data: asBytes(r[2]), Meta: asBytes(r[3])}
		if !bare {
			record.Position = asInt(r[4])
			record.Session = asString(r[5])
			record.Time = asInt(r[6])
			record.Actor = core.Actor(asString(r[7]))
			record.RequestKey = asString(r[8])
			record.RequestHash = asString(r[9])
			record.Copied = asInt(r[10]) != 0
		}
		return visit(&record)
	}, args...)
}

func (t *tx) queryEvents(query core.Query, visit core.RecordVisitor) error {
	sql := "SELECT " + allColumns + sessionRange
	if query.ReplayFieldsOnly {
		sql = "SELECT " + bareColumns + sessionRange
	}
	return t.store.queryRecords(sql, query.ReplayFieldsOnly, visit, query.Session, query.After, query.Through, t.head.Position)
}

// ReadEvents returns core.ErrRetry if the requested records were deleted after Begin.
func (t *tx) ReadEvents(query core.Query, visit core.RecordVisitor) error {
	deletion, err := t.visitEventsUnlessDeleted(query, visit)
	if deletion != nil {
		return core.ErrRetry
	}
	return t.store.finishRead(err)
}

func (t *tx) visitEventsUnlessDeleted(query core.Query, visit core.RecordVisitor) (deletion *core.Record, err error) {
	// Only an export reads full records without a limit, and only its visitor can block.
	if !query.ReplayFieldsOnly && query.Limit == 0 {
		return t.visitEventsPaginated(query, visit)
	}
	found := false
	err = t.queryEvents(query, func(record *core.Record) bool {
		found = true
		return visit(record)
	})
	if found || err != nil || t.write {
		return nil, err
	}
	return t.store.findDeletionAfter(query.Session, t.head.Position)
}

// ListUpdatesSince returns every changed session, watched or not, so the caller's cached state never needs validation at commit.
func (t *tx) ListUpdatesSince(from core.Head, _ *core.WatchSet) ([]core.SessionUpdate, error) {
	if from.Position >= t.head.Position {
		return nil, nil
	}
	const sql = `SELECT session, min(seq), max(position) FROM events NOT INDEXED
		WHERE position > ? AND position <= ? GROUP BY session ORDER BY max(position)`
	var changes []core.SessionUpdate
	r := make(row, 3)
	err := t.store.conn.forEachRow(sql, r, func() bool {
		changes = append(changes, core.SessionUpdate{Session: asString(r[0]), FirstSeq: asInt(r[1]), Position: asInt(r[2])})
		return true
	}, from.Position, t.head.Position)
	return changes, t.store.finishRead(err)
}

func (*tx) AssumeSessionHead(string, core.SessionHead) {}

func (t *tx) FindRequest(key string) (found *core.Record, err error) {
	err = t.store.queryRecords("SELECT "+allColumns+" FROM events WHERE request = ? AND +position <= ?", false, func(record *core.Record) bool {
		found = record
		return false
	}, key, t.head.Position)
	return found, t.store.handleError(err)
}

// unindexedHeadsQuery selects the latest event of each session that was written since the heads table was updated.
const unindexedHeadsQuery = `SELECT max(position) AS position, session, phase FROM events NOT INDEXED
	WHERE position > (SELECT coalesce(max(position), 0) FROM heads) GROUP BY session`

// countWrongHeadsQuery counts the sessions whose row in the heads table is missing or incorrect.
const countWrongHeadsQuery = `SELECT count(*) FROM (
	SELECT max(position), session, phase FROM events WHERE position <= (SELECT max(position) FROM heads) GROUP BY session
	EXCEPT SELECT position, session, phase FROM heads)`

func (t *tx) ListCandidates(query core.CandidateQuery) (found []core.Candidate, err error) {
	after, order, from := "session > ?1", "session", driver.Value(query.After.Session)
	if query.Recent {
		after, order, from = "position < ?1", "position DESC", query.After.Position
	}
	// With one SELECT for each phase, SQLite merges ordered index ranges and needs no sort.
	// There is no LIMIT, because binding one would make SQLite plan the query again each time.
	var selects, phases []string
	args := []driver.Value{from}
	for i, phase := range query.Phases {
		name := "?" + string(rune('2'+i))
		args = append(args, string(phase))
		phases = append(phases, name)
		selects = append(selects, "SELECT session, position FROM heads WHERE phase = "+name+" AND "+after+
			" AND session NOT IN (SELECT session FROM tail)")
	}
	sql := "WITH tail AS MATERIALIZED (" + unindexedHeadsQuery + ") " + strings.Join(selects, " UNION ALL ") +
		" UNION ALL SELECT session, position FROM tail WHERE phase IN (" + strings.Join(phases, ", ") + ") AND " + after +
		" ORDER BY " + order
	r := make(row, 2)
	err = t.store.conn.forEachRow(sql, r, func() bool {
		found = append(found, core.Candidate{Session: asString(r[0]), Position: asInt(r[1])})
		return len(found) < query.Limit
	}, args...)
	return found, t.store.finishRead(err)
}

func (t *tx) Append(r *core.Record) error {
	const sql = `INSERT INTO events (session, seq, phase, copied, time, actor, type, data, meta, request, request_hash)
		VALUES (?, ?, ?, ?, ?, ?, ?, CAST(? AS TEXT), CAST(? AS TEXT), ?, ?)`
	data := r.Data
	if data == nil {
		data = []byte{}
	}
	// Parameters left unbound are null.
	args := []driver.Value{r.Session, r.Seq, string(r.Phase), r.Copied, r.Time, string(r.Actor), r.Type, data}
	if r.RequestKey != "" {
		args = append(args, r.Meta, r.RequestKey, r.RequestHash)
	} else if r.Meta != nil {
		args = append(args, r.Meta)
	}
	t.head.Position++
	t.headEvent = eventID{r.Session, r.Seq, r.Time}
	return t.store.handleError(t.store.conn.execPrepared(sql, args...))
}

func (t *tx) Commit() error {
	s := t.store
	defer s.releaseConn()
	if !t.write {
		return nil
	}
	if !s.conn.hasLargeWAL && t.head.Position-s.head.Position >= bulkCommitEvents {
		s.conn.hasLargeWAL = true
		if err := s.conn.execScript(largeWALPragma); err != nil {
			return s.handleError(err)
		}
	}
	if isHeadsUpdateDue(s.head, t.head) {
		if err := s.conn.execPrepared("INSERT OR REPLACE INTO heads (position, session, phase) " + unindexedHeadsQuery); err != nil {
			return s.handleError(err)
		}
	}
	if err := s.conn.execPrepared("COMMIT"); err != nil {
		s.dataVersion = 0
		return s.handleCommitError(err)
	}
	if t.head != s.head {
		s.scheduleCheckpoint()
	}
	s.head, s.headEvent = t.head, t.headEvent
	// The commit may have reset the -wal file, which a later check must not mistake for a checkpoint.
	progress := readCheckpointProgress(s.shmFile)
	if err := s.checkFiles(); err != nil {
		return s.newUnknownOutcomeError(err)
	}
	s.baseline.progress = progress
	if t.erased {
		return s.purgeDeletedData()
	}
	return nil
}

// Rollback is also called after a failed Commit, which has already ended the transaction and released the connection.
func (t *tx) Rollback() {
	s := t.store
	defer s.releaseConn()
	if s.checkpointer.held && t.write && s.conn != nil {
		s.conn.rollbackIfOpen()
	}
}
