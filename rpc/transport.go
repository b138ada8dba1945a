package rpc

import (
	"context"
	"io"
	"iter"
	"strconv"

	"github.com/goal-sidecar/goal-sidecar/internal/coalesce"
)

// stdioBufferSize is the size of the read buffer, and the flush threshold of the write buffer, on stdio.
const stdioBufferSize = 64 << 10

// Sockets have their own pool of small buffers. Otherwise a stalled peer could hold a large buffer that the memory limiter does not count.
var (
	stdioBuffers  = &coalesce.BufferPool{MaxCapacity: 1 << 30}
	socketBuffers = &coalesce.BufferPool{MaxCapacity: 2 * socketBufferSize}
)

// frame is one unparsed message.
type frame struct {
	// body is valid until the next read from the transport. If err is set, it is at most a prefix of the message.
	body []byte
	// err is why the message is invalid. The connection stays open.
	err error
}

// oversizedPrefixSize is how much of an oversized message is searched for its id.
const oversizedPrefixSize = 1024

func newOversizedFrame(prefix []byte) frame {
	return frame{prefix[:min(len(prefix), oversizedPrefixSize)], errMessageTooLarge}
}

// transport carries complete messages. One goroutine receives, and one at a time sends.
type transport interface {
	// readInput blocks until more input is buffered. It is called only after nextFrame has returned false.
	readInput() error
	// nextFrame returns the next complete buffered message, and never blocks.
	nextFrame() (frame, bool)
	// writeMessage buffers one message. It may iterate over parts more than once.
	writeMessage(parts iter.Seq[[]byte]) error
	flush() error
	// sendClose sends the reason for closing to the peer, if the transport has a close handshake.
	sendClose(reason error)
}

// pinger is a transport with a heartbeat, which distinguishes a dead peer from an idle one.
type pinger interface {
	// keepAlive returns when ctx is cancelled, or after it has called drop.
	keepAlive(ctx context.Context, drop func(reason error))
}

// byteStream is the transport over a pipe or a Unix socket. Its output uses the same framing as its input.
type byteStream struct {
	*frameReader
	out *coalesce.Writer
}

func newStdioStream(in io.Reader, out io.Writer) *byteStream {
	return &byteStream{newFrameReader(in, stdioBufferSize), coalesce.NewWriter(out, stdioBuffers, stdioBufferSize)}
}

func newSocketStream(s *socket) *byteStream {
	reader := newFrameReader(s, socketBufferSize)
	reader.allocator = newInputAllocator(s)
	return &byteStream{reader, coalesce.NewWriter(s, socketBuffers, socketBufferSize)}
}

func (s *byteStream) writeMessage(parts iter.Seq[[]byte]) error {
	terminator := "\n"
	if s.hasHeaders.Load() {
		length := 0
		for part := range parts {
			length += len(part)
		}
		_ = s.out.Append([]byte("Content-Length: " + strconv.Itoa(length) + "\r\n\r\n")) // The next Append returns the same error.
		terminator = ""
	}
	for part := range parts {
		if err := s.out.Append(part); err != nil {
			return err
		}
	}
	return s.out.Append([]byte(terminator))
}

func (s *byteStream) flush() error { return s.out.Flush() }

func (*byteStream) sendClose(error) {}
