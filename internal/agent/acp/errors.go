package acp

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// FailureKind is how a turn failed.
type FailureKind int

// The kinds of failure.
const (
	// ReportedError is an error of the agent or its provider, which Failure.Result classifies.
	ReportedError FailureKind = iota
	// Crash means that the agent exited, did not start, or ignored a cancellation.
	Crash
	// Silence means that the agent sent nothing for the silence timeout.
	Silence
	// Misconfiguration means that the agent cannot work with the user's settings, so no retry can succeed.
	Misconfiguration
)

// Failure describes a failed turn. What to do about it is the supervisor's decision.
type Failure struct {
	Kind FailureKind
	errorclass.Result
	// Message is the error in the words of the provider or the agent if Kind is ReportedError, and otherwise a sentence.
	Message string
	// HasHistory is true if the conversation held more than this turn's prompt, so that its content may be the cause.
	HasHistory bool
	// IsEmptyTurn is true if the only sign of failure is that the agent reported no output and no usage.
	IsEmptyTurn bool
	// IsLongOutage is true if the agent was still waiting to retry the error when the silence timeout ended the turn.
	IsLongOutage bool
}

// TurnResult is the result of one attempt at a round.
type TurnResult struct {
	// Reply has the attempt's report, and the charges that could not be stored. It does not reflect Failure.
	Reply *schema.TurnReply
	// Failure is nil if the turn succeeded.
	Failure *Failure
	// Message is the agent's message text after its last tool call.
	Message string
}

// The protocol's error codes.
const (
	authRequired  = -32000
	quotaExceeded = -32003
	overloaded    = -32004
)

const maxErrorBytes = 1000

// getLeadingStatusPattern matches the HTTP status with which providers' SDKs start an error message.
// errorclass does not read it, because a host's own error can start with any number.
var getLeadingStatusPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^\W*(?:internal error: )?(?:error: )?([45]\d\d)(?:[\s,:;]|$)`)
})

func classifyError(err *schema.HostError) *Failure {
	if match := getLeadingStatusPattern().FindStringSubmatch(err.Message); match != nil && err.Status == 0 {
		status, _ := strconv.Atoi(match[1]) // The pattern matches three digits.
		err.Status = core.Int(status)
	}
	return &Failure{Result: errorclass.Classify(err, time.Now()), Message: core.TruncateMiddle(core.Trim(err.Message), maxErrorBytes)}
}

// errorData holds the members of an error's data in which agents put the cause.
type errorData struct {
	Kind      string `json:"errorKind"`
	Name      string `json:"errorName"`
	CodexInfo string `json:"codexErrorInfo"`
	ResetsAt  string `json:"resetsAt"`
	// Details and Message are what an agent's SDK adds to the generic message "Internal error".
	Details string `json:"details"`
	Message string `json:"message"`
}

// parseAgentError converts an agent's error response to the classifier's input. It returns nil for any other error.
func parseAgentError(err error) *schema.HostError {
	response, ok := errors.AsType[*jsonrpc2.Error](err)
	if !ok {
		return nil
	}
	var raw json.RawMessage
	if response.Data != nil {
		raw = *response.Data
	}
	data := decodeLenient[errorData](raw)
	parsed := &schema.HostError{Message: response.Message, Names: []string{data.Kind, data.Name, data.CodexInfo}}
	for _, detail := range []string{data.Details, data.Message, decodeLenient[string](raw)} {
		if !strings.Contains(parsed.Message, detail) {
			parsed.Message += ": " + detail
		}
	}
	switch code := response.Code; {
	case code == authRequired:
		parsed.Names = append(parsed.Names, "authentication_error")
	case code == quotaExceeded:
		parsed.Names = append(parsed.Names, "usage_limit_reached")
	case code == overloaded:
		parsed.Names = append(parsed.Names, "overloaded_error")
	case code >= 400 && code < 600: // Gemini uses the HTTP status as the code.
		parsed.Status = core.Int(code)
	}
	if resetTime, err := time.Parse(time.RFC3339, data.ResetsAt); err == nil {
		parsed.RetryAfterMs = formatDelayUntil(resetTime)
	}
	return parsed
}
