package goalsidecar

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
)

// transport sends and receives complete messages over one process or socket.
type transport interface {
	// readMessage returns the next message. An error is permanent, and describes the cause of the disconnect.
	readMessage() ([]byte, error)
	writeMessages(messages [][]byte) error
	// closeWrite half-closes the transport, so that the sidecar closes its own end.
	closeWrite()
	// close closes the transport immediately, and releases its resources.
	close()
}

// dialer opens a transport. The context applies only to dialing.
type dialer func(ctx context.Context) (transport, error)

// lineTransport is a transport of newline-delimited messages.
type lineTransport struct {
	stream io.ReadWriteCloser
	reader *bufio.Reader
}

func newLineTransport(stream io.ReadWriteCloser) *lineTransport {
	return &lineTransport{stream, bufio.NewReaderSize(stream, 64<<10)}
}

func (l *lineTransport) readMessage() ([]byte, error) {
	line, err := l.reader.ReadBytes('\n')
	if err != nil {
		return nil, newDisconnectError(err)
	}
	return line, nil
}

func (l *lineTransport) writeMessages(messages [][]byte) error {
	_, err := l.stream.Write(append(bytes.Join(messages, []byte("\n")), '\n'))
	return err
}

func (l *lineTransport) closeWrite() {
	if halfCloser, ok := l.stream.(interface{ CloseWrite() error }); ok {
		_ = halfCloser.CloseWrite()
		return
	}
	l.close()
}

func (l *lineTransport) close() { _ = l.stream.Close() }

func newDisconnectError(cause error) error {
	if errors.Is(cause, io.EOF) {
		return errors.New("goal-sidecar closed the connection")
	}
	return fmt.Errorf("lost the connection to goal-sidecar: %w", cause)
}
