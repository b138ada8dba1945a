package acp

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// DefaultSilenceTimeout is the default of Options.SilenceTimeout.
	DefaultSilenceTimeout = 10 * time.Minute
	// busyTimeoutFactor multiplies the silence timeout while a tool call runs, or the agent waits to retry a model call.
	busyTimeoutFactor = 6
	// maxCheckInterval is the maximum interval between checks of a prompt in progress.
	maxCheckInterval = time.Second
)

// abortError is the error of a prompt that was cancelled because it would never have ended.
type abortError struct{ *Failure }

func (e *abortError) Error() string { return e.Message }

// SuspendSilenceTimeout stops the silence timeout until resume is called, because the agent is waiting for the user.
func (c *Conversation) SuspendSilenceTimeout() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.userWaitCount++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.userWaitCount--
		c.lastActivityTime = time.Now()
	}
}

// monitorPrompt calls cancel if the prompt in progress hangs. stop ends the monitoring, and returns an *abortError if it did.
func (c *Conversation) monitorPrompt(ctx context.Context, cancel context.CancelFunc) (stop func() error) {
	c.mu.Lock()
	c.evidence, c.lastActivityTime = promptEvidence{}, time.Now()
	c.mu.Unlock()
	timeout := cmp.Or(c.options.SilenceTimeout, DefaultSilenceTimeout)
	ctx, stopMonitoring := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() {
		defer close(result)
		ticker := time.NewTicker(min(maxCheckInterval, max(timeout/4, time.Millisecond)))
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if failure := c.checkPrompt(timeout); failure != nil {
				result <- &abortError{failure}
				cancel()
				return
			}
		}
	}()
	return func() error {
		stopMonitoring()
		return <-result
	}
}

// checkPrompt returns a failure if the prompt in progress is in a compaction loop, or has shown no activity for its timeout.
func (c *Conversation) checkPrompt(timeout time.Duration) *Failure {
	c.mu.Lock()
	evidence, isToolRunning, isWaitingForUser := c.evidence, c.hasRunningTool(), c.userWaitCount > 0
	silence := time.Since(c.lastActivityTime)
	c.mu.Unlock()
	if failure := c.checkCompactionLoop(evidence.lastToolTime); failure != nil {
		return failure
	}
	// A subagent's calls may show only in the telemetry.
	silence = min(silence, time.Since(c.GetLastCallTime()))
	if silence < timeout || isWaitingForUser {
		return nil
	}
	var outage *Failure
	for _, err := range []*schema.HostError{evidence.retriedError, c.GetLastFailedCall().toHostError()} {
		if err != nil && classifyError(err).IsRetryable() {
			outage = classifyError(err)
		}
	}
	isRetrying := outage != nil || evidence.retriedError != nil
	if (isToolRunning || isRetrying && !c.options.HasFallback) && silence/busyTimeoutFactor < timeout {
		return nil
	}
	if outage != nil {
		outage.IsLongOutage = true
		return outage
	}
	message := fmt.Sprintf("%s sent nothing for %s", c.options.Agent.Name, core.FormatElapsed(core.Int(silence.Milliseconds())))
	if isToolRunning {
		message += " during a tool call"
	}
	return &Failure{Kind: Silence, Message: message + ", and was stopped."}
}

// hasRunningTool reports whether a tool call of the prompt in progress is unfinished. The caller holds c.mu.
func (c *Conversation) hasRunningTool() bool {
	for _, tool := range c.tools {
		if !tool.isFinished() {
			return true
		}
	}
	return false
}
