package goalsidecar

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// deliverCharge sends a charge that no reply can include, and retries until it is stored. params must have a requestId.
// It gives up on a permanent error, when the client is closed, or when the sidecar is unreachable for reconnectTimeout.
func (c *Client) deliverCharge(ctx context.Context, params schema.ChargeParams) error {
	deadline := time.Now().Add(reconnectTimeout)
	for {
		_, err := Call(ctx, c, MethodCharge, params)
		if err == nil || isPermanentError(err) || c.connection.isTerminated() {
			return err
		}
		// The timeout restarts while the sidecar responds, or while a run is still reconnecting.
		if !isConnectionError(err) || c.connection.runs.findRun(params.Session) != nil {
			deadline = time.Now().Add(reconnectTimeout)
		}
		if time.Now().After(deadline) {
			return err
		}
		time.Sleep(reconnectInterval)
	}
}

// deliverInBackground calls deliverCharge for each of charges. Close waits for it.
func (c *Client) deliverInBackground(charges []schema.ChargeParams) {
	markDelivered := c.connection.runs.trackDelivery()
	go func() {
		defer markDelivered()
		for _, params := range charges {
			if err := c.deliverCharge(context.Background(), params); err != nil {
				slog.Error("a charge could not be stored", "session", params.Session, "error", err)
			}
		}
	}()
}

// isPermanentError reports whether the sidecar rejected the request itself, so that a retry would also fail.
func isPermanentError(err error) bool {
	if isConnectionError(err) || errors.Is(err, ErrStoreBusy) || errors.Is(err, ErrStoreFailed) {
		return false
	}
	_, isGoalErr := errors.AsType[*GoalError](err)
	_, isProtocolErr := errors.AsType[*ProtocolError](err)
	return isGoalErr || isProtocolErr
}
