package goalsidecar

import (
	"context"
	"crypto/rand"
	stdjson "encoding/json"
	"errors"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// maxResends limits the retries of a write after a lost connection, in case that write is what crashes the sidecar.
const maxResends = 2

// Method is a method of the protocol, with params of type P and a result of type R.
// There is a value, such as [MethodGet], for each.
type Method[P, R any] struct {
	name string
	// write returns the part of the params that contains the requestId. It is nil if the method takes none.
	write func(*P) *schema.Write
}

// Name returns the method's name on the wire.
func (m Method[P, R]) Name() string { return m.name }

// Call calls any method and returns its full result. The options override params. A write gets a requestId
// (its idempotency key) if it has none, and is retried if the connection is lost before the response.
func Call[P, R any](ctx context.Context, client *Client, method Method[P, R], params P, options ...Option) (*R, error) {
	params, err := applyOptions(params, options)
	if err != nil {
		return nil, newInvalidParamsError(err)
	}
	resends, requestID := 0, ""
	if method.write != nil {
		write := method.write(&params)
		if write.RequestID == nil {
			write.RequestID = new(rand.Text())
		}
		resends, requestID = maxResends, *write.RequestID
	}
	text, err := encodeParams(&params)
	if err != nil {
		return nil, err
	}
	result, err := decodeResult[R](client.connection.callWithRetry(ctx, method.name, text, resends))
	if err != nil && requestID != "" {
		return nil, withRequestID(err, requestID)
	}
	return result, err
}

// CallRaw calls a method by name and returns its result as JSON. It adds no requestId and never retries.
// Nil params are omitted, and a jsontext.Value or json.RawMessage need only be valid JSON.
func (c *Client) CallRaw(ctx context.Context, method string, params any) (jsontext.Value, error) {
	text, err := encodeParams(params)
	if err != nil {
		return nil, err
	}
	return c.connection.callWithRetry(ctx, method, text, 0)
}

func encodeParams(params any) (jsontext.Value, error) {
	switch raw := params.(type) {
	case nil:
		return nil, nil
	case stdjson.RawMessage:
		return encodeParams(jsontext.Value(raw))
	case jsontext.Value:
		if !stdjson.Valid(raw) {
			return nil, newInvalidParamsError(errors.New("params is not valid JSON"))
		}
		return raw, nil
	}
	// A model's tool arguments may have duplicate keys. They are preserved so that the sidecar can report them to the model.
	text, err := json.Marshal(params, jsontext.AllowDuplicateNames(true))
	if err != nil {
		return nil, newInvalidParamsError(err)
	}
	return text, nil
}

// decodeResult decodes the result of a call. It ignores unknown members, which a newer sidecar may add.
func decodeResult[R any](text jsontext.Value, err error) (*R, error) {
	if err != nil {
		return nil, err
	}
	result := new(R)
	if err := json.Unmarshal(text, result, core.LenientJSON); err != nil {
		return nil, &ProtocolError{Code: jsonrpc2.CodeParseError, Message: "goal-sidecar sent a malformed result: " + err.Error()}
	}
	return result, nil
}
