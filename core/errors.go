package core

import (
	"errors"
	"fmt"
	"strconv"
)

// Code identifies why a call was rejected.
type Code string

// The error codes of rejected calls.
const (
	NotFound           Code = "GOAL_NOT_FOUND"
	AlreadyExists      Code = "GOAL_ALREADY_EXISTS"
	StaleRevision      Code = "GOAL_STALE_REVISION"
	InvalidObjective   Code = "GOAL_INVALID_OBJECTIVE"
	InvalidMaxRounds   Code = "GOAL_INVALID_MAX_ROUNDS"
	InvalidBlockReason Code = "GOAL_INVALID_BLOCK_REASON"
	InvalidEdit        Code = "GOAL_INVALID_EDIT"
	InvalidTransition  Code = "GOAL_INVALID_TRANSITION"
	SessionExists      Code = "GOAL_SESSION_EXISTS"
	LogCorrupt         Code = "GOAL_LOG_CORRUPT"
	RequestConflict    Code = "GOAL_REQUEST_CONFLICT"
	StaleRound         Code = "GOAL_STALE_ROUND"
	InvalidBudget      Code = "GOAL_INVALID_BUDGET"
	AlreadyRunning     Code = "GOAL_ALREADY_RUNNING"
	NeedsVerifier      Code = "GOAL_NEEDS_VERIFIER"
	TooLarge           Code = "GOAL_TOO_LARGE"
	StoreTooNew        Code = "GOAL_STORE_TOO_NEW"
	StoreBusy          Code = "GOAL_STORE_BUSY"
	StoreFailed        Code = "GOAL_STORE_FAILED"
)

// InvalidParams marks a malformed call. It is sent as JSON-RPC's "Invalid params" error, and so is not in Codes.
const InvalidParams Code = "INVALID_PARAMS"

// Codes lists every code that can appear in a JSON-RPC error's data.
var Codes = []Code{
	NotFound, AlreadyExists, StaleRevision, InvalidObjective, InvalidMaxRounds, InvalidBlockReason,
	InvalidEdit, InvalidTransition, SessionExists, LogCorrupt, RequestConflict, StaleRound,
	InvalidBudget, AlreadyRunning, NeedsVerifier, TooLarge, StoreTooNew, StoreBusy, StoreFailed,
}

// Error is an error with a Code.
type Error struct {
	Code    Code
	Message string
	// Seq is the seq of the invalid event, for LogCorrupt.
	Seq int64
	// Cause is the underlying error, if callers need to test for it with errors.Is.
	Cause error
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Cause }

// Errorf returns an Error with a formatted message.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the Code in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return ""
}

// Excerpt quotes untrusted text and truncates it, so that an error message stays short and printable.
func Excerpt(text string) string {
	const maxRunes = 80
	count := 0
	for i := range text {
		if count == maxRunes {
			return strconv.Quote(text[:i]) + "..."
		}
		count++
	}
	return strconv.Quote(text)
}
