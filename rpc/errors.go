package rpc

import (
	"errors"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const codeApplicationError = -32000

var (
	errMessageTooLarge   = core.Errorf(core.TooLarge, "the message is over the limit of %d bytes", schema.MaxMessageBytes)
	errBatchTooLarge     = core.Errorf(core.TooLarge, "the batch is over the limit of %d calls", schema.MaxBatchCalls)
	errResponsesTooLarge = core.Errorf(core.TooLarge, "the batch's responses are over the limit of %d bytes, so this call was not run", maxBatchResponseBytes)
	errTooDeep           = core.Errorf(core.TooLarge, "the message is over the nesting limit of %d", schema.MaxNesting)
)

func newParseError(cause string) error {
	return &jsonrpc2.Error{Code: jsonrpc2.CodeParseError, Message: "Parse error: " + cause}
}

func newInvalidRequestError(cause string) error {
	return &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidRequest, Message: "Invalid Request: " + cause}
}

func newMethodNotFoundError(method string) error {
	return &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "Method not found: " + core.Excerpt(method)}
}

type errorObject struct {
	Code    int64             `json:"code"`
	Message string            `json:"message"`
	Data    *schema.ErrorData `json:"data,omitzero"`
}

func newErrorObject(err error) *errorObject {
	if standard, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		return &errorObject{Code: standard.Code, Message: standard.Message}
	}
	coded, ok := errors.AsType[*core.Error](err)
	if !ok {
		return &errorObject{Code: jsonrpc2.CodeInternalError, Message: "Internal error: " + err.Error()}
	}
	if coded.Code == core.InvalidParams {
		return &errorObject{Code: jsonrpc2.CodeInvalidParams, Message: "Invalid params: " + coded.Message}
	}
	data := &schema.ErrorData{Code: coded.Code, Seq: coded.Seq}
	if conflict, ok := errors.AsType[*methods.ConflictError](err); ok {
		data.Goal = conflict.Goal
	}
	return &errorObject{Code: codeApplicationError, Message: coded.Message, Data: data}
}
