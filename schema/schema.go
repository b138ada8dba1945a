// Package schema defines the wire types and limits. openrpc.json is generated from them and
// the method table in package methods, and the clients' types are generated from openrpc.json.
package schema

import _ "embed"

//go:generate go run ./gen

// OpenRPC is the generated description of the protocol.
//
//go:embed openrpc.json
var OpenRPC string

// Identity of this build.
const (
	Name            = "goal-sidecar"
	Version         = "0.3.0"
	ProtocolVersion = 1
)

// Protocol limits.
const (
	MaxMessageBytes = 8 << 20
	MaxBatchCalls   = 1000
	MaxNesting      = 64
	DefaultPageSize = 100
	MaxPageSize     = 1000
	// MaxPageBytes can end a page before its entry limit. A page always holds at least one entry.
	MaxPageBytes = 1 << 20
)

// The names of the notifications.
const (
	ChangedMethod = "goal/changed"
	StatusMethod  = "goal/status"
	DroppedMethod = "goal/dropped"
	StopMethod    = "goal/stop"
	EndedMethod   = "goal/ended"
)

// Notification describes a JSON-RPC notification that the server sends.
type Notification struct {
	Name    string
	Summary string
	Params  any
}

// Notifications lists every notification.
var Notifications = []Notification{
	{ChangedMethod, "An operation became durable.", (*GoalChanged)(nil)},
	{StatusMethod, "A watched goal's view changed without an operation.", (*GoalStatus)(nil)},
	{DroppedMethod, "The server is about to close the connection.", (*Dropped)(nil)},
	{StopMethod, "A callback should stop.", (*Stop)(nil)},
	{EndedMethod, "One goal's run ended during goals.run with serve.", (*RunEnded)(nil)},
}
