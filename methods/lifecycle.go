package methods

import (
	"errors"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (request) handleInitialize(*schema.Ignored) (*schema.InitializeResult, error) {
	return schema.Initialized(), nil
}

func (request) handleDiscover(*schema.Ignored) (*schema.Document, error) {
	return &schema.Document{}, nil
}

// handleNoOp returns null. The transport implements any other effect of such a method.
func (request) handleNoOp(*schema.Ignored) (*schema.Null, error) { return nil, nil }

// handleCancel only responds. The transport owns the runs, and has already cancelled this one.
func (request) handleCancel(*schema.CancelParams) (*schema.EmptyResult, error) {
	return &schema.EmptyResult{}, nil
}

// handleTransportOnly is the placeholder handler of a method that runs the driver, which only a transport can serve.
func handleTransportOnly[P schema.Params, R any](request, P) (*R, error) {
	return nil, errors.New("this method requires a transport that can send callbacks to a host; use package driver")
}
