// Package errorclass decides what an error from a model provider or a coding agent means for the loop.
//
// Structured fields decide first. Text is matched only against the known messages of providers and agents,
// and an error that is known to be permanent is never made transient by anything else in its text.
package errorclass

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Class is the kind of an error.
type Class string

// The classes.
const (
	// Unknown matches no rule. It is not retried.
	Unknown   Class = ""
	Transient Class = "transient"
	// RateLimited is transient, with a stated delay.
	RateLimited     Class = "rate-limited"
	ContextOverflow Class = "context-overflow"
	Authentication  Class = "authentication"
	Permanent       Class = "permanent"
)

// Result is the classification of one error.
type Result struct {
	Class Class
	// RetryAfter is the time until the stated reset. It is positive only for RateLimited.
	RetryAfter time.Duration
	// Hint is a sentence that tells the user what to change, or "".
	Hint string
}

// IsRetryable reports whether the same request may succeed later.
func (r Result) IsRetryable() bool { return r.Class == Transient || r.Class == RateLimited }

// IsInvalidRequest reports whether the provider rejected the request's content, and not the account or the model.
func (r Result) IsInvalidRequest() bool { return r == invalidRequest }

var (
	transient       = Result{Class: Transient}
	contextOverflow = Result{Class: ContextOverflow}
	authentication  = Result{Class: Authentication, Hint: "Log in again, or correct the API key."}
	noCredit        = Result{Class: Permanent, Hint: "Add credit to the provider account, or raise its spending limit."}
	unknownModel    = Result{Class: Permanent, Hint: "Choose a model that the provider offers to this account."}
	accessDenied    = Result{Class: Permanent, Hint: "Check that the account may use this model, from this region."}
	invalidRequest  = Result{Class: Permanent, Hint: "The provider rejects the request itself, so check the model and the agent's settings."}
)

// maxMessageBytes bounds the text that is matched. Known messages come first in an error.
const maxMessageBytes = 8 << 10

// Classify returns the class of err. Times of day in its message are resolved against now, in now's location.
func Classify(err *schema.HostError, now time.Time) Result {
	message := err.Message[:min(len(err.Message), maxMessageBytes)]
	delay := cmp.Or(parseRetryHeaders(err, now), parseResetInMessage(message, now))
	result := classifyCause(err, strings.ToLower(message), delay > 0)
	if result.Class != Transient {
		return result
	}
	// Gemini suggests a delay of seconds even when the quota that ran out is a daily one.
	if strings.Contains(message, "PerDay") {
		delay = max(delay, computeGeminiDailyReset(now))
	}
	if delay > 0 {
		return Result{Class: RateLimited, RetryAfter: delay}
	}
	return result
}

func classifyCause(err *schema.HostError, message string, hasDelay bool) Result {
	if result, found := findName(decisiveNames, err.Names); found {
		return result
	}
	status := int(err.Status)
	// A dropped stream has already returned status 200.
	if status < 400 || status > 599 {
		status = findStatusInMessage(message)
	}
	// Providers report these causes under statuses that mean something else, such as no credit under 400 or 429.
	if result, found := findMessage(getDecisiveMessages(), message); found && (result != contextOverflow || status != http.StatusTooManyRequests) {
		return result
	}
	if !hasDelay && isOpenAIOutOfCredit(err, message) {
		return noCredit
	}
	result := classifyStatus(status)
	if result.Class == Unknown {
		result, _ = findName(fallbackNames, err.Names)
	}
	if result.Class == Unknown {
		result, _ = findMessage(getFallbackMessages(), message)
	}
	return applyShouldRetry(result, err.ShouldRetry, hasDelay)
}

// isOpenAIOutOfCredit recognizes the message of insufficient_quota. Gemini starts an ordinary rate limit with the same sentence.
func isOpenAIOutOfCredit(err *schema.HostError, message string) bool {
	isGemini := slices.Contains(err.Names, "RESOURCE_EXHAUSTED") || strings.Contains(message, "resource_exhausted") || strings.Contains(message, "ai.google.dev")
	return !isGemini && strings.Contains(message, "check your plan and billing details")
}

// applyShouldRetry applies the x-should-retry header, which overrides the status. A stated reset is still waited for.
func applyShouldRetry(result Result, shouldRetry *bool, hasDelay bool) Result {
	switch {
	case shouldRetry == nil:
		return result
	case *shouldRetry:
		return transient
	case result == transient && !hasDelay:
		return Result{Class: Permanent}
	}
	return result
}

func classifyStatus(status int) Result {
	const clientClosedRequest = 499
	switch status {
	case 0:
		return Result{}
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests, clientClosedRequest:
		return transient
	case http.StatusUnauthorized:
		return authentication
	case http.StatusPaymentRequired:
		return noCredit
	case http.StatusForbidden:
		return accessDenied
	case http.StatusNotFound:
		return unknownModel
	case http.StatusRequestEntityTooLarge:
		return contextOverflow
	}
	if status >= http.StatusInternalServerError {
		return transient
	}
	return invalidRequest
}

// findStatusInMessage returns the first HTTP error status that message labels as one, or 0.
func findStatusInMessage(message string) int {
	match := getStatusPattern().FindStringSubmatch(message)
	if match == nil {
		return 0
	}
	status, _ := strconv.Atoi(match[1]) // The pattern matches three digits.
	return status
}
