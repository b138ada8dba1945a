package engine

import (
	"errors"
	"maps"
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// errRunInBackground interrupts a call that would block the engine for too long.
var errRunInBackground = errors.New("the call must run on a separate store connection")

// MoveToBackground returns an error that the handler must return, or nil if the engine cannot run calls in the background.
// The call is then retried on a second store connection, as if another process had made it, so it has no activations.
func (r *Request) MoveToBackground() error {
	if r.batch.engine.options.OpenBackgroundStore == nil {
		return nil
	}
	return errRunInBackground
}

// MoveToBackgroundIfLarge calls MoveToBackground if state's log exceeds replayChunkBytes. It is for calls whose cost grows with the log.
func (r *Request) MoveToBackgroundIfLarge(state *core.State) error {
	if state.LogBytes <= replayChunkBytes {
		return nil
	}
	return r.MoveToBackground()
}

// runInBackground executes call on a separate engine, and rewrites call so that it only delivers the result.
func (e *Engine) runInBackground(call *Call) {
	e.backgroundMu.Lock()
	defer e.backgroundMu.Unlock()
	backgroundCall := &Call{Run: call.Run, Access: call.Access}
	store, err := e.options.OpenBackgroundStore()
	if err == nil {
		options := e.options
		options.OpenBackgroundStore = nil
		backgroundEngine := New(store, options)
		backgroundEngine.Connect(nil).Do([]*Call{backgroundCall})
		_ = backgroundEngine.Close() // The result is already durable.
	} else {
		backgroundCall.Err = err
	}
	// The call still takes a transaction, so that watchers are notified of the change before the caller gets its response.
	call.Access = Reads
	var awaited []*watcherLag
	call.Run = func(*Request) (any, error) {
		lagging := slices.Collect(maps.Values(e.cache.lagging))
		if awaited == nil {
			awaited = lagging
		}
		// Replays that started later are not awaited, since a stream of them could starve the call.
		if slices.ContainsFunc(lagging, func(l *watcherLag) bool { return slices.Contains(awaited, l) }) {
			return nil, errReplayIncomplete
		}
		return backgroundCall.Result, nil
	}
	if backgroundCall.Err != nil {
		call.Run, call.Access, call.Result, call.Err = nil, NoStore, nil, backgroundCall.Err
	}
}
