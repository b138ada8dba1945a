// Code generated from schema/openrpc.json by go generate ./schema. DO NOT EDIT.

package goalsidecar

import "github.com/goal-sidecar/goal-sidecar/schema"

// The methods of the protocol, for [Call].
var (
	// MethodGet is goals.get.
	MethodGet = Method[schema.GetParams, schema.GoalResult]{
		name: "goals.get",
	}
	// MethodMutate is goals.mutate.
	MethodMutate = Method[schema.MutateParams, schema.MutateResult]{
		name:  "goals.mutate",
		write: func(p *schema.MutateParams) *schema.Write { return &p.Write },
	}
	// MethodStartRound is goals.startRound.
	MethodStartRound = Method[schema.StartRoundParams, schema.StartRoundResult]{
		name:  "goals.startRound",
		write: func(p *schema.StartRoundParams) *schema.Write { return &p.Write },
	}
	// MethodReportRound is goals.reportRound.
	MethodReportRound = Method[schema.ReportRoundParams, schema.GoalResult]{
		name:  "goals.reportRound",
		write: func(p *schema.ReportRoundParams) *schema.Write { return &p.Write },
	}
	// MethodCharge is goals.charge.
	MethodCharge = Method[schema.ChargeParams, schema.GoalResult]{
		name:  "goals.charge",
		write: func(p *schema.ChargeParams) *schema.Write { return &p.Write },
	}
	// MethodEndRound is goals.endRound.
	MethodEndRound = Method[schema.EndRoundParams, schema.GoalResult]{
		name:  "goals.endRound",
		write: func(p *schema.EndRoundParams) *schema.Write { return &p.Write },
	}
	// MethodRejectClaim is goals.rejectClaim.
	MethodRejectClaim = Method[schema.RejectClaimParams, schema.GoalResult]{
		name:  "goals.rejectClaim",
		write: func(p *schema.RejectClaimParams) *schema.Write { return &p.Write },
	}
	// MethodTell is goals.tell.
	MethodTell = Method[schema.TellParams, schema.GoalResult]{
		name:  "goals.tell",
		write: func(p *schema.TellParams) *schema.Write { return &p.Write },
	}
	// MethodReopen is goals.reopen.
	MethodReopen = Method[schema.ReopenParams, schema.GoalResult]{
		name:  "goals.reopen",
		write: func(p *schema.ReopenParams) *schema.Write { return &p.Write },
	}
	// MethodDriver is goals.driver.
	MethodDriver = Method[schema.DriverParams, schema.DriverResult]{
		name: "goals.driver",
	}
	// MethodReportDriver is goals.reportDriver.
	MethodReportDriver = Method[schema.ReportDriverParams, schema.EmptyResult]{
		name: "goals.reportDriver",
	}
	// MethodRun is goals.run.
	MethodRun = Method[schema.RunParams, schema.RunResult]{
		name: "goals.run",
	}
	// MethodCancel is goals.cancel.
	MethodCancel = Method[schema.CancelParams, schema.EmptyResult]{
		name: "goals.cancel",
	}
	// MethodDisarm is goals.disarm.
	MethodDisarm = Method[schema.DisarmParams, schema.GoalResult]{
		name: "goals.disarm",
	}
	// MethodFork is goals.fork.
	MethodFork = Method[schema.ForkParams, schema.GoalResult]{
		name:  "goals.fork",
		write: func(p *schema.ForkParams) *schema.Write { return &p.Write },
	}
	// MethodDelete is goals.delete.
	MethodDelete = Method[schema.DeleteParams, schema.DeleteResult]{
		name:  "goals.delete",
		write: func(p *schema.DeleteParams) *schema.Write { return &p.Write },
	}
	// MethodHistory is goals.history.
	MethodHistory = Method[schema.HistoryParams, schema.HistoryResult]{
		name: "goals.history",
	}
	// MethodList is goals.list.
	MethodList = Method[schema.ListParams, schema.ListResult]{
		name: "goals.list",
	}
	// MethodWatch is goals.watch.
	MethodWatch = Method[schema.WatchParams, schema.WatchResult]{
		name: "goals.watch",
	}
	// MethodUnwatch is goals.unwatch.
	MethodUnwatch = Method[schema.UnwatchParams, schema.EmptyResult]{
		name: "goals.unwatch",
	}
	// MethodTools is goals.tools.
	MethodTools = Method[schema.ToolsParams, schema.ToolsResult]{
		name: "goals.tools",
	}
	// MethodContext is goals.context.
	MethodContext = Method[schema.ContextParams, schema.ContextResult]{
		name: "goals.context",
	}
	// MethodCallTool is goals.callTool.
	MethodCallTool = Method[schema.CallToolParams, schema.TextResult]{
		name:  "goals.callTool",
		write: func(p *schema.CallToolParams) *schema.Write { return &p.Write },
	}
	// MethodCommand is goals.command.
	MethodCommand = Method[schema.CommandParams, schema.TextResult]{
		name:  "goals.command",
		write: func(p *schema.CommandParams) *schema.Write { return &p.Write },
	}
	// MethodInitialize is initialize.
	MethodInitialize = Method[struct{}, schema.InitializeResult]{
		name: "initialize",
	}
	// MethodInitialized is initialized.
	MethodInitialized = Method[struct{}, struct{}]{
		name: "initialized",
	}
	// MethodShutdown is shutdown.
	MethodShutdown = Method[struct{}, struct{}]{
		name: "shutdown",
	}
	// MethodExit is exit.
	MethodExit = Method[struct{}, struct{}]{
		name: "exit",
	}
	// MethodDiscover is rpc.discover.
	MethodDiscover = Method[struct{}, map[string]any]{
		name: "rpc.discover",
	}
	// MethodTranscript is goals.transcript.
	MethodTranscript = Method[schema.TranscriptParams, schema.TranscriptResult]{
		name: "goals.transcript",
	}
	// MethodAppendTranscript is goals.appendTranscript.
	MethodAppendTranscript = Method[schema.AppendTranscriptParams, schema.EmptyResult]{
		name:  "goals.appendTranscript",
		write: func(p *schema.AppendTranscriptParams) *schema.Write { return &p.Write },
	}
)

