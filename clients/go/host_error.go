package goalsidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"unicode/utf8"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// HTTPError is a provider's HTTP error. If a turn's error wraps one, its status, retry headers and error codes are sent to the sidecar.
type HTTPError struct {
	Status int
	// Header is the response header, or nil.
	Header http.Header
	// Body is the response body, or the data of an error event in a stream, or nil.
	Body []byte
	// Err is the provider's own error, or nil.
	Err error
}

func (e *HTTPError) Error() string {
	if e.Err == nil {
		status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Status, http.StatusText(e.Status)))
		if message, _ := parseErrorBody(e.Body); message != "" {
			return status + ": " + message
		}
		return status
	}
	return e.Err.Error()
}

func (e *HTTPError) Unwrap() error { return e.Err }

// PanicError is the error of a callback that panicked.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprint("panic: ", e.Value) }

// errorNames maps Go errors to the error names that the sidecar recognizes.
var errorNames = []struct {
	err  error
	name string
}{
	{syscall.ECONNRESET, "ECONNRESET"},
	{syscall.ECONNREFUSED, "ECONNREFUSED"},
	{syscall.ECONNABORTED, "ECONNABORTED"},
	{syscall.EPIPE, "EPIPE"},
	{syscall.ENETDOWN, "ENETDOWN"},
	{syscall.ENETUNREACH, "ENETUNREACH"},
	{syscall.EHOSTUNREACH, "EHOSTUNREACH"},
	{io.ErrUnexpectedEOF, "IncompleteRead"},
	// Winsock has separate error numbers.
	{syscall.Errno(10050), "ENETDOWN"},
	{syscall.Errno(10051), "ENETUNREACH"},
	{syscall.Errno(10053), "ECONNABORTED"},
	{syscall.Errno(10054), "ECONNRESET"},
	{syscall.Errno(10060), "ETIMEDOUT"},
	{syscall.Errno(10061), "ECONNREFUSED"},
	{syscall.Errno(10065), "EHOSTUNREACH"},
}

// describeHostError describes the chain of err. The sidecar decides whether the error is transient.
func describeHostError(err error) *schema.HostError {
	if err == nil {
		return nil
	}
	description := &schema.HostError{Message: sanitizeText(fmt.Sprint(err)), Names: collectErrorNames(err)}
	if httpErr, ok := errors.AsType[*HTTPError](err); ok {
		description.Status = Int(httpErr.Status)
		description.RetryAfter = strings.ToValidUTF8(httpErr.Header.Get("Retry-After"), "")
		description.RetryAfterMs = strings.ToValidUTF8(httpErr.Header.Get("Retry-After-Ms"), "")
		if shouldRetry := httpErr.Header.Get("X-Should-Retry"); shouldRetry == "true" || shouldRetry == "false" {
			description.ShouldRetry = new(shouldRetry == "true")
		}
		_, bodyNames := parseErrorBody(httpErr.Body)
		// AWS names the error in a header, before an optional colon.
		awsName, _, _ := strings.Cut(httpErr.Header.Get("X-Amzn-Errortype"), ":")
		description.Names = appendNames(description.Names, append(bodyNames, awsName)...)
	}
	// The errors of the AWS SDK have these methods.
	if awsErr, ok := errors.AsType[codedError](err); ok {
		description.Names = appendNames(description.Names, awsErr.ErrorCode())
	}
	if awsErr, ok := errors.AsType[statusError](err); ok && description.Status == 0 {
		description.Status = Int(awsErr.HTTPStatusCode())
	}
	return description
}

type codedError interface {
	error
	ErrorCode() string
}

type statusError interface {
	error
	HTTPStatusCode() int
}

// parseErrorBody returns the message in a provider's JSON error, and its type, code and status.
func parseErrorBody(body []byte) (message string, names []string) {
	var fields map[string]any
	_ = json.Unmarshal(body, &fields, core.LenientJSON) // Any other body has neither.
	if inner, ok := fields["error"].(map[string]any); ok {
		fields = inner
	}
	for _, key := range []string{"type", "code", "status"} {
		if name, ok := fields[key].(string); ok {
			names = append(names, name)
		}
	}
	message, _ = fields["message"].(string)
	return message, names
}

// appendNames appends the candidates that can be error names.
func appendNames(names []string, candidates ...string) []string {
	const maxNameBytes = 128
	for _, name := range candidates {
		if name != "" && len(name) <= maxNameBytes && utf8.ValidString(name) {
			names = append(names, name)
		}
	}
	return names
}

func collectErrorNames(err error) []string {
	var names []string
	for _, entry := range errorNames {
		if errors.Is(err, entry.err) {
			names = append(names, entry.name)
		}
	}
	// context.DeadlineExceeded is also a net.Error, but it does not indicate a network timeout unless another net.Error wraps it.
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() && netErr != context.DeadlineExceeded { //nolint:errorlint // Only the unwrapped value is excluded.
		names = append(names, "ETIMEDOUT")
	}
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsTemporary {
		names = append(names, "EAI_AGAIN")
	}
	// net/http returns this when the server closes the connection before responding.
	if urlErr, ok := errors.AsType[*url.Error](err); ok && errors.Is(urlErr.Err, io.EOF) {
		names = append(names, "ECONNRESET")
	}
	if goalErr, ok := errors.AsType[*GoalError](err); ok {
		names = append(names, string(goalErr.Code))
	}
	return names
}
