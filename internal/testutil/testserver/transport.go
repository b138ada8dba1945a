// Package testserver runs real goal-sidecar processes and a real PostgreSQL, for the tests and the benchmark.
package testserver

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/goal-sidecar/goal-sidecar/internal/coalesce"
)

// Transport is a client's message transport to one server.
type Transport interface {
	// Send buffers a message until Flush.
	Send(message []byte)
	Flush() error
	// Receive returns a message that is valid until the next call.
	Receive() ([]byte, error)
	// Buffered reports whether more input has already arrived.
	Buffered() bool
	SetReadDeadline(time.Time) error
	Close() error
}

type deadlineReader interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// Stream is a Transport over a byte stream.
type Stream struct {
	// Headers selects LSP framing instead of newline-delimited messages.
	Headers bool
	source  deadlineReader
	in      *bufio.Reader
	sink    io.WriteCloser
	out     bytes.Buffer
	message []byte
}

// NewStream returns a Stream that reads from in and writes to out.
func NewStream(in deadlineReader, out io.WriteCloser) *Stream {
	return &Stream{source: in, in: bufio.NewReaderSize(in, 256<<10), sink: out}
}

// Send implements Transport.
func (s *Stream) Send(message []byte) {
	if s.Headers {
		fmt.Fprintf(&s.out, "Content-Length: %d\r\n\r\n%s", len(message), message)
		return
	}
	s.out.Write(message)
	s.out.WriteByte('\n')
}

// Flush implements Transport.
func (s *Stream) Flush() error {
	_, err := s.out.WriteTo(s.sink)
	return err
}

// Receive implements Transport.
func (s *Stream) Receive() ([]byte, error) {
	line, err := s.readLine()
	if err != nil || !s.Headers {
		return line, err
	}
	length := 0
	for _, digit := range bytes.TrimSpace(bytes.TrimPrefix(line, []byte("Content-Length:"))) {
		length = 10*length + int(digit-'0')
	}
	// The two bytes before the body are the blank line that ends the headers.
	if cap(s.message) < length+2 {
		s.message = make([]byte, length+2)
	}
	_, err = io.ReadFull(s.in, s.message[:length+2])
	return s.message[2 : length+2], err
}

// readLine copies a line only if it is longer than the reader's buffer.
func (s *Stream) readLine() ([]byte, error) {
	chunk, err := s.in.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return chunk, err
	}
	s.message = append(s.message[:0], chunk...)
	for errors.Is(err, bufio.ErrBufferFull) {
		chunk, err = s.in.ReadSlice('\n')
		s.message = append(s.message, chunk...)
	}
	return s.message, err
}

// Buffered implements Transport.
func (s *Stream) Buffered() bool { return s.in.Buffered() > 0 }

// SetReadDeadline implements Transport.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.source.SetReadDeadline(t) }

// Close implements Transport.
func (s *Stream) Close() error { return s.sink.Close() }

type webSocket struct {
	conn    *websocket.Conn
	socket  *coalesce.Conn
	err     error
	message bytes.Buffer
}

var writeBuffers = &coalesce.BufferPool{MaxCapacity: math.MaxInt}

// flushOnReadConn sends its buffered writes before a read can block.
type flushOnReadConn struct{ *coalesce.Conn }

func (c flushOnReadConn) Read(buffer []byte) (int, error) {
	_ = c.Uncork() // The next Flush returns the error. Input must stay readable after a failed write.
	return c.Conn.Read(buffer)
}

// Dial connects to the address that a listening server printed.
func Dial(address, token string) (Transport, error) {
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		socket, err := net.Dial("unix", path)
		return NewStream(socket, socket), err
	}
	var socket *coalesce.Conn
	transport := &http.Transport{DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
		raw, err := net.Dial(network, address)
		socket = coalesce.NewConn(raw, writeBuffers, math.MaxInt) // One write for each Flush, as on a Stream.
		return flushOnReadConn{socket}, err
	}}
	conn, _, err := websocket.Dial(context.Background(), address, &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: transport}, HTTPHeader: http.Header{"Authorization": {"Bearer " + token}},
	})
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	return &webSocket{conn: conn, socket: socket}, nil
}

func (s *webSocket) Send(message []byte) {
	s.socket.Cork()
	s.err = errors.Join(s.err, s.conn.Write(context.Background(), websocket.MessageText, message))
}

func (s *webSocket) Flush() error { return errors.Join(s.err, s.socket.Uncork()) }

func (s *webSocket) Receive() ([]byte, error) {
	_, reader, err := s.conn.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	s.message.Reset()
	_, err = s.message.ReadFrom(reader)
	return s.message.Bytes(), err
}

// Buffered is always true, because Receive flushes before it blocks.
func (*webSocket) Buffered() bool { return true }

func (s *webSocket) SetReadDeadline(t time.Time) error { return s.socket.SetReadDeadline(t) }

func (s *webSocket) Close() error { return s.conn.CloseNow() }
