package proxy

import (
	"bufio"
	"bytes"
	"io"
	"sync"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// message is one line, decoded only as far as routing requires.
type message struct {
	line   []byte
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
	Result jsontext.Value `json:"result"`
}

// readMessages calls handle for each line until input ends. A line that is not a
// JSON-RPC message has no id and no method, so it matches no route and is forwarded.
func readMessages(input io.Reader, handle func(*message)) {
	reader := bufio.NewReaderSize(input, 64<<10)
	for {
		line, err := reader.ReadBytes('\n')
		if len(line) > 0 {
			handle(parseMessage(line))
		}
		if err != nil {
			return
		}
	}
}

func parseMessage(line []byte) *message {
	m := decodeOrZero[message](line)
	m.line = line
	return &m
}

func (m *message) isRequest() bool { return m.Method != "" && m.ID != nil }

func (m *message) isResponse() bool { return m.Method == "" && m.ID != nil }

// getCanonicalID returns the canonical form of the id, since a peer may echo 1.0 as 1.
func (m *message) getCanonicalID() string {
	id := m.ID.Clone()
	if id.Canonicalize() != nil {
		return string(m.ID)
	}
	return string(id)
}

// withMember returns the message's line with the member at path set to value, or removed if value is nil.
func (m *message) withMember(value any, path ...string) []byte {
	return append(setMember(m.line, value, path...), '\n')
}

// object is a JSON object to encode.
type object = map[string]any

// rawObject is a JSON object whose values are not decoded.
type rawObject = map[string]jsontext.Value

// getLenientOptions returns options that accept what JavaScript does, such as a lone surrogate at the end of a text chunk.
func getLenientOptions() json.Options {
	return json.JoinOptions(core.LenientJSON, json.Deterministic(true))
}

// decodeOrZero returns the zero value if text does not match T. Rejecting such a message is left to its recipient.
func decodeOrZero[T any](text []byte) T {
	var value, zero T
	if json.Unmarshal(text, &value, getLenientOptions()) != nil {
		return zero
	}
	return value
}

func encodeJSON(value any) jsontext.Value {
	text, _ := json.Marshal(value, getLenientOptions()) // value is always plain data or JSON that was already parsed.
	return text
}

// getMember returns the value at path, or nil.
func getMember(text jsontext.Value, path ...string) jsontext.Value {
	for _, name := range path {
		text = decodeOrZero[rawObject](text)[name]
	}
	return text
}

// setMember returns text with the member at path set to value, or removed if value is nil. It creates intermediate objects.
func setMember(text jsontext.Value, value any, path ...string) jsontext.Value {
	fields := decodeOrZero[rawObject](text)
	if fields == nil {
		fields = rawObject{}
	}
	switch name := path[0]; {
	case len(path) > 1:
		fields[name] = setMember(fields[name], value, path[1:]...)
	case value == nil:
		delete(fields, name)
	default:
		fields[name] = encodeJSON(value)
	}
	return encodeJSON(fields)
}

// The JSON-RPC error codes that the proxy returns.
const (
	invalidParams = -32602
	internalError = -32603
)

// peer writes whole lines to the editor or the agent. It is safe for concurrent use.
type peer struct {
	mu     sync.Mutex
	output io.Writer
	// midLine is true if the last line sent had no line feed, as when the other peer's output ends mid-line.
	midLine bool
}

// sendLine ignores errors. A disconnected peer is detected when its own output ends.
func (p *peer) sendLine(line []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.midLine {
		line = append([]byte("\n"), line...)
	}
	p.midLine = !bytes.HasSuffix(line, []byte("\n"))
	_, _ = p.output.Write(line)
}

func (p *peer) sendObject(m object) {
	m["jsonrpc"] = "2.0"
	p.sendLine(append(encodeJSON(m), '\n'))
}

func (p *peer) sendNotification(method string, params object) {
	p.sendObject(object{"method": method, "params": params})
}

func (p *peer) sendResult(id jsontext.Value, result any) {
	p.sendObject(object{"id": id, "result": result})
}

func (p *peer) sendError(id jsontext.Value, code int, text string) {
	p.sendObject(object{"id": id, "error": object{"code": code, "message": text}})
}
