package testkit

import (
	"os/exec"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// RawClient is a byte-level connection for tests of invalid input, framing, batches, pipelining and backpressure.
// It reads only when the test does. It also has the methods of Client, for setup and assertions.
type RawClient struct {
	*Client
	Wire testserver.Transport
	// notifications buffers those that arrived before a reply and that the test has not consumed.
	notifications []Object
}

func newRaw(t testing.TB, wire testserver.Transport, process *testserver.Process) *RawClient {
	r := &RawClient{Wire: wire}
	r.Client = &Client{t: t, Process: process, connection: r}
	return r
}

// SpawnRaw starts a sidecar, and connects to its standard input and output.
func SpawnRaw(t testing.TB, cmd *exec.Cmd) *RawClient {
	t.Helper()
	process := Start(t, cmd)
	return newRaw(t, process, process)
}

// DialRaw connects to an address that Listen returned.
func DialRaw(t testing.TB, address string) *RawClient {
	t.Helper()
	wire, err := testserver.Dial(address, Token)
	RequireNoError(t, err)
	t.Cleanup(func() { _ = wire.Close() })
	return newRaw(t, wire, nil)
}

// Send writes messages with a single flush.
func (r *RawClient) Send(messages ...[]byte) {
	for _, message := range messages {
		r.Wire.Send(message)
	}
	_ = r.Wire.Flush() // If the server has disconnected, the next read reports it.
}

// Receive returns the next message, which may be a reply or a notification.
func (r *RawClient) Receive() (Object, error) { return r.receiveMessage("") }

// TryReadReply returns the next reply, and buffers the notifications before it.
func (r *RawClient) TryReadReply() (Object, error) { return r.readReplyTo("") }

// ReadReply is TryReadReply for a reply that must arrive.
func (r *RawClient) ReadReply() Object {
	r.t.Helper()
	reply, err := r.TryReadReply()
	r.requireConnected(err)
	return reply
}

// CountReplies reads until the connection ends. It returns the number of replies, and the error that ended it.
func (r *RawClient) CountReplies() (int, error) {
	for count := 0; ; count++ {
		if _, err := r.TryReadReply(); err != nil {
			return count, err
		}
	}
}

func (r *RawClient) receiveMessage(calledMethod string) (Object, error) {
	_ = r.Wire.SetReadDeadline(time.Now().Add(Timeout)) // If the wire is closed, the read reports it.
	text, err := r.Wire.Receive()
	if err != nil {
		return Object{}, err
	}
	checkASCII(r.t, text)
	return checkMessage(r.t, calledMethod, text), nil
}

func (r *RawClient) readReplyTo(method string) (Object, error) {
	for {
		message, err := r.receiveMessage(method)
		if err != nil || message.At("method") == nil {
			return message, err
		}
		r.notifications = append(r.notifications, message)
	}
}

func (r *RawClient) callMethod(method string, params M) (Object, error) {
	r.Send(EncodeRequest(method, params))
	return r.readReplyTo(method)
}

func (r *RawClient) nextNotification() (Object, error) {
	if len(r.notifications) == 0 {
		return r.Receive()
	}
	next := r.notifications[0]
	r.notifications = r.notifications[1:]
	return next, nil
}

func (r *RawClient) takeNotifications() []Object {
	taken := r.notifications
	r.notifications = nil
	return taken
}

func (r *RawClient) closeConnection() error { return r.Wire.Close() }
