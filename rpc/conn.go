// Package rpc serves the protocol over stdio, Unix sockets and WebSocket.
//
// An invalid message gets an error response and the connection stays open. Responses are sent in
// request order, except for goals.run, whose response is sent when its loop ends. All buffered calls
// are submitted to the service together before the next read, so pipelined calls share a group commit
// with no timer.
//
// Backpressure: a connection reads no more input until its responses are written, and a listening
// server keeps the large messages and responses of all its peers within one memory limit.
//
// Requests are parsed here because jsonrpc2.Conn cannot serve batches, null ids or invalid input.
package rpc

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goal-sidecar/goal-sidecar/methods"
)

const (
	// drainTimeout bounds a graceful shutdown. It exceeds the lock timeout of a call.
	drainTimeout = 7 * time.Second
	// dropTimeout is how long a dropped peer has to read the reason.
	dropTimeout = 2 * time.Second
)

var errShuttingDown = errors.New("the server is shutting down")

// ErrExitWithoutShutdown means that the peer sent exit without a preceding shutdown. Its calls still got responses.
// LSP requires exit status 1 in this case.
var ErrExitWithoutShutdown = errors.New("received exit without a preceding shutdown")

// connection serves one peer.
type connection struct {
	service   *methods.Conn
	transport transport
	socket    *socket
	out       *outbox
	runs      *runManager
	// exitedWithoutShutdown is set once the peer has sent exit without shutdown.
	exitedWithoutShutdown atomic.Bool

	// handleMu is held while buffered input is handled. It guards the fields below.
	handleMu sync.Mutex
	// stopped is set once no more input may be handled.
	stopped bool
	parser  envelopeParser
	// calls have been read and not yet executed.
	calls []*methods.Call
	// callBytes estimates the memory of calls. memory reserves that amount, plus the size of their responses.
	callBytes int
	memory    reservation
	// shutdownReceived is set once the peer has called shutdown.
	shutdownReceived bool
}

// Serve serves one peer until its input ends, its output closes or ctx is cancelled.
// It returns an error only if the server dropped the peer, or ErrExitWithoutShutdown.
// A read of in may still be blocked when it returns.
func Serve(ctx context.Context, service *methods.Service, in io.Reader, out io.Writer) error {
	return serveConnection(ctx, service, newStdioStream(in, out), nil)
}

// serveConnection serves one peer over t. s is the socket underlying t, or nil on stdio.
func serveConnection(ctx context.Context, service *methods.Service, t transport, s *socket) error {
	c := &connection{transport: t, socket: s, out: newOutbox(t, s), memory: s.newReservation()}
	c.runs = &runManager{out: c.out}
	c.service = service.Connect(servicePeer{c.out, c.runs})
	c.runs.service = c.service
	defer c.service.Close()
	if s != nil {
		c.service.SetResponseLimit(socketResponseBytes)
	}
	if heartbeat, ok := t.(pinger); ok {
		pingCtx, stop := context.WithCancel(ctx)
		defer stop()
		go heartbeat.keepAlive(pingCtx, c.out.Drop)
	}

	// A read cannot be interrupted, so the read loop has its own goroutine and this one handles shutdown.
	inputEnded := make(chan struct{})
	go func() {
		defer close(inputEnded)
		c.readLoop()
	}()
	select {
	case <-ctx.Done():
		c.stopWithTimeout(drainTimeout, func() {
			c.runs.stopAll()
			c.out.flush()
			t.sendClose(errShuttingDown)
		})
		return nil
	case <-inputEnded:
	case <-c.out.done:
	}
	reason := c.out.closeQueue()
	c.stopWithTimeout(dropTimeout, func() { c.out.flushAndClose(reason) })
	c.stopRuns(ctx)
	// On a socket, exit is a normal way to close one connection.
	if reason == nil && s == nil && c.exitedWithoutShutdown.Load() {
		return ErrExitWithoutShutdown
	}
	return reason
}

// stopRuns waits for the loops of a disconnected peer to store their rounds, which can take long during a store outage.
// Once ctx is cancelled, it waits at most drainTimeout.
func (c *connection) stopRuns(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.runs.stopAll()
	}()
	select {
	case <-done:
	case <-ctx.Done():
		c.stopWithTimeout(drainTimeout, c.runs.stopAll)
	}
}

func (c *connection) readLoop() {
	for {
		// A read may return a final message together with an error, so the message is handled before err is checked.
		err := c.transport.readInput()
		keepReading := c.handleBufferedMessages()
		if err != nil || !keepReading {
			return
		}
	}
}

// handleBufferedMessages handles every complete buffered message, and reports whether to continue reading.
func (c *connection) handleBufferedMessages() bool {
	c.handleMu.Lock()
	defer c.handleMu.Unlock()
	handledAny := false
	for !c.stopped && !c.socket.wasEvicted() {
		message, found := c.transport.nextFrame()
		if !found {
			break
		}
		c.queueMessage(message)
		handledAny = true
		if !c.canQueueMore() {
			c.executeQueuedCalls()
		}
	}
	c.executeQueuedCalls()
	c.parser.releaseBuffer()
	if handledAny && c.socket != nil {
		c.socket.account.responsive.Store(true)
	}
	return !c.stopped && !c.socket.wasEvicted()
}

// stopWithTimeout waits for the read loop to handle what it has read, and then calls finalize. timeout bounds both, since the peer may not be reading.
func (c *connection) stopWithTimeout(timeout time.Duration, finalize func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.handleMu.Lock()
		c.stopped = true
		c.handleMu.Unlock()
		finalize()
	}()
	select {
	case <-done:
	case <-time.After(timeout):
	}
}
