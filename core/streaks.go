package core

import (
	"cmp"
	"fmt"
)

// streaks counts consecutive waits, rejections and repeated work. The counts only block live rounds. Replay
// never rejects a round because of them, so a log stays valid if a later release changes the limits.
type streaks struct {
	// rejections holds the latest rejection, and claimedPhase is what its claim asserted.
	rejections   failureHistory
	claimedPhase Phase
	checks       checkStreak
	// recentHashes holds End.Hashes of the latest rounds that had any, oldest first.
	recentHashes [][]string
	// waitCount is the number of consecutive waits, and waitedMs is their total duration.
	waitCount, waitedMs Int
	// rejectionCount counts the rejected claims since the last resume that were no improvement, and sameRejectionCount the consecutive equal ones.
	rejectionCount, sameRejectionCount Int
	// denials holds End.Denials of the rounds that precede a stall, and stallHint is End.StallHint of the latest.
	denials   []Denial
	stallHint string
	// halt is End.Halt of the latest round.
	halt *BlockedReason
	// unpricedModel is the model of the latest charge that broke the cost budget.
	unpricedModel string
}

const (
	maxRejections     = 10
	maxSameRejections = 3

	minuteMs = 60 * 1000
	hourMs   = 60 * minuteMs
	// DefaultWaitMs is the duration of a wait whose request has no ms.
	DefaultWaitMs = minuteMs
	maxWaitMs     = 6 * hourMs
	// maxBackoffWaitMs caps the exponential backoff of consecutive waits.
	maxBackoffWaitMs = hourMs
	maxWaits         = 10
	maxWaitedMs      = 12 * hourMs
)

// WaitRequest requests a wait before the next round.
type WaitRequest struct {
	// The duration in milliseconds. The default is 1 minute and the maximum is 6 hours. Consecutive waits back off exponentially, up to 1 hour.
	Ms Int `json:"ms,omitzero"`
	// What the goal is waiting for.
	Reason string `json:"reason,omitzero"`
}

// Wait is a delay between two rounds. Feedback or a new objective ends it early, as does a resume of a goal that is already running.
type Wait struct {
	Ms Int `json:"ms"`
	// The end time, in milliseconds since the Unix epoch.
	Until  Int    `json:"until"`
	Reason string `json:"reason,omitzero"`
	// The number of consecutive waits, including this one. It is 0 in a wait for a provider's rate limit to reset.
	InARow Int `json:"inARow"`
	// The coding agent whose rate limit the goal is waiting for, if any.
	Provider string `json:"provider,omitzero"`
}

// computeNextWait returns the wait to grant, with exponential backoff, or the reason to block instead. hasNewWork resets the backoff.
func (g *Goal) computeNextWait(waitRequest *WaitRequest, hasNewWork bool, now Int) (*Wait, *BlockedReason) {
	streak, reason := g.streaks, TruncateMiddle(waitRequest.Reason, MaxNoteBytes)
	if hasNewWork {
		streak.countWait(nil)
	}
	if streak.waitCount >= maxWaits || streak.waitedMs >= maxWaitedMs {
		message := fmt.Sprintf("Still waiting after %d waits in a row: %s", streak.waitCount, cmp.Or(reason, "no reason was given."))
		return nil, &BlockedReason{WaitLimit, message}
	}
	requestedMs := min(cmp.Or(waitRequest.Ms, DefaultWaitMs), maxWaitMs)
	ms := max(requestedMs, min(requestedMs<<streak.waitCount, maxBackoffWaitMs))
	return &Wait{Ms: ms, Until: addSaturating(now, ms), Reason: reason, InARow: streak.waitCount + 1}, nil
}

// countWait adds wait to the streak of consecutive waits. A nil wait resets the streak.
func (s *streaks) countWait(wait *Wait) {
	if wait == nil || wait.InARow == 1 {
		s.waitCount, s.waitedMs = 0, 0
	}
	if wait != nil {
		s.waitCount, s.waitedMs = wait.InARow, addSaturating(s.waitedMs, wait.Ms)
	}
}

func (s *streaks) countRejection(hash string, metrics *FailureMetrics) {
	var trend failureTrend
	s.rejections, trend = s.rejections.addFailure(Failure{hash, *cmp.Or(metrics, new(FailureMetrics))}, 1)
	if trend != repeatedFailure {
		s.sameRejectionCount = 0
	}
	if trend != improvedFailure {
		s.rejectionCount++
	}
	s.sameRejectionCount++
}

// ReasonToBlock returns the reason to block the goal instead of starting a round, or nil.
func (g *Goal) ReasonToBlock() *BlockedReason {
	rejected := g.findSameFailureReason()
	if g.streaks.sameRejectionCount >= maxSameRejections {
		rejected = g.buildClaimsRejectedReason(fmt.Sprintf("%d times running with the same feedback", g.streaks.sameRejectionCount))
	} else if g.streaks.rejectionCount >= maxRejections {
		rejected = g.buildClaimsRejectedReason(fmt.Sprintf("%d times", g.streaks.rejectionCount))
	}
	return cmp.Or(g.LimitToRaise(), g.streaks.halt, rejected, g.streaks.explainStall(g.LimitReached()))
}

func (g *Goal) buildClaimsRejectedReason(frequency string) *BlockedReason {
	const maxFeedbackBytes = 1000
	subject := "The claim of completion"
	if g.streaks.claimedPhase == Blocked {
		subject = "The report that the goal is blocked"
	}
	return &BlockedReason{ClaimsRejected, Trim(subject + " was rejected " + frequency + ". " + TruncateMiddle(g.Feedback, maxFeedbackBytes))}
}
