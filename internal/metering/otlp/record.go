// Package otlp receives a coding agent's OpenTelemetry export, as OTLP/HTTP JSON on loopback, and extracts one record per model call.
//
// An export can contain prompts, tool output and account identifiers. Only the fields of Record are retained, and
// nothing is logged. If the user has a collector, it receives the data that it would have received from the agent.
package otlp

import "time"

// Kind is the type of a Record.
type Kind int

// The kinds of Record.
const (
	// Call is a model call that was billed.
	Call Kind = iota
	// Failure is a model call that failed. A call that the agent aborted is not a failure.
	Failure
	// Link only declares that Conversation is a subagent of Parent.
	Link
	// Start is the creation of Conversation.
	Start
	// Prompt is the submission of a prompt to Conversation.
	Prompt
)

// Caller is the part of an agent that made a model call.
type Caller int

// The callers.
const (
	// MainLoop is the loop that handles the conversation's prompts.
	MainLoop Caller = iota
	// Subagent is a loop that the model started.
	Subagent
	// Utility is a single call that runs no tools, as for a title or a compaction.
	Utility
)

// Tokens holds the token counts of one or more model calls. The counts are disjoint.
type Tokens struct {
	// Input excludes cache reads and cache writes.
	Input, CacheRead, CacheWrite int64
	// Output includes reasoning tokens.
	Output int64
}

// Record is one event of an export.
type Record struct {
	Kind Kind
	// Conversation is an ACP session id, or the id of one of the agent's internal conversations.
	Conversation string
	// Parent is the conversation that started Conversation, if the record names it.
	Parent string
	// Process identifies the exporting process. It is "" for an agent whose subprocesses do not inherit the receiver's URL.
	Process string
	// Time is when the response ended. For opencode, whose spans also cover tool execution, it is when the call started.
	Time time.Time

	// ID is the same in every export of a Call. It and the following fields are set only for that kind.
	ID     string
	Model  string
	Caller Caller
	Tokens Tokens
	// CacheWrite1h is the part of Tokens.CacheWrite that has a one-hour lifetime.
	CacheWrite1h int64
	// CostMicros is the agent's own price for the call, or nil.
	CostMicros *int64
	// PriceVariant is the service tier or speed, or "" for the default.
	PriceVariant string

	// Error is set for a Failure.
	Error CallError
}

// CallError describes a failed model call.
type CallError struct {
	// Status is the HTTP status, or 0 if it is unknown or there was no response.
	Status int
	// Type is the agent's name for the error, if it has one. Message may be the body of the provider's response.
	Type, Message string
}
