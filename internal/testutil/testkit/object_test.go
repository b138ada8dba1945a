package testkit

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// failureRecorder is a fake testing.TB that records failure messages.
type failureRecorder struct {
	testing.TB
	failure string
}

func (r *failureRecorder) Errorf(format string, args ...any) {
	r.failure += fmt.Sprintf(format, args...)
}

func (r *failureRecorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// captureFailure runs check on its own goroutine, which Fatalf may exit, and returns the failure message.
func captureFailure(t *testing.T, check func(t testing.TB)) string {
	r := &failureRecorder{TB: t}
	var done sync.WaitGroup
	done.Go(func() { check(r) })
	done.Wait()
	return r.failure
}

func TestRequireFields_DistinguishesAbsentFromUnknownPath(t *testing.T) {
	list := func(t testing.TB) Object {
		return ParseAs(t, "ListResult", `{"sessions":[{"session":"s","goal":null,"seq":2}],"next":null}`)
	}
	entry := func(t testing.TB) Object { return list(t).Object("sessions.0") }
	noSchema := func(t testing.TB) Object { return Parse(t, `{"a":null}`) }
	errorResponse := func(t testing.TB) Object {
		return checkMessage(t, "goals.get", []byte(`{"id":1,"error":{"code":-32000,"message":"","data":{"code":"GOAL_NOT_FOUND"}}}`))
	}
	result := func(t testing.TB) Object {
		return checkMessage(t, "goals.get", []byte(`{"id":1,"result":{"goal":null,"seq":0}}`))
	}
	for _, c := range []struct {
		object  func(testing.TB) Object
		path    string
		value   any
		failure string
	}{
		{list, "next", nil, ""},
		{list, "sessions.#", 1, ""},
		{list, "sessions.0.seq", 2, ""},
		{list, "sessions.0.fault", nil, ""},
		{list, "sessions.0.seq", nil, "is 2, expected <nil>"},
		{list, "sessions.0.fault", 1, "is <nil>, expected 1"},
		{list, "nxt", nil, "bad path"},
		{list, "sessions.0.Fault", nil, "bad path"},
		{list, "sessions.fault", nil, "bad path"},
		{list, "sessions.1", nil, "bad path"},
		{list, "sessions.0.seq.more", nil, "bad path"},
		{list, "sessions.0.goal.clam", nil, "bad path"},
		{list, "sessions.0.goal.claim", nil, "missing parent"},
		{entry, "fault", nil, ""},
		{entry, "next", nil, "bad path"},
		{noSchema, "a", nil, ""},
		{noSchema, "b", nil, "bad path"},
		{errorResponse, "error.data.goal", nil, ""},
		{errorResponse, "error.data.gaol", nil, "bad path"},
		{result, "error", nil, ""},
		{result, "eror", nil, "bad path"},
		{result, "result.replayed", nil, ""},
		{result, "result.prompt", nil, "bad path"},
	} {
		got := captureFailure(t, func(t testing.TB) { c.object(t).RequireFields(c.path, c.value) })
		if !strings.Contains(got, c.failure) || (got == "") != (c.failure == "") {
			t.Errorf("Has(%q, %v) failed with %q, expected %q", c.path, c.value, got, c.failure)
		}
	}
}

func TestCheckMessage_RejectsSchemaViolations(t *testing.T) {
	for message, expected := range map[string]string{
		`{"id":1,"result":{"goal":null}}`:                                 "goals.get does not match",
		`{"id":1,"error":{"code":-32000,"data":{"code":"GOAL_UNKNOWN"}}}`: "ErrorData does not match",
		`{"method":"goal/dropped","params":{"reason":7}}`:                 "goal/dropped does not match",
		`{"method":"goal/other","params":{}}`:                             "has no goal/other",
		`{"method":"goal/dropped","params":{"reason":"é"}}`:               "not ASCII",
	} {
		RequireContains(t, captureFailure(t, func(t testing.TB) {
			checkASCII(t, []byte(message))
			checkMessage(t, "goals.get", []byte(message))
		}), expected)
	}
}
