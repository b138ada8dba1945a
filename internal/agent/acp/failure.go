package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// failureQuirks describes how an agent's reports of failure deviate from the protocol. The zero value means no deviation.
type failureQuirks struct {
	// maxTokensIsOverflow is true if the stop reason max_tokens means that the context is full, and not that a reply was truncated.
	maxTokensIsOverflow bool
	// providerErrorName, if set, is the name that the agent gives every provider error, in place of its status.
	providerErrorName string
}

func (q failureQuirks) isProviderError(err *schema.HostError) bool {
	return q.providerErrorName != "" && slices.Contains(err.Names, q.providerErrorName)
}

// promptEvidence is what an agent has sent during one prompt that bears on whether the prompt failed.
type promptEvidence struct {
	// result is nil until the prompt has succeeded.
	result *promptResult
	// hasModelOutput is true after an update that only a model call produces.
	hasModelOutput bool
	// hasUsageChange is true if the context size or the cost changed. An agent may repeat both after a failed call.
	hasUsageChange bool
	lastToolTime   time.Time
	chunkCount     int
	lastChunk      string
	// markedFailed is true if the agent's metadata marks the turn as failed. The error is then the last chunk.
	markedFailed bool
	// retriedError is the error of the model call that the agent last announced it would retry, or nil.
	retriedError *schema.HostError
}

// codexMeta is the _meta of a session_info_update from Codex, which ends a failed turn with end_turn.
type codexMeta struct {
	Codex struct {
		ThreadStatus struct{ Type string }
		Error        struct {
			Message, AdditionalDetails string
			WillRetry                  bool
			// CodexErrorInfo has one member, named for the kind of error.
			CodexErrorInfo map[string]struct{ HTTPStatusCode core.Int }
		}
	}
}

// usageReading is the content of a usage_update.
type usageReading struct {
	used float64
	cost core.Int
}

// recordEvidence records an update of the turn in progress, whose message text is text. The caller holds c.mu.
func (c *Conversation) recordEvidence(update *Update, text string) {
	c.lastActivityTime = time.Now()
	c.evidence.recordUpdate(update, text)
	if update.Type != "usage_update" {
		return
	}
	reading := usageReading{update.Used, c.lastReading.cost}
	if cost, _, isValid := parseCost(update.Cost); isValid {
		reading.cost = cost
	}
	if reading.cost > c.lastReading.cost || reading.used > 0 && reading.used != c.lastReading.used {
		c.evidence.hasUsageChange = true
	}
	c.lastReading = reading
}

func (e *promptEvidence) recordUpdate(update *Update, text string) {
	switch update.Type {
	case "agent_message_chunk":
		if core.Trim(text) != "" {
			e.chunkCount++
			e.lastChunk = text
		}
	case "agent_thought_chunk":
		if strings.HasPrefix(core.Trim(update.getText()), "[Retry ") { // Gemini announces a retry as a thought.
			e.retriedError = &schema.HostError{Message: update.getText()}
		} else {
			e.hasModelOutput, e.retriedError = true, nil
		}
	case "tool_call", "plan":
		e.hasModelOutput, e.retriedError, e.lastToolTime = true, nil, time.Now()
	case "session_info_update":
		e.recordCodexMeta(update.Meta)
	}
	if text != "" {
		e.retriedError = nil
	}
}

func (e *promptEvidence) recordCodexMeta(raw json.RawMessage) {
	meta := decodeLenient[codexMeta](raw).Codex
	if status := meta.ThreadStatus.Type; status != "" {
		e.markedFailed = status == "systemError" || e.markedFailed && status != "active"
	}
	if meta.Error.WillRetry {
		e.retriedError = &schema.HostError{Message: cmp.Or(meta.Error.AdditionalDetails, meta.Error.Message)}
		for _, info := range meta.Error.CodexErrorInfo {
			e.retriedError.Status = info.HTTPStatusCode
		}
	}
}

// showsModelCall reports whether a model produced any part of the prompt's output.
func (e *promptEvidence) showsModelCall() bool {
	return e.hasModelOutput || e.hasUsageChange || e.result.Usage.hasTokens()
}

// isEmptyTurn reports whether the prompt ended normally with no output and no usage, as some agents do in an outage.
func (e *promptEvidence) isEmptyTurn() bool {
	return e.result != nil && e.result.StopReason == "end_turn" && !e.markedFailed && e.chunkCount == 0 && !e.showsModelCall()
}

