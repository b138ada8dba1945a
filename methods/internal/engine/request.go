package engine

import (
	"cmp"
	"crypto/rand"
	"errors"
	"iter"
	"maps"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Request is the interface to the engine for a call that runs inside a transaction.
type Request struct {
	batch  *batch
	job    *job
	access Access
	value  any
}

// GetValue returns the call's Value.
func (r *Request) GetValue() any { return r.value }

// Tx returns the transaction, for reading. Writes go through Append and AppendCopy.
func (r *Request) Tx() core.Tx { return r.batch.tx }

// Now returns the time in epoch milliseconds.
func (r *Request) Now() core.Int { return core.Int(max(0, r.batch.engine.options.Now().UnixMilli())) }

// AddResponseBytes records the size of text built for a response. A view's text is shared with the cache, and need not be counted.
func (r *Request) AddResponseBytes(bytes int) { r.job.responseBytes += bytes }

// EvictSession evicts session from the cache, so that the next transaction replays it.
func (r *Request) EvictSession(session string) {
	r.batch.sessionsToEvict = append(r.batch.sessionsToEvict, session)
}

// getEntryForUpdate returns a loaded session's cache entry, after taking a savepoint for rollback.
func (b *batch) getEntryForUpdate(session string) *cacheEntry {
	entry := b.engine.cache.getOrCreate(session)
	if entry.savedInBatch != b.number {
		entry.savedInBatch = b.number
		b.savepoints = append(b.savepoints, entry.state.CreateSavepoint())
	}
	return entry
}

// Faults yields each session that is known to be damaged, with the position of its latest event.
func (r *Request) Faults() iter.Seq2[string, int64] { return maps.All(r.batch.engine.faults) }

// IsArmed reports whether the caller may start the session's rounds.
func (r *Request) IsArmed(session string, state *core.State) bool {
	return r.job.conn.isArmed(session, state)
}

// IsDriver reports whether the caller is the goal's driver, in any phase.
func (r *Request) IsDriver(session string, state *core.State) bool {
	return r.job.conn.isDriver(session, state)
}

// ConnectionID returns an id for the caller and its siblings that is unique across all processes.
func (r *Request) ConnectionID() string {
	conn := r.job.conn
	if conn.id == "" {
		conn.id = rand.Text()
	}
	return conn.id
}

// Current returns the session as the caller sees it.
func (r *Request) Current(session string, state *core.State) schema.Current {
	return r.job.conn.getCurrent(session, state)
}

var errReadOnlyCall = errors.New("cannot write in a call whose Access is not Writes")

// Append is the only way to add a new event to the log. It applies the event with State.Step, as replay does.
// The caller sets the record's session, actor and request, and Append sets the other fields.
func (r *Request) Append(state *core.State, event *core.Event, record core.Record) error {
	if r.access != Writes {
		return errReadOnlyCall
	}
	if err := event.Encode(&record); err != nil {
		return core.Errorf(core.InvalidParams, "text must be valid UTF-8: %v", err)
	}
	b, conn, session := r.batch, r.job.conn, record.Session
	entry := b.getEntryForUpdate(session)
	if err := state.Step(event); err != nil {
		return err
	}
	record.Seq, record.Phase, record.Time = state.Seq, state.IndexPhase(), int64(r.Now())
	if err := b.tx.Append(&record); err != nil {
		return err
	}
	state.TrackRecord(&record)
	b.engine.cache.updateSize(entry)

	change := sessionChange{session: session, state: state, event: event, actor: record.Actor, origin: conn.activations}
	if event.Type == core.ChangeEvent {
		switch {
		case state.DriveSeq == state.Seq && core.ShouldDrive(event.Meta.Drive):
			r.setDriveSeq(session, state.Seq)
		case record.Phase == core.Complete || record.Phase == core.NoGoal:
			r.setDriveSeq(session, 0)
		}
		// The caller is notified of its own operation even if it is not watching.
		caller := cmp.Or(conn.parent, conn)
		if !b.engine.watchers.isWatching(caller, session) {
			b.messages = append(b.messages, change.buildNotification(caller))
		}
	}
	b.notifyWatchers(&change)
	return nil
}

// SetDriver stores or removes a driver's report.
func (r *Request) SetDriver(record core.DriverRecord) error {
	if r.access != Writes {
		return errReadOnlyCall
	}
	return r.batch.tx.SetDriver(record)
}

// AppendCopy fills a loaded, empty session by calling appendAll, after which the session has the given state.
func (r *Request) AppendCopy(session string, state *core.State, appendAll func(core.Tx) error) error {
	if r.access != Writes {
		return errReadOnlyCall
	}
	b := r.batch
	entry := b.getEntryForUpdate(session)
	err := appendAll(b.tx)
	if IsStoreError(err) {
		return err
	}
	if err != nil {
		// Part of the copy may already be appended, so any error must abort the transaction.
		return core.Errorf(core.StoreFailed, "cannot fork: %v", err)
	}
	// The copied records have new stamps, so the session is replayed on its next load.
	entry.stale = true
	b.notifyWatchers(&sessionChange{session: session, state: state})
	return nil
}

// Erase removes the records that the deletion event at seq supersedes.
func (r *Request) Erase(session string, seq int64) error {
	if r.access != Writes {
		return errReadOnlyCall
	}
	delete(r.batch.engine.faults, session)
	return r.batch.tx.Erase(session, seq)
}

// Disarm removes the caller as the driver of session.
func (r *Request) Disarm(session string, state *core.State) {
	conn := r.job.conn
	wasArmed := conn.isArmed(session, state)
	r.setDriveSeq(session, 0)
	if !wasArmed || state.Fault != nil {
		return
	}
	change := sessionChange{session: session, state: state}
	for watcher := range r.batch.engine.watchers.listWatchers(session) {
		if watcher.activations == conn.activations {
			r.batch.messages = append(r.batch.messages, change.buildNotification(watcher))
		}
	}
}

// setDriveSeq makes the connection the session's driver as of the event at seq. A seq of 0 removes it as the driver.
func (r *Request) setDriveSeq(session string, seq int64) {
	conn, generation := r.job.conn, r.batch.engine.generation
	if conn.generation != generation {
		clear(conn.driveSeqs)
		conn.generation = generation
	}
	set := func(seq int64) {
		if seq == 0 {
			delete(conn.driveSeqs, session)
		} else {
			conn.driveSeqs[session] = seq
		}
	}
	before := conn.driveSeqs[session]
	r.batch.undoLog = append(r.batch.undoLog, func() { set(before) })
	set(seq)
}
