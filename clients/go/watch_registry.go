package goalsidecar

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// scope is the set of sessions that a watch subscribes to.
type scope struct {
	kind    scopeKind
	session string
}

type scopeKind int

const (
	oneSession scopeKind = iota
	everySession
	// passive receives all notifications without subscribing in the sidecar. It is the scope of OnChange.
	passive
)

var (
	allSessions  = scope{kind: everySession}
	passiveScope = scope{kind: passive}
)

// encodeWatchParams returns the params of goals.watch or goals.unwatch for this scope.
func (s scope) encodeWatchParams() (jsontext.Value, error) {
	if s == allSessions {
		return encodeParams(schema.WatchParams{})
	}
	return encodeParams(schema.WatchParams{Session: &s.session})
}

// watchRegistry tracks the open watches of one client across reconnects.
// goals.watch and goals.unwatch are queued under its mutex, so the sidecar receives them in the order of the state changes.
type watchRegistry struct {
	onPanic func(any)

	mu      sync.Mutex
	link    *link
	byScope map[scope]map[*Watch]bool
	// sessionsWithGoal contains the sessions that had a goal when last delivered to allSessions, so that a missed clear can be reported.
	sessionsWithGoal map[string]bool
	// terminalErr, once set, ends every new watch immediately.
	terminalErr error
}

func newWatchRegistry(onPanic func(any)) *watchRegistry {
	if onPanic == nil {
		onPanic = func(value any) {
			slog.Error("goal-sidecar: a listener or callback panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}
	return &watchRegistry{onPanic: onPanic, byScope: map[scope]map[*Watch]bool{}, sessionsWithGoal: map[string]bool{}}
}

// openWatch opens a watch, and waits for the sidecar to confirm it.
func (c *connection) openWatch(ctx context.Context, s scope) (*Watch, error) {
	params, err := s.encodeWatchParams()
	if err != nil {
		return nil, err
	}
	l, err := c.ensureConnected(ctx)
	if err != nil {
		return nil, err
	}
	ws := c.watches
	ws.mu.Lock()
	w := ws.addWatch(s)
	waitForResponse := l.sendRequest(MethodWatch.name, params, newResultHandler(func(current *schema.Current) {
		l.gotResponse.Store(true)
		w.markStarted(Change{Goal: current.Goal, Seq: current.Seq})
	}))
	ws.mu.Unlock()

	if _, err := decodeResult[schema.Current](waitForResponse(ctx)); err != nil {
		ws.endWatch(w, err)
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { ws.endWatch(w, ctx.Err()) })
	context.AfterFunc(w.ctx, func() { stop() })
	return w, nil
}

// newResultHandler adapts handleResult for link.sendRequest. Errors are left to the caller that waits for the response.
func newResultHandler[R any](handleResult func(*R)) func(jsontext.Value) {
	return func(text jsontext.Value) {
		if result, err := decodeResult[R](text, nil); err == nil {
			handleResult(result)
		}
	}
}

func (ws *watchRegistry) addPassiveWatch() *Watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.addWatch(passiveScope)
	w.markStarted(Change{})
	return w
}

// addWatch creates and registers a watch. The caller holds ws.mu.
func (ws *watchRegistry) addWatch(s scope) *Watch {
	w := &Watch{scope: s, watches: ws, wakeup: make(chan struct{}, 1)}
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	if ws.terminalErr != nil {
		w.cancel(ws.terminalErr)
		return w
	}
	if ws.byScope[s] == nil {
		ws.byScope[s] = map[*Watch]bool{}
	}
	ws.byScope[s][w] = true
	return w
}

// hasSubscriptions reports whether any watch needs a link.
func (ws *watchRegistry) hasSubscriptions() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.hasSubscriptionsLocked()
}

func (ws *watchRegistry) hasSubscriptionsLocked() bool {
	if ws.byScope[passiveScope] != nil {
		return len(ws.byScope) > 1
	}
	return len(ws.byScope) > 0
}

func (ws *watchRegistry) endWatch(w *Watch, cause error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.endWatchLocked(w, cause)
}

// endWatchLocked ends a watch, and unsubscribes if it was the last of its scope. The caller holds ws.mu.
func (ws *watchRegistry) endWatchLocked(w *Watch, cause error) {
	w.cancel(cause)
	group := ws.byScope[w.scope]
	if !group[w] {
		return
	}
	delete(group, w)
	if len(group) > 0 {
		return
	}
	delete(ws.byScope, w.scope)
	if w.scope == allSessions {
		clear(ws.sessionsWithGoal)
	}
	switch {
	case w.scope == passiveScope || ws.link == nil:
	case !ws.hasSubscriptionsLocked():
		ws.sendUnwatch(allSessions)
	case w.scope != allSessions:
		// Unwatching all sessions would also end the other subscriptions, so it is deferred until none remains.
		ws.sendUnwatch(w.scope)
	}
}

// sendUnwatch ignores errors: on failure, the sidecar only keeps sending changes that no watch consumes.
func (ws *watchRegistry) sendUnwatch(s scope) {
	params, _ := s.encodeWatchParams()
	waitForResponse := ws.link.sendRequest(MethodUnwatch.name, params, nil)
	go func() { _, _ = waitForResponse(context.Background()) }()
}

func (ws *watchRegistry) endAll(cause error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.terminalErr = cause
	for _, group := range ws.byScope {
		for w := range group {
			w.cancel(cause)
		}
	}
	clear(ws.byScope)
}

func (ws *watchRegistry) handleNotification(method string, params jsontext.Value) {
	if method != schema.ChangedMethod && method != schema.StatusMethod {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	var notification schema.GoalChanged
	if len(ws.byScope) == 0 || json.Unmarshal(params, &notification) != nil {
		return
	}
	change := Change{Session: notification.Session, Seq: notification.Seq, Goal: notification.Goal, Operation: notification.Operation, Ref: notification.Ref}
	for _, s := range []scope{passiveScope, {session: change.Session}, allSessions} {
		ws.deliverChange(s, change)
	}
}

// deliverChange enqueues a change on the watches of s. The caller holds ws.mu.
func (ws *watchRegistry) deliverChange(s scope, change Change) {
	if s == allSessions && ws.byScope[s] != nil {
		delete(ws.sessionsWithGoal, change.Session)
		if change.Goal != nil {
			ws.sessionsWithGoal[change.Session] = true
		}
	}
	for w := range ws.byScope[s] {
		if !w.enqueueChange(change) {
			ws.endWatchLocked(w, ErrFellBehind)
		}
	}
}
