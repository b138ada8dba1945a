package goalsidecar

import (
	"bytes"
	"slices"
	"strconv"
	"sync"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// objectStream carries the messages of a link's jsonrpc2.Conn. It differs from that library's own streams in four ways:
//
//   - It skips text that is not a JSON-RPC message, such as a login shell's banner.
//   - It matches an error response with a null id to its request.
//   - It forwards notifications byte for byte, whereas a jsonrpc2.Handler would get them re-encoded.
//   - A write only enqueues, so a sidecar that has stopped reading cannot block a caller past its context's deadline.
type objectStream struct {
	transport transport
	// onNotification and onReadError run on the read loop.
	onNotification func(method string, params jsontext.Value)
	onReadError    func(error)

	// writeMu is held during a write to the transport.
	writeMu sync.Mutex

	mu         sync.Mutex
	pending    []pendingCall // In the order sent.
	writeQueue [][]byte
	wakeup     chan struct{}
}

type pendingCall struct {
	id uint64
	// outOfOrder is set for goals.run, whose response can follow those of later calls.
	outOfOrder bool
	// onReply, if set, receives the result before any later notification is handled. The result is nil for an error response.
	onReply func(jsontext.Value)
}

// envelope is any message from the sidecar.
type envelope struct {
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id,omitzero"`
	Method  string         `json:"method,omitzero"`
	Params  jsontext.Value `json:"params,omitzero"`
	Result  jsontext.Value `json:"result,omitzero"`
	Error   jsontext.Value `json:"error,omitzero"`
}

// parseMessage extracts the message from line. A banner with no trailing newline precedes it on the same line.
// Decoding is lenient, so that a history page with a corrupt or imported event is still readable.
func parseMessage(line []byte) (text []byte, message envelope, ok bool) {
	if json.Unmarshal(line, &message, core.LenientJSON) == nil {
		return line, message, message.Version == "2.0"
	}
	start := bytes.LastIndex(line, []byte(`{"jsonrpc"`))
	if start <= 0 {
		return nil, envelope{}, false
	}
	return parseMessage(line[start:])
}

// readMessage returns the next response or request, after handling the notifications that precede it.
func (s *objectStream) readMessage() ([]byte, error) {
	for {
		line, err := s.transport.readMessage()
		if err != nil {
			s.onReadError(err)
			return nil, err
		}
		text, message, ok := parseMessage(line)
		switch {
		case !ok:
			continue
		case message.Method != "" && message.ID == nil:
			s.onNotification(message.Method, message.Params)
			continue
		case message.Method != "":
			return text, nil
		}

		call, ok := s.takePendingCall(message.ID)
		if !ok {
			continue
		}
		if call.onReply != nil {
			call.onReply(message.Result)
		}
		if message.ID.Kind() == 'n' {
			message.ID = strconv.AppendUint(nil, call.id, 10)
			text, _ = json.Marshal(message, core.LenientJSON) // Cannot fail: it was decoded with the same options.
		}
		return text, nil
	}
}

// addPendingCall records a call that is about to be written.
func (s *objectStream) addPendingCall(call pendingCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, call)
}

// takePendingCall removes and returns the pending call with this id. The sidecar responds with a null id if it cannot
// parse a message, such as an oversized one. That response belongs to the oldest pending call that is not outOfOrder.
func (s *objectStream) takePendingCall(id jsontext.Value) (pendingCall, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := slices.IndexFunc(s.pending, func(call pendingCall) bool {
		return id.Kind() == 'n' && !call.outOfOrder || string(id) == strconv.FormatUint(call.id, 10)
	})
	if index < 0 {
		return pendingCall{}, false
	}
	call := s.pending[index]
	s.pending = slices.Delete(s.pending, index, index+1)
	return call, true
}

// queueMessage queues a message for writeQueued.
func (s *objectStream) queueMessage(text []byte) error {
	s.mu.Lock()
	s.writeQueue = append(s.writeQueue, text)
	s.mu.Unlock()
	signalWakeup(s.wakeup)
	return nil
}

// writeQueued writes messages as they are queued, until stop is closed or a write fails.
func (s *objectStream) writeQueued(stop <-chan struct{}) error {
	for {
		select {
		case <-stop:
			return nil
		case <-s.wakeup:
		}
		if err := s.flushQueue(); err != nil {
			return err
		}
	}
}

// flushQueue returns once every message that was queued before the call has been written.
func (s *objectStream) flushQueue() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.mu.Lock()
	messages := s.writeQueue
	s.writeQueue = nil
	s.mu.Unlock()
	if len(messages) == 0 {
		return nil
	}
	return s.transport.writeMessages(messages)
}

// signalWakeup does a non-blocking send on a channel of capacity 1. It is a no-op if a wakeup is already pending.
func signalWakeup(wakeup chan<- struct{}) {
	select {
	case wakeup <- struct{}{}:
	default:
	}
}
