package rpc

import (
	"context"
	"errors"
	"sync"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runManager tracks the goals.run loops of one connection.
type runManager struct {
	service *methods.Conn
	out     *outbox
	active  sync.WaitGroup

	mu sync.Mutex
	// host is nil until the first run, so that a connection without runs has no overhead.
	host    *hostWorker
	cancels map[string]context.CancelCauseFunc
	stopped bool
}

// startRun runs a loop concurrently with the connection's other calls, and responds to r when it ends.
func (m *runManager) startRun(r *request, params *schema.RunParams) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case r.inBatch:
		return newInvalidRequestError("goals.run cannot be in a batch, because it would delay the other responses")
	case m.stopped:
		return errShuttingDown
	case m.cancels[params.Session] != nil:
		return core.Errorf(core.AlreadyRunning, "a run is already going on this session, and a second would double its turns")
	case m.host == nil:
		m.host, m.cancels = newHostWorker(m.out), map[string]context.CancelCauseFunc{}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	m.cancels[params.Session] = cancel
	host := m.host
	options := driver.Options{RunParams: *params, BackgroundTasks: &m.active, OnEnded: func(result *schema.RunResult) {
		host.notifyHost(schema.EndedMethod, &schema.RunEnded{Session: params.Session, RunResult: *result})
	}}
	m.active.Go(func() {
		defer cancel(nil)
		r.Result, r.Err = driver.Run(ctx, m.service, host, options)
		// The session is released before the response is sent, so the host can start another run immediately.
		m.mu.Lock()
		delete(m.cancels, params.Session)
		m.mu.Unlock()
		// On shutdown the host must see a lost connection, not a response, so that it reports its turn's spend after reconnecting.
		if !errors.Is(context.Cause(ctx), driver.ErrWorkerDisconnected) {
			m.out.QueueResponse(&r.Call)
			m.out.flush()
		}
	})
	return nil
}

func (m *runManager) cancelRun(session string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if cancel := m.cancels[session]; cancel != nil {
		cancel(nil)
	}
}

// servicePeer implements methods.Peer for a connection.
type servicePeer struct {
	*outbox
	runs *runManager
}

// QueueResponse queues any pending goal/stop before the response. A turn whose charge exhausted the budget is then stopped before its next model call.
func (p servicePeer) QueueResponse(call *methods.Call) {
	if host := p.runs.getHost(); host != nil {
		host.queueStops()
	}
	p.outbox.QueueResponse(call)
}

func (m *runManager) getHost() *hostWorker {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host
}

// deliverReply forwards the host's reply to a callback. A reply that matches no pending callback is discarded.
func (m *runManager) deliverReply(id, message []byte, parseErr error) {
	if host := m.getHost(); host != nil {
		host.conn.Deliver(string(unquoteString(id)), message, parseErr)
	}
}

// stopAll cancels the loops because their host has disconnected, and waits until they have stored their rounds.
func (m *runManager) stopAll() {
	m.mu.Lock()
	if m.host != nil && !m.stopped {
		for _, cancel := range m.cancels {
			cancel(driver.ErrWorkerDisconnected)
		}
		m.host.conn.EndResponses()
	}
	m.stopped = true
	m.mu.Unlock()
	m.active.Wait()
}
