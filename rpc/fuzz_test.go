package rpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func readAllFrames(t *testing.T, in io.Reader, bufferSize int) (all []string) {
	stream := newFrameReader(in, bufferSize)
	for {
		err := stream.readInput()
		for next, found := stream.nextFrame(); found; next, found = stream.nextFrame() {
			if next.err != nil {
				all = append(all, next.err.Error())
			} else {
				all = append(all, string(next.body))
			}
		}
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Framing terminates and yields the same messages however the input is split into reads.
func FuzzFraming(f *testing.F) {
	for _, seed := range []string{
		"\ufeff{}\r\n\n[1]", "Content-Length: 2\r\n\r\n{}content-length:3\n\n[1]", "Content-Type: x; charset=utf8\r\n\r\n{}Content-Length: 1\r\n\r\n1",
		"Content-Length: 99999999999\r\n\r\n{", "Content-Length: -1\r\n\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		fromOneRead, fromByteReads := readAllFrames(t, bytes.NewReader(input), 4096), readAllFrames(t, iotest.OneByteReader(bytes.NewReader(input)), 16)
		if !slices.Equal(fromOneRead, fromByteReads) {
			t.Fatalf("one read yielded %q, but single-byte reads yielded %q", fromOneRead, fromByteReads)
		}
	})
}

// The parser accepts the same JSON as encoding/json, and every response is valid JSON in ASCII.
func FuzzEnvelope(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":"é","method":"goals.mutate","params":{"session":"s","operation":"create","objective":"x","budget":{"tokens":4.0}}}`,
		`[{"jsonrpc":"2.0","method":"goals.list","params":[]},1,{"id":1.5e3}]`, `{"id":"\ud800","id":[[]]}`, `[]`, `{"a"`,
		`{"jsonrpc":"2.0","id":1,"method":"goals.callTool","params":{"session":"s","name":"x","arguments":{"a":1,"a":2}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		requests := new(envelopeParser).parseMessage(frame{body: slices.Clone(message)})
		standard, _ := errors.AsType[*jsonrpc2.Error](requests[0].Err)
		unparsed := standard != nil && standard.Code == jsonrpc2.CodeParseError
		if unparsed == (json.Valid(message) && utf8.Valid(message)) && core.CodeOf(requests[0].Err) != core.TooLarge {
			t.Fatalf("got %v", requests[0].Err)
		}
		for _, r := range requests {
			if r.Err == nil {
				(&connection{service: new(methods.Conn), runs: &runManager{stopped: true}}).prepareRequest(r)
			}
			var reply bytes.Buffer
			encodeResponse(&reply, r)
			schema.EscapeToASCII(&reply)
			if r.id != nil && (!json.Valid(reply.Bytes()) || bytes.ContainsFunc(reply.Bytes(), func(r rune) bool { return r < ' ' || r > '~' })) {
				t.Fatalf("invalid response %q", &reply)
			}
		}
	})
}
