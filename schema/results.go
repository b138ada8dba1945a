package schema

import (
	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// Activation is whether this connection may start rounds. It is never persisted.
type Activation string

// The activations.
const (
	Armed    Activation = "armed"
	Disarmed Activation = "disarmed"
)

// GoalView is a goal's state, with its activation for one connection.
type GoalView struct {
	core.Snapshot
	RoundsStarted core.Int `json:"roundsStarted"`
	// The creation time, in milliseconds since the Unix epoch.
	CreatedAt core.Int `json:"createdAt"`
	// The time of the latest operation, in milliseconds since the Unix epoch. It never decreases.
	UpdatedAt  core.Int        `json:"updatedAt"`
	Activation Activation      `json:"activation,omitzero"`
	Budget     core.Budget     `json:"budget"`
	Usage      core.Usage      `json:"usage"`
	Completion core.Completion `json:"completion"`
	// The usage of each model, from the charges that name one, in order of first use.
	Models []core.ModelUsage `json:"models,omitzero"`
	// The code of the exhausted budget, if any.
	Exhausted string `json:"exhausted,omitzero"`
	// Present while the model's claim of completion awaits the host's verdict.
	Claim *core.Claim `json:"claim,omitzero"`
	// The pending feedback, which the next round's prompt will include.
	Feedback string `json:"feedback,omitzero"`
	// The note of the pause operation, if the goal is paused and the pause had one.
	PauseNote string `json:"pauseNote,omitzero"`
	// The directory that coding agents work in, once one has.
	Directory string `json:"directory,omitzero"`
	// The wait that the latest round requested. No round starts before it ends.
	Wait *core.Wait `json:"wait,omitzero"`
	// The estimated spend of a coding agent's turn that is not yet in usage. If the turn is lost, it is added to usage when the goal is next resumed or completed.
	Uncharged *core.Spend `json:"uncharged,omitzero"`
}

// View converts goal to its wire type. It returns nil if goal is nil.
func View(goal *core.Goal, armed bool) *GoalView {
	if goal == nil {
		return nil
	}
	view := &GoalView{
		Snapshot: goal.Snapshot, RoundsStarted: goal.RoundsStarted, CreatedAt: goal.CreatedAt, UpdatedAt: goal.UpdatedAt,
		Activation: Disarmed, Budget: goal.Budget, Usage: goal.Usage, Models: goal.Models, Completion: goal.Completion,
		Claim: goal.Claim, Feedback: goal.Feedback, Wait: goal.Wait, PauseNote: goal.PauseNote,
	}
	view.Directory = goal.Directory
	if kind := goal.ExhaustedKind(); kind != nil {
		view.Exhausted = kind.Code
	}
	if goal.Estimate != nil {
		view.Uncharged = &goal.Estimate.Spend
	}
	if armed {
		view.Activation = Armed
	}
	return view
}

// WhyNotArmed returns why the view's connection cannot start a round, or "" if it is armed. v may be nil.
func (v *GoalView) WhyNotArmed() RoundRefusal {
	switch {
	case v == nil:
		return RefusedNoGoal
	case v.Phase != core.Active:
		return RoundRefusal(v.Phase)
	case v.Activation != Armed:
		return RefusedDisarmed
	}
	return ""
}

// ViewSize estimates the encoded size of goal's view, in bytes.
func ViewSize(goal *core.Goal) int {
	const fixed = 400
	if goal == nil {
		return fixed
	}
	return fixed + goal.TextSize() + goal.Models.CountBytes()
}

// Current is a session's goal and the seq of its latest event.
type Current struct {
	Goal *GoalView `json:"goal" jsonschema:"nullable"`
	// The seq of the session's latest event, or 0 if it has none.
	Seq int64 `json:"seq"`
}

// GoalResult is a session's goal after a call.
type GoalResult struct {
	Current
	// True if the call was an idempotent retry of an earlier requestId, and this is the original result.
	Replayed bool `json:"replayed,omitzero"`
}

// MutateResult is the result of goals.mutate.
type MutateResult struct {
	Operation core.Operation `json:"operation"`
	// The goal's new revision. After a clear, it is the tombstone's revision.
	Ref core.Ref `json:"ref"`
	GoalResult
}

// DeleteResult is the result of goals.delete.
type DeleteResult struct {
	// The sessions related to this one by a fork, as child or parent. Their copies of the events are not deleted.
	Forks []string `json:"forks"`
	GoalResult
}

// RoundRefusal is why a round was not admitted.
type RoundRefusal string

// The reasons that are not phases.
const (
	RefusedNoGoal       RoundRefusal = "no-goal"
	RefusedDisarmed     RoundRefusal = "disarmed"
	RefusedClaimPending RoundRefusal = "claim-pending"
	RefusedWaiting      RoundRefusal = "waiting"
	RefusedReplayed     RoundRefusal = "replayed"
)

// RoundRefusals lists every reason.
var RoundRefusals = []RoundRefusal{
	RefusedNoGoal, RoundRefusal(core.Paused), RoundRefusal(core.Blocked), RoundRefusal(core.Complete),
	RefusedDisarmed, RefusedClaimPending, RefusedWaiting, RefusedReplayed,
}

// StartRoundResult has round and prompt if the round was admitted, and reason otherwise.
type StartRoundResult struct {
	Admitted bool     `json:"admitted"`
	Round    core.Int `json:"round,omitzero"`
	Prompt   string   `json:"prompt,omitzero"`
	// The text of goals.context at the start of the round.
	Context string       `json:"context,omitzero"`
	Reason  RoundRefusal `json:"reason,omitzero"`
	GoalResult
}

// HistoryEvent is one event of a session's log.
type HistoryEvent struct {
	Seq int64 `json:"seq"`
	// The time of the event, in milliseconds since the Unix epoch.
	Time int64  `json:"time"`
	Type string `json:"type"`
	// The payload. It is null if the event is quarantined (see setAside) and is not valid JSON.
	Data  jsontext.Value `json:"data"`
	Actor core.Actor     `json:"actor"`
	core.Meta
	// True if a repair has quarantined the event, so that replay skips it.
	SetAside bool `json:"setAside,omitzero"`
}

// HistoryResult is a page of events, oldest first.
type HistoryResult struct {
	Events []HistoryEvent `json:"events"`
	// The value of after for the next page, or null on the last page.
	Next *int64 `json:"next" jsonschema:"nullable"`
}

// GoalStatus is one session's view.
type GoalStatus struct {
	Session string `json:"session"`
	Current
}

// SessionEntry is one session of a listing.
type SessionEntry struct {
	GoalStatus
	// Present if the session's log is corrupt. goal is then null.
	Fault *core.Fault `json:"fault,omitzero"`
	// Present if a driver has an unexpired lease on the session.
	Driver *DriverStatus `json:"driver,omitzero"`
	// The time of the latest event of any type, such as a round or a charge. Present if detailed is true.
	ChangedAt core.Int `json:"changedAt,omitzero"`
}

// ListResult is a page of sessions.
type ListResult struct {
	Sessions []SessionEntry `json:"sessions"`
	// The cursor for the next page, or null on the last page.
	Next *string `json:"next" jsonschema:"nullable"`
	// The total number of sessions in all pages, capped at 5,000. Present if counted is true.
	Count core.Int `json:"count,omitzero"`
}

// MaxListCount caps ListResult.Count, so that the time to list does not grow with the store.
const MaxListCount = 5000

// WatchResult has goal and seq for a watch on one session, and is empty for a watch on all sessions.
type WatchResult struct {
	Goal **GoalView `json:"goal,omitzero" jsonschema:"nullable"`
	Seq  *int64     `json:"seq,omitzero"`
}

// Null is the result type of a method that returns null. Only its nil pointer is used.
type Null struct{}

// Document is the result type of rpc.discover. The OpenRPC text is not copied until it is encoded.
type Document struct{}

// MarshalJSON returns OpenRPC.
func (Document) MarshalJSON() ([]byte, error) { return []byte(OpenRPC), nil }

// EmptyResult is the result of a successful call that returns no data.
type EmptyResult struct{}

// Tool describes one tool to a model.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// A JSON Schema for the arguments.
	InputSchema jsontext.Value `json:"inputSchema" jsonschema:"type=object"`
}

