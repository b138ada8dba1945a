package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Access is the level of store access that a call requires.
type Access int

// The access levels. Each includes those before it.
const (
	NoStore Access = iota
	Reads
	Writes
)

// Call is one call and, once it completes, its result.
type Call struct {
	// Run executes the call. It is retried if its transaction fails, so it must have no side effects except through the Request.
	// It is nil if Result or Err is already set, and the call is queued only to keep responses in order.
	Run    func(*Request) (any, error)
	Access Access
	// StartsWatch must be set if Run may start a watch.
	StartsWatch bool
	// Isolated runs the call on a separate store connection, if the engine can open one. The call then has no activations.
	Isolated bool
	Result   any
	Err      error
	// Tag is opaque to the engine. The transport uses it to find its own record of the call.
	Tag any
	// Value is opaque to the engine. Run reads it with Request.GetValue.
	Value any
}

// Peer receives one connection's responses and notifications, in order. Its methods
// run while the engine is locked, so they must not block or call the engine.
type Peer interface {
	QueueResponse(call *Call)
	// Notify queues a notification. size is the bytes to count in the peer's backlog until it is sent.
	Notify(method string, params any, size int)
	// ScheduleFlush schedules a flush of the queued messages. It is not called when Do is about to return, since Do's caller flushes next.
	ScheduleFlush()
	// Drop closes the connection, because its watches would otherwise miss events.
	Drop(reason error)
}

type discardPeer struct{}

func (discardPeer) QueueResponse(*Call)     {}
func (discardPeer) Notify(string, any, int) {}
func (discardPeer) ScheduleFlush()          {}
func (discardPeer) Drop(error)              {}

// Conn is one connection to the engine, and owns that connection's activations.
// Only one goroutine at a time may use it.
type Conn struct {
	engine *Engine
	peer   Peer
	// jobDone signals Do that another goroutine has run its job.
	jobDone chan struct{}
	*activations
	// parent is the connection that this is a sibling of, or nil.
	parent   *Conn
	watching map[string]struct{}
	// returning is set while a transaction delivers the response after which Do returns.
	returning bool
	// responseLimit is the response text size above which Do returns early. responseBytes is the size that the last Do built.
	responseLimit, responseBytes int
}

// activations are shared by a connection and its siblings.
type activations struct {
	// driveSeqs maps each session that they drive to the seq of the event that made them
	// the driver. It is separate from the cache so that eviction does not affect it.
	driveSeqs map[string]int64
	// generation is the log generation that driveSeqs refers to.
	generation int64
	// id is random, and generated on first use.
	id string
}

// Connect opens a connection. If peer is nil, its messages are discarded.
func (e *Engine) Connect(peer Peer) *Conn {
	if peer == nil {
		peer = discardPeer{}
	}
	connActivations := &activations{driveSeqs: map[string]int64{}}
	return &Conn{engine: e, peer: peer, jobDone: make(chan struct{}, 1), activations: connActivations, watching: map[string]struct{}{}, responseLimit: MaxResponseBytes}
}

// Sibling opens a connection that shares c's activations. Any goroutine may call it.
func (c *Conn) Sibling(peer Peer) *Conn {
	sibling := c.engine.Connect(peer)
	sibling.activations, sibling.parent = c.activations, c
	return sibling
}

// MaxResponseBytes is the response text size above which Conn.Do returns early.
const MaxResponseBytes = 8 << 20

// SetResponseLimit overrides MaxResponseBytes for this connection.
func (c *Conn) SetResponseLimit(bytes int) { c.responseLimit = bytes }

// ResponseBytes returns the size of the pages, prompts and texts that the last Do built.
func (c *Conn) ResponseBytes() int { return c.responseBytes }

// Do executes calls in order, and at least one. It returns early once the responses exceed the
// size limit. It returns the remaining calls, to be resubmitted after the responses are sent.
func (c *Conn) Do(calls []*Call) []*Call {
	j := &job{conn: c, calls: calls}
	for attempt := 0; ; attempt++ {
		c.engine.submitJob(j)
		// Slow work and backoff happen here, outside the lock, where they block no other connection.
		switch {
		case j.isDone():
			c.responseBytes = j.deliveredBytes
			return j.pendingCalls()
		case errors.Is(j.stoppedBy, errRunInBackground):
			c.engine.runInBackground(j.pendingCalls()[0])
		case errors.Is(j.stoppedBy, errRunIsolated):
			c.engine.runIsolated(j.pendingCalls()[0])
		case j.stoppedBy == nil:
			store.SleepBackoff(attempt)
		}
	}
}

// Close removes the connection's watches. The goals that it drives become disarmed.
func (c *Conn) Close() {
	c.engine.withLock(func() {
		c.engine.watchers.removeAll(c)
		c.engine.updateStoreWatch()
	})
}

func (c *Conn) isArmed(session string, state *core.State) bool {
	goal := state.Goal()
	return goal != nil && goal.Phase == core.Active && c.isDriver(session, state)
}

func (c *Conn) isDriver(session string, state *core.State) bool {
	return state.Goal() != nil && c.generation == c.engine.generation && c.driveSeqs[session] == state.DriveSeq
}

func (c *Conn) getCurrent(session string, state *core.State) schema.Current {
	return schema.Current{Goal: schema.View(state.Goal(), c.isArmed(session, state)), Seq: state.Seq}
}

// job holds the calls of one Conn.Do.
type job struct {
	conn  *Conn
	calls []*Call
	// completedCount counts the calls whose responses were delivered. stagedCount adds those that complete if the transaction commits.
	completedCount, stagedCount int
	// lockDeadline is when waiting for a lock times out. It is set when the wait begins.
	lockDeadline time.Time
	// responseBytes is the size of the pages, prompts and texts built for the job so far, and deliveredBytes the part that has been delivered.
	responseBytes, deliveredBytes int
	// replayedBytes is how much of the log the job has replayed in this transaction.
	replayedBytes int64
	// replaying holds the cache entries that the job has replayed into. unchunked is set once one of them was evicted mid-replay.
	replaying map[string]*cacheEntry
	unchunked bool
	// historical is the incomplete replay of LoadAtRecord.
	historical historicalReplay
	// stoppedBy is errReplayIncomplete, errRunInBackground or errRunIsolated if the next call could not complete in this transaction.
	stoppedBy error
}

func (j *job) startsWatch() bool {
	return slices.ContainsFunc(j.pendingCalls(), func(call *Call) bool { return call.StartsWatch })
}

func (j *job) isWaitingForReplay() bool { return errors.Is(j.stoppedBy, errReplayIncomplete) }

func (j *job) pendingCalls() []*Call { return j.calls[j.completedCount:] }

func (j *job) isDone() bool {
	return len(j.pendingCalls()) == 0 || j.responseBytes > j.conn.responseLimit
}

// canWaitForLock reports whether less than timeout has passed since j began to wait for a lock.
func (j *job) canWaitForLock(timeout time.Duration) bool {
	now := time.Now()
	if j.lockDeadline.IsZero() {
		j.lockDeadline = now.Add(timeout)
	}
	return now.Before(j.lockDeadline)
}
