// Package goalsidecar is the Go client of goal-sidecar.
//
// [Spawn] runs a sidecar as a child process, and [Connect] connects to a listening one. Neither needs cgo.
// Package inprocess runs the service in the calling process.
//
// A [Client] is safe for concurrent use, and makes these guarantees:
//
//   - Writes are idempotent by requestId. A write interrupted by a lost connection is retried with
//     the same id, so it applies exactly once. An interrupted read fails immediately.
//   - After a disconnect, the client reconnects on the next call, or immediately if a watch is open.
//     Goals are disarmed on the new connection.
//   - A change is delivered to every [Watch] in order, and before any later response is returned.
//   - [Session.Run] and [Session.Serve] only relay callbacks and signals; the loop runs in the sidecar.
//     A turn's usage is stored even if the turn fails or panics, or the sidecar crashes during it.
//   - Cancelling a context stops waiting for a call. A call that was already sent may still take effect.
package goalsidecar
