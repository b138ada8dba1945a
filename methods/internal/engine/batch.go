package engine

import (
	"errors"
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// batch is the work of one transaction. It modifies cached states in place, which is invisible
// to others while the engine is locked, and rolls those changes back if the commit fails.
type batch struct {
	engine *Engine
	tx     core.Tx
	number int64
	// messages are buffered until the commit.
	messages []message
	// loaded lists the sessions that calls have loaded. savepoints has an entry for each one that they modified.
	loaded     []*cacheEntry
	savepoints []*core.Savepoint
	// sessionsToEvict are evicted when the transaction ends.
	sessionsToEvict []string
	// undoLog reverts changes to activations and watches.
	undoLog []func()
	// logReplaced is set when a session's stored log differs from the one that was replayed.
	logReplaced bool
}

// message is a response if call is set, and otherwise a notification.
type message struct {
	recipient *Conn
	call      *Call
	method    string
	params    any
	size      int
}

// stageJobs runs the calls of jobs, and buffers their responses until the commit.
func (b *batch) stageJobs(jobs []*job, allowed Access, accessErrors *errorsByAccess) error {
	for _, j := range jobs {
		if err := b.stageJob(j, allowed, accessErrors); err != nil {
			return err
		}
	}
	return nil
}

// stageJob runs the calls whose access is at most allowed. Any other call gets the error of the
// transaction that had its access level. If that is StoreBusy, the call and all later ones wait for a retry.
func (b *batch) stageJob(j *job, allowed Access, accessErrors *errorsByAccess) error {
	j.stagedCount, j.responseBytes, j.replayedBytes, j.stoppedBy = j.completedCount, j.deliveredBytes, 0, nil
	request := &Request{batch: b, job: j}
	for _, call := range j.pendingCalls() {
		switch failure := accessErrors[call.Access]; {
		case call.Run == nil:
		case b.engine.needsIsolation(call):
			j.stoppedBy = errRunIsolated
			return nil
		case call.Access <= allowed:
			request.access, request.value = call.Access, call.Value
			previousBytes := j.responseBytes
			call.Result, call.Err = call.Run(request)
			if IsStoreError(call.Err) {
				return call.Err
			}
			if errors.Is(call.Err, errReplayIncomplete) || errors.Is(call.Err, errRunInBackground) {
				j.stoppedBy, j.responseBytes = call.Err, previousBytes
				return nil
			}
		case core.CodeOf(failure) == core.StoreBusy && j.canWaitForLock(b.engine.options.LockTimeout):
			return nil
		default:
			call.Result, call.Err = nil, failure
		}
		b.messages = append(b.messages, message{recipient: j.conn, call: call})
		j.stagedCount++
		if j.responseBytes > j.conn.responseLimit {
			break
		}
	}
	return nil
}

// publishResults delivers the responses and notifications of a committed transaction.
func (b *batch) publishResults(jobs []*job) {
	for _, j := range jobs {
		j.completedCount, j.deliveredBytes = j.stagedCount, j.responseBytes
		j.conn.returning = j.isDone()
	}
	b.deliverMessages()
	for _, j := range jobs {
		j.conn.returning = false
	}
	b.engine.updateStoreWatch()
}

func (b *batch) deliverMessages() {
	for _, m := range b.messages {
		switch {
		case m.call != nil:
			m.recipient.peer.QueueResponse(m.call)
		case m.recipient.returning:
			// The caller flushes these before its next read, so they cannot accumulate and do not count as backlog.
			m.recipient.peer.Notify(m.method, m.params, 0)
		default:
			m.recipient.peer.Notify(m.method, m.params, m.size)
		}
	}
	for _, m := range b.messages {
		if !m.recipient.returning {
			m.recipient.peer.ScheduleFlush()
		}
	}
	b.messages = b.messages[:0]
}

// trimCache runs only after the transaction has ended, so that a state which a call holds is always the cached one.
func (b *batch) trimCache() {
	for _, session := range b.sessionsToEvict {
		b.engine.cache.evictSession(session)
	}
	b.engine.cache.evictToLimit()
}

// rollBackMemory reverts the in-memory changes of a failed transaction.
func (b *batch) rollBackMemory() {
	for _, savepoint := range b.savepoints {
		savepoint.Restore()
	}
	// The cause may be another process's write, or an in-doubt commit that succeeded.
	for _, entry := range b.loaded {
		entry.stale = true
	}
	for _, revert := range slices.Backward(b.undoLog) {
		revert()
	}
	if b.logReplaced {
		b.engine.resetAfterLogReplaced()
	}
}
