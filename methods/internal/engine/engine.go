// Package engine executes calls against a store. It is independent of any particular method.
//
// Calls take effect in the order that each connection made them. All queued calls run in
// one transaction (group commit), and no response or notification is sent until it has
// committed. Every transaction first catches up with the writes of other processes.
package engine

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// Options configure an Engine. The zero value gives the defaults.
type Options struct {
	// Now is the clock for event timestamps.
	Now func() time.Time
	// CacheBytes bounds the replayed sessions kept in memory.
	CacheBytes int
	// LockTimeout is how long a call waits for another process's lock before it fails with StoreBusy.
	LockTimeout time.Duration
	// OpenBackgroundStore, if set, opens a second connection to the store, for a long call that would block all others.
	OpenBackgroundStore func() (core.Store, error)
}

const (
	defaultCacheBytes = 20 << 20
)

// Engine serves one store to any number of connections.
type Engine struct {
	options Options
	store   core.Store

	// backgroundMu allows one background call at a time, which bounds their memory and store connections.
	backgroundMu sync.Mutex
	isolated     isolatedEngine

	queueMu sync.Mutex
	queue   []*job
	// lock guards the store and the fields below. It is a channel, so that a caller
	// can stop waiting for it once the holder has executed the caller's job.
	lock chan struct{}

	// head is the log position that the cache and the watchers have caught up to.
	head core.Head
	// generation is incremented when the log is replaced, and batchCount for each transaction.
	generation, batchCount int64
	cache                  cache
	watchers               watcherRegistry
	// faults maps each session known to be damaged to the position of its latest event.
	faults map[string]int64
	// cancelStoreWatch stops the store's watch. It is nil while there are no watchers.
	cancelStoreWatch context.CancelFunc
	// pollScheduled is set while a timer is pending to continue replaying the lagging sessions.
	pollScheduled bool
	closed        bool
}

// New returns an engine that owns backend.
func New(backend core.Store, options Options) *Engine {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.CacheBytes = cmp.Or(options.CacheBytes, defaultCacheBytes)
	options.LockTimeout = cmp.Or(options.LockTimeout, store.DefaultLockTimeout)
	return &Engine{
		options: options, store: backend, lock: make(chan struct{}, 1),
		cache: newCache(options.CacheBytes), watchers: watcherRegistry{}, faults: map[string]int64{},
	}
}

// Close closes the store once the running transaction has ended. Later calls fail.
func (e *Engine) Close() (err error) {
	e.isolated.close()
	e.withLock(func() {
		if !e.closed {
			e.closed = true
			e.updateStoreWatch()
			err = e.store.Close()
		}
	})
	return err
}

func (e *Engine) withLock(action func()) {
	e.lock <- struct{}{}
	defer func() { <-e.lock }()
	action()
}

// submitJob runs j once. This implements group commit: the goroutine that acquires the lock runs every
// queued job, so a single call needs no goroutine switch, and concurrent calls share a commit.
func (e *Engine) submitJob(j *job) {
	e.queueMu.Lock()
	e.queue = append(e.queue, j)
	e.queueMu.Unlock()

	select {
	case <-j.conn.jobDone:
		return
	case e.lock <- struct{}{}:
	}
	defer func() { <-e.lock }()
	// The previous holder may have run j just before it released the lock.
	select {
	case <-j.conn.jobDone:
		return
	default:
	}

	e.queueMu.Lock()
	jobs := e.queue
	e.queue = nil
	e.queueMu.Unlock()
	e.runJobs(jobs)
	for _, other := range jobs {
		if other != j {
			other.conn.jobDone <- struct{}{}
		}
	}
}
