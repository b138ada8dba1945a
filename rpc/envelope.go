package rpc

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// request is one call, from parsing to response. An invalid request has Err set by the parser.
type request struct {
	methods.Call
	// id is the raw JSON id, and nil for a notification.
	id     []byte
	method string
	// params are raw, and valid only as long as their frame.
	params []byte
	// batch lists all requests of a batch. It is set only on the last one.
	batch   []*request
	inBatch bool
	// maxResponseBytes is the approximate maximum text size that the service builds for the response.
	maxResponseBytes int
}

func (r *request) endsBatch() bool { return r.batch != nil }

// releaseResults frees results that have been sent, since the connection retains a request until all calls queued with it complete.
func (r *request) releaseResults() {
	r.Result = nil
	for _, member := range r.batch {
		member.Result = nil
	}
}

var nullID = []byte("null")

// envelopeParser parses JSON-RPC envelopes, reusing its decoder.
type envelopeParser struct {
	decoder jsontext.Decoder
	source  bytes.Buffer
}

func (e *envelopeParser) resetDecoder(text []byte) *jsontext.Decoder {
	e.source = *bytes.NewBuffer(text)
	// Duplicate names and lone surrogates are accepted here, so that the error for such params can carry the request id.
	e.decoder.Reset(&e.source, core.LenientJSON)
	return &e.decoder
}

// releaseBuffer drops the reference to the last message, whose buffer may be large.
func (e *envelopeParser) releaseBuffer() { e.resetDecoder(nil) }

func newFailedRequest(id []byte, err error) *request {
	if id == nil {
		id = nullID
	}
	return &request{Call: methods.Call{Err: err}, id: id}
}

// parseMessage returns the requests of one message. An invalid message yields one request, with Err set.
func (e *envelopeParser) parseMessage(message frame) []*request {
	if message.err == nil && !utf8.Valid(message.body) {
		return []*request{newFailedRequest(e.findCallbackID(message.body), newParseError("the message is not UTF-8"))}
	}
	if message.err == nil && e.exceedsNestingLimit(message.body) {
		message.err = errTooDeep
	}
	if message.err != nil {
		// If the id precedes the invalid part, the error carries it, so that the caller does not wait forever.
		partial, _ := readRequest(e.resetDecoder(message.body), message.body)
		if !utf8.Valid(partial.id) {
			partial.id = nil
		}
		return []*request{newFailedRequest(partial.id, message.err)}
	}

	requests, err := e.readRequests(message.body)
	switch {
	case errors.Is(err, errBatchTooLarge):
		return []*request{newFailedRequest(nil, err)}
	case err != nil:
		return []*request{newFailedRequest(e.findCallbackID(message.body), newParseError(describeSyntaxError(err)))}
	case len(requests) == 0:
		return []*request{newFailedRequest(nil, newInvalidRequestError("the batch is empty"))}
	}
	return requests
}

// findCallbackID returns the id of a malformed message if it is a reply to a callback, and otherwise nil.
func (e *envelopeParser) findCallbackID(text []byte) []byte {
	partial, _ := readRequest(e.resetDecoder(text), text)
	if isCallbackID(partial.id) && utf8.Valid(partial.id) {
		return partial.id
	}
	return nil
}

func (e *envelopeParser) readRequests(text []byte) (requests []*request, err error) {
	decoder := e.resetDecoder(text)
	if decoder.PeekKind() == '[' {
		requests, err = readBatch(decoder, text)
	} else {
		requests = make([]*request, 1)
		requests[0], err = readRequest(decoder, text)
	}
	if err == nil && !isBlank(text[decoder.InputOffset():]) {
		err = errors.New("unexpected data after the JSON value")
	}
	return requests, err
}

func describeSyntaxError(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "unexpected end of JSON input"
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && syntax.Err != nil {
		return syntax.Err.Error()
	}
	return err.Error()
}

func (e *envelopeParser) exceedsNestingLimit(text []byte) bool {
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= schema.MaxNesting {
		return false
	}
	for decoder := e.resetDecoder(text); decoder.StackDepth() <= schema.MaxNesting; {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

func readBatch(decoder *jsontext.Decoder, text []byte) (batch []*request, err error) {
	if _, err := decoder.ReadToken(); err != nil {
		return batch, err
	}
	for decoder.PeekKind() != ']' {
		member, err := readRequest(decoder, text)
		if err != nil {
			return batch, err
		}
		if len(batch) == schema.MaxBatchCalls {
			return batch, errBatchTooLarge
		}
		member.inBatch = true
		batch = append(batch, member)
	}
	if len(batch) > 0 {
		batch[len(batch)-1].batch = batch
	}
	_, err = decoder.ReadToken()
	return batch, err
}

// The members of an envelope. Others are ignored, because some libraries add their own.
const (
	versionMember = iota
	idMember
	methodMember
	paramsMember
)

var memberNames = [...]string{versionMember: "jsonrpc", idMember: "id", methodMember: "method", paramsMember: "params"}

// readRequest reads one JSON value from text. It returns only syntax errors, and the request then has the id if that was parsed.
func readRequest(decoder *jsontext.Decoder, text []byte) (*request, error) {
	if decoder.PeekKind() != '{' {
		return newFailedRequest(nil, newInvalidRequestError("a request must be an object")), decoder.SkipValue()
	}
	var members [len(memberNames)]jsontext.Value
	errorMessage, err := readMembers(decoder, text, &members)
	id, params := members[idMember], members[paramsMember]
	r := &request{params: params}
	if kind := id.Kind(); kind == '"' || kind == '0' || kind == 'n' {
		r.id = bytes.Clone(id)
	} else if id != nil {
		errorMessage = "id must be a string, a number or null"
	}
	switch kind := params.Kind(); {
	case errorMessage != "":
	case members[methodMember] == nil && isCallbackID(id):
		return r, err // This is the host's reply to a callback.
	case string(unquoteString(members[versionMember])) != "2.0":
		errorMessage = `jsonrpc must be "2.0"`
	case members[methodMember].Kind() != '"':
		errorMessage = "method must be a string"
	case params != nil && kind != '{' && kind != '[' && kind != 'n':
		errorMessage = "params must be an object"
	}
	if errorMessage != "" {
		return newFailedRequest(r.id, newInvalidRequestError(errorMessage)), err
	}
	r.method = string(unquoteString(members[methodMember]))
	return r, err
}

func readMembers(decoder *jsontext.Decoder, text []byte, members *[len(memberNames)]jsontext.Value) (errorMessage string, err error) {
	// Slices returned by the decoder are valid only until its next read, so slice text instead.
	readValue := func() (jsontext.Value, error) {
		value, err := decoder.ReadValue()
		end := int(decoder.InputOffset())
		return text[end-len(value) : end], err
	}
	if _, err := decoder.ReadToken(); err != nil {
		return "", err
	}
	for decoder.PeekKind() != '}' {
		quoted, err := readValue()
		if err != nil {
			return errorMessage, err
		}
		value, err := readValue()
		if err != nil {
			return errorMessage, err
		}
		name := unquoteString(quoted)
		for i, known := range memberNames {
			if len(name) != len(known) {
				continue
			}
			if string(name) == known && members[i] == nil {
				members[i] = value
			} else if bytes.EqualFold(name, []byte(known)) {
				errorMessage = known + " must appear once, in lower case"
			}
		}
	}
	_, err = decoder.ReadToken()
	return errorMessage, err
}

// unquoteString returns the contents of a JSON string, or nil for any other value.
func unquoteString(value jsontext.Value) []byte {
	if len(value) < 2 || value[0] != '"' {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // A lone surrogate yields a name that matches no member.
	return text
}
