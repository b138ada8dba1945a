package supervisor

import (
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

// candidate is an agent that may take a turn, and its availability.
type candidate struct {
	agent   *acp.Agent
	backend Backend
	counts  failureCounts
	// resetTime is when its exhausted quota resets. No turn can succeed before then.
	resetTime time.Time
	// cooldownEnd is the time until which other agents are preferred, after an outage of unknown length.
	cooldownEnd time.Time
	// blocker is set once only the user can make the agent work again.
	blocker *core.BlockedReason
}

func (c *candidate) recordSuccess() {
	c.counts, c.resetTime, c.cooldownEnd = failureCounts{}, time.Time{}, time.Time{}
}

func (c *candidate) describeAgent() string {
	if c.agent.Model == "" {
		return c.agent.Name
	}
	return c.agent.Name + " (" + c.agent.Model + ")"
}

// selectCandidate returns the agent for the next turn, or nil if all have a blocker. That is the first
// available one, or else the one whose cooldown ends first, or else the one whose quota resets first.
func selectCandidate(candidates []*candidate, now time.Time) *candidate {
	var inCooldown, outOfQuota *candidate
	for _, c := range candidates {
		switch {
		case c.blocker != nil:
		case c.resetTime.After(now):
			if outOfQuota == nil || c.resetTime.Before(outOfQuota.resetTime) {
				outOfQuota = c
			}
		case c.cooldownEnd.After(now):
			if inCooldown == nil || c.cooldownEnd.Before(inCooldown.cooldownEnd) {
				inCooldown = c
			}
		default:
			return c
		}
	}
	if inCooldown != nil {
		return inCooldown
	}
	return outOfQuota
}

// combineBlockers returns the code of the agent that failed last, with every agent's message.
func combineBlockers(candidates []*candidate, last *candidate) core.BlockedReason {
	var messages []string
	for _, c := range candidates {
		messages = append(messages, c.blocker.Message)
	}
	return core.BlockedReason{Code: last.blocker.Code, Message: core.TruncateMiddle(strings.Join(messages, "\n"), core.MaxNoteBytes)}
}
