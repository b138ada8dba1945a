package goalsidecar

import (
	"errors"

	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// ErrClosed is matched by the error of a call on a closed client, and of a read from a closed watch.
var ErrClosed = errors.New("closed")

// GoalError means that the sidecar rejected a call. Test for a code with errors.Is and a value such as [ErrStaleRevision].
type GoalError struct {
	Code    Code
	Message string
	// Goal is the current view, if the call conflicts with it.
	Goal *GoalView
	// Seq is the sequence number of the corrupt event, for ErrLogCorrupt.
	Seq int64
	// RequestID is set if the call was a write.
	RequestID string
}

func (e *GoalError) Error() string {
	if e.Message == "" {
		return string(e.Code)
	}
	return string(e.Code) + ": " + e.Message
}

// Is reports whether target is a GoalError with the same code.
func (e *GoalError) Is(target error) bool {
	other, ok := target.(*GoalError)
	return ok && other.Code == e.Code
}

// ProtocolError means that a request or its response was malformed.
type ProtocolError struct {
	// Code is the JSON-RPC error code, such as -32602 for invalid params.
	Code    int64
	Message string
	// RequestID is set if the call was a write that was sent.
	RequestID string
}

func (e *ProtocolError) Error() string { return e.Message }

// ConnectionError means that the sidecar could not be started or reached, or that it disconnected.
type ConnectionError struct {
	Err error
	// Stderr is the last 4 KB that a child wrote to its standard error.
	Stderr string
	// RequestID is set if the call was a write, which may have been applied.
	RequestID string
}

func (e *ConnectionError) Error() string {
	if e.Stderr == "" {
		return e.Err.Error()
	}
	return e.Err.Error() + "\n" + e.Stderr
}

func (e *ConnectionError) Unwrap() error { return e.Err }

// cancelledWriteError wraps a context's error with the requestId of the write that was pending.
type cancelledWriteError struct {
	error
	requestID string
}

func (e *cancelledWriteError) Unwrap() error { return e.error }

// RequestIDOf returns the requestId of the write that failed with err, including by context cancellation, or ""
// for any other error. A retry with [WithRequestID] and that id is idempotent: the write applies at most once.
func RequestIDOf(err error) string {
	// ConnectionError is checked first, because it may wrap an error response to initialize.
	if connErr, ok := errors.AsType[*ConnectionError](err); ok {
		return connErr.RequestID
	}
	if goalErr, ok := errors.AsType[*GoalError](err); ok {
		return goalErr.RequestID
	}
	if protocolErr, ok := errors.AsType[*ProtocolError](err); ok {
		return protocolErr.RequestID
	}
	if cancelledErr, ok := errors.AsType[*cancelledWriteError](err); ok {
		return cancelledErr.requestID
	}
	return ""
}

func withRequestID(err error, id string) error {
	if connErr, ok := errors.AsType[*ConnectionError](err); ok {
		// All pending calls of a lost link share one error value, so this call needs a copy.
		return &ConnectionError{Err: connErr.Err, Stderr: connErr.Stderr, RequestID: id}
	}
	if goalErr, ok := errors.AsType[*GoalError](err); ok {
		goalErr.RequestID = id
		return goalErr
	}
	if protocolErr, ok := errors.AsType[*ProtocolError](err); ok {
		protocolErr.RequestID = id
		return protocolErr
	}
	return &cancelledWriteError{err, id}
}

// convertResponseError converts a JSON-RPC error response to a GoalError or a ProtocolError.
func convertResponseError(response *jsonrpc2.Error) error {
	var data schema.ErrorData
	if response.Data == nil || json.Unmarshal(*response.Data, &data) != nil || data.Code == "" {
		return &ProtocolError{Code: response.Code, Message: response.Message}
	}
	return &GoalError{Code: data.Code, Message: response.Message, Goal: data.Goal, Seq: data.Seq}
}

func newInvalidParamsError(err error) error {
	return &ProtocolError{Code: jsonrpc2.CodeInvalidParams, Message: "Invalid params: " + err.Error()}
}

func asConnectionError(err error) *ConnectionError {
	if connErr, ok := errors.AsType[*ConnectionError](err); ok {
		return connErr
	}
	return &ConnectionError{Err: err}
}

func isConnectionError(err error) bool {
	_, ok := errors.AsType[*ConnectionError](err)
	return ok
}
