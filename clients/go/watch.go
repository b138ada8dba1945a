package goalsidecar

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
)

const maxUnread = 100_000

// ErrFellBehind ends a watch when 100,000 of its changes are unread.
var ErrFellBehind = fmt.Errorf("the watch buffer overflowed: %d changes are unread", maxUnread)

var errWatchClosed = fmt.Errorf("the watch is %w", ErrClosed)

// Change is a session's state after an update. Watches share its Goal, so do not modify it.
type Change struct {
	Session string
	Seq     int64
	// Goal is nil if the session has none.
	Goal *GoalView
	// Operation and Ref are set for one of the seven operations. They are empty for a status: a round,
	// a report, a change of activation, or the current state after a reconnect.
	Operation Operation
	Ref       Ref
}

// Watch is a queue of the changes to one session or to all. Read it with one of Next, Changes and Listen.
//
// When the connection is lost, a watch on an armed goal immediately receives a status with the goal disarmed. The client
// reconnects automatically, and the watch then receives the current state in place of any missed changes.
type Watch struct {
	scope   scope
	watches *watchRegistry
	wakeup  chan struct{}
	// ctx is cancelled when the watch ends, with the reason as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu sync.Mutex
	// started is false until the sidecar has confirmed the watch. Earlier notifications are ignored.
	started bool
	latest  Change
	unread  []Change
}

// Latest returns the newest goal and seq of a watch on one session, whether or not that change has been read.
func (w *Watch) Latest() (*GoalView, int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest.Goal, w.latest.Seq
}

// Next waits for the next change. Once the watch has ended and all its changes are read, it returns Err.
func (w *Watch) Next(ctx context.Context) (Change, error) {
	for {
		// Err is read before the queue, so that a change that arrives just before the watch ends is not missed.
		ended := w.Err()
		if change, ok := w.dequeueChange(); ok {
			return change, nil
		}
		if ended != nil {
			return Change{}, ended
		}
		select {
		case <-w.wakeup:
		case <-w.ctx.Done():
		case <-ctx.Done():
			return Change{}, ctx.Err()
		}
	}
}

// Changes yields each change until the watch ends, and closes the watch if the loop ends first.
// Unless the watch or its client was closed, the last item yielded is the error that ended the watch.
func (w *Watch) Changes() iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		defer w.Close()
		for {
			change, err := w.Next(context.Background())
			if errors.Is(err, ErrClosed) {
				return
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}

// Listen calls listener with each change, in order, in a new goroutine, and returns immediately.
// The listener may call the client. A panic in it is recovered and passed to Options.OnListenerPanic.
// Changes that arrived before the watch ended are still delivered.
func (w *Watch) Listen(listener func(Change)) {
	callListener := func(change Change) {
		defer func() {
			if value := recover(); value != nil {
				w.watches.onPanic(value)
			}
		}()
		listener(change)
	}
	go func() {
		for change, err := range w.Changes() {
			if err == nil {
				callListener(change)
			}
		}
	}()
}

// Done is closed when the watch has ended.
func (w *Watch) Done() <-chan struct{} { return w.ctx.Done() }

// Err returns why the watch ended, or nil while it is open. It matches [ErrClosed] if the watch or its client was closed.
func (w *Watch) Err() error { return context.Cause(w.ctx) }

// Close ends the watch. The changes that have arrived can still be read.
func (w *Watch) Close() { w.watches.endWatch(w, errWatchClosed) }

func (w *Watch) markStarted(current Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started, w.latest = true, current
}

// enqueueChange enqueues a change. It returns false if the queue is full.
func (w *Watch) enqueueChange(change Change) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.started {
		return true
	}
	if len(w.unread) == maxUnread {
		return false
	}
	if w.scope.kind == oneSession {
		w.latest = change
	}
	w.unread = append(w.unread, change)
	signalWakeup(w.wakeup)
	return true
}

func (w *Watch) dequeueChange() (Change, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unread) == 0 {
		return Change{}, false
	}
	change := w.unread[0]
	w.unread[0] = Change{}
	w.unread = w.unread[1:]
	if len(w.unread) > 0 {
		signalWakeup(w.wakeup) // Another goroutine may be waiting in Next.
	}
	return change, true
}
