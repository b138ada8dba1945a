package acp

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/internal/rpcstream"
)

// connection is an agent process and the JSON-RPC connection to it.
type connection struct {
	*Process
	conn   *jsonrpc2.Conn
	stderr tailBuffer
	// info is from the handshake.
	info agentInfo
	// endpoint serves the goal tools to the process. It is nil if the process gets none.
	endpoint *mcp.Endpoint
	// conversation is nil until session/load has been sent or session/new has returned.
	conversation atomic.Pointer[Conversation]
	// hasEndlessLine is set if the connection was closed because of ErrEndlessLine.
	hasEndlessLine atomic.Bool
}

func startConnection(launch *Launch) (*connection, error) {
	c := new(connection)
	var err error
	c.Process, err = StartProcess(launch, &c.stderr)
	if err != nil {
		return nil, err
	}
	c.conn = c.newLineConn()
	return c, nil
}

// newConversation returns a conversation of this process.
func (c *connection) newConversation(id string, options Options) *Conversation {
	options.Meter = c.Meter
	conversation := NewConversation(c.conn, id, options)
	conversation.Attach(c.launch, c.endpoint, c.launch.Directory)
	return conversation
}

// Handle runs on the goroutine that reads from the agent, so every update is processed before the response that follows it.
func (c *connection) Handle(ctx context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request) {
	var params json.RawMessage
	if request.Params != nil {
		params = *request.Params
	}
	conversation := c.conversation.Load()
	if request.Notif {
		if request.Method == "session/update" && conversation != nil {
			if notification := ParseNotification(params); notification.SessionID == conversation.id {
				conversation.Observe(&notification.Update)
				conversation.forwardUpdate(&notification.Update, params)
			}
		}
		if request.Method == QuotaUpdateMethod {
			c.Meter.ObserveQuota(params)
		}
		return
	}
	// A reply fails only if the agent has disconnected, which the turn detects from its own call.
	go func() {
		switch {
		case request.Method != "session/request_permission":
			_ = conn.ReplyWithError(ctx, request.ID, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "Method not found"})
		case conversation == nil:
			_ = conn.Reply(ctx, request.ID, newCancelledResponse())
		default:
			defer conversation.SuspendSilenceTimeout()()
			_ = conn.Reply(ctx, request.ID, conversation.DecidePermission(ParsePermissionRequest(params)))
		}
	}()
}

func (c *connection) isDisconnected() bool {
	select {
	case <-c.conn.DisconnectNotify():
		return true
	default:
		return false
	}
}

// stopAndWait terminates the process and its descendants. It is idempotent.
func (c *connection) stopAndWait() {
	c.Stop()
	if c.endpoint != nil {
		c.endpoint.Close()
	}
	_ = errors.Join(c.conn.Close(), c.Stdin.Close(), c.Stdout.Close())
}

// describeExit returns the exit status of a stopped process, and the tail of its stderr.
func (c *connection) describeExit() string {
	if c.hasEndlessLine.Load() {
		return ErrEndlessLine.Error()
	}
	description := c.WaitForExit()
	if written := c.stderr.String(); written != "" {
		description += ": " + written
	}
	return description
}

// tailBuffer is a writer that retains only the last bytes written.
type tailBuffer struct {
	mu     sync.Mutex
	buffer []byte
}

func (t *tailBuffer) Write(data []byte) (int, error) {
	const maxBytes = 600
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buffer = append(t.buffer, data...)
	t.buffer = t.buffer[max(0, len(t.buffer)-maxBytes):]
	return len(data), nil
}

func (t *tailBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return core.TruncateMiddle(string(t.buffer), core.MaxNoteBytes)
}

// newLineConn returns a connection over newline-delimited JSON. It skips other lines, as some agents print notices to stdout.
func (c *connection) newLineConn() *jsonrpc2.Conn {
	lines := NewLineReader(c.Stdout, MaxLineBytes)
	readMessage := func() ([]byte, error) {
		for {
			line, err := lines.ReadLine()
			c.hasEndlessLine.Store(errors.Is(err, ErrEndlessLine))
			if err != nil || rpcstream.IsMessage(line) {
				return line, err
			}
			// The text is not logged, as it may quote a prompt or a credential.
			logging.Logger().Warn("skipped a line of the agent's output that is not JSON-RPC", "bytes", len(line))
		}
	}
	writeMessage := func(message []byte) error {
		_, err := c.Stdin.Write(append(message, '\n'))
		return err
	}
	return rpcstream.NewConn(context.Background(), readMessage, writeMessage, c)
}
