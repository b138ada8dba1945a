package acp

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// maxQueuedCharges is the backlog at which exports are rejected, so that the agent retains them.
	maxQueuedCharges     = 50_000
	initialChargeBackoff = 50 * time.Millisecond
	maxChargeBackoff     = 2 * time.Second
	// drainTimeout limits the wait for an unavailable store once the agent has exited.
	drainTimeout = 30 * time.Second
)

// queuedCharge is a charge, a new usage baseline, or both, which are then stored in one commit.
type queuedCharge struct {
	options *Options
	session string
	// params has a requestId, so it may be sent any number of times.
	params   *schema.ChargeParams
	baseline *core.UsageBaseline
	// conversationID identifies the conversation of baseline.
	conversationID string
	// onStored, if set, receives the session's goal after the charge.
	onStored func(*schema.GoalView)
	// done is closed when the charge has been stored or permanently rejected.
	done chan struct{}
}

// chargeQueue stores charges in order, in the background, and retries while the store is unavailable.
type chargeQueue struct {
	mu sync.Mutex
	// pending is non-empty exactly while storePending runs.
	pending []*queuedCharge
	// failed is closed and replaced after each transient failure.
	failed chan struct{}
	// hasTimedOut is set once waitUntilEmpty has given up.
	hasTimedOut bool
}

func (q *chargeQueue) enqueue(charge *queuedCharge) {
	q.mu.Lock()
	defer q.mu.Unlock()
	charge.done = make(chan struct{})
	q.pending = append(q.pending, charge)
	if len(q.pending) == 1 {
		q.failed = make(chan struct{})
		go q.storePending(charge)
	}
}

func (q *chargeQueue) isFull() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.pending) >= maxQueuedCharges
}

func (q *chargeQueue) storePending(charge *queuedCharge) {
	for charge != nil {
		for delay := initialChargeBackoff; !charge.tryStore(); delay = min(2*delay, maxChargeBackoff) {
			q.mu.Lock()
			close(q.failed)
			q.failed = make(chan struct{})
			q.mu.Unlock()
			time.Sleep(delay)
		}
		q.mu.Lock()
		close(charge.done)
		q.pending[0], charge = nil, nil
		if q.pending = q.pending[1:]; len(q.pending) > 0 {
			charge = q.pending[0]
		}
		q.mu.Unlock()
	}
}

// tryStore returns false if the store is unavailable.
func (c *queuedCharge) tryStore() bool {
	conn := c.options.Conn.ConnectSibling(nil)
	defer conn.Close()
	var calls []*methods.Call
	var chargeCall *methods.PendingCall[schema.GoalResult]
	if c.params != nil {
		chargeCall = methods.NewCall(conn, methods.Charge, new(*c.params))
		calls = append(calls, &chargeCall.Call)
	}
	if c.baseline != nil {
		calls = append(calls, conn.NewBaselineCall(c.session, c.conversationID, *c.baseline))
	}
	for remaining := calls; len(remaining) > 0; {
		remaining = conn.Do(remaining)
	}
	if slices.ContainsFunc(calls, func(call *methods.Call) bool {
		return call.Err != nil && (core.CodeOf(call.Err) == core.StoreBusy || core.CodeOf(call.Err) == core.StoreFailed)
	}) {
		return false
	}
	if chargeCall == nil {
		return true
	}
	if result, err := chargeCall.GetResult(); err != nil {
		c.options.sendNotice("A model call could not be charged: " + err.Error())
	} else if c.onStored != nil {
		c.onStored(result.Goal)
	}
	return true
}

func (q *chargeQueue) getPending() ([]*queuedCharge, <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.pending), q.failed
}

// waitUntilStored waits for the charges that are queued now. If an attempt fails first, it returns those of session that remain.
func (q *chargeQueue) waitUntilStored(session string) []schema.ChargeParams {
	pending, failed := q.getPending()
	if len(pending) == 0 {
		return nil
	}
	select {
	case <-pending[len(pending)-1].done:
		return nil
	case <-failed:
	}
	var remaining []schema.ChargeParams
	pending, _ = q.getPending()
	for _, charge := range pending {
		if charge.session == session && charge.params != nil {
			remaining = append(remaining, *charge.params)
		}
	}
	return remaining
}

// waitUntilEmpty waits up to drainTimeout for the charges that are queued now, and reports any that remain.
func (q *chargeQueue) waitUntilEmpty() {
	pending, _ := q.getPending()
	q.mu.Lock()
	hasTimedOut := q.hasTimedOut
	q.mu.Unlock()
	if len(pending) == 0 || hasTimedOut {
		return
	}
	last := pending[len(pending)-1]
	select {
	case <-last.done:
	case <-time.After(drainTimeout):
		q.mu.Lock()
		q.hasTimedOut = true
		count := len(q.pending)
		q.mu.Unlock()
		last.options.sendNotice(fmt.Sprintf("The store is unavailable. Charges that are not yet stored: %d. They are retried until this process exits.", count))
	}
}
