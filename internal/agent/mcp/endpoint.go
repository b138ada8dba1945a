package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// SocketFlag is the flag of the mcp subcommand that makes it call Relay.
const SocketFlag = "socket"

// ErrNoRound is the result of a tool call outside any round.
var ErrNoRound = errors.New("no round of a goal is running in this conversation")

// Endpoint serves the goal tools on a Unix socket in a directory that only this user can open.
// It executes a call only while a round has acquired it, so a model cannot change a goal outside its round.
type Endpoint struct {
	listener net.Listener
	// directory contains the socket.
	directory string
	cancel    context.CancelFunc
	handlers  sync.WaitGroup
	// connected is closed at the first connection.
	connected chan struct{}
	// inUse is a semaphore that a round holds.
	inUse chan struct{}

	// mu is held during each call, so that none is in progress once its round has released the endpoint.
	mu       sync.Mutex
	callTool func(*schema.CallToolParams) (*schema.TextResult, error)
}

// Listen returns a new Endpoint for the tools of a round. It must be closed.
func Listen() (*Endpoint, error) { return ListenWithTools(goaltools.ListRoundTools(false)) }

// ListenWithTools is Listen for other tools.
func ListenWithTools(tools *schema.ToolsResult) (*Endpoint, error) {
	// A socket's path is limited to 104 bytes on macOS, and to 108 elsewhere.
	const maxParentBytes = 70
	parent, err := filepath.Abs(os.TempDir())
	if err != nil || len(parent) > maxParentBytes && runtime.GOOS != "windows" {
		parent = "/tmp"
	}
	directory, err := os.MkdirTemp(parent, "goal-sidecar-")
	if err != nil {
		return nil, fmt.Errorf("cannot create a directory for the goal tools' socket: %w", err)
	}
	listener, err := net.Listen("unix", filepath.Join(directory, "mcp"))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot serve the goal tools: %w", err), os.Remove(directory))
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := &Endpoint{listener: listener, directory: directory, cancel: cancel, connected: make(chan struct{}), inUse: make(chan struct{}, 1)}
	e.handlers.Go(func() { e.acceptConnections(ctx, tools) })
	return e, nil
}

func (e *Endpoint) acceptConnections(ctx context.Context, tools *schema.ToolsResult) {
	const retryInterval = 100 * time.Millisecond
	server := &Server{CallTool: e.dispatchCall, BoundTools: tools}
	signalConnected := sync.OnceFunc(func() { close(e.connected) })
	for ctx.Err() == nil {
		conn, err := e.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryInterval) // The process may be out of file descriptors.
			continue
		}
		signalConnected()
		e.handlers.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			_ = server.serveLines(conn, conn) // This fails only if the relay or the endpoint has been closed.
		})
	}
}

func (e *Endpoint) dispatchCall(params *schema.CallToolParams) (*schema.TextResult, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.callTool == nil {
		return nil, ErrNoRound
	}
	return e.callTool(params)
}

// GetRelayArgs returns the arguments with which the goal-sidecar executable connects an MCP client to the endpoint.
func (e *Endpoint) GetRelayArgs() []string {
	return []string{"mcp", "--" + SocketFlag, e.listener.Addr().String()}
}

// Connected returns a channel that is closed once any client has connected.
func (e *Endpoint) Connected() <-chan struct{} { return e.connected }

// Acquire routes tool calls to callTool until release is called. If another round holds the endpoint, it calls onWait and blocks.
func (e *Endpoint) Acquire(ctx context.Context, callTool func(*schema.CallToolParams) (*schema.TextResult, error), onWait func()) (release func(), err error) {
	if len(e.inUse) > 0 {
		onWait()
	}
	select {
	case e.inUse <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.callTool = callTool
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.callTool = nil
		<-e.inUse
	}, nil
}

// Close disconnects all clients and removes the socket. It is idempotent.
func (e *Endpoint) Close() {
	e.cancel()
	_ = errors.Join(e.listener.Close(), os.RemoveAll(e.directory))
	e.handlers.Wait()
}

// Relay copies an MCP client's messages to the Endpoint at socketPath, and its responses to output, until either side closes.
func Relay(socketPath string, input io.Reader, output io.Writer) error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socketPath, Net: "unix"})
	if err != nil {
		return fmt.Errorf("the run that started this MCP server has ended: %w", err)
	}
	defer conn.Close()
	go func() {
		// Either error means that one side has closed, which also ends the other copy.
		_, _ = io.Copy(conn, input)
		_ = conn.CloseWrite()
	}()
	_, err = io.Copy(output, conn)
	return err
}