// ToolsResult holds the tool definitions and instructions that a host passes to its model.
type ToolsResult struct {
	Tools []Tool `json:"tools"`
	// Text for the system prompt.
	Instructions string `json:"instructions"`
}

// TextResult is the result of a model's tool call or a user's /goal command.
type TextResult struct {
	IsError bool `json:"isError"`
	// The text to show to the model or the user.
	Text string `json:"text"`
	GoalResult
}

// ServerInfo is the server's name and version.
type ServerInfo struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// ServerLimits are the maximum sizes of requests, values and pages.
type ServerLimits struct {
	MessageBytes   int `json:"messageBytes"`
	ObjectiveBytes int `json:"objectiveBytes"`
	TextBytes      int `json:"textBytes"`
	SessionBytes   int `json:"sessionBytes"`
	RequestIDBytes int `json:"requestIdBytes"`
	BatchCalls     int `json:"batchCalls"`
	Nesting        int `json:"nesting"`
	PageEntries    int `json:"pageEntries"`
	PageBytes      int `json:"pageBytes"`
}

// InitializeResult describes the server.
type InitializeResult struct {
	// Always empty: the server has no LSP language features.
	Capabilities    map[string]any `json:"capabilities"`
	ServerInfo      ServerInfo     `json:"serverInfo"`
	ProtocolVersion int            `json:"protocolVersion"`
	Limits          ServerLimits   `json:"limits"`
}

