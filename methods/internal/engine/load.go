package engine

import (
	"errors"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// replayChunkBytes is how much of the log one job may replay before it yields the engine to other jobs. It takes about 10 ms.
const replayChunkBytes = 2 << 20

// errReplayIncomplete interrupts a call whose job has replayed a full chunk. The call is retried, and the replay resumes.
var errReplayIncomplete = errors.New("the session's replay is incomplete")

// Load returns a session's state, even if it is damaged. A handler must finish all loads before it makes any change.
func (r *Request) Load(session string) (*core.State, error) {
	b := r.batch
	entry := b.engine.cache.getOrCreate(session)
	if b.engine.cache.lagging[session] != nil {
		return entry.state, errReplayIncomplete // Its watchers must be notified of each event first.
	}
	if entry.stale {
		return entry.state, r.refreshEntry(entry)
	}
	if entry.checkedInBatch != b.number {
		entry.checkedInBatch = b.number
		b.loaded = append(b.loaded, entry)
		b.tx.AssumeSessionHead(session, entry.state.SessionHead())
	}
	return entry.state, nil
}

func (r *Request) refreshEntry(entry *cacheEntry) error {
	b, state := r.batch, entry.state
	maxBytes := r.job.startReplayChunk(entry)
	if maxBytes <= 0 {
		return errReplayIncomplete
	}
	before := state.LogBytes
	finished, err := b.resumeReplay(entry, core.Latest, maxBytes)
	r.job.replayedBytes += max(0, state.LogBytes-before)
	if err != nil {
		return err
	}
	if !finished {
		return errReplayIncomplete
	}
	entry.stale, entry.checkedInBatch, entry.restarted = false, b.number, false
	b.loaded = append(b.loaded, entry)
	return b.recordFault(entry)
}

// startReplayChunk returns how many bytes of entry's log the job may replay in this transaction.
func (j *job) startReplayChunk(entry *cacheEntry) int64 {
	if j.replaying == nil {
		j.replaying = map[string]*cacheEntry{}
	}
	// A job whose sessions exceed the cache would lose each chunk to eviction before the next, so chunking is disabled for it.
	if earlier := j.replaying[entry.session]; earlier != nil && earlier != entry {
		j.unchunked = true
	}
	j.replaying[entry.session] = entry
	return j.remainingChunkBytes()
}

func (j *job) remainingChunkBytes() int64 {
	if j.unchunked {
		return core.Latest
	}
	return replayChunkBytes - j.replayedBytes
}

// resumeReplay replays up to maxBytes more of a session into its cached state, without notifying watchers.
func (b *batch) resumeReplay(entry *cacheEntry, through, maxBytes int64) (finished bool, err error) {
	state := entry.state
	if err := b.verifyHead(entry); err != nil {
		return false, err
	}
	defer b.engine.cache.updateSize(entry)
	if state.Seq == 0 {
		entry.startedInBatch = b.number
	}
	finished, err = state.ReplayFromStore(b.tx, entry.session, through, maxBytes)
	if err != nil || state.Fault == nil || b.isFreshReplay(entry) {
		return finished, err
	}
	entry.restartReplay()
	return b.resumeReplay(entry, through, maxBytes)
}

// isFreshReplay reports whether replaying again from the first event would give the same state.
func (b *batch) isFreshReplay(entry *cacheEntry) bool {
	return entry.startedInBatch == b.number || entry.restarted
}

// verifyHead checks that the log still has the last replayed event. After a restore or a failover, that seq may hold a different event.
func (b *batch) verifyHead(entry *cacheEntry) error {
	head := entry.state.SessionHead()
	if head.Stamp == 0 {
		return nil
	}
	continues := false
	err := b.tx.ReadEvents(core.Query{Session: entry.session, After: head.Seq - 1, Through: core.Latest, ReplayFieldsOnly: true, Limit: 1}, func(first *core.Record) bool {
		continues = first.SessionHead() == head || first.Seq > head.Seq && first.Type == core.DeleteEvent
		return false
	})
	if err != nil || continues {
		return err
	}
	b.logReplaced = true
	return core.ErrRetry
}

// recordFault tracks a damaged session so that listings include it, even if the store lists it as having no goal.
func (b *batch) recordFault(entry *cacheEntry) error {
	session, state := entry.session, entry.state
	if state.Fault == nil {
		delete(b.engine.faults, session)
		return nil
	}
	return b.tx.ReadEvents(core.Query{Session: session, After: state.Seq - 1, Through: state.Seq}, func(last *core.Record) bool {
		b.engine.faults[session] = last.Position
		return false
	})
}

// historicalReplay is a replay of a session up to an earlier event.
type historicalReplay struct {
	session    string
	through    core.SessionHead
	generation int64
	state      *core.State
}

// LoadAtRecord returns the state just after record. As with Load, a handler must call it before it makes any change.
func (r *Request) LoadAtRecord(record *core.Record) (*core.State, error) {
	j, generation := r.job, r.batch.engine.generation
	if j.historical.session != record.Session || j.historical.through != record.SessionHead() || j.historical.generation != generation {
		j.historical = historicalReplay{record.Session, record.SessionHead(), generation, new(core.State)}
	}
	state, maxBytes := j.historical.state, j.remainingChunkBytes()
	if maxBytes <= 0 {
		return nil, errReplayIncomplete
	}
	before := state.LogBytes
	finished, err := state.ReplayFromStore(r.batch.tx, record.Session, record.Seq, maxBytes)
	j.replayedBytes += max(0, state.LogBytes-before)
	if err == nil && !finished {
		return nil, errReplayIncomplete
	}
	j.historical = historicalReplay{}
	return state, err
}

// LoadValid returns a session's state, with an error if the session is damaged.
func (r *Request) LoadValid(session string) (*core.State, error) {
	state, err := r.Load(session)
	if err != nil {
		return nil, err
	}
	return state, state.Err()
}
