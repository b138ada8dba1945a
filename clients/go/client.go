package goalsidecar

import (
	"context"
	"io"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Options are common to all clients, regardless of transport.
type Options struct {
	// StartTimeout is the timeout for the sidecar's first response. The default is 30 seconds.
	StartTimeout time.Duration
	// SkipInitialize omits the initialize call, which disables the version check and Info.
	SkipInitialize bool
	// OnNotification receives every notification unmodified, in order, before any later response is returned.
	// It blocks the read loop, so it must not wait for a client call. A watch's listener may.
	OnNotification func(method string, params jsontext.Value)
	// OnListenerPanic receives the panic value of a listener or a run's callback. The default logs it with log/slog.
	OnListenerPanic func(value any)
}

// Client calls one sidecar. Close it when you are done.
type Client struct {
	connection *connection
	close      func() error
}

// New creates a client over a newline-delimited stream, and takes ownership of the stream.
// Once the stream ends, every call fails. The context applies only to startup.
//
// If the stream has a CloseWrite method, Close calls that first and waits for the sidecar to close its end.
func New(ctx context.Context, stream io.ReadWriteCloser, options Options) (*Client, error) {
	dial := func(context.Context) (transport, error) { return newLineTransport(stream), nil }
	client, err := startClient(ctx, &connection{dial: dial, options: options})
	if err != nil {
		_ = stream.Close() // If ctx was already done, no link exists to close the stream.
	}
	return client, err
}

// Dial is like [New], but it calls open for the initial stream and again after each disconnect.
// The context passed to open is cancelled once the sidecar has responded, so the stream must outlive it.
func Dial(ctx context.Context, open func(context.Context) (io.ReadWriteCloser, error), options Options) (*Client, error) {
	dial := func(ctx context.Context) (transport, error) {
		stream, err := open(ctx)
		if err != nil {
			return nil, err
		}
		return newLineTransport(stream), nil
	}
	return startClient(ctx, &connection{dial: dial, options: options, reconnects: true})
}

func startClient(ctx context.Context, c *connection) (*Client, error) {
	c.watches = newWatchRegistry(c.options.OnListenerPanic)
	if _, err := c.ensureConnected(ctx); err != nil {
		_ = c.close()
		return nil, err
	}
	return &Client{connection: c, close: sync.OnceValue(c.close)}, nil
}

// Close cancels every run, and waits up to 30 seconds for their turns to return.
// It then waits for in-flight calls, stops the child or closes the socket, and ends every watch.
// A child still running after two seconds gets SIGTERM. After six, the transport is closed by force and Close returns an error.
func (c *Client) Close() error { return c.close() }

// Info returns the sidecar's version and limits.
func (c *Client) Info() InitializeResult {
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	return c.connection.info
}

// PID returns the process id of the child, or 0 while there is none.
func (c *Client) PID() int {
	c.connection.mu.Lock()
	defer c.connection.mu.Unlock()
	if c.connection.link == nil {
		return 0
	}
	if process, ok := c.connection.link.transport.(*childProcess); ok {
		return process.cmd.Process.Pid
	}
	return 0
}

// Session returns the session with this id. It makes no call.
func (c *Client) Session(id string) *Session { return &Session{c, id} }

// List reads one page of the sessions that have a goal or a fault.
// It takes [WithPhase], [WithOrder], [WithCursor] and [WithPageSize].
func (c *Client) List(ctx context.Context, options ...Option) (*ListResult, error) {
	return Call(ctx, c, MethodList, schema.ListParams{}, options...)
}

// Sessions iterates over the sessions of List, with automatic pagination. Iteration stops after an error.
func (c *Client) Sessions(ctx context.Context, options ...Option) iter.Seq2[SessionEntry, error] {
	return iteratePages(options, func(options []Option) ([]SessionEntry, *Option, error) {
		page, err := c.List(ctx, options...)
		if err != nil {
			return nil, nil, err
		}
		if page.Next == nil {
			return page.Sessions, nil, nil
		}
		return page.Sessions, new(WithCursor(*page.Next)), nil
	})
}

// Tools describes the model's tools. It takes [WithRoundTools].
func (c *Client) Tools(ctx context.Context, options ...Option) (*ToolsResult, error) {
	return Call(ctx, c, MethodTools, schema.ToolsParams{}, options...)
}

// Watch subscribes to every later change to any session, until the context is done or the watch is closed.
func (c *Client) Watch(ctx context.Context) (*Watch, error) {
	return c.connection.openWatch(ctx, allSessions)
}

// OnChange calls listener for this client's own operations and for all watched changes, until stop is called.
// The listener runs as in [Watch.Listen].
func (c *Client) OnChange(listener func(Change)) (stop func()) {
	watch := c.connection.watches.addPassiveWatch()
	watch.Listen(listener)
	return watch.Close
}

// iteratePages yields the entries of every page. readPage returns a page, and the cursor option for the next page or nil.
func iteratePages[T any](options []Option, readPage func([]Option) ([]T, *Option, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for cursor := new(Option); cursor != nil; {
			entries, nextCursor, err := readPage(slices.Concat([]Option{WithPageSize(schema.MaxPageSize)}, options, []Option{*cursor}))
			if err != nil {
				var zero T
				yield(zero, err)
				return
			}
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
			cursor = nextCursor
		}
	}
}
