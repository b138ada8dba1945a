package driver

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// storeRetryTimeout limits the retries against a busy or unavailable store. cancelledRetryTimeout applies once the run is cancelled.
	storeRetryTimeout     = 6 * time.Hour
	cancelledRetryTimeout = 30 * time.Second
	initialStoreBackoff   = 50 * time.Millisecond
	maxStoreBackoff       = 2 * time.Second
)

// hasTransientStoreError reports whether call failed with StoreBusy or StoreFailed.
func hasTransientStoreError(call *methods.Call) bool {
	if call.Err == nil {
		return false
	}
	code := core.CodeOf(call.Err)
	return code == core.StoreBusy || code == core.StoreFailed
}

// callOnce executes calls in one commit with no retry, and reports whether the store was available.
func (l *loop) callOnce(calls ...*methods.Call) bool {
	sendTime := time.Now()
	for remaining := calls; len(remaining) > 0; {
		remaining = l.conn.Do(remaining)
	}
	if slices.ContainsFunc(calls, hasTransientStoreError) {
		return false
	}
	if slices.ContainsFunc(calls, func(call *methods.Call) bool { return call.Access == methods.Writes }) {
		l.lastWriteTime = sendTime
	}
	return true
}

// callWithRetry retries calls on StoreBusy or StoreFailed, with exponential backoff, until storeRetryTimeout.
// The calls must be idempotent. On return, each call holds its result or error.
func (l *loop) callWithRetry(calls ...*methods.Call) {
	deadline := time.Now().Add(storeRetryTimeout)
	for delay := initialStoreBackoff; !l.callOnce(calls...); delay = min(2*delay, maxStoreBackoff) {
		if l.ctx.Err() != nil && time.Until(deadline) > cancelledRetryTimeout {
			deadline = time.Now().Add(cancelledRetryTimeout)
		}
		if time.Now().After(deadline) {
			return
		}
		time.Sleep(delay)
	}
}

// callMethod is callWithRetry for a single typed call.
func callMethod[P schema.Params, R any](l *loop, method methods.Method[P, R], params P) (*R, error) {
	call := methods.NewCall(l.conn, method, params)
	l.callWithRetry(&call.Call)
	return call.GetResult()
}

func (l *loop) newTarget() schema.Target { return schema.Target{Session: l.options.Session} }

func (l *loop) newWrite() schema.Write { return schema.Write{Target: l.newTarget()} }

// newIdempotentWrite adds a requestId, for a call that must detect that an earlier try was committed.
// UUIDv7 values increase over time, which keeps inserts into the requestId index cheap.
func (l *loop) newIdempotentWrite() schema.Write {
	return schema.Write{Target: l.newTarget(), RequestID: new(uuid.Must(uuid.NewV7()).String())}
}

// refreshGoal returns the goal including all changes by any process. It also starts the watch, if none is active.
func (l *loop) refreshGoal() (*schema.GoalView, error) {
	_, err := callMethod(l, methods.Watch, &schema.WatchParams{Session: &l.options.Session})
	return l.view.getGoal(), err
}

// isStaleError reports whether a call was rejected only because the goal had changed. The view then already has the change.
func isStaleError(err error) bool {
	code := core.CodeOf(err)
	return code == core.StaleRevision || code == core.NotFound
}

func newGoalRef(goal *schema.GoalView) *schema.GoalRef { return new(schema.GoalRef(goal.Ref())) }

// mutateWhileArmed applies an operation to goal. It does nothing once the goal is stopped or taken over.
func (l *loop) mutateWhileArmed(goal *schema.GoalView, params schema.MutateParams) error {
	if goal.WhyNotArmed() != "" {
		return nil
	}
	params.Write = l.newWrite()
	call := l.conn.NewArmedMutation(goal.ID, params)
	l.callWithRetry(&call.Call)
	return call.Err
}

func (l *loop) blockGoal(goal *schema.GoalView, code, message string) error {
	logging.Logger().Info("blocking the goal", "session", l.options.Session, "code", code)
	return l.mutateWhileArmed(goal, methods.NewBlockParams(l.options.Session, code, message))
}
