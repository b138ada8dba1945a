package driver

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	defaultRetryFor = 15 * time.Minute
	defaultMaxReset = 6 * time.Hour
	initialBackoff  = time.Second
	maxBackoff      = time.Minute
)

// attemptFailure is the classification of a failed attempt.
type attemptFailure struct {
	message   string
	transient bool
	// retryAfter is the delay that the provider or the turn requested, or 0.
	retryAfter time.Duration
}

func classifyFailure(reply *schema.TurnReply) attemptFailure {
	if retry := reply.Retry; retry != nil {
		message := retry.Reason
		if message == "" && reply.Error != nil {
			message = formatHostError(reply.Error)
		}
		return attemptFailure{cmp.Or(message, "The turn requested a retry."), true, msToDuration(retry.Ms)}
	}
	return classifyHostError(reply.Error)
}

func classifyHostError(err *schema.HostError) attemptFailure {
	class := errorclass.Classify(err, time.Now())
	return attemptFailure{formatHostError(err), class.IsRetryable(), class.RetryAfter}
}

func formatHostError(err *schema.HostError) string {
	const maxMessageBytes = 2000
	return cmp.Or(core.TruncateMiddle(err.Message, maxMessageBytes), "The callback failed and gave no message.")
}

// backoff computes the exponential delay between the attempts of one round. Only delays count
// toward retryFor, so a turn that works for an hour between two errors is still retried.
type backoff struct {
	retryFor, maxReset time.Duration
	delay              time.Duration
	// totalDelay sums the ordinary delays, and totalResetDelay the long ones that a provider requested.
	totalDelay, totalResetDelay time.Duration
}

func newBackoff(params *schema.RunParams) backoff {
	return backoff{retryFor: durationOrDefault(params.RetryForMs, defaultRetryFor), maxReset: durationOrDefault(params.MaxResetMs, defaultMaxReset), delay: initialBackoff}
}

// nextDelay returns the delay before the next attempt, or the reason that there will be no retry.
func (b *backoff) nextDelay(retryAfter time.Duration) (delay time.Duration, noRetryReason string) {
	if b.retryFor == 0 {
		return 0, "Retries are disabled."
	}
	if retryAfter > min(maxBackoff, b.retryFor) {
		if retryAfter > b.maxReset-b.totalResetDelay {
			return 0, fmt.Sprintf("The provider asks for a wait of %s, and the maximum for one round is %s.", formatDuration(retryAfter), formatDuration(b.maxReset))
		}
		b.totalResetDelay += retryAfter
		return retryAfter, ""
	}
	if b.totalDelay >= b.retryFor {
		return 0, fmt.Sprintf("The retry timeout of %s was reached.", formatDuration(b.retryFor))
	}
	// Jitter keeps loops that failed together from retrying together.
	delay = max(retryAfter, min(b.delay-rand.N(b.delay/4), b.retryFor-b.totalDelay))
	b.delay = min(2*b.delay, maxBackoff)
	b.totalDelay += delay
	return delay, ""
}

func formatDuration(d time.Duration) string { return core.FormatElapsed(core.Int(d.Milliseconds())) }
