package goalsidecar

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runShutdownTimeout limits Close's wait for the runs, because a turn may ignore its context or be the caller of Close.
const runShutdownTimeout = 30 * time.Second

// deliveryShutdownTimeout is shorter, because a verifier that is still running has already been cancelled.
const deliveryShutdownTimeout = 5 * time.Second

// runRegistry tracks the runs of one client, and routes messages to them by session.
type runRegistry struct {
	mu        sync.Mutex
	bySession map[string]*run
	// deliveries has a channel for each running verifier and each batch of late charges, which is closed when it has ended.
	deliveries sync.Map
	closing    bool
}

func (rs *runRegistry) registerRun(r *run) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	switch {
	case rs.closing:
		return errClientClosed
	case rs.bySession[r.session.id] != nil:
		return &GoalError{Code: core.AlreadyRunning, Message: fmt.Sprintf("a run is already in progress on session %q", r.session.id)}
	case rs.bySession == nil:
		rs.bySession = map[string]*run{}
	}
	rs.bySession[r.session.id] = r
	return nil
}

func (rs *runRegistry) unregisterRun(r *run) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.bySession, r.session.id)
	close(r.done)
}

func (rs *runRegistry) findRun(session string) *run {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.bySession[session]
}

// trackDelivery makes cancelAll wait for a verifier or a late charge, which can outlive its run and still store usage.
func (rs *runRegistry) trackDelivery() (markDelivered func()) {
	delivered := make(chan struct{})
	rs.deliveries.Store(delivered, nil)
	return func() {
		rs.deliveries.Delete(delivered)
		close(delivered)
	}
}

// cancelAll cancels every run, and waits for them, their verifiers and their late charges to end.
func (rs *runRegistry) cancelAll() {
	rs.mu.Lock()
	rs.closing = true
	all := slices.Collect(maps.Values(rs.bySession))
	rs.mu.Unlock()
	for _, r := range all {
		r.cancel()
	}
	timeout := time.After(runShutdownTimeout)
	for _, r := range all {
		select {
		case <-r.done:
		case <-timeout:
			return
		}
	}
	deliveryTimer := time.After(deliveryShutdownTimeout)
	for delivered := range rs.deliveries.Range {
		select {
		case <-delivered.(chan struct{}):
		case <-deliveryTimer:
			return
		}
	}
}

// handleRequest starts the callback for request, and reports whether one exists. It runs on the read loop.
func (rs *runRegistry) handleRequest(l *link, request *jsonrpc2.Request) bool {
	// TurnRequest is a superset of the params of the other callbacks.
	var params schema.TurnRequest
	if request.Params == nil || json.Unmarshal(*request.Params, &params, core.LenientJSON) != nil {
		return false
	}
	r := rs.findRun(params.Session)
	return r != nil && r.startCallback(l, request, &params)
}

func (rs *runRegistry) handleNotification(method string, params jsontext.Value) {
	var stop schema.Stop
	var ended schema.RunEnded
	switch {
	case method == schema.StopMethod && json.Unmarshal(params, &stop) == nil:
		if r := rs.findRun(stop.Session); r != nil {
			r.stopCallback(stop.Ticket, stop.Reason)
		}
	case method == schema.EndedMethod && json.Unmarshal(params, &ended) == nil:
		if r := rs.findRun(ended.Session); r != nil {
			r.dispatchResult(&ended.RunResult)
		}
	}
}