// getErrorTextPattern matches the ways in which agents and SDKs start an error message.
var getErrorTextPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^\W*(?:` + strings.Join([]string{
		`(?:\w+ )?\w*(?:error|exception)(?: code)?(?: \(?\d{3}\)?)?:`, `(?:error|type)": ?[{"]`, `[45]\d\d (?:\{|status code)`,
		`(?:[45]\d\d )?(?:overloaded|internal server error|service unavailable|bad gateway|gateway time-?out|too many requests|` +
			`rate limit (?:exceeded|reached)|prompt is too long|credit balance is too low|request timed out|connection error)\W*$`,
		`stream disconnected before completion:`, `exceeded retry limit, last status:`, `unexpected status [45]\d\d`, `invalid api key ·`,
		`selected model is at capacity\.`, `we.re currently experiencing high demand`, `you.ve hit your [\w -]*limit\b`, `quota (?:exceeded|exhausted)[.,:]`,
	}, "|") + `)`)
})

// findErrorInResult returns the error of a prompt that ended normally although it failed, or nil.
// Text counts only if no model can have written it: the prompt has no usage, and its whole output is one chunk that is a known error.
func (e *promptEvidence) findErrorInResult(agent *Agent) *schema.HostError {
	switch {
	case e.result.StopReason == "max_tokens" && agent.failures.maxTokensIsOverflow:
		return &schema.HostError{Message: "The conversation would overflow the model's context window.", Names: []string{"context_length_exceeded"}}
	case e.result.StopReason != "end_turn":
		return nil
	case e.markedFailed:
		return &schema.HostError{Message: cmp.Or(e.lastChunk, "The turn failed, with no message.")}
	case e.isEmptyTurn():
		return &schema.HostError{Message: "The turn ended with no output and no model call.", Names: []string{"server_error"}}
	case !e.showsModelCall() && e.chunkCount == 1 && getErrorTextPattern().MatchString(e.lastChunk):
		if err := (&schema.HostError{Message: core.Trim(e.lastChunk)}); classifyError(err).Class != errorclass.Unknown {
			return err
		}
	}
	return nil
}

// detectFailure returns the failure of the turn whose last prompt returned err, or nil.
func (c *Conversation) detectFailure(ctx context.Context, err error) *Failure {
	c.mu.Lock()
	evidence, hasHistory := c.evidence, c.hasHistory
	c.mu.Unlock()

	reported := parseAgentError(err)
	if err == nil && evidence.result != nil {
		reported = evidence.findErrorInResult(c.options.Agent)
	}
	failure, isAborted := errors.AsType[*abortError](err)
	var result *Failure
	switch {
	case isAborted:
		result = failure.Failure
	case reported != nil:
		result = c.classifyReportedError(ctx, reported, &evidence)
	case errors.Is(err, errCancelTimeout):
		result = &Failure{Kind: Crash, Message: c.options.Agent.Name + " ignored a cancellation, and was stopped."}
	case err != nil:
		result = &Failure{Kind: Crash}
	}

	hasHistory = hasHistory || evidence.hasModelOutput || result == nil && evidence.result != nil
	c.mu.Lock()
	c.hasHistory = hasHistory
	c.mu.Unlock()
	if result != nil {
		result.HasHistory = hasHistory
	}
	return result
}

// classifyReportedError classifies reported, with the details that the agent sent by other means.
func (c *Conversation) classifyReportedError(ctx context.Context, reported *schema.HostError, evidence *promptEvidence) *Failure {
	failure := classifyError(reported)
	failure.IsEmptyTurn = evidence.isEmptyTurn()
	failure = c.refineFromTelemetry(failure, reported)
	// Claude puts the provider's words only in a chunk. Earlier chunks may be the model's, so the text only describes the error.
	if failure.Class == errorclass.Authentication && evidence.chunkCount == 1 && !strings.Contains(failure.Message, core.Trim(evidence.lastChunk)) &&
		classifyError(&schema.HostError{Message: evidence.lastChunk}).Class == errorclass.Authentication {
		failure.Message += ": " + core.TruncateMiddle(core.Trim(evidence.lastChunk), maxErrorBytes)
	}
	if failure.IsRetryable() && isQuotaError(reported) {
		if resetTime := c.findQuotaReset(ctx); !resetTime.IsZero() {
			reported.RetryAfterMs = cmp.Or(reported.RetryAfterMs, formatDelayUntil(resetTime))
			failure = classifyError(reported)
		}
	}
	return failure
}
