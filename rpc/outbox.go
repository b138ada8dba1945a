package rpc

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"os"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/goal-sidecar/goal-sidecar/internal/coalesce"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// maxBacklog bounds a watcher's unsent notifications, in bytes. Responses need no limit because of
// backpressure: a connection reads no more input until its responses are written.
const maxBacklog = 16 << 20

// maxSpareItems is the largest queue capacity that a socket retains for reuse.
const maxSpareItems = 128

var errTooSlow = fmt.Errorf("the client is too slow: over %d bytes of notifications are unread", maxBacklog)

var errStalled = errors.New("the client has stopped reading")

// outgoingMessage is a response, a notification, or a message encoded by jsonrpc2. The first two are
// encoded only when they are sent, so queued messages that contain the same text share its memory.
type outgoingMessage struct {
	request *request
	method  string
	params  any
	size    int
	encoded []byte
}

// outbox queues one connection's output, so that the service never blocks on a peer. It implements methods.Peer.
type outbox struct {
	transport transport
	// socket is nil on stdio.
	socket *socket
	pool   *coalesce.BufferPool
	// prereservedBytes is the memory that the connection has already reserved for the responses being sent.
	prereservedBytes atomic.Int64
	// done is closed when the peer is dropped or a write fails.
	done chan struct{}

	mu             sync.Mutex
	queue          []outgoingMessage
	backlog        int
	flushScheduled bool
	// closed is set once nothing more may be queued.
	closed     bool
	dropReason error

	// sendMu is held while writing, and guards the fields below.
	sendMu     sync.Mutex
	spareQueue []outgoingMessage
	encoded    *bytes.Buffer
	// memory is reserved while encoded exceeds the pool's maximum capacity.
	memory reservation
	// encodedChunks yields the contents of encoded.
	encodedChunks iter.Seq[[]byte]
}

func newOutbox(t transport, s *socket) *outbox {
	o := &outbox{transport: t, socket: s, pool: stdioBuffers, memory: s.newReservation(), done: make(chan struct{})}
	if s != nil {
		o.pool = socketBuffers
	}
	o.encodedChunks = func(yield func([]byte) bool) { o.yieldEncoded(yield) }
	return o
}

func (o *outbox) enqueueMessage(item outgoingMessage) (backlog int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.queue = append(o.queue, item)
		o.addBacklog(item.size)
	}
	return o.backlog
}

// addBacklog requires o.mu to be held.
func (o *outbox) addBacklog(bytes int) {
	o.backlog += bytes
	o.memory.account.addUsage(memoryUsage{queued: bytes})
}

// QueueResponse implements methods.Peer. A batch is queued with its last response.
func (o *outbox) QueueResponse(call *methods.Call) {
	if r := call.Tag.(*request); r.endsBatch() || !r.inBatch && r.id != nil {
		o.enqueueMessage(outgoingMessage{request: r})
	}
}

// Notify implements methods.Peer.
func (o *outbox) Notify(method string, params any, size int) {
	if o.enqueueMessage(outgoingMessage{method: method, params: params, size: size}) > maxBacklog {
		o.Drop(errTooSlow)
	}
}

// ScheduleFlush implements methods.Peer.
func (o *outbox) ScheduleFlush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.flushScheduled {
		o.flushScheduled = true
		go o.flush()
	}
}

// Drop implements methods.Peer. Queued messages are still sent, so the peer sees no gap in its notifications.
func (o *outbox) Drop(reason error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.closed, o.dropReason = true, reason
		close(o.done)
	}
}

// closeQueue stops accepting output, and returns the reason if the peer was dropped.
func (o *outbox) closeQueue() error {
	o.Drop(nil)
	if o.socket.wasEvicted() {
		return errEvicted
	}
	return o.dropReason
}

// flushAndClose sends the queued messages, followed by goal/dropped if reason is not nil.
func (o *outbox) flushAndClose(reason error) {
	if reason != nil {
		o.mu.Lock()
		o.queue = append(o.queue, outgoingMessage{method: schema.DroppedMethod, params: &schema.Dropped{Reason: reason.Error()}})
		o.mu.Unlock()
	}
	o.flush()
	o.transport.sendClose(reason)
}

