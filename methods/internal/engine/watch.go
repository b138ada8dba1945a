package engine

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// AllSessions is the wildcard for a watch on all sessions. It is not a valid session name.
const AllSessions = ""

// watcherRegistry maps each session to the connections that watch it.
type watcherRegistry map[string]map[*Conn]struct{}

func (w watcherRegistry) setWatch(conn *Conn, session string, watching bool) {
	if watching {
		if w[session] == nil {
			w[session] = map[*Conn]struct{}{}
		}
		w[session][conn] = struct{}{}
		conn.watching[session] = struct{}{}
		return
	}
	delete(conn.watching, session)
	delete(w[session], conn)
	if len(w[session]) == 0 {
		delete(w, session)
	}
}

func (w watcherRegistry) removeAll(conn *Conn) {
	for session := range conn.watching {
		w.setWatch(conn, session, false)
	}
}

func (w watcherRegistry) hasWatch(conn *Conn, session string) bool {
	_, watching := w[session][conn]
	return watching
}

func (w watcherRegistry) isWatching(conn *Conn, session string) bool {
	return w.hasWatch(conn, session) || w.hasWatch(conn, AllSessions)
}

func (w watcherRegistry) hasWatchers(session string) bool {
	return w[session] != nil || w[AllSessions] != nil
}

// SetWatch adds or removes the caller's watch on a session.
func (r *Request) SetWatch(session string, watching bool) {
	registry, conn := r.batch.engine.watchers, r.job.conn
	before := registry.hasWatch(conn, session)
	r.batch.undoLog = append(r.batch.undoLog, func() { registry.setWatch(conn, session, before) })
	registry.setWatch(conn, session, watching)
}

// RemoveWatches removes every watch of the caller.
func (r *Request) RemoveWatches() {
	for session := range r.job.conn.watching {
		r.SetWatch(session, false)
	}
}

// listWatchers yields each watcher of a session once.
func (w watcherRegistry) listWatchers(session string) iter.Seq[*Conn] {
	return func(yield func(*Conn) bool) {
		for conn := range w[AllSessions] {
			if !yield(conn) {
				return
			}
		}
		for conn := range w[session] {
			if !w.hasWatch(conn, AllSessions) && !yield(conn) {
				return
			}
		}
	}
}

// sessionChange is a change that watchers are notified of.
type sessionChange struct {
	session string
	state   *core.State
	// event is nil if no single event caused the change.
	event *core.Event
	actor core.Actor
	// origin is nil for another process's event.
	origin *activations
}

func (change *sessionChange) buildNotification(conn *Conn) message {
	status := schema.GoalStatus{Session: change.session, Current: conn.getCurrent(change.session, change.state)}
	size := len(change.session) + schema.ViewSize(change.state.Goal())
	if change.event != nil && change.event.Type == core.ChangeEvent {
		cause := schema.Cause{Actor: change.actor, Drives: core.ShouldDrive(change.event.Meta.Drive), Own: change.origin == conn.activations}
		changed := &schema.GoalChanged{GoalStatus: status, Operation: change.event.Change.Operation, Ref: change.event.Change.Goal.Ref(), Cause: cause}
		return message{recipient: conn, method: schema.ChangedMethod, params: changed, size: size}
	}
	if change.event != nil {
		size = len(change.session) + schema.ViewSize(nil) // The view shares its text with the previous view.
	}
	return message{recipient: conn, method: schema.StatusMethod, params: new(status), size: size}
}

// notifyWatchers stages a notification for each watcher. All but the driver and the caller share one view.
func (b *batch) notifyWatchers(n *sessionChange) {
	var shared message
	for conn := range b.engine.watchers.listWatchers(n.session) {
		if conn.activations == n.origin || conn.isArmed(n.session, n.state) {
			b.messages = append(b.messages, n.buildNotification(conn))
			continue
		}
		if shared.params == nil {
			shared = n.buildNotification(conn)
		}
		shared.recipient = conn
		b.messages = append(b.messages, shared)
	}
}

// updateStoreWatch watches for other processes' commits only while there are watchers, so an idle engine uses no CPU.
func (e *Engine) updateStoreWatch() {
	shouldWatch := len(e.watchers) > 0 && !e.closed
	if shouldWatch && e.cancelStoreWatch == nil {
		var ctx context.Context
		ctx, e.cancelStoreWatch = context.WithCancel(context.Background())
		go e.store.Watch(ctx, func() { e.withLock(e.pollStore) })
	} else if !shouldWatch && e.cancelStoreWatch != nil {
		e.cancelStoreWatch()
		e.cancelStoreWatch = nil
	}
}

// pollStore catches up with the log. After a transient error the next poll resumes from the same position, so no event is skipped.
func (e *Engine) pollStore() {
	if err := e.transactWithRetry(nil, Reads, nil); core.CodeOf(err) == core.StoreTooNew {
		e.dropWatchers(err)
	}
}

// pollIfLagging schedules a poll, so that replays for watchers progress without calls. If lastErr is set, it backs off first.
func (e *Engine) pollIfLagging(lastErr error) {
	if len(e.cache.lagging) == 0 || e.pollScheduled {
		return
	}
	var backoff time.Duration
	if lastErr != nil {
		backoff = 100 * time.Millisecond
	}
	e.pollScheduled = true
	time.AfterFunc(backoff, func() {
		e.withLock(func() {
			e.pollScheduled = false
			e.pollStore()
		})
	})
}

var errLogReplaced = errors.New("the database was replaced, so changes may have been missed")

func (e *Engine) dropWatchers(reason error) {
	for _, conns := range e.watchers {
		for conn := range conns {
			e.watchers.removeAll(conn)
			conn.peer.Drop(reason)
		}
	}
	e.updateStoreWatch()
}
