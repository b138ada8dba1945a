package supervisor

import (
	"fmt"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
)

// The blocker codes of an agent that fails repeatedly without an error from its provider.
const (
	AgentCrashed      = "agent-crashed"
	AgentUnresponsive = "agent-unresponsive"
)

// Each limit counts failures since the agent's latest successful turn.
const (
	// maxRestarts is the maximum number of restarts. The last starts a new conversation, in case the history is the cause.
	maxRestarts = 3
	// maxOverflows is the maximum number of conversations that are replaced because their context overflowed.
	maxOverflows = 3
	// maxTransientErrors is the number of transient errors after which a fallback agent is preferred for outageCooldown.
	maxTransientErrors = 4
	outageCooldown     = 10 * time.Minute
)

// The notes that tell the model why a round starts again.
const (
	handOverNote = "Work on this goal may have been done outside this conversation, including part of this round. " +
		"get_goal has the latest notes. Check the working directory before you repeat anything."
	silenceNote = "The previous attempt at this round was stopped, because it produced no output for too long. " +
		"Check what it did. Give a command that may not end a timeout, or run it in the background."
)

// recovery is the response to one failure.
type recovery struct {
	// message describes the failure and the response to the user.
	message    string
	promptNote string
}

// failureCounts count failures by the recovery that they caused.
type failureCounts struct{ restarts, overflows, rejections, transientErrors int }

// recordFailure acts on the backend as failure requires, and updates the agent's availability.
func (c *candidate) recordFailure(failure *acp.Failure, now time.Time) recovery {
	message := failure.Message
	if failure.Kind == acp.ReportedError {
		message = c.agent.Name + ": " + message
	}
	switch {
	case failure.Kind == acp.Misconfiguration:
		return c.disableAgent(driver.TurnFailed, message)
	case failure.Kind == acp.Crash:
		return c.restartAgent(AgentCrashed, recovery{message: message})
	case failure.Kind == acp.Silence:
		return c.restartAgent(AgentUnresponsive, recovery{message, silenceNote})
	case failure.IsRetryable():
		c.recordTransientError(failure, now)
		return recovery{message: message}
	case failure.Class == errorclass.Authentication:
		return c.disableAgent(core.NeedsInput, formatLoginMessage(c.agent, failure))
	case failure.Class == errorclass.ContextOverflow:
		return c.recoverFromOverflow(failure, message)
	case failure.Class == errorclass.Permanent:
		return c.recoverFromRejection(failure, message)
	}
	// An agent whose inner process has died reports an error of its own for every prompt.
	return c.restartAgent(driver.TurnFailed, recovery{message: message})
}

func (c *candidate) recordTransientError(failure *acp.Failure, now time.Time) {
	c.resetTime = now.Add(failure.RetryAfter)
	c.counts.transientErrors++
	if c.counts.transientErrors >= maxTransientErrors || failure.IsLongOutage {
		c.cooldownEnd = now.Add(outageCooldown)
	}
}

func (c *candidate) restartAgent(blockerCode string, restart recovery) recovery {
	c.counts.restarts++
	if c.counts.restarts == maxRestarts {
		replaced := c.replaceConversation(restart.message)
		replaced.promptNote = strings.TrimSpace(replaced.promptNote + " " + restart.promptNote)
		return replaced
	}
	c.backend.Restart()
	if c.counts.restarts > maxRestarts {
		return c.disableAgent(blockerCode, joinSentences(restart.message, fmt.Sprintf("It had been restarted %d times.", maxRestarts)))
	}
	return restart
}

func (c *candidate) recoverFromOverflow(failure *acp.Failure, message string) recovery {
	c.counts.overflows++
	if failure.HasHistory && c.counts.overflows <= maxOverflows || c.counts.overflows == 1 {
		return c.replaceConversation(message)
	}
	// Whoever resumes the goal must not load this conversation either.
	c.backend.DiscardConversation()
	const hint = "A new conversation overflowed too. Choose a model with a larger context window, or shorten the objective and the agent's instruction files."
	return c.disableAgent(driver.ProviderRejected, joinSentences(message, hint))
}

// recoverFromRejection tries a new conversation once if the history may be what the provider rejects. Providers word that in too many ways to list.
func (c *candidate) recoverFromRejection(failure *acp.Failure, message string) recovery {
	c.counts.rejections++
	if failure.IsInvalidRequest() && failure.HasHistory && c.counts.rejections == 1 {
		return c.replaceConversation(message)
	}
	return c.disableAgent(driver.ProviderRejected, joinSentences(message, failure.Hint))
}

func (c *candidate) replaceConversation(message string) recovery {
	c.backend.DiscardConversation()
	return recovery{joinSentences(message, "A new conversation starts from the goal's notes."), handOverNote}
}

// disableAgent excludes the agent from the rest of the run.
func (c *candidate) disableAgent(code, message string) recovery {
	c.blocker = &core.BlockedReason{Code: code, Message: message}
	return recovery{message: message}
}

func formatLoginMessage(agent *acp.Agent, failure *acp.Failure) string {
	message := fmt.Sprintf("%s is not logged in (%s).", agent.Name, core.TruncateMiddle(failure.Message, 300))
	if agent.LoginCommand == "" {
		return joinSentences(message, failure.Hint)
	}
	return message + " Log in with: " + agent.LoginCommand
}

// joinSentences adds the full stop that a provider's message may lack.
func joinSentences(first, second string) string {
	if second == "" {
		return first
	}
	return strings.TrimSuffix(first, ".") + ". " + second
}
