package goalsidecar

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/goccy/go-json/jsontext"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	defaultStartTimeout = 30 * time.Second
	// Circuit breaker: after maxCrashes consecutive links with no response, calls fail fast for crashCooldown between attempts.
	maxCrashes    = 5
	crashCooldown = 5 * time.Second
)

var errClientClosed = &ConnectionError{Err: fmt.Errorf("the client is %w", ErrClosed)}

// connection outlives its links: it reconnects on demand.
// Lock order is connection.mu, then watchRegistry.mu. Neither is held while waiting for the sidecar.
type connection struct {
	dial    dialer
	options Options
	// reconnects is false if dial can be used only once.
	reconnects bool
	watches    *watchRegistry
	runs       runRegistry

	mu             sync.Mutex
	link           *link
	pendingAttempt *dialAttempt
	info           InitializeResult
	// terminalErr, once set, is returned by every call.
	terminalErr error
	crashCount  int
	lastCrash   *ConnectionError
	lastCrashAt time.Time
	redialTimer *time.Timer
}

// dialAttempt is one attempt to open a link. Concurrent callers that need a link share it.
type dialAttempt struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	link   *link
	err    error
}

// callWithRetry sends one request. If the link is lost before the response, it retries up to resends times.
func (c *connection) callWithRetry(ctx context.Context, method string, params jsontext.Value, resends int) (jsontext.Value, error) {
	for {
		l, err := c.ensureConnected(ctx)
		if err != nil {
			return nil, err
		}
		// The flag is set on the read loop, so that it is set before the link can end.
		result, err := l.sendRequest(method, params, func(jsontext.Value) { l.gotResponse.Store(true) })(ctx)
		if isConnectionError(err) && resends > 0 {
			resends--
			continue
		}
		return result, err
	}
}

// ensureConnected returns the current link, or waits for a new one.
func (c *connection) ensureConnected(ctx context.Context) (*link, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l, attempt, err := c.getLinkOrStartAttempt()
	if attempt == nil {
		return l, err
	}
	select {
	case <-attempt.done:
		return attempt.link, attempt.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *connection) getLinkOrStartAttempt() (*link, *dialAttempt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.terminalErr != nil:
		return nil, nil, c.terminalErr
	case c.link != nil:
		return c.link, nil, nil
	case c.pendingAttempt != nil:
		return nil, c.pendingAttempt, nil
	case c.crashCount >= maxCrashes && time.Since(c.lastCrashAt) < crashCooldown:
		cause := fmt.Errorf("goal-sidecar failed %d times in a row; reconnecting is suspended for %v: %w", c.crashCount, crashCooldown, c.lastCrash.Err)
		return nil, nil, &ConnectionError{Err: cause, Stderr: c.lastCrash.Stderr}
	}
	// The attempt is shared, so it must not depend on any one caller's context.
	ctx, cancel := context.WithCancelCause(context.Background())
	c.pendingAttempt = &dialAttempt{cancel: cancel, done: make(chan struct{})}
	go c.runAttempt(ctx, c.pendingAttempt)
	return nil, c.pendingAttempt, nil
}

func (c *connection) runAttempt(ctx context.Context, attempt *dialAttempt) {
	defer close(attempt.done)
	defer attempt.cancel(nil)
	l, info, err := c.openLink(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.pendingAttempt = nil
	if err != nil {
		attempt.err = err
		return
	}
	attempt.link = l
	c.info = info
	if !l.disconnected {
		c.link = l
		c.watches.restoreSubscriptions(l)
	}
}

// openLink creates a link and checks the sidecar's protocol version.
func (c *connection) openLink(ctx context.Context) (*link, InitializeResult, error) {
	timeout := cmp.Or(c.options.StartTimeout, defaultStartTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("goal-sidecar did not respond within %v", timeout))
	defer cancel()

	t, err := c.dial(ctx)
	if err != nil {
		failure := asConnectionError(cmp.Or(context.Cause(ctx), err))
		c.mu.Lock()
		defer c.mu.Unlock()
		c.recordCrash(failure)
		return nil, InitializeResult{}, failure
	}
	l := newLink(t, c)
	if c.options.SkipInitialize {
		return l, InitializeResult{}, nil
	}
	info, err := performHandshake(ctx, l)
	if err != nil {
		l.closeWithError(cmp.Or(context.Cause(ctx), err))
		return nil, InitializeResult{}, context.Cause(l.ctx)
	}
	return l, *info, nil
}

func performHandshake(ctx context.Context, l *link) (*InitializeResult, error) {
	info, err := decodeResult[InitializeResult](l.sendRequest(MethodInitialize.name, jsontext.Value("{}"), nil)(ctx))
	if err != nil {
		return nil, err
	}
	if info.ProtocolVersion != schema.ProtocolVersion {
		return nil, fmt.Errorf("goal-sidecar uses protocol version %d; this client requires version %d", info.ProtocolVersion, schema.ProtocolVersion)
	}
	return info, nil
}

func (c *connection) handleNotification(method string, params jsontext.Value) {
	if c.options.OnNotification != nil {
		c.options.OnNotification(method, params)
	}
	c.watches.handleNotification(method, params)
	c.runs.handleNotification(method, params)
}

func (c *connection) handleRequest(l *link, request *jsonrpc2.Request) bool {
	return c.runs.handleRequest(l, request)
}

// isTerminated reports whether the connection is permanently closed.
func (c *connection) isTerminated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.terminalErr != nil
}

func (c *connection) handleDisconnect(l *link, cause *ConnectionError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.disconnected = true
	c.link = nil
	if c.terminalErr != nil {
		return
	}
	c.watches.notifyDisarmed()
	switch {
	case !c.reconnects:
		c.terminalErr = cause
		c.watches.endAll(cause)
	case l.gotResponse.Load():
		c.crashCount = 0
		c.scheduleRedial()
	default:
		c.recordCrash(cause)
	}
}

// recordCrash records a link that failed to open, or that closed without any response. The caller holds c.mu.
func (c *connection) recordCrash(cause *ConnectionError) {
	if time.Since(c.lastCrashAt) > 2*crashCooldown {
		c.crashCount = 0 // Crashes this far apart are not a crash loop.
	}
	c.crashCount++
	c.lastCrash, c.lastCrashAt = cause, time.Now()
	c.scheduleRedial()
}

// scheduleRedial reconnects with exponential backoff for open watches, which make no calls. The caller holds c.mu.
func (c *connection) scheduleRedial() {
	if c.redialTimer != nil {
		c.redialTimer.Stop()
	}
	if c.terminalErr != nil || !c.watches.hasSubscriptions() {
		return
	}
	delay := crashCooldown
	if c.crashCount < maxCrashes {
		delay = 10 * time.Millisecond << c.crashCount
	}
	c.redialTimer = time.AfterFunc(delay, c.redialForWatches)
}

func (c *connection) redialForWatches() {
	if !c.watches.hasSubscriptions() {
		return
	}
	if _, err := c.ensureConnected(context.Background()); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.scheduleRedial()
	}
}

func (c *connection) close() error {
	c.runs.cancelAll()
	c.mu.Lock()
	c.terminalErr = errClientClosed
	c.scheduleRedial() // With terminalErr set, this only stops the timer.
	attempt := c.pendingAttempt
	c.mu.Unlock()
	if attempt != nil {
		attempt.cancel(errClientClosed)
		<-attempt.done
	}

	c.mu.Lock()
	l := c.link
	c.mu.Unlock()
	// The watches end last, so that they receive the changes made by in-flight calls.
	defer c.watches.endAll(errClientClosed)
	if l == nil {
		return nil
	}
	return l.closeGracefully()
}