// The sentinel errors of rejected calls, for errors.Is. To read the error's goal, use errors.As with a [GoalError].
var (
	ErrNotFound           error = &GoalError{Code: "GOAL_NOT_FOUND"}
	ErrAlreadyExists      error = &GoalError{Code: "GOAL_ALREADY_EXISTS"}
	ErrStaleRevision      error = &GoalError{Code: "GOAL_STALE_REVISION"}
	ErrInvalidObjective   error = &GoalError{Code: "GOAL_INVALID_OBJECTIVE"}
	ErrInvalidMaxRounds   error = &GoalError{Code: "GOAL_INVALID_MAX_ROUNDS"}
	ErrInvalidBlockReason error = &GoalError{Code: "GOAL_INVALID_BLOCK_REASON"}
	ErrInvalidEdit        error = &GoalError{Code: "GOAL_INVALID_EDIT"}
	ErrInvalidTransition  error = &GoalError{Code: "GOAL_INVALID_TRANSITION"}
	ErrSessionExists      error = &GoalError{Code: "GOAL_SESSION_EXISTS"}
	ErrLogCorrupt         error = &GoalError{Code: "GOAL_LOG_CORRUPT"}
	ErrRequestConflict    error = &GoalError{Code: "GOAL_REQUEST_CONFLICT"}
	ErrStaleRound         error = &GoalError{Code: "GOAL_STALE_ROUND"}
	ErrInvalidBudget      error = &GoalError{Code: "GOAL_INVALID_BUDGET"}
	ErrAlreadyRunning     error = &GoalError{Code: "GOAL_ALREADY_RUNNING"}
	ErrNeedsVerifier      error = &GoalError{Code: "GOAL_NEEDS_VERIFIER"}
	ErrTooLarge           error = &GoalError{Code: "GOAL_TOO_LARGE"}
	ErrStoreTooNew        error = &GoalError{Code: "GOAL_STORE_TOO_NEW"}
	ErrStoreBusy          error = &GoalError{Code: "GOAL_STORE_BUSY"}
	ErrStoreFailed        error = &GoalError{Code: "GOAL_STORE_FAILED"}
)
