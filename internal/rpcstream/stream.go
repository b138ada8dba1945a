// Package rpcstream connects a jsonrpc2.Conn to a transport that the caller frames itself.
//
// The library's own streams close the connection on the first malformed message, and have no size limit.
package rpcstream

import (
	"context"
	"encoding/json"
	"io"
	"log"

	"github.com/sourcegraph/jsonrpc2"
)

// stream is a jsonrpc2.ObjectStream over two functions that read and write one encoded message.
type stream struct {
	read  func() ([]byte, error)
	write func([]byte) error
}

// NewConn returns a connection that logs nothing. An error from read, or the end of ctx, closes it. The caller closes the transport.
// handler may be nil if read returns only responses.
func NewConn(ctx context.Context, read func() ([]byte, error), write func([]byte) error, handler jsonrpc2.Handler) *jsonrpc2.Conn {
	return jsonrpc2.NewConn(ctx, stream{read, write}, handler, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
}

func (s stream) ReadObject(into any) error {
	message, err := s.read()
	if err != nil {
		return err
	}
	return json.Unmarshal(message, into)
}

func (s stream) WriteObject(value any) error {
	message, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.write(message)
}

func (stream) Close() error { return nil }

// IsMessage reports whether a connection can decode text. It would close on any other input.
func IsMessage(text []byte) bool {
	var request jsonrpc2.Request
	if request.UnmarshalJSON(text) == nil && request.Method != "" {
		return true
	}
	return decodeResponse(text, new(jsonrpc2.Response)) == nil
}
