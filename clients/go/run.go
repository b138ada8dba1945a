package goalsidecar

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// After a disconnect, a run tries to reconnect every reconnectInterval until reconnectTimeout.
	reconnectInterval = 100 * time.Millisecond
	reconnectTimeout  = 15 * time.Second
)

// Turn executes one round. To stop it, its context is cancelled with a [StopReason] as the cause.
// The usage in its result is recorded even if it also returns an error.
type Turn func(ctx context.Context, round *Round) (TurnResult, error)

// RunOptions are the options of [Session.Run] and [Session.Serve]. The callbacks' contexts are cancelled like a turn's.
type RunOptions struct {
	// Verify checks the model's claim, goal.Claim. It is required for a goal with verified completion.
	Verify func(ctx context.Context, goal *GoalView) (Verdict, error)
	// VerifyBlocked makes Verify also judge the model's reports that it is blocked, as claims with Blocked set. A verdict with Block upholds one.
	VerifyBlocked bool
	// BeforeRound is called before each round, which does not start until it returns.
	BeforeRound func(ctx context.Context, goal *GoalView) error
	// WaitForResume makes Run wait while the goal is paused, blocked or disarmed.
	WaitForResume bool
	// RetryFor is the maximum total backoff between a round's attempts. The default is 15 minutes; a negative value disables retries.
	RetryFor time.Duration
	// MaxReset is the maximum wait for a provider's rate limit reset. The default is 6 hours; a negative value disables the wait.
	MaxReset time.Duration
	// VerifyTimeout is the timeout for Verify. The default is 30 minutes.
	VerifyTimeout time.Duration
	// OnResult receives what Run would return, each time that Serve stops driving a goal. It runs like a watch's listener.
	OnResult func(result *RunResult, err error)
}

// Run starts the sidecar's loop for the goal, and calls turn for each round until the goal is complete or has stopped.
// If a callback fails permanently, Run returns both the result and the callback's original error.
//
// Cancelling the context or closing the client stops the turn and pauses the goal. Run still
// waits for the turn's usage to be stored, and returns a result with the reason "cancelled".
func (s *Session) Run(ctx context.Context, turn Turn, options RunOptions) (*RunResult, error) {
	return s.runLoop(ctx, turn, options, false)
}

// Serve is like Run, but long-lived: it drives each of the session's goals as it becomes armed.
// It returns nil once the context is done or the client is closed.
func (s *Session) Serve(ctx context.Context, turn Turn, options RunOptions) error {
	_, err := s.runLoop(ctx, turn, options, true)
	return err
}

// run is the state of one Run or Serve call. It sends one goals.run request per link.
type run struct {
	session *Session
	turn    Turn
	options RunOptions
	serve   bool
	tools   *ToolsResult
	// detachedCtx has the caller's context values and is never cancelled. Only the sidecar or a lost link stops a callback.
	detachedCtx context.Context
	cancelled   <-chan struct{}
	cancel      context.CancelFunc
	// done is closed when the run no longer needs its connection.
	done chan struct{}

	mu sync.Mutex
	// link is nil unless a goals.run request is pending on it.
	link *link
	// running holds the callbacks that have not returned, by ticket.
	running map[string]*callback
	latest  *callback
	// resultsDelivered is closed when all results so far are delivered to OnResult. It is nil before the first result.
	resultsDelivered chan struct{}
}

func (s *Session) runLoop(ctx context.Context, turn Turn, options RunOptions, serve bool) (*RunResult, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &run{
		session: s, turn: turn, options: options, serve: serve,
		detachedCtx: context.WithoutCancel(ctx), cancelled: ctx.Done(), cancel: cancel,
		done: make(chan struct{}), running: map[string]*callback{},
	}
	runs := &s.client.connection.runs
	if err := runs.registerRun(r); err != nil {
		return nil, err
	}
	result, err := r.callWithReconnect()
	runs.unregisterRun(r)
	r.waitForResultDelivery()
	if err != nil {
		return nil, err
	}
	return result, r.takeFailure(result)
}

// callWithReconnect resends goals.run after each lost link, so that the latest callback's usage is stored.
func (r *run) callWithReconnect() (*RunResult, error) {
	params := r.buildParams()
	var deadline time.Time
	for {
		lastAttempt := isClosed(r.cancelled)
		result, err := r.callOnce(params)
		if !isConnectionError(err) {
			r.stopCallbacks(schema.StopCancelled)
			return result, err
		}
		r.stopCallbacks(schema.StopDisarmed)
		interrupted := r.collectInterrupted()
		if interrupted != nil && (params.Interrupted == nil || params.Interrupted.Ticket != interrupted.Ticket) {
			lastAttempt, deadline = false, time.Time{}
		}
		params.Interrupted = interrupted
		if deadline.IsZero() {
			deadline = time.Now().Add(reconnectTimeout)
		}
		retryUntilCancelled := r.serve || r.options.WaitForResume
		if lastAttempt || r.session.client.connection.isTerminated() || !retryUntilCancelled && time.Now().After(deadline) {
			return nil, err
		}
		time.Sleep(reconnectInterval)
	}
}

// callOnce sends one goals.run request, and waits for its response even if the run is cancelled.
func (r *run) callOnce(params schema.RunParams) (*RunResult, error) {
	text, err := encodeParams(&params)
	if err != nil {
		return nil, err
	}
	if r.tools == nil {
		r.tools, err = r.session.client.Tools(r.detachedCtx, WithRoundTools())
		if err != nil {
			return nil, err
		}
	}
	l, err := r.session.client.connection.ensureConnected(r.detachedCtx)
	if err != nil {
		return nil, err
	}
	r.setLink(l)
	defer r.setLink(nil)
	waitForResponse := l.sendRequest(MethodRun.name, text, func(jsontext.Value) { l.gotResponse.Store(true) })

	// goals.cancel is never sent after this function returns, so that it cannot cancel a later run of the session.
	responded := make(chan struct{})
	var canceller sync.WaitGroup
	defer canceller.Wait()
	defer close(responded)
	canceller.Go(func() {
		select {
		case <-r.cancelled:
			target, _ := encodeParams(schema.CancelParams{Target: params.Target}) // It was encoded above.
			_, _ = l.sendRequest(MethodCancel.name, target, nil)(r.detachedCtx)   // If the link is lost, goals.run fails too.
		case <-responded:
		}
	})
	return decodeResult[RunResult](waitForResponse(r.detachedCtx))
}

func (r *run) setLink(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.link = l
}

func (r *run) buildParams() schema.RunParams {
	hostname, _ := os.Hostname() // The hostname is only for display.
	return schema.RunParams{
		Target: r.session.newTarget(), Serve: r.serve, WaitForResume: r.options.WaitForResume,
		Verify: r.options.Verify != nil, VerifyBlocked: r.options.VerifyBlocked, BeforeRound: r.options.BeforeRound != nil,
		RetryForMs: toOptionalMs(r.options.RetryFor), MaxResetMs: toOptionalMs(r.options.MaxReset), VerifyTimeoutMs: toOptionalMs(r.options.VerifyTimeout),
		Host: core.TruncateMiddle(hostname, core.MaxNameBytes), PID: Int(os.Getpid()),
	}
}

// toOptionalMs returns nil for a zero duration, which selects the sidecar's default, and 0 for a negative one.
func toOptionalMs(d time.Duration) *Int {
	if d == 0 {
		return nil
	}
	return new(Int(max(0, toMilliseconds(d))))
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
