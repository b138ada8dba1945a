//go:build unix

package rpc_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// rawHost is a host that sends its replies as raw bytes.
type rawHost struct {
	*testkit.RawClient
	t *testing.T
	// unread buffers the messages received before the one that the test waited for.
	unread []rawMessage
}

type rawMessage struct {
	// name is the method of a request or notification, and otherwise the id as JSON.
	name string
	text string
}

// waitForMessage returns the oldest unread message with this method or id.
func (h *rawHost) waitForMessage(name string) testkit.Object {
	h.t.Helper()
	for i := 0; ; i++ {
		if i == len(h.unread) {
			h.unread = append(h.unread, h.readMessage())
		}
		if message := h.unread[i]; message.name == name {
			h.unread = append(h.unread[:i], h.unread[i+1:]...)
			return testkit.Parse(h.t, message.text)
		}
	}
}

func (h *rawHost) readMessage() rawMessage {
	h.t.Helper()
	testkit.RequireNoError(h.t, h.Wire.SetReadDeadline(newDeadline()))
	text, err := h.Wire.Receive()
	if err != nil {
		h.t.Fatalf("%v, after %v", err, h.unread)
	}
	if text[0] == '[' {
		return rawMessage{"batch", string(text)}
	}
	var envelope struct {
		ID     json.RawMessage
		Method string
	}
	testkit.RequireNoError(h.t, json.Unmarshal(text, &envelope))
	if envelope.Method == "" {
		return rawMessage{string(envelope.ID), string(text)}
	}
	return rawMessage{envelope.Method, string(text)}
}

// callMethod makes a call whose response is sent in order, and returns the whole response.
func (h *rawHost) callMethod(method string, params M) testkit.Object {
	h.t.Helper()
	h.Send(testkit.EncodeRequest(method, params))
	return h.waitForMessage("1")
}