// flush writes the queued messages, coalesced into as few writes as possible.
func (o *outbox) flush() {
	o.sendMu.Lock()
	defer o.sendMu.Unlock()
	o.mu.Lock()
	items := o.queue
	o.queue, o.flushScheduled = o.spareQueue, false
	o.mu.Unlock()

	o.encoded = o.pool.Get()
	var err error
	for i := 0; i < len(items) && err == nil; i++ {
		// An evicted peer receives only goal/dropped, so that its queued messages are freed immediately.
		if !o.socket.wasEvicted() || items[i].method == schema.DroppedMethod {
			err = o.sendMessage(&items[i])
			o.releaseLargeBuffer()
		}
		if items[i].size > 0 {
			o.mu.Lock()
			o.addBacklog(-items[i].size)
			o.mu.Unlock()
		}
		items[i] = outgoingMessage{}
	}
	o.pool.Put(o.encoded)
	o.spareQueue, o.encoded = items[:0], nil
	if o.socket != nil && cap(items) > maxSpareItems {
		o.spareQueue = nil
	}
	if err == nil {
		err = o.transport.flush()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		o.Drop(errStalled)
	} else if err != nil || o.socket.wasEvicted() {
		o.Drop(nil)
	}
}

func (o *outbox) sendMessage(item *outgoingMessage) error {
	if item.request != nil {
		defer item.request.releaseResults()
		if item.request.endsBatch() {
			return o.sendBatch(item.request.batch)
		}
	}
	if err := o.encodeMessage(item); err != nil {
		return err
	}
	return o.transport.writeMessage(o.encodedChunks)
}

// encodeMessage fills o.encoded. If the memory cannot be reserved, it frees the buffer, waits for the reservation, and encodes again.
func (o *outbox) encodeMessage(item *outgoingMessage) error {
	if err := item.encodeTo(o.encoded); err != nil {
		return err
	}
	size := o.encoded.Cap()
	if size <= o.pool.MaxCapacity || int64(o.encoded.Len()) <= o.prereservedBytes.Load() || o.memory.tryGrow(size) {
		return nil
	}
	o.releaseLargeBuffer()
	if err := o.memory.growOrWait(size); err != nil {
		return err
	}
	return item.encodeTo(o.encoded)
}

// releaseLargeBuffer frees a large message's buffer and its reservation.
func (o *outbox) releaseLargeBuffer() {
	if o.encoded.Cap() > o.pool.MaxCapacity {
		o.encoded = o.pool.Get()
	}
	o.memory.setSize(0)
}

func (item *outgoingMessage) encodeTo(buffer *bytes.Buffer) error {
	switch {
	case item.encoded != nil:
		buffer.Reset()
		buffer.Write(item.encoded)
	case item.request != nil:
		encodeResponse(buffer, item.request)
	default:
		return encodeNotification(buffer, item.method, item.params)
	}
	return nil
}

// yieldEncoded yields o.encoded escaped to ASCII, and reports whether all of it was consumed. On a socket
// it yields small chunks, so that neither escaping nor writing copies a whole large message.
func (o *outbox) yieldEncoded(yield func([]byte) bool) bool {
	const chunkSize = socketBufferSize / 4
	if o.socket == nil || o.encoded.Len() <= chunkSize {
		schema.EscapeToASCII(o.encoded)
		return yield(o.encoded.Bytes())
	}
	chunk := o.pool.Get()
	defer o.pool.Put(chunk)
	for text := o.encoded.Bytes(); len(text) > 0; {
		end := min(len(text), chunkSize)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		chunk.Reset()
		chunk.Write(text[:end])
		schema.EscapeToASCII(chunk)
		if o.socket.wasEvicted() || !yield(chunk.Bytes()) {
			return false
		}
		text = text[end:]
	}
	return true
}

// sendBatch encodes one response at a time, so a large batch is never fully encoded in memory.
func (o *outbox) sendBatch(batch []*request) error {
	var replies []*request
	for _, r := range batch {
		if r.id != nil {
			replies = append(replies, r)
		}
	}
	if replies == nil {
		return nil
	}
	return o.transport.writeMessage(func(yield func([]byte) bool) {
		separator := []byte("[")
		for _, r := range replies {
			if o.socket.wasEvicted() || o.encodeMessage(&outgoingMessage{request: r}) != nil {
				return
			}
			if !yield(separator) || !o.yieldEncoded(yield) {
				return
			}
			separator = []byte(",")
		}
		yield([]byte("]"))
	})
}
