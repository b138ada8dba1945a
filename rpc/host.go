package rpc

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"errors"
	"sync"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/rpcstream"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// callbackPrefix starts the id of each request to a host. It distinguishes a reply, even a malformed one, from the host's own requests.
const callbackPrefix = "goal-sidecar/"

func isCallbackID(id []byte) bool { return bytes.HasPrefix(unquoteString(id), []byte(callbackPrefix)) }

// hostWorker implements driver.Worker by calling the peer through a jsonrpc2.Conn.
type hostWorker struct {
	conn *rpcstream.Caller
	out  *outbox
	// stoppable maps the *schema.Callback of each pending callback to its context, until its goal/stop is queued.
	stoppable sync.Map
	// stopMu ensures that queueStops returns only after every pending goal/stop is in the outbox.
	stopMu sync.Mutex
}

func newHostWorker(out *outbox) *hostWorker {
	// Messages are only queued here. The code that sends one flushes the outbox.
	conn := rpcstream.NewCaller(callbackPrefix, func(message []byte) { out.enqueueMessage(outgoingMessage{encoded: message}) })
	return &hostWorker{conn: conn, out: out}
}

func (h *hostWorker) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	reply, connected := h.callHost(ctx, schema.TurnMethod, request, &request.Callback)
	if !connected {
		return nil
	}
	return driver.ParseTurnReply(reply)
}

func (h *hostWorker) Verify(ctx context.Context, request *schema.Callback) *schema.VerifyReply {
	reply, connected := h.callHost(ctx, schema.VerifyMethod, request, request)
	if !connected {
		return nil
	}
	return driver.ParseVerifyReply(reply)
}

func (h *hostWorker) BeforeRound(ctx context.Context, request *schema.Callback) *schema.HostError {
	reply, _ := h.callHost(ctx, schema.BeforeRoundMethod, request, request)
	return driver.ParseBeforeRoundReply(reply)
}

// callHost waits for the host's reply even after ctx is cancelled, since the reply reports the spend. Cancellation only sends goal/stop.
func (h *hostWorker) callHost(ctx context.Context, method string, params any, callback *schema.Callback) (reply jsontext.Value, connected bool) {
	// The request is queued and registered atomically, so that its goal/stop can neither precede it nor be delayed.
	h.stopMu.Lock()
	waiter, err := h.conn.DispatchCall(context.Background(), method, goJSONValue{params}, h.conn.NextID())
	h.stoppable.Store(callback, ctx)
	h.stopMu.Unlock()
	defer h.stoppable.Delete(callback)
	if err != nil {
		return nil, false
	}
	h.out.flush()
	defer context.AfterFunc(ctx, func() {
		h.queueStops()
		h.out.flush()
	})()
	var result stdjson.RawMessage
	err = waiter.Wait(context.Background(), &result)
	if rpcErr, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		return encodeErrorReply(rpcErr), true
	}
	return jsontext.Value(result), err == nil
}

// queueStops queues goal/stop, once, for each callback whose context is cancelled. It never blocks on the host.
func (h *hostWorker) queueStops() {
	h.stopMu.Lock()
	defer h.stopMu.Unlock()
	h.stoppable.Range(func(key, value any) bool {
		callback, ctx := key.(*schema.Callback), value.(context.Context)
		if ctx.Err() != nil {
			h.stoppable.Delete(key)
			h.out.Notify(schema.StopMethod, &schema.Stop{Session: callback.Session, Ticket: callback.Ticket, Reason: driver.StopReason(ctx)}, 0)
		}
		return true
	})
}

func (h *hostWorker) notifyHost(method string, params any) {
	_ = h.conn.Notify(context.Background(), method, goJSONValue{params}) // It fails only if the host has disconnected.
	h.out.flush()
}

// encodeErrorReply converts a JSON-RPC error to the equivalent TurnReply.
func encodeErrorReply(rpcErr *jsonrpc2.Error) jsontext.Value {
	hostErr := new(schema.HostError)
	if rpcErr.Data != nil {
		hostErr = driver.ParseHostError(jsontext.Value(*rpcErr.Data))
	}
	hostErr.Message = rpcErr.Message
	reply, _ := json.Marshal(&schema.TurnReply{Error: hostErr}) // Decoding has replaced any invalid UTF-8.
	return reply
}

// goJSONValue makes jsonrpc2 encode a value with go-json, which the schema types require.
type goJSONValue struct{ value any }

func (v goJSONValue) MarshalJSON() ([]byte, error) { return json.Marshal(v.value) }
