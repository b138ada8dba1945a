package goalsidecar

import (
	"context"
	"crypto/rand"
	stdjson "encoding/json"
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Verdict is a verifier's result for a claim. If neither Complete nor Block is set, the claim is rejected.
type Verdict struct {
	Complete bool
	// Feedback is the reason for rejecting the claim.
	Feedback string
	// Block is the reason why the claim cannot be verified. The goal is blocked, and the claim is verified again after a resume.
	Block string
	// The verifier's usage, as in a charge. It is recorded even if the verifier also returns an error.
	Tokens, CostMicros                                                                 *Int
	InputTokens, CachedInputTokens, CacheWriteTokens, CacheWrite1hTokens, OutputTokens *Int
	Model, PriceVariant                                                                string
}

// callback is one request from the sidecar, and the invocation of the user's function that handles it.
type callback struct {
	method, ticket string
	cancel         context.CancelCauseFunc
	// reply may be read once done is closed.
	done  chan struct{}
	reply jsontext.Value
	// err is the error of the user's function. It is guarded by run.mu.
	err error
	// orphaned is set once no later goals.run request will include the reply. It is guarded by run.mu.
	orphaned bool
}

// callbackHandler wraps a user's function and builds its reply. The reply is built even if the function panics or calls runtime.Goexit.
type callbackHandler struct {
	invoke     func(context.Context) error
	buildReply func(*schema.HostError) any
	// chargeUsage, if set, charges the function's usage when its reply cannot be delivered to the sidecar.
	chargeUsage func()
}

// newHandler returns nil if the run has no function for method.
func (r *run) newHandler(method string, params *schema.TurnRequest) *callbackHandler {
	switch {
	case method == schema.TurnMethod:
		round := newRound(r.session, params, r.tools)
		var result TurnResult
		return &callbackHandler{
			invoke: func(ctx context.Context) (err error) {
				result, err = r.turn(ctx, round)
				return err
			},
			buildReply: func(failure *schema.HostError) any { return round.finishTurn(result, failure) },
		}
	case method == schema.VerifyMethod && r.options.Verify != nil:
		var verdict Verdict
		return &callbackHandler{
			invoke: func(ctx context.Context) (err error) {
				verdict, err = r.options.Verify(ctx, params.Goal)
				return err
			},
			buildReply:  func(failure *schema.HostError) any { return verdict.toReply(failure) },
			chargeUsage: func() { r.chargeVerdict(params.Goal, verdict) },
		}
	case method == schema.BeforeRoundMethod && r.options.BeforeRound != nil:
		return &callbackHandler{
			invoke:     func(ctx context.Context) error { return r.options.BeforeRound(ctx, params.Goal) },
			buildReply: func(failure *schema.HostError) any { return &schema.BeforeRoundReply{Error: failure} },
		}
	}
	return nil
}

func (v Verdict) toReply(failure *schema.HostError) *schema.VerifyReply {
	return &schema.VerifyReply{
		Complete: v.Complete, Feedback: sanitizeText(v.Feedback), Block: sanitizeText(v.Block), Error: failure,
		Measurements: core.Measurements{Tokens: v.Tokens, CostMicros: v.CostMicros},
		TokenParts: core.TokenParts{
			InputTokens: v.InputTokens, CachedInputTokens: v.CachedInputTokens, OutputTokens: v.OutputTokens,
			CacheWriteTokens: v.CacheWriteTokens, CacheWrite1hTokens: v.CacheWrite1hTokens,
		},
		ModelRef: newModelRef(v.Model, v.PriceVariant),
	}
}

func (r *run) chargeVerdict(goal *GoalView, verdict Verdict) {
	charge, hasUsage := verdict.toReply(nil).Charge()
	if !hasUsage {
		return
	}
	charge.GoalID, charge.Round = goal.ID, goal.RoundsStarted
	params := schema.ChargeParams{Write: r.session.newWrite(), Charge: charge}
	params.RequestID = new(rand.Text())
	if err := r.session.client.deliverCharge(r.detachedCtx, params); err != nil {
		slog.Error("cannot charge the verifier's usage", "session", r.session.id, "error", err)
	}
}

// startCallback runs a callback in a new goroutine. It registers the callback first, because the next message may be its goal/stop.
func (r *run) startCallback(l *link, request *jsonrpc2.Request, params *schema.TurnRequest) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.link != l {
		return false
	}
	w := r.newHandler(request.Method, params)
	if w == nil {
		return false
	}
	ctx, stop := context.WithCancelCause(r.detachedCtx)
	c := &callback{method: request.Method, ticket: params.Ticket, cancel: stop, done: make(chan struct{})}
	if r.latest != nil {
		r.latest.orphaned = true
	}
	r.running[c.ticket], r.latest = c, c
	markReplied := func() {}
	if w.chargeUsage != nil {
		markReplied = r.session.client.connection.runs.trackDelivery()
	}

	go func() {
		defer markReplied()
		err := errors.New("the callback's goroutine exited without returning")
		defer func() {
			if value := recover(); value != nil {
				err = &PanicError{Value: value, Stack: debug.Stack()}
				// The error of a stopped callback is discarded, so the panic is also reported here.
				defer r.session.client.connection.watches.onPanic(value)
			}
			orphaned := r.finishCallback(c, w.buildReply(describeHostError(err)), err)
			sent := l.conn.Reply(l.ctx, request.ID, stdjson.RawMessage(c.reply)) == nil
			// If the link is lost, the next goals.run request includes the reply, unless the callback is orphaned.
			if !sent && orphaned && w.chargeUsage != nil {
				w.chargeUsage()
			}
		}()
		err = w.invoke(ctx)
	}()
	return true
}

