package engine

import (
	"errors"
	"sync"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// errRunIsolated interrupts a job whose next call has Isolated set.
var errRunIsolated = errors.New("the call must run on the isolated engine")

// isolatedEngine runs the calls that have Isolated set. It has its own store connection, lock and
// transactions, so such a call cannot fail a commit of the main engine, or delay its other connections.
type isolatedEngine struct {
	mu sync.Mutex
	// engine is nil until the first call.
	engine *Engine
	closed bool
}

func (e *Engine) needsIsolation(call *Call) bool {
	return call.Isolated && call.Run != nil && e.options.OpenBackgroundStore != nil
}

// runIsolated executes call, and rewrites it so that it only delivers the result.
func (e *Engine) runIsolated(call *Call) {
	isolatedCall := &Call{Run: call.Run, Access: call.Access}
	if engine, err := e.isolated.getOrCreate(e.options); err == nil {
		engine.Connect(nil).Do([]*Call{isolatedCall})
	} else {
		isolatedCall.Err = err
	}
	call.Run, call.Access, call.Result, call.Err = nil, NoStore, isolatedCall.Result, isolatedCall.Err
}

func (i *isolatedEngine) getOrCreate(options Options) (*Engine, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.closed {
		return nil, core.Errorf(core.StoreFailed, "the store is closed")
	}
	if i.engine == nil {
		store, err := options.OpenBackgroundStore()
		if err != nil {
			return nil, err
		}
		options.OpenBackgroundStore = nil
		i.engine = New(store, options)
	}
	return i.engine, nil
}

func (i *isolatedEngine) close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.closed = true
	if i.engine != nil {
		_ = i.engine.Close() // Its results are already durable.
	}
}