// Initialized returns the result of initialize.
func Initialized() *InitializeResult {
	return &InitializeResult{
		ServerInfo: ServerInfo{Name, Version}, ProtocolVersion: ProtocolVersion,
		Limits: ServerLimits{
			MessageBytes: MaxMessageBytes, ObjectiveBytes: core.MaxObjectiveBytes, TextBytes: core.MaxTextBytes,
			SessionBytes: core.MaxNameBytes, RequestIDBytes: core.MaxNameBytes,
			BatchCalls: MaxBatchCalls, Nesting: MaxNesting, PageEntries: MaxPageSize, PageBytes: MaxPageBytes,
		},
	}
}

// GoalChanged is the notification of one committed operation.
type GoalChanged struct {
	GoalStatus
	Operation core.Operation `json:"operation"`
	Ref       core.Ref       `json:"ref"`
	// Cause is used by the driver, and is not serialized.
	Cause Cause `json:"-"`
}

// Cause describes the origin of an operation.
type Cause struct {
	Actor core.Actor
	// Drives is false for a create or resume that did not change the goal's driver.
	Drives bool
	// Own is true if the notified connection, or a sibling of it, made the operation.
	Own bool
}

// Dropped is the notification of why the server is closing a connection.
type Dropped struct {
	Reason string `json:"reason"`
}

// ErrorData is the data of the JSON-RPC error for a rejected call, whose code is -32000.
type ErrorData struct {
	Code core.Code `json:"code"`
	// The current view, on a conflict.
	Goal *GoalView `json:"goal,omitzero"`
	// The seq of the invalid event, for GOAL_LOG_CORRUPT.
	Seq int64 `json:"seq,omitzero"`
}

// ContextResult is the result of goals.context.
type ContextResult struct {
	// A statement of the goal for every model request, which changes only with the objective and the user's messages. It is empty if there is no unfinished goal.
	Text string `json:"text"`
}
