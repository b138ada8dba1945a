package goalsidecar

import (
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/internal/rpcstream"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// Close sends SIGTERM to a child after terminateAfter, and closes any transport by force after killAfter.
	terminateAfter = 2 * time.Second
	killAfter      = 6 * time.Second
	// gracePeriod is the time allowed for final output during shutdown, such as a child's exit status or a verifier's usage.
	gracePeriod = time.Second
)

// link is a jsonrpc2.Conn over one transport, from connect to disconnect. When it ends, all its pending calls fail.
type link struct {
	transport transport
	stream    *objectStream
	conn      *jsonrpc2.Conn
	owner     linkOwner

	// ctx is cancelled once the transport is closed and the owner is notified. Its cause is a ConnectionError.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	closeOnce  sync.Once
	dropReason atomic.Pointer[string]
	// gotResponse records whether the sidecar responded to a caller, which distinguishes a single crash from a crash loop.
	gotResponse atomic.Bool
	// disconnected is set by the owner, under the owner's mutex, when it is notified that the link ended.
	disconnected bool

	// sendMu keeps the stream's pending calls in wire order, and guards the fields below.
	sendMu   sync.Mutex
	lastID   uint64
	closing  bool
	inFlight sync.WaitGroup
}

// linkOwner receives the notifications, the requests and the disconnect of a link.
type linkOwner interface {
	handleNotification(method string, params jsontext.Value)
	// handleRequest reports whether the owner will respond to request.
	handleRequest(l *link, request *jsonrpc2.Request) bool
	// handleDisconnect is called once, before any call of the link fails.
	handleDisconnect(l *link, cause *ConnectionError)
}

func newLink(t transport, owner linkOwner) *link {
	l := &link{transport: t, owner: owner}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	l.stream = &objectStream{transport: t, onNotification: l.handleNotification, onReadError: l.closeWithError, wakeup: make(chan struct{}, 1)}
	l.conn = rpcstream.NewConn(l.ctx, l.stream.readMessage, l.stream.queueMessage, l)
	go l.runWriteLoop()
	go func() {
		<-l.conn.DisconnectNotify()
		l.closeWithError(newDisconnectError(errors.New("goal-sidecar sent an invalid JSON-RPC message")))
	}()
	return l
}

func (l *link) runWriteLoop() {
	if err := l.stream.writeQueued(l.ctx.Done()); err != nil {
		// The read loop usually reports a more specific cause, such as the child's exit status.
		l.waitForClose(2 * gracePeriod)
		l.closeWithError(newDisconnectError(err))
	}
}

// Handle handles a request from the sidecar. It runs on the read loop, so it must not wait for a call.
func (l *link) Handle(ctx context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request) {
	if l.owner.handleRequest(l, request) {
		l.gotResponse.Store(true)
		return
	}
	notFound := &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "this client has no handler for " + request.Method}
	_ = conn.ReplyWithError(ctx, request.ID, notFound) // It fails only if the link has ended.
}

func (l *link) handleNotification(method string, params jsontext.Value) {
	var dropped schema.Dropped
	if method == schema.DroppedMethod && json.Unmarshal(params, &dropped) == nil {
		l.dropReason.Store(&dropped.Reason)
	}
	l.owner.handleNotification(method, params)
}

// responseWaiter waits for the response to a call. It must be called exactly once.
type responseWaiter func(ctx context.Context) (jsontext.Value, error)

// sendRequest queues a request and never blocks. If onReply is set, the read loop calls it as pendingCall describes.
func (l *link) sendRequest(method string, params jsontext.Value, onReply func(jsontext.Value)) responseWaiter {
	l.sendMu.Lock()
	defer l.sendMu.Unlock()
	if l.closing {
		return func(context.Context) (jsontext.Value, error) { return nil, errClientClosed }
	}
	var rawParams any // It stays nil for a call with no params.
	if params != nil {
		rawParams = stdjson.RawMessage(params)
	}
	l.lastID++
	l.inFlight.Add(1)
	l.stream.addPendingCall(pendingCall{id: l.lastID, outOfOrder: method == MethodRun.name, onReply: onReply})
	waiter, err := l.conn.DispatchCall(l.ctx, method, rawParams, jsonrpc2.PickID(jsonrpc2.ID{Num: l.lastID}))

	return func(ctx context.Context) (jsontext.Value, error) {
		defer l.inFlight.Done()
		if err != nil {
			return nil, l.convertCallError(err)
		}
		var result stdjson.RawMessage
		if err := waiter.Wait(ctx, &result); err != nil {
			return nil, l.convertCallError(err)
		}
		return jsontext.Value(result), nil
	}
}

func (l *link) convertCallError(err error) error {
	if responseErr, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		return convertResponseError(responseErr)
	}
	if errors.Is(err, jsonrpc2.ErrClosed) {
		return context.Cause(l.ctx)
	}
	return err
}

// closeWithError closes the link immediately. Only the first cause is recorded.
func (l *link) closeWithError(cause error) {
	l.closeOnce.Do(func() {
		connErr := asConnectionError(cause)
		if reason := l.dropReason.Load(); reason != nil {
			connErr = &ConnectionError{Err: fmt.Errorf("%w: %s", connErr.Err, *reason), Stderr: connErr.Stderr}
		}
		l.transport.close()
		if process, ok := l.transport.(*childProcess); ok {
			connErr = &ConnectionError{Err: connErr.Err, Stderr: process.stderr.String()}
		}
		l.owner.handleDisconnect(l, connErr)
		l.cancel(connErr)
	})
}

// closeGracefully waits for in-flight calls, and then for the sidecar to close its end.
func (l *link) closeGracefully() error {
	l.sendMu.Lock()
	l.closing = true
	l.sendMu.Unlock()
	go func() {
		l.inFlight.Wait()
		// A callback's reply, which can carry spend, may still be queued. The read loop reports a failed transport.
		_ = l.stream.flushQueue()
		l.transport.closeWrite()
	}()

	if l.waitForClose(terminateAfter) {
		return nil
	}
	if process, ok := l.transport.(*childProcess); ok {
		process.sendSIGTERM()
	}
	if l.waitForClose(killAfter - terminateAfter) {
		return nil
	}
	l.closeWithError(fmt.Errorf("goal-sidecar did not close within %v; the transport was closed by force", killAfter))
	return context.Cause(l.ctx)
}

func (l *link) waitForClose(timeout time.Duration) bool {
	select {
	case <-l.ctx.Done():
		return true
	case <-time.After(timeout):
		return false
	}
}
