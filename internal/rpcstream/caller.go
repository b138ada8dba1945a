package rpcstream

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/sourcegraph/jsonrpc2"
)

// Caller makes calls on a transport whose read loop belongs to someone else. Its request ids share a
// prefix, by which that loop recognizes the responses to pass to Deliver.
type Caller struct {
	*jsonrpc2.Conn
	idPrefix  string
	callCount atomic.Int64
	responses chan []byte
	// ended is closed after the last response.
	ended chan struct{}
}

// NewCaller returns a Caller that sends each encoded message with write.
func NewCaller(idPrefix string, write func(message []byte)) *Caller {
	c := &Caller{idPrefix: idPrefix, responses: make(chan []byte), ended: make(chan struct{})}
	c.Conn = NewConn(context.Background(), c.readResponse, func(message []byte) error { write(message); return nil }, nil)
	return c
}

func (c *Caller) readResponse() ([]byte, error) {
	select {
	case response := <-c.responses:
		return response, nil
	case <-c.ended:
		return nil, io.EOF
	}
}

// NextID returns the option that gives a call the next prefixed id.
func (c *Caller) NextID() jsonrpc2.CallOption { return jsonrpc2.PickID(c.NewID()) }

// NewID returns the next prefixed id, for a call on Conn whose id the caller needs.
func (c *Caller) NewID() jsonrpc2.ID {
	return jsonrpc2.ID{Str: c.idPrefix + strconv.FormatInt(c.callCount.Add(1), 10), IsString: true}
}

// Call implements jsonrpc2.JSONRPC2.
func (c *Caller) Call(ctx context.Context, method string, params, result any, options ...jsonrpc2.CallOption) error {
	return c.Conn.Call(ctx, method, params, result, append(options, c.NextID())...)
}

// OwnsID reports whether id is that of one of this Caller's requests.
func (c *Caller) OwnsID(id string) bool { return strings.HasPrefix(id, c.idPrefix) }

// Deliver completes the call with the id. If readErr is set, or message is not a valid response, that
// call fails and the connection stays open.
func (c *Caller) Deliver(id string, message []byte, readErr error) {
	var response jsonrpc2.Response
	if readErr == nil {
		readErr = decodeResponse(message, &response)
	}
	if readErr != nil {
		response = jsonrpc2.Response{Error: &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidRequest, Message: "invalid response: " + readErr.Error()}}
	}
	response.ID = jsonrpc2.ID{Str: id, IsString: true}
	encoded, _ := response.MarshalJSON() // It has a result or an error, and both came from valid JSON.
	select {
	case c.responses <- encoded:
	case <-c.ended:
	}
}

// EndResponses fails every pending and later call.
func (c *Caller) EndResponses() { close(c.ended) }

// decodeResponse rejects each input on which jsonrpc2.Conn would close.
func decodeResponse(message []byte, response *jsonrpc2.Response) error {
	var value any
	switch {
	case json.Unmarshal(message, &value) != nil:
		return errors.New("it contains a number that is out of range")
	case response.UnmarshalJSON(message) != nil:
		return errors.New("its error needs an integer code and a string message")
	case response.Result == nil && response.Error == nil:
		return errors.New("it has neither a result nor an error")
	}
	return nil
}
