package methods

import "github.com/goal-sidecar/goal-sidecar/methods/internal/engine"

// The engine is internal to this package. These aliases export the names that callers of the service need.
type (
	// Call is one call and, once it has run, its result or error.
	Call = engine.Call
	// Peer receives one connection's responses and notifications.
	Peer = engine.Peer
	// Request is the transaction in which a Call runs.
	Request = engine.Request
)

const (
	// Writes is the Access of a Call that needs a write transaction.
	Writes = engine.Writes
	// MaxResponseBytes bounds the response text that one Conn.Do builds.
	MaxResponseBytes = engine.MaxResponseBytes
)

// IsStoreError reports whether err came from the store, and so failed the whole transaction.
func IsStoreError(err error) bool { return engine.IsStoreError(err) }
