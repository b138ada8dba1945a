package rpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/goal-sidecar/goal-sidecar/internal/coalesce"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// pingInterval also keeps proxies from closing a connection that is idle during a long round.
	pingInterval = 30 * time.Second
	// pongTimeout is long because a host's event loop may be blocked by a tool that it runs.
	pongTimeout = 2 * time.Minute
)

var errPongTimeout = errors.New("the client did not respond to a ping")

// webSocket is the transport that carries one message in each WebSocket message.
type webSocket struct {
	conn   *websocket.Conn
	socket *coalesce.Conn
	// in is the library's read buffer.
	in *bufio.Reader
	// message holds the latest message. hasMessage is set until nextFrame has returned it.
	message    []byte
	hasMessage bool
	// baseBuffer is the pooled buffer in which a message starts. A message that outgrows it moves to one from allocator.
	baseBuffer *bytes.Buffer
	allocator  inputAllocator
	// remainder is the unread part of an oversized message, which is discarded after the error is sent.
	remainder io.Reader
	// err is the first read error.
	err error
}

func acceptWebSocket(w http.ResponseWriter, r *http.Request) (*webSocket, error) {
	s := new(webSocket)
	conn, err := websocket.Accept(&hijacker{w, s}, r, &websocket.AcceptOptions{
		Subprotocols:       []string{subprotocol},
		InsecureSkipVerify: true, // authPolicy has checked the origin, more strictly.
	})
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	s.conn = conn
	return s, nil
}

func (s *webSocket) keepAlive(ctx context.Context, drop func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pingInterval):
		}
		pingCtx, cancel := context.WithTimeout(ctx, pongTimeout)
		_ = s.conn.Ping(pingCtx) // The read loop or the writer reports any other error.
		cancel()
		if errors.Is(pingCtx.Err(), context.DeadlineExceeded) {
			drop(errPongTimeout)
			return
		}
	}
}

func (s *webSocket) readInput() error {
	if s.err == nil {
		s.err = s.readMessage()
		s.hasMessage = s.err == nil
	}
	return s.err
}

func (s *webSocket) nextFrame() (frame, bool) {
	if !s.hasMessage && s.remainder == nil && isMessageBuffered(s.in) {
		_ = s.readInput() // Cannot block. An error is sticky, so the read loop's next readInput returns it.
	}
	if !s.hasMessage {
		return frame{}, false
	}
	s.hasMessage = false
	if len(s.message) > schema.MaxMessageBytes {
		return newOversizedFrame(s.message), true
	}
	return frame{body: bytes.TrimPrefix(s.message, []byte(byteOrderMark))}, true
}

func (s *webSocket) readMessage() error {
	if s.baseBuffer != nil {
		socketBuffers.Put(s.baseBuffer)
		s.baseBuffer, s.message = nil, nil
		s.allocator.releaseBuffer()
	}
	if s.remainder != nil {
		if _, err := io.Copy(io.Discard, s.remainder); err != nil {
			return err
		}
		s.remainder = nil
	}
	_, reader, err := s.conn.Reader(context.Background())
	if err != nil {
		return err
	}
	s.baseBuffer = socketBuffers.Get()
	s.baseBuffer.Grow(socketBufferSize)
	s.message = s.baseBuffer.AvailableBuffer()[:0:socketBufferSize]
	return s.readBody(reader)
}

// readBody reads into s.message until the message ends or exceeds schema.MaxMessageBytes.
func (s *webSocket) readBody(reader io.Reader) error {
	for len(s.message) <= schema.MaxMessageBytes {
		if len(s.message) == cap(s.message) {
			larger, err := s.allocator.growBuffer(len(s.message))
			if err != nil {
				return err
			}
			s.message = append(larger[:0], s.message...)
		}
		count, err := reader.Read(s.message[len(s.message):cap(s.message)])
		s.message = s.message[:len(s.message)+count]
		// Only an unwrapped io.EOF ends the message. A wrapped one means that the connection broke.
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
	s.remainder = reader
	return nil
}

// isMessageBuffered reports whether in starts with a complete unfragmented message, so that reading it cannot block.
// The library has no API for this. RFC 6455, section 5.2, defines the frame header.
func isMessageBuffered(in *bufio.Reader) bool {
	const finalText, finalBinary = 0x81, 0x82 // The FIN bit and an opcode.
	const length16, length64 = 126, 127       // Length codes that mean an extended length follows.
	data, _ := in.Peek(in.Buffered())
	headerSize := 6 // Includes the masking key, which a client must send.
	if len(data) < headerSize || data[0] != finalText && data[0] != finalBinary {
		return false
	}
	payloadSize := int(data[1] & 0x7f)
	switch payloadSize {
	case length16:
		headerSize, payloadSize = headerSize+2, int(binary.BigEndian.Uint16(data[2:]))
	case length64:
		return false // Such a frame is larger than the buffer.
	}
	return len(data) >= headerSize+payloadSize
}

// writeMessage sends a message as one frame, or as fragments if it reaches socketBufferSize.
func (s *webSocket) writeMessage(parts iter.Seq[[]byte]) (err error) {
	s.socket.Cork()
	buffer := socketBuffers.Get()
	defer socketBuffers.Put(buffer)
	var fragments io.WriteCloser
	for part := range parts {
		buffer.Write(part)
		if buffer.Len() < socketBufferSize {
			continue
		}
		if fragments == nil {
			fragments, err = s.conn.Writer(context.Background(), websocket.MessageText)
			if err != nil {
				return err
			}
		}
		if _, err := buffer.WriteTo(fragments); err != nil {
			return err
		}
	}
	if fragments == nil {
		return s.conn.Write(context.Background(), websocket.MessageText, buffer.Bytes())
	}
	_, err = buffer.WriteTo(fragments)
	return errors.Join(err, fragments.Close())
}

func (s *webSocket) flush() error { return s.socket.Uncork() }

func (s *webSocket) sendClose(reason error) {
	const maxReasonBytes = 123
	status, text := websocket.StatusNormalClosure, ""
	if reason != nil {
		status, text = websocket.StatusPolicyViolation, reason.Error()
	}
	if errors.Is(reason, errShuttingDown) {
		status = websocket.StatusGoingAway
	}
	_ = s.conn.Close(status, string(bytes.ToValidUTF8([]byte(text[:min(len(text), maxReasonBytes)]), nil))) // The peer may have disconnected.
}

// hijacker gives the WebSocket library a coalescing connection and a read buffer that the transport can inspect,
// so that pipelined calls share a commit and their responses share a write, as on a byte stream.
type hijacker struct {
	http.ResponseWriter
	transport *webSocket
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	raw, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	t := h.transport
	t.socket = coalesce.NewConn(raw, socketBuffers, socketBufferSize)
	// The library keeps only buffered bytes when it resets t.in, so input that arrived with the handshake is moved there now.
	earlyInput, _ := buffered.Peek(buffered.Reader.Buffered())
	t.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(earlyInput), raw), socketBufferSize)
	_, _ = t.in.Peek(len(earlyInput))
	buffered.Writer.Reset(t.socket)
	return t.socket, bufio.NewReadWriter(t.in, buffered.Writer), nil
}