// startRun creates a goal of one round, calls goals.run with session as the request id, and returns the goal/turn request.
func (h *rawHost) startRun(session string) testkit.Object {
	h.t.Helper()
	h.callMethod("goals.mutate", testkit.CreateParams(session, M{"maxGoalRounds": 1})).RequireFields("result.goal.phase", "active")
	h.Send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%[1]q,"method":"goals.run","params":{"session":%[1]q,"retryForMs":0}}`, session))
	return h.waitForMessage("goal/turn").RequireFields("params.session", session)
}

// sendReply sends message, with the placeholder ID replaced by the id of request.
func (h *rawHost) sendReply(request testkit.Object, message string) {
	h.Send([]byte(strings.Replace(message, "ID", request.Object("id").String(), 1)))
}

// waitForRunEnd returns the goal in the goals.run response for session.
func (h *rawHost) waitForRunEnd(session string) testkit.Object {
	h.t.Helper()
	return h.waitForMessage(`"` + session + `"`).Object("result.goal")
}

func newRawHost(t *testing.T, db string) *rawHost {
	return &rawHost{RawClient: testkit.SpawnRaw(t, testkit.Command(db)), t: t}
}

func forEachTransport(t *testing.T, test func(t *testing.T, h *rawHost)) {
	t.Run("lines", func(t *testing.T) { test(t, newRawHost(t, testkit.NewDB(t))) })
	t.Run("headers", func(t *testing.T) {
		h := newRawHost(t, testkit.NewDB(t))
		h.Process.Headers = true
		test(t, h)
	})
	t.Run("websocket", func(t *testing.T) {
		_, address := testkit.Listen(t, testkit.Command(testkit.NewDB(t)), "ws://127.0.0.1:0")
		test(t, &rawHost{RawClient: testkit.DialRaw(t, address), t: t})
	})
}

const (
	replyPrefix = `{"jsonrpc":"2.0","id":ID,`
	validReply  = replyPrefix + `"result":{"tokens":7}}`
)

func TestCallbackReply_InvalidReplyFailsOnlyItsCallback(t *testing.T) {
	const failed, unavailable, roundLimit = "turn-failed", "provider-unavailable", "round-limit"
	huge := strings.Repeat("x", schema.MaxMessageBytes)
	deep := strings.Repeat("[", schema.MaxNesting) + strings.Repeat("]", schema.MaxNesting)
	replies := []struct{ name, message, code, expectedText string }{
		{"truncated", replyPrefix + `"result":{"tokens":`, failed, "unexpected end of JSON input"},
		{"NaN", replyPrefix + `"result":{"tokens":NaN}}`, failed, "Parse error"},
		{"trailing data", validReply + `}`, failed, "unexpected data after the JSON value"},
		{"too large", replyPrefix + `"result":{"summary":"` + huge + `"}}`, failed, "over the limit"},
		{"too deep", replyPrefix + `"result":` + deep + `}`, failed, "nesting limit"},
		{"not UTF-8", replyPrefix + `"result":{"summary":"` + "\xff" + `"}}`, failed, "not UTF-8"},
		{"not UTF-8 before its id", `{"result":{"summary":"` + "\xff" + `"},"id":ID}`, failed, "not UTF-8"},
		{"empty", `{"jsonrpc":"2.0","id":ID}`, failed, "neither a result nor an error"},
		{"two ids", replyPrefix + `"id":5,"result":{}}`, failed, "id must appear once"},
		{"a number out of range", replyPrefix + `"result":{"tokens":1e999}}`, failed, "out of range"},
		{"a token count of the wrong type", replyPrefix + `"result":{"tokens":"7"}}`, failed, "tokens must be a number"},
		{"in a batch", "[" + validReply + "]", failed, "batch"},
		{"an error that is text", replyPrefix + `"error":"broken"}`, failed, "code and a string message"},
		{"an error", replyPrefix + `"error":{"code":-32603,"message":"No key"}}`, failed, "No key"},
		{"an error with no message", replyPrefix + `"error":{"code":1}}`, failed, "gave no message"},
		{"an error with other data", replyPrefix + `"error":{"code":1,"message":"No key","data":[503]}}`, failed, "No key"},
		{"an error with a status", replyPrefix + `"error":{"code":1,"message":"Busy","data":{"status":503}}}`, unavailable, "Busy"},
		{"an error with names", replyPrefix + `"error":{"code":1,"message":"Cut","data":{"names":["EPIPE"]}}}`, unavailable, "Cut"},
		{"an error and a result", replyPrefix + `"result":{},"error":{"code":1,"message":"No key"}}`, failed, "No key"},
		{"a null error", replyPrefix + `"result":{},"error":null}`, roundLimit, ""},
		{"a null result", replyPrefix + `"result":null}`, roundLimit, ""},
		{"a lone surrogate", replyPrefix + `"result":{"summary":"\ud83d"}}`, roundLimit, ""},
	}
	forEachTransport(t, func(t *testing.T, h *rawHost) {
		unrelatedTurn := h.startRun("bystander")
		for _, reply := range replies {
			h.sendReply(h.startRun(reply.name), reply.message)
			reason := h.waitForRunEnd(reply.name).Object("blockedReason")
			if reason.Text("code") != reply.code || !strings.Contains(reason.Text("message"), reply.expectedText) {
				t.Errorf("%s: got %s, expected %s and %q", reply.name, reason, reply.code, reply.expectedText)
			}
		}
		h.sendReply(unrelatedTurn, validReply)
		h.waitForRunEnd("bystander").RequireFields("blockedReason.code", roundLimit, "usage.tokens", 7)
	})
}

func TestCallbackReply_IgnoresUnknownID(t *testing.T) {
	const unknown = `{"jsonrpc":"2.0","id":"goal-sidecar/999","result":{"tokens":1000}}`
	forEachTransport(t, func(t *testing.T, h *rawHost) {
		h.Send([]byte(unknown))
		first, second := h.startRun("first"), h.startRun("second")
		h.Send([]byte(unknown), []byte(unknown[:50]))
		h.sendReply(first, validReply)
		h.sendReply(first, replyPrefix+`"result":{"tokens":1000}}`)
		h.waitForRunEnd("first").RequireFields("usage.tokens", 7)
		h.sendReply(first, replyPrefix+`"error":{"code":1,"message":"late"}}`)
		h.sendReply(second, validReply)
		h.waitForRunEnd("second").RequireFields("blockedReason.code", "round-limit", "usage.tokens", 7)
		h.callMethod("goals.get", M{"session": "first"}).RequireFields("result.goal.blockedReason.code", "round-limit", "result.goal.usage.tokens", 7)
		for _, message := range h.unread {
			if !strings.HasPrefix(message.name, "goal/") {
				t.Errorf("the server responded to a reply: %s", message.text)
			}
		}
	})
}

func TestCallbackReply_InBatchDoesNotAffectOtherCalls(t *testing.T) {
	h := newRawHost(t, testkit.NewDB(t))
	charge := string(testkit.EncodeRequest("goals.charge", M{"session": "s", "tokens": 30}))
	h.sendReply(h.startRun("s"), "["+charge+","+validReply+"]")
	h.waitForMessage("batch").RequireFields("0.result.goal.usage.tokens", 30, "1.error.code", -32600)
	h.waitForRunEnd("s").RequireFields("blockedReason.code", "turn-failed")
}

func TestCallbackReply_CanBeResentAfterUnparsableID(t *testing.T) {
	forEachTransport(t, func(_ *testing.T, h *rawHost) {
		turn := h.startRun("s")
		h.sendReply(turn, `{"result":{"tokens":NaN},"id":ID}`)
		h.waitForMessage("null").RequireFields("error.code", -32700)
		h.sendReply(turn, `{"result":{"summary":"`+strings.Repeat("x", schema.MaxMessageBytes)+`"},"id":ID}`)
		h.waitForMessage("null").RequireFields("error.data.code", "GOAL_TOO_LARGE")
		h.sendReply(turn, validReply)
		h.waitForRunEnd("s").RequireFields("usage.tokens", 7)
	})
}
