package driver

import (
	"context"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// heartbeatInterval allows three heartbeats to fail before the driver lease expires.
	heartbeatInterval = 4 * time.Second
	// maxUnsavedTime is the unsaved turn time at which a heartbeat stores it. With heartbeatInterval, a crash loses under 10 seconds.
	maxUnsavedTime = 5 * time.Second
)

// setState updates the driver's reported state. The next heartbeat stores it.
func (l *loop) setState(state schema.DriverState, reason string, until time.Time) {
	const maxReasonBytes = 500
	l.report.State, l.report.Reason = state, core.TruncateMiddle(reason, maxReasonBytes)
	l.report.Since, l.report.Until = core.Int(l.getWallTime().UnixMilli()), 0
	if !until.IsZero() {
		l.report.Until = core.Int(until.UnixMilli())
	}
	if l.options.OnState != nil {
		l.options.OnState(l.report)
	}
}

func (l *loop) newHeartbeatCall() *methods.Call {
	return &methods.NewCall(l.conn, methods.ReportDriver, &schema.ReportDriverParams{Target: l.newTarget(), Driver: new(l.report)}).Call
}

// sendHeartbeat stores the driver's state and renews its lease. It does not retry, because the next heartbeat follows soon.
func (l *loop) sendHeartbeat() { l.callOnce(l.newHeartbeatCall()) }

// sendHeartbeatIfDue skips the heartbeat after a recent write, so that a fast loop does not pay a commit for a short-lived state.
func (l *loop) sendHeartbeatIfDue() {
	if time.Since(l.lastWriteTime) > heartbeatInterval {
		l.sendHeartbeat()
	}
}

// releaseLease deletes the driver's report. If that fails, the lease expires after its TTL.
func (l *loop) releaseLease() {
	if l.report.State != "" || l.options.IsAcquired {
		l.callOnce(&methods.NewCall(l.conn, methods.ReportDriver, &schema.ReportDriverParams{Target: l.newTarget()}).Call)
	}
}

// waitWithHeartbeat calls onHeartbeat on each tick until done or abandon is ready. It returns true for done.
func (l *loop) waitWithHeartbeat(done, abandon <-chan struct{}, onHeartbeat func()) bool {
	for {
		select {
		case <-done:
			return true
		case <-abandon:
			return false
		case <-l.heartbeatTicker.C:
			onHeartbeat()
		}
	}
}

// sleepWithHeartbeat sends heartbeats until duration has elapsed or ctx is done.
func (l *loop) sleepWithHeartbeat(ctx context.Context, duration time.Duration) {
	timeoutCtx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	l.waitWithHeartbeat(timeoutCtx.Done(), nil, l.sendHeartbeat)
}

// workerCall is one call of the worker. It runs on its own goroutine, so that the loop can keep sending heartbeats.
type workerCall[R any] struct {
	startTime time.Time
	// done is closed once reply and endTime are set.
	done    chan struct{}
	reply   R
	endTime time.Time
}

func startWorkerCall[R any](call func() R) *workerCall[R] {
	c := &workerCall[R]{startTime: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.reply = call()
		c.endTime = time.Now()
	}()
	return c
}

// getElapsedMs returns the call's duration so far. It rounds up, so that a time budget that stopped the call reads as exhausted.
func (c *workerCall[R]) getElapsedMs() core.Int {
	elapsed := time.Since(c.startTime)
	select {
	case <-c.done:
		elapsed = c.endTime.Sub(c.startTime)
	default:
	}
	return core.Int((elapsed + time.Millisecond - 1) / time.Millisecond)
}