func (r *run) finishCallback(c *callback, reply any, err error) (orphaned bool) {
	c.cancel(nil)
	c.reply, _ = json.Marshal(reply) // Marshal cannot fail: the text fields are sanitized.
	r.mu.Lock()
	defer r.mu.Unlock()
	c.err = err
	if r.running[c.ticket] == c {
		delete(r.running, c.ticket)
	}
	close(c.done)
	return c.orphaned
}

func (r *run) stopCallback(ticket string, reason StopReason) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.running[ticket]; c != nil {
		c.cancel(reason)
	}
}

func (r *run) stopCallbacks(reason StopReason) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.running {
		c.cancel(reason)
	}
}

// collectInterrupted returns the latest callback with its reply, or nil if there is none. It waits for a turn to
// return, so that two turns never overlap. It waits at most gracePeriod for a verifier to return its usage.
func (r *run) collectInterrupted() *schema.Interrupted {
	r.mu.Lock()
	c := r.latest
	r.mu.Unlock()
	if c == nil {
		return nil
	}
	switch c.method {
	case schema.TurnMethod:
		<-c.done
	case schema.VerifyMethod:
		select {
		case <-c.done:
		case <-time.After(gracePeriod):
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !isClosed(c.done) {
		c.orphaned = true
		return &schema.Interrupted{Ticket: c.ticket}
	}
	return &schema.Interrupted{Ticket: c.ticket, Reply: c.reply}
}

// takeFailure returns the error that caused result.Failure, or nil. It clears the error, which does not apply to a later goal.
func (r *run) takeFailure(result *RunResult) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var callbackErr error
	if r.latest != nil {
		callbackErr, r.latest.err = r.latest.err, nil
	}
	switch {
	case result.Failure == "":
		return nil
	case callbackErr == nil:
		return errors.New(result.Failure)
	}
	return callbackErr
}

// dispatchResult calls OnResult after all earlier results are delivered, outside the read loop so that OnResult may call the client.
func (r *run) dispatchResult(result *RunResult) {
	err := r.takeFailure(result)
	if r.options.OnResult == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, delivered := r.resultsDelivered, make(chan struct{})
	r.resultsDelivered = delivered
	go func() {
		defer close(delivered)
		defer func() {
			if value := recover(); value != nil {
				r.session.client.connection.watches.onPanic(value)
			}
		}()
		if previous != nil {
			<-previous
		}
		r.options.OnResult(result, err)
	}()
}

func (r *run) waitForResultDelivery() {
	r.mu.Lock()
	delivered := r.resultsDelivered
	r.mu.Unlock()
	if delivered != nil {
		<-delivered
	}
}
