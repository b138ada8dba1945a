package goalsidecar

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// The types that the methods of Client and Session take and return. Packages schema and core document them.
//
//nolint:revive // Each alias is documented where its type is declared.
type (
	Actor            = core.Actor
	BlockedReason    = core.BlockedReason
	Budget           = core.Budget
	Code             = core.Code
	Completion       = core.Completion
	DriverStatus     = schema.DriverStatus
	GoalView         = schema.GoalView
	HistoryEvent     = schema.HistoryEvent
	HistoryResult    = schema.HistoryResult
	InitializeResult = schema.InitializeResult
	Int              = core.Int
	ListResult       = schema.ListResult
	MutateResult     = schema.MutateResult
	Operation        = core.Operation
	Order            = schema.Order
	Outcome          = core.Outcome
	Phase            = core.Phase
	Ref              = core.Ref
	RunResult        = schema.RunResult
	SessionEntry     = schema.SessionEntry
	StartRoundResult = schema.StartRoundResult
	StopReason       = schema.StopReason
	TextResult       = schema.TextResult
	ToolsResult      = schema.ToolsResult
	Usage            = core.Usage
)

// The phases of a goal.
const (
	Active   = core.Active
	Paused   = core.Paused
	Blocked  = core.Blocked
	Complete = core.Complete
)

// Whether this client may start a goal's rounds.
const (
	Armed    = schema.Armed
	Disarmed = schema.Disarmed
)

// The actors that a caller may specify.
const (
	Host = core.Host
	User = core.User
)

// The completion modes of a goal.
const (
	SelfCompletion     = core.SelfCompletion
	VerifiedCompletion = core.VerifiedCompletion
)

// The sort orders of List.
const (
	BySession = schema.BySession
	ByRecent  = schema.ByRecent
)
