package acp

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// maxRecentFailures is the number of failed model calls that a prompt retains.
	maxRecentFailures = 16
	// maxOverflowsWithoutWork is the number of overflows, with no tool call in between, that shows that compaction does not help.
	maxOverflowsWithoutWork = 4
)

// retainFailure records one of the prompt's failed calls. It requires Meter.mu.
func (p *meteredPrompt) retainFailure(call *FailedCall) {
	p.recentFailures = append(p.recentFailures[max(0, len(p.recentFailures)-maxRecentFailures+1):], call)
}

// listRecentFailures returns the latest prompt's failed model calls, oldest first.
func (c *Conversation) listRecentFailures() []*FailedCall {
	c.ledger.meter.mu.Lock()
	defer c.ledger.meter.mu.Unlock()
	if c.ledger.prompt == nil {
		return nil
	}
	return slices.Clone(c.ledger.prompt.recentFailures)
}

// toHostError returns the classifier's input, or nil for a nil call.
func (f *FailedCall) toHostError() *schema.HostError {
	if f == nil {
		return nil
	}
	return &schema.HostError{Message: cmp.Or(f.Message, f.Type, fmt.Sprint("HTTP status ", f.Status)), Status: core.Int(f.Status), Names: []string{f.Type}}
}

// checkCompactionLoop returns a failure if the context keeps overflowing after each compaction, which opencode never gives up on.
func (c *Conversation) checkCompactionLoop(lastToolTime time.Time) *Failure {
	calls := slices.DeleteFunc(c.listRecentFailures(), func(call *FailedCall) bool { return call.Time.Before(lastToolTime) })
	if len(calls) < maxOverflowsWithoutWork {
		return nil
	}
	overflowCount := 0
	for _, call := range calls {
		if failure := classifyError(call.toHostError()); failure.Class == errorclass.ContextOverflow {
			if overflowCount++; overflowCount == maxOverflowsWithoutWork {
				return failure
			}
		}
	}
	return nil
}

// refineFromTelemetry returns failure, which classifies reported, with what the prompt's last failed call adds to it.
// That call may have been retried, so it never overrides a known class.
func (c *Conversation) refineFromTelemetry(failure *Failure, reported *schema.HostError) *Failure {
	lastCall := c.GetLastFailedCall()
	if lastCall == nil {
		return failure
	}
	fromCall := classifyError(lastCall.toHostError())
	switch {
	case failure.IsEmptyTurn && fromCall.Class != errorclass.Unknown:
		return fromCall
	case failure.Class == errorclass.Transient && fromCall.Class == errorclass.RateLimited,
		failure.Class == errorclass.Unknown && fromCall.Class != errorclass.Unknown:
		failure.Result = fromCall.Result
	case failure.Class == errorclass.Unknown && c.options.Agent.failures.isProviderError(reported):
		// The agent hides the status, but has itself retried the call only if that was transient.
		attempts := slices.DeleteFunc(c.listRecentFailures(), func(call *FailedCall) bool { return call.CallError != lastCall.CallError })
		name := "invalid_request_error"
		if len(attempts) > 1 {
			name = "server_error"
		}
		failure.Result = classifyError(&schema.HostError{Names: []string{name}}).Result
	}
	return failure
}
