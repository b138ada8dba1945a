package acp

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

// startOpencodePrompt returns a conversation whose prompt has just started.
func startOpencodePrompt(t *testing.T) *Conversation {
	agent, err := FindAgent("opencode")
	if err != nil {
		t.Fatal(err)
	}
	c := NewConversation(nil, "c", Options{Agent: agent})
	c.ledger.beginPrompt(chargeTarget{}, nil)
	c.tools, c.repetition, c.lastActivityTime = toolLog{}, newRepetitionDetector(), time.Now()
	return c
}

// exportFailures reports count failed calls through the telemetry, a second apart.
func (c *Conversation) exportFailures(t *testing.T, count int, callError otlp.CallError) {
	for range count {
		time.Sleep(time.Second)
		if err := c.ledger.meter.handleRecords([]otlp.Record{{Kind: otlp.Failure, Conversation: "c", Time: time.Now(), Error: callError}}); err != nil {
			t.Fatal(err)
		}
	}
	time.Sleep(time.Second)
}

func TestCheckPrompt_DetectsOverflowsWithNoToolCallBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, overflow := startOpencodePrompt(t), otlp.CallError{Message: "prompt is too long: 1004512 tokens > 1000000 maximum"}
		c.exportFailures(t, 3, overflow)
		c.Observe(&Update{Type: "tool_call", ToolCall: ToolCall{ID: "1", Status: "completed"}})
		c.exportFailures(t, 3, overflow)
		c.exportFailures(t, 5, otlp.CallError{Message: "Overloaded"})
		if failure := c.checkPrompt(time.Minute); failure != nil {
			t.Fatalf("a prompt that works between compactions failed: %+v", failure)
		}
		c.exportFailures(t, 1, overflow)
		if failure := c.checkPrompt(time.Minute); failure == nil || failure.Class != errorclass.ContextOverflow {
			t.Fatalf("the failure is %+v, expected an overflow", failure)
		}
	})
}

func TestCheckPrompt_WaitsLongerForUnannouncedRetryUnlessThereIsFallback(t *testing.T) {
	for hasFallback, expected := range map[bool]time.Duration{false: 6 * time.Minute, true: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			c := startOpencodePrompt(t)
			c.options.HasFallback = hasFallback
			time.Sleep(50 * time.Second)
			c.exportFailures(t, 1, otlp.CallError{Message: "This request would exceed your account's rate limit."})
			time.Sleep(expected - 2*time.Second)
			if failure := c.checkPrompt(time.Minute); failure != nil {
				t.Fatalf("the prompt failed before %s: %+v", expected, failure)
			}
			time.Sleep(time.Second)
			if failure := c.checkPrompt(time.Minute); failure == nil || !failure.IsRetryable() || !failure.IsLongOutage {
				t.Fatalf("the failure after %s is %+v, expected a long outage", expected, failure)
			}
		})
	}
}

func TestDetectFailure_ClassifiesUnknownMessageFromTelemetry(t *testing.T) {
	const message = "Something new went wrong"
	response := &jsonrpc2.Error{Code: jsonrpc2.CodeInternalError, Message: "Internal error: " + message, Data: new(json.RawMessage(`{"errorName":"APIError"}`))}
	for _, test := range []struct {
		attemptCount, status int
		expected             errorclass.Class
	}{{0, 0, errorclass.Unknown}, {1, 0, errorclass.Permanent}, {6, 0, errorclass.Transient}, {1, 503, errorclass.Transient}, {1, 401, errorclass.Authentication}} {
		synctest.Test(t, func(t *testing.T) {
			c := startOpencodePrompt(t)
			c.exportFailures(t, test.attemptCount, otlp.CallError{Status: test.status, Message: message})
			if failure := c.detectFailure(t.Context(), response); failure.Class != test.expected {
				t.Errorf("%+v: the failure is %+v", test, failure)
			}
		})
	}
}
