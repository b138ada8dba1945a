package rpc

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	byteOrderMark = "\ufeff"
	// maxInputBufferSize fits the largest message and its CRLF.
	maxInputBufferSize = schema.MaxMessageBytes + 2
)

// frameReader splits input into messages: by line, or by LSP headers if the input starts with a header.
// Only readInput reads from in. The other methods work on buffered bytes.
type frameReader struct {
	in        io.Reader
	allocator inputAllocator
	// buffer is baseBuffer unless a message does not fit in that. buffer[start:end] is unread.
	baseBuffer, buffer []byte
	start, end         int
	// atEOF is set at the end of input, which also terminates the last line.
	atEOF bool

	framingKnown bool
	// hasHeaders is also read by the sending goroutine.
	hasHeaders atomic.Bool
	headers    headerReader
	// scannedBytes counts the unread bytes known to contain no newline, so that scanning a long line takes linear time.
	scannedBytes int
	// skipLine and skipBytes describe the remainder of a rejected message, which is discarded after the error is sent.
	skipLine  bool
	skipBytes int
}

func newFrameReader(in io.Reader, bufferSize int) *frameReader {
	baseBuffer := make([]byte, bufferSize)
	return &frameReader{in: in, baseBuffer: baseBuffer, buffer: baseBuffer}
}

func (r *frameReader) unreadBytes() []byte { return r.buffer[r.start:r.end] }

// consumeBytes returns the next count bytes, which stay valid until readInput.
func (r *frameReader) consumeBytes(count int) []byte {
	consumed := r.unreadBytes()[:count]
	r.start += count
	r.scannedBytes = 0
	return consumed
}

func (r *frameReader) readInput() error {
	if err := r.prepareBuffer(); err != nil {
		return err
	}
	count, err := r.in.Read(r.buffer[r.end:])
	r.end += count
	r.atEOF = errors.Is(err, io.EOF)
	return err
}

// prepareBuffer moves the unread bytes to the front of a buffer that has free capacity.
func (r *frameReader) prepareBuffer() error {
	unread := r.unreadBytes()
	switch {
	case len(unread) < len(r.baseBuffer) && !r.skipLine && r.skipBytes == 0:
		r.buffer = r.baseBuffer
		r.allocator.releaseBuffer()
	case len(unread) == len(r.buffer):
		larger, err := r.allocator.growBuffer(len(r.buffer))
		if err != nil {
			return err
		}
		r.buffer = larger
	case r.start == 0:
		return nil
	}
	r.start, r.end = 0, copy(r.buffer, unread)
	return nil
}

func (r *frameReader) nextFrame() (frame, bool) {
	if !r.framingKnown && !r.detectFraming() {
		return frame{}, false
	}
	if r.hasHeaders.Load() {
		return r.nextWithHeaders()
	}
	for {
		line, found := r.nextLine()
		// Concatenated files have a byte order mark at the start of each.
		line.body = bytes.TrimPrefix(line.body, []byte(byteOrderMark))
		if !found || line.err != nil || !isBlank(line.body) {
			return line, found
		}
	}
}

func isBlank(line []byte) bool { return len(bytes.TrimLeft(line, " \t\r\n")) == 0 }

// detectFraming inspects the start of the input, and reports whether enough is buffered to determine the framing.
func (r *frameReader) detectFraming() bool {
	const header = "content-"
	text := bytes.TrimLeft(r.unreadBytes(), " \t\r\n"+byteOrderMark)
	r.consumeBytes(len(r.unreadBytes()) - len(text))
	prefix := text[:min(len(text), len(header))]
	matchesHeader := bytes.EqualFold(prefix, []byte(header[:len(prefix)]))
	undecided := matchesHeader && len(prefix) < len(header) || bytes.HasPrefix([]byte(byteOrderMark), text)
	if undecided && !r.atEOF {
		return false
	}
	r.hasHeaders.Store(matchesHeader && len(prefix) == len(header))
	r.framingKnown = true
	return true
}

// nextLine returns the next complete line, or an error frame if it exceeds schema.MaxMessageBytes.
func (r *frameReader) nextLine() (frame, bool) {
	if r.skipLine {
		length, complete := r.scanLine()
		r.consumeBytes(length)
		r.skipLine = !complete
	}
	length, complete := r.scanLine()
	switch {
	case !complete && length >= maxInputBufferSize:
		r.skipLine = true
		return newOversizedFrame(r.consumeBytes(length)), true
	case !complete || length == 0:
		return frame{}, false
	}
	line := r.consumeBytes(length)
	if len(bytes.TrimRight(line, "\r\n")) > schema.MaxMessageBytes {
		return newOversizedFrame(line), true
	}
	return frame{body: line}, true
}

// scanLine returns the buffered length of the next line, and whether the line is complete.
func (r *frameReader) scanLine() (length int, complete bool) {
	unread := r.unreadBytes()
	if index := bytes.IndexByte(unread[r.scannedBytes:], '\n'); index >= 0 {
		return r.scannedBytes + index + 1, true
	}
	r.scannedBytes = len(unread)
	return len(unread), r.atEOF
}

func (r *frameReader) nextWithHeaders() (frame, bool) {
	if r.skipBytes > 0 {
		skipped := r.consumeBytes(min(r.skipBytes, len(r.unreadBytes())))
		r.skipBytes -= len(skipped)
	}
	for !r.headers.complete {
		line, found := r.nextLine()
		if !found {
			return frame{}, false
		}
		if errorMessage := r.headers.parseLine(line.body); errorMessage != "" {
			return frame{err: newParseError(errorMessage)}, true
		}
	}

	length := r.headers.length
	var message frame
	switch {
	case length > schema.MaxMessageBytes:
		// Reject without waiting for the body, which never arrives if Content-Length is wrong.
		r.skipBytes = length
		message = newOversizedFrame(r.unreadBytes())
	case length <= len(r.unreadBytes()):
		message.body = r.consumeBytes(length)
	case r.atEOF:
		r.consumeBytes(len(r.unreadBytes()))
		message.err = newParseError("unexpected end of input in the message body")
	default:
		return frame{}, false
	}
	r.headers = headerReader{}
	return message, true
}
