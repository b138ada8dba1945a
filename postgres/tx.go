package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// tx implements core.Tx behind a store.Guard. Its writes are buffered until Commit, except for those of a large copy.
type tx struct {
	store *Store
	write bool
	// id is the commit_id of its rows.
	id         int64
	generation int64

	// snapshot limits the visibility of reads after Since has set it.
	snapshot snapshot
	// covered contains the sessions for which Since has reported every change.
	covered stringSet

	// pending contains the unsent writes and preconditions, and pendingBytes is the size of its rows.
	pending      changeSet
	pendingBytes int64
	// writtenSessions and writtenRequests contain the sessions and idempotency keys that this transaction has written.
	writtenSessions, writtenRequests stringSet
	// writtenTranscripts contains the sessions whose transcripts it has changed.
	writtenTranscripts stringSet
	// firstRow is the first appended row.
	firstRow eventRow
	// openOnServer is set after a chunk of a large copy was sent, in a transaction that stays open on the server.
	openOnServer bool
}

// stringSet is a set whose zero value is ready to use.
type stringSet map[string]bool

func (s *stringSet) add(member string) {
	if *s == nil {
		*s = stringSet{}
	}
	(*s)[member] = true
}

func (t *tx) Head() core.Head {
	return core.Head{Snapshot: t.snapshot.String(), Generation: t.generation}
}

// runQuery verifies the log's identity and runs query, in one round trip.
// If includePending is set, query also sees this transaction's writes.
func (t *tx) runQuery(ctx context.Context, includePending bool, query statement) error {
	s := t.store
	if s.conn == nil {
		return s.handleError(errIdentityChanged)
	}
	includePending = includePending && t.pending.hasWrites()
	if includePending && t.openOnServer {
		if err := t.sendChunk(); err != nil {
			return err
		}
	}
	sameIdentity := false
	check := newStatement(s.identity.identityQuery).withVisitor(func(r row) { sameIdentity = string(r[0]) == s.identity.token })
	checkedQuery := query.withVisitor(func(r row) {
		if sameIdentity {
			query.visit(r)
		}
	})
	statements := []statement{check, checkedQuery}
	if includePending && !t.openOnServer {
		// The writes are applied and rolled back in this round trip, so that no lock is held between calls.
		trialChanges := changeSet{Rows: t.pending.Rows, Erasures: t.pending.Erasures, Chunks: t.pending.Chunks}
		statements = []statement{newStatement("BEGIN"), check, t.buildApplyStatement(trialChanges), checkedQuery, newStatement("ROLLBACK")}
	}
	err := s.conn.execBatch(ctx, statements...)
	if err == nil && !sameIdentity {
		err = errIdentityChanged
	}
	return t.handleError(err)
}

func (t *tx) queryWithTimeout(timeout time.Duration, includePending bool, query statement) error {
	ctx, cancel := newTimeoutContext(timeout)
	defer cancel()
	return t.runQuery(ctx, includePending, query)
}

// handleError extends Store.handleError for errors that this transaction's rows may have caused.
func (t *tx) handleError(err error) error {
	// If the log has lost the event that precedes a new row, the trigger raises an error before the precondition is checked.
	if getRollbackCode(err) == raisedByTrigger && slices.ContainsFunc(t.pending.ExpectedHeads, t.hasWritten) {
		t.store.rollbackIfOpen()
		return core.ErrRetry
	}
	return t.store.handleError(err)
}

func (t *tx) hasWritten(expected eventRef) bool { return t.writtenSessions[expected.Session] }

func (t *tx) Rollback() { t.store.rollbackIfOpen() }
