// Package methods is the transport-independent goal service: the method table and its handlers.
//
// The service only holds state, and never schedules work. A connection's calls take
// effect in order, and no response or notification is sent before its write is durable.
package methods

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/pricing"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Options configure a Service. The zero value gives the defaults.
type Options struct {
	// DefaultMaxGoalRounds is the round limit of a goal that is created without maxGoalRounds.
	DefaultMaxGoalRounds core.Int
	engine.Options
}

// Service serves one store to any number of connections.
type Service struct {
	engine               *engine.Engine
	defaultMaxGoalRounds core.Int
	prices               pricing.Catalog
	// blockVerifiers holds the sessions whose driver judges blocked reports.
	blockVerifiers sessionCounts
}

// New returns a service that owns store.
func New(store core.Store, options Options) *Service {
	return &Service{engine: engine.New(store, options.Options), defaultMaxGoalRounds: cmp.Or(options.DefaultMaxGoalRounds, core.DefaultMaxGoalRounds)}
}

// Close closes the store once the running transaction has ended. Later calls fail.
func (s *Service) Close() error { return s.engine.Close() }

// Conn is one connection to the service, and the holder of its activations.
// It is not safe for concurrent use.
type Conn struct {
	*engine.Conn
	service *Service
}

// Connect opens a connection. If peer is nil, it receives no notifications.
func (s *Service) Connect(peer engine.Peer) *Conn { return &Conn{s.engine.Connect(peer), s} }

// request is one call inside a transaction.
type request struct {
	*engine.Request
	service *Service
}

// Prepare builds a call for Conn.Do. If params is invalid, the call's Err is already set.
func (c *Conn) Prepare(descriptor *Descriptor, params schema.Params) engine.Call {
	if err := params.Check(); err != nil {
		return engine.Call{Err: err}
	}
	call := engine.Call{Access: descriptor.access, StartsWatch: descriptor == Watch.Descriptor, Isolated: descriptor == AppendTranscript.Descriptor}
	call.Run = func(r *engine.Request) (any, error) { return descriptor.handle(request{r, c.service}, params) }
	if isReadOnlyCall(params) {
		call.Access = engine.Reads
	}
	return call
}

// ConnectSibling opens a connection that shares c's activations, for a driver that runs concurrently with c's own calls.
// c's peer is notified of the sibling's operations as if they were c's.
func (c *Conn) ConnectSibling(peer engine.Peer) *Conn { return &Conn{c.Sibling(peer), c.service} }

// PendingCall is a call with a result of type R, for a caller that passes a batch of calls to Conn.Do.
type PendingCall[R any] struct{ engine.Call }

// NewCall is the typed form of Conn.Prepare.
func NewCall[P schema.Params, R any](c *Conn, method Method[P, R], params P) *PendingCall[R] {
	return &PendingCall[R]{c.Prepare(method.Descriptor, params)}
}

// GetResult returns the result of the call, which must have completed.
func (p *PendingCall[R]) GetResult() (*R, error) {
	if p.Err != nil {
		return nil, p.Err
	}
	return p.Result.(*R), nil
}

// Invoke calls method with params and waits for its result.
func Invoke[P schema.Params, R any](c *Conn, method Method[P, R], params P) (*R, error) {
	call := NewCall(c, method, params)
	c.Do([]*engine.Call{&call.Call})
	return call.GetResult()
}

// ConflictError is the error of a call that conflicts with the goal's state. Goal is the current view.
type ConflictError struct {
	Err  error
	Goal *schema.GoalView
}

func (c *ConflictError) Error() string { return c.Err.Error() }
func (c *ConflictError) Unwrap() error { return c.Err }
