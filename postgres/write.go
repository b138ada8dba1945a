package postgres

import (
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// A copy that exceeds either limit is sent in chunks.
const (
	maxChunkRows  = 2048
	maxChunkBytes = 4 << 20
)

// changeSet is the argument of goal_apply. Its strings are escaped for storage.
type changeSet struct {
	Rows []eventRow `json:"rows,omitempty"`
	// ExpectedHeads and NewRequests are the preconditions: the expected latest event of each session, and the idempotency keys that must be unused.
	ExpectedHeads []eventRef `json:"tips,omitempty"`
	NewRequests   []string   `json:"newRequests,omitempty"`
	// Erasures lists the deletion events whose preceding rows are to be removed.
	Erasures []eventRef  `json:"erasures,omitempty"`
	Drivers  []driverRow `json:"drivers,omitempty"`
	Chunks   []chunkRow  `json:"chunks,omitempty"`
	// Confirm lists the sessions with an earlier commit that is about to be acknowledged, but may not be replicated to standbys yet.
	Confirm []string `json:"confirm,omitempty"`
}

// hasWrites reports whether c contains more than preconditions.
func (c *changeSet) hasWrites() bool {
	return len(c.Rows)+len(c.Erasures)+len(c.Drivers)+len(c.Chunks)+len(c.Confirm) > 0
}

type eventRow struct {
	Session string     `json:"session"`
	Seq     int64      `json:"seq"`
	Phase   core.Phase `json:"phase"`
	Copied  bool       `json:"copied"`
	Time    int64      `json:"time"`
	Actor   core.Actor `json:"actor"`
	Type    string     `json:"type"`
	Data    string     `json:"data"`
	Meta    string     `json:"meta,omitempty"`
	Request string     `json:"request,omitempty"`
	Hash    string     `json:"hash,omitempty"`
}

// eventRef identifies one event.
type eventRef struct {
	Session  string `json:"session"`
	Seq      int64  `json:"seq"`
	CommitID int64  `json:"stamp"`
}

func (t *tx) AssumeSessionHead(session string, latest core.SessionHead) {
	if latest.Stamp != t.id {
		t.pending.ExpectedHeads = append(t.pending.ExpectedHeads, eventRef{sessionEscaper.Replace(session), latest.Seq, latest.Stamp})
	}
}

func (t *tx) Append(r *core.Record) error {
	r.Stamp = t.id
	added := eventRow{
		Session: sessionEscaper.Replace(r.Session), Seq: r.Seq, Phase: r.Phase, Copied: r.Copied, Time: r.Time, Actor: r.Actor,
		Type: encodeText([]byte(r.Type)), Data: encodeText(r.Data), Meta: encodeText(r.Meta), Request: r.RequestKey, Hash: r.RequestHash,
	}
	// A copy that starts with a deletion event skips seq 1, so it would not conflict with a concurrent writer's first event.
	if r.Copied && r.Type == core.DeleteEvent && !t.writtenSessions[added.Session] {
		t.AssumeSessionHead(r.Session, core.SessionHead{})
	}
	if t.firstRow.Seq == 0 {
		t.firstRow = added
	}
	t.writtenSessions.add(added.Session)
	t.writtenRequests.add(r.RequestKey)
	t.pending.Rows = append(t.pending.Rows, added)
	t.pendingBytes += r.Size()
	if r.Copied && (len(t.pending.Rows) >= maxChunkRows || t.pendingBytes > maxChunkBytes) {
		return t.sendChunk()
	}
	return nil
}

func (t *tx) Erase(session string, seq int64) error {
	escaped := sessionEscaper.Replace(session)
	t.writtenSessions.add(escaped)
	t.writtenTranscripts.add(escaped)
	t.pending.Erasures = append(t.pending.Erasures, eventRef{Session: escaped, Seq: seq})
	return t.SetDriver(core.DriverRecord{Session: session})
}

// buildApplyStatement returns the statement that applies c. If the log's identity has changed, the statement does nothing and returns false.
func (t *tx) buildApplyStatement(c changeSet) statement {
	sql := "SELECT goal_apply($1, $2, $3)"
	if len(c.Chunks)+len(c.Erasures) > 0 {
		sql = "SELECT CASE WHEN goal_apply($1, $2, $3) THEN goal_apply_transcripts($2, $3) ELSE false END"
	}
	return newStatement(sql, t.store.identity.token, t.id, c)
}

// sendChanges applies c in one round trip, after the statements in before. If no transaction is open, this also commits c.
func (t *tx) sendChanges(c changeSet, before ...statement) error {
	s := t.store
	if s.conn == nil {
		return errIdentityChanged
	}
	timeout := s.timeout
	if len(c.Erasures) > 0 {
		timeout = s.longTimeout()
	}
	ctx, cancel := newTimeoutContext(timeout)
	defer cancel()
	applied := false
	err := s.conn.execBatch(ctx, append(before, t.buildApplyStatement(c).withVisitor(func(r row) { applied = r.getBool(0) }))...)
	if err == nil && !applied {
		return errIdentityChanged
	}
	return err
}

// longTimeout applies to a statement whose cost grows with the size of a session or of the log.
func (s *Store) longTimeout() time.Duration { return 6 * s.timeout }

// sendChunk sends the pending rows of a large copy. The server aborts the transaction if the worker is then idle for 60 s.
func (t *tx) sendChunk() error {
	var begin []statement
	if !t.openOnServer {
		begin = []statement{newStatement("BEGIN ISOLATION LEVEL READ COMMITTED"), newStatement("SET LOCAL idle_in_transaction_session_timeout = '60s'")}
	}
	if err := t.sendChanges(t.pending, begin...); err != nil {
		return t.handleError(err)
	}
	t.openOnServer, t.pending, t.pendingBytes = true, changeSet{}, 0
	return nil
}

func (t *tx) Commit() error {
	s := t.store
	t.pending.ExpectedHeads = slices.DeleteFunc(t.pending.ExpectedHeads, func(expected eventRef) bool { return t.covered[expected.Session] && !t.hasWritten(expected) })
	if err := t.commitPending(); err != nil {
		return err
	}
	if t.firstRow.Seq != 0 {
		s.lastWritten = t.firstEvent()
	}
	if t.write {
		s.lookUpRequests = false
	}
	s.reconnects = 0
	return nil
}

func (t *tx) firstEvent() eventRef { return eventRef{t.firstRow.Session, t.firstRow.Seq, t.id} }

// commitPending commits with the fewest round trips that the pending change set requires.
func (t *tx) commitPending() error {
	switch {
	case t.openOnServer:
		return t.commitChunks()
	case t.pending.hasWrites():
		return t.resolveCommit(t.sendChanges(t.pending), t.pending)
	case len(t.pending.ExpectedHeads)+len(t.pending.NewRequests) == 0:
		return nil
	case !t.store.identity.hasApply:
		return core.ErrRetry // There is no goal_apply to check the preconditions, so the caller must reread the sessions.
	}
	return t.handleError(t.sendChanges(t.pending))
}

func (t *tx) commitChunks() error {
	if err := t.sendChunk(); err != nil {
		return err
	}
	ctx, cancel := newTimeoutContext(t.store.timeout)
	defer cancel()
	// The chunks are not retained, so they cannot be resent. Inserting the first row again blocks until their
	// transaction ends, and a precondition that always fails prevents that row from being committed alone.
	probe := changeSet{Rows: []eventRow{t.firstRow}, ExpectedHeads: []eventRef{{Session: t.firstRow.Session, Seq: -1}}}
	return t.resolveCommit(t.store.conn.execBatch(ctx, newStatement("COMMIT")), probe)
}
