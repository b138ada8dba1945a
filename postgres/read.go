package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// The server sends every row of a result, even if the client stops reading. Reads therefore use pagination with increasing page sizes.
const firstPageSize, maxPageSize = 32, 8192

// selectRecords returns a query of events with clauses appended. visit is told whether each record was committed after t.snapshot.
func (t *tx) selectRecords(visit func(record *core.Record, afterSnapshot bool), clauses string, args ...any) statement {
	afterSnapshot := "false"
	if t.snapshot.newest != "" {
		n := len(args)
		afterSnapshot = fmt.Sprintf("%s AND (xact > $%d::xid8 OR xact = ANY ($%d::xid8[])) AND commit_id <> $%d", writtenInCluster, n+1, n+2, n+3)
		args = append(args, t.snapshot.newest, t.snapshot.running, t.id)
	}
	const columns = "seq, type, data, meta, position, session, time, actor, request, request_hash, copied, commit_id"
	var record core.Record
	return newStatement("SELECT "+columns+", "+afterSnapshot+" FROM events "+clauses, args...).withVisitor(func(r row) {
		record = core.Record{
			Seq: r.getInt(0), Type: string(decodeText(r[1])), Data: decodeText(r[2]), Meta: decodeText(r[3]), Position: r.getInt(4),
			Session: r.getSession(5), Time: r.getInt(6), Actor: core.Actor(r[7]),
			RequestKey: string(r[8]), RequestHash: string(r[9]), Copied: r.getBool(10), Stamp: r.getInt(11),
		}
		visit(&record, r.getBool(12))
	})
}

func (t *tx) ReadEvents(query core.Query, visit core.RecordVisitor) error {
	const clauses = "WHERE session = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT $4"
	session := sessionEscaper.Replace(query.Session)
	limit := firstPageSize
	if query.Limit > 0 {
		limit = min(query.Limit, firstPageSize)
	}
	more, erased := true, false
	for more && query.After < query.Through {
		count := 0
		page := t.selectRecords(func(record *core.Record, afterSnapshot bool) {
			count++
			if more {
				query.After = record.Seq
				erased = afterSnapshot && record.Type == core.DeleteEvent
				more = !afterSnapshot && visit(record)
			}
		}, clauses, session, query.After, query.Through, limit)
		if err := t.queryWithTimeout(t.store.longTimeout(), t.writtenSessions[session], page); err != nil {
			return err
		}
		more = more && count == limit
		limit = min(4*limit, maxPageSize)
	}
	if erased {
		return core.ErrRetry // The events that were visible in the snapshot have been deleted.
	}
	return nil
}

func (t *tx) Scan(visit core.RecordVisitor) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	more := true
	err := t.runQuery(ctx, true, t.selectRecords(func(record *core.Record, afterSnapshot bool) {
		if more && !afterSnapshot {
			more = visit(record)
		}
		// Cancelling skips the remaining rows by closing the connection, which a writer still needs.
		if !more && !t.write {
			cancel()
		}
	}, "ORDER BY max(position) OVER (PARTITION BY session), seq"))
	if ctx.Err() != nil {
		t.store.disconnect()
		return nil
	}
	return err
}

func (t *tx) FindRequest(key string) (*core.Record, error) {
	var found *core.Record
	if !t.write || t.store.lookUpRequests || t.writtenRequests[key] {
		tooNew := false
		query := t.selectRecords(func(record *core.Record, afterSnapshot bool) { found, tooNew = record, afterSnapshot }, "WHERE request = $1 LIMIT 1", key)
		if err := t.queryWithTimeout(t.store.timeout, t.writtenRequests[key], query); err != nil {
			return nil, err
		}
		if tooNew {
			return nil, core.ErrRetry
		}
	}
	switch {
	case !t.write:
	case found == nil:
		// Even after a lookup, another worker may use the idempotency key before this transaction commits.
		t.pending.NewRequests = append(t.pending.NewRequests, key)
	default:
		// The original commit may be in doubt because no synchronous standby confirmed it.
		t.pending.Confirm = append(t.pending.Confirm, sessionEscaper.Replace(found.Session))
	}
	return found, nil
}

func (t *tx) ListCandidates(query core.CandidateQuery) ([]core.Candidate, error) {
	heads := "goal_heads"
	if !t.store.identity.hasCurrentHeads {
		heads = latestEventsQuery + " heads"
	}
	after, order := "session > $1", " ORDER BY session LIMIT $2"
	var from any = sessionEscaper.Replace(strings.ToValidUTF8(query.After.Session, ""))
	if query.Recent {
		after, order, from = "position < $1", " ORDER BY position DESC LIMIT $2", query.After.Position
	}
	sql := `SELECT session, position FROM json_array_elements_text($3) wanted,
		LATERAL (SELECT session, position FROM ` + heads + " WHERE phase = wanted AND " + after + order + ") found" + order
	var found []core.Candidate
	err := t.queryWithTimeout(t.store.longTimeout(), true, newStatement(sql, from, query.Limit, query.Phases).withVisitor(func(r row) {
		found = append(found, core.Candidate{Session: r.getSession(0), Position: r.getInt(1)})
	}))
	return found, err
}

// ListCopies skips a leading deletion event, because sessions that were pruned together begin with identical ones.
func (t *tx) ListCopies(session string) ([]string, error) {
	const sql = `WITH own AS MATERIALIZED (
		SELECT seq, time, type, data FROM events WHERE session = $1 AND type <> 'goal/delete' ORDER BY seq LIMIT 1
	) SELECT session FROM own JOIN events USING (seq, time, type, data) WHERE session <> $1 ORDER BY session`
	var found []string
	query := newStatement(sql, sessionEscaper.Replace(session)).withVisitor(func(r row) { found = append(found, r.getSession(0)) })
	err := t.queryWithTimeout(t.store.longTimeout(), true, query)
	return found, err
}
