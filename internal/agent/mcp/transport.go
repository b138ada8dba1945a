package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// maxLineBytes is far larger than the largest call that the tools accept.
const maxLineBytes = 4 << 20

// request is a message from the client. Without an id it is a notification, and without a method a response.
type request struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
}

type response struct {
	Version string          `json:"jsonrpc"`
	ID      jsontext.Value  `json:"id"`
	Result  any             `json:"result,omitzero"`
	Error   *jsonrpc2.Error `json:"error,omitzero"`
}

// Serve handles newline-delimited messages until input ends or ctx is cancelled. It parses leniently, so that
// a model's invalid arguments reach the tool, whose error the model can read.
func (s *Server) Serve(ctx context.Context, input io.Reader, output io.Writer) error {
	return s.serveLines(newCancelableReader(ctx, input), output)
}

func (s *Server) serveLines(input io.Reader, output io.Writer) error {
	lines := bufio.NewReader(input)
	for {
		line, tooLong, readErr := readLine(lines)
		reply := s.handleLine(line)
		if tooLong {
			reply = newNullIDError(jsonrpc2.CodeInvalidRequest, "the line exceeds the maximum of 4 MiB")
		}
		if err := writeResponse(output, reply); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

// readLine returns the next line. A line longer than maxLineBytes is consumed and discarded.
func readLine(lines *bufio.Reader) (line []byte, tooLong bool, err error) {
	for {
		part, err := lines.ReadSlice('\n')
		line = append(line, part...)
		if tooLong || len(line) > maxLineBytes {
			line, tooLong = nil, true
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSpace(line), tooLong, err
		}
	}
}

// handleLine returns the response to a message or a batch, or nil if none is required.
func (s *Server) handleLine(line []byte) any {
	if len(line) == 0 {
		return nil
	}
	var value jsontext.Value
	if json.Unmarshal(line, &value, core.LenientJSON) != nil {
		return newNullIDError(jsonrpc2.CodeParseError, "the line is not valid JSON")
	}
	var batch []jsontext.Value
	if json.Unmarshal(line, &batch, core.LenientJSON) != nil || len(batch) == 0 {
		return s.handleMessage(line)
	}
	var replies []any
	for _, message := range batch {
		if reply := s.handleMessage(message); reply != nil {
			replies = append(replies, reply)
		}
	}
	if replies == nil {
		return nil
	}
	return replies
}

func (s *Server) handleMessage(message []byte) any {
	var r request
	if json.Unmarshal(message, &r, core.LenientJSON) != nil {
		return newNullIDError(jsonrpc2.CodeInvalidRequest, "the message is not a JSON-RPC request")
	}
	if r.ID == nil || r.Method == "" {
		return nil
	}
	result, failure := s.handleRequest(r.Method, r.Params)
	if failure != nil {
		return &response{Version: "2.0", ID: r.ID, Error: failure}
	}
	return &response{Version: "2.0", ID: r.ID, Result: result}
}

func newNullIDError(code int64, message string) *response {
	return &response{Version: "2.0", ID: jsontext.Value("null"), Error: &jsonrpc2.Error{Code: code, Message: message}}
}

func writeResponse(output io.Writer, reply any) error {
	if reply == nil {
		return nil
	}
	line, err := json.Marshal(reply, core.LenientJSON, json.Deterministic(true))
	if err == nil {
		_, err = output.Write(append(line, '\n'))
	}
	return err
}

// newCancelableReader returns a reader of input that returns EOF when ctx is done, even while a read of input is blocked.
func newCancelableReader(ctx context.Context, input io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.Close() })
	go func() {
		_, err := io.Copy(writer, input)
		writer.CloseWithError(err)
	}()
	return reader
}
