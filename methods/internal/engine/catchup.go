package engine

import (
	"maps"
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// maxUnwatchedLag is the number of other processes' events above which, with no watchers, the cache is discarded instead of caught up.
const maxUnwatchedLag = 4096

// watcherLag tracks a session whose watchers have not been notified of all its events. Its replay is chunked, as for a call.
type watcherLag struct {
	// notifiedSeq is the last event that needs no notification.
	notifiedSeq int64
	// inCopy is set while a fork or an import is partly replayed.
	inCopy bool
}

// catchUp finds the sessions that other processes have written. It marks them stale, and replays only the watched ones.
// Those events are already durable, so it notifies immediately, whether or not the batch commits.
func (b *batch) catchUp(jobs []*job) error {
	e, head := b.engine, b.tx.Head()
	maps.DeleteFunc(e.cache.lagging, func(session string, _ *watcherLag) bool { return !e.watchers.hasWatchers(session) })
	var watched *core.WatchSet
	// A new watch needs a current head as its starting position.
	if len(e.watchers) > 0 || slices.ContainsFunc(jobs, (*job).startsWatch) {
		watched = &core.WatchSet{All: e.watchers[AllSessions] != nil, Sessions: maps.Keys(e.watchers)}
	}
	switch {
	case head.Generation != e.head.Generation:
		e.resetAfterLogReplaced()
		e.head = head
	case len(e.watchers) == 0 && head.Position-e.head.Position > maxUnwatchedLag:
		e.cache, e.head = newCache(e.options.CacheBytes), head
	}
	if head == e.head && watched == nil {
		return nil
	}
	changes, err := b.tx.ListUpdatesSince(e.head, watched)
	if err != nil {
		return err
	}
	// Lagging sessions advance only in a poll or for a job that waits for a replay, so that other calls are not slowed.
	if len(jobs) == 0 || slices.ContainsFunc(jobs, (*job).isWaitingForReplay) {
		for session := range e.cache.lagging {
			if err := b.reduceLag(session); err != nil {
				return err
			}
			break
		}
	}
	for _, change := range changes {
		if err := b.applyExternalChange(change); err != nil {
			return err
		}
	}
	e.head = b.tx.Head()
	return nil
}

// resetAfterLogReplaced discards all state derived from the previous log. That disarms every goal.
func (e *Engine) resetAfterLogReplaced() {
	e.dropWatchers(errLogReplaced)
	e.cache = newCache(e.options.CacheBytes)
	clear(e.faults)
	e.generation++
}

func (b *batch) applyExternalChange(change core.SessionUpdate) error {
	e := b.engine
	if _, damaged := e.faults[change.Session]; damaged {
		e.faults[change.Session] = change.Position
	}
	if !e.watchers.hasWatchers(change.Session) {
		if entry := e.cache.peekEntry(change.Session); entry != nil {
			entry.stale = true
		}
		return nil
	}
	if e.cache.lagging[change.Session] != nil {
		return nil // The replay in progress will reach these events.
	}
	e.cache.lagging[change.Session] = &watcherLag{notifiedSeq: change.FirstSeq - 1}
	return b.reduceLag(change.Session)
}

// reduceLag replays one chunk of a lagging session. Most sessions need only one.
func (b *batch) reduceLag(session string) error {
	e := b.engine
	entry, lag := e.cache.getOrCreate(session), e.cache.lagging[session]
	entry.stale = true
	finished, err := b.resumeReplay(entry, lag.notifiedSeq, replayChunkBytes)
	if err != nil || !finished {
		return err
	}
	finished, err = b.replayAndNotify(entry, lag)
	e.cache.updateSize(entry)
	if err != nil || !finished {
		return err
	}
	delete(e.cache.lagging, session)
	entry.stale, entry.restarted = false, false
	e.cache.evictToLimit()
	return b.recordFault(entry)
}

// replayAndNotify replays the rest of a session, and notifies its watchers of each valid event.
// A fork or an import produces one notification, and only its events count toward the chunk limit.
func (b *batch) replayAndNotify(entry *cacheEntry, lag *watcherLag) (finished bool, err error) {
	session, state := entry.session, entry.state
	endCopy := func() {
		if lag.inCopy && state.Fault == nil {
			b.notifyWatchers(&sessionChange{session: session, state: state})
		}
		lag.inCopy = false
	}
	var event core.Event
	var repairAt, copiedBytes int64
	err = b.tx.ReadEvents(core.Query{Session: session, After: state.Seq, Through: core.Latest}, func(record *core.Record) bool {
		if record.Type == core.RepairEvent && !b.isFreshReplay(entry) {
			repairAt = record.Seq
			return false
		}
		if record.Copied {
			copiedBytes += record.Size()
		} else {
			endCopy()
		}
		valid := state.Replay(record, &event)
		lag.notifiedSeq, lag.inCopy = state.Seq, record.Copied
		if valid && !record.Copied {
			b.notifyWatchers(&sessionChange{session: session, state: state, event: &event, actor: record.Actor})
		}
		b.deliverMessages()
		return copiedBytes < replayChunkBytes
	})
	switch {
	case err != nil || copiedBytes >= replayChunkBytes:
		return false, err
	case repairAt > 0:
		entry.restartReplay()
		lag.notifiedSeq = repairAt - 1
		finished, err = b.resumeReplay(entry, lag.notifiedSeq, replayChunkBytes)
		if err != nil || !finished {
			return false, err
		}
		return b.replayAndNotify(entry, lag)
	}
	endCopy()
	b.deliverMessages()
	return true, nil
}
