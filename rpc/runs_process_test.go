//go:build unix

package rpc_test

import (
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func newDeadline() time.Time { return time.Now().Add(testkit.Timeout) }

func TestRun_InvalidRequestStartsNoRound(t *testing.T) {
	h := newRawHost(t, testkit.NewDB(t))
	h.callMethod("goals.mutate", testkit.CreateParams("s"))
	run, get := testkit.EncodeRequest("goals.run", M{"session": "s"}), testkit.EncodeRequest("goals.get", M{"session": "s"})
	h.Send(fmt.Appendf(nil, "[%s,%s]", run, get), fmt.Appendf(nil, "[%s,%s]", get, run))
	testkit.RequireContains(t, h.waitForMessage("batch").RequireFields("0.error.code", -32600, "1.result.goal.phase", "active").Text("0.error.message"), "batch")
	h.waitForMessage("batch").RequireFields("0.result.goal.phase", "active", "1.error.code", -32600)

	for member, value := range (M{
		"session": "", "retryForMs": -1, "maxResetMs": "soon", "verifyTimeoutMs": 0, "serve": 1, "retries": 3,
		"interrupted": M{"ticket": "made up"},
	}) {
		reply := h.callMethod("goals.run", testkit.Merge(M{"session": "s"}, M{member: value}))
		testkit.RequireContains(t, reply.RequireFields("error.code", -32602).Text("error.message"), member)
	}
	h.callMethod("goals.get", M{"session": "s"}).RequireFields("result.goal.roundsStarted", 0, "result.goal.activation", "armed")
}

func TestRun_ServesOtherCallsDuringTurn(t *testing.T) {
	forEachTransport(t, func(_ *testing.T, h *rawHost) {
		turn := h.startRun("s")
		h.callMethod("goals.run", M{"session": "s"}).RequireFields("error.data.code", "GOAL_ALREADY_RUNNING")
		h.callMethod("goals.driver", M{"session": "s"}).RequireFields("result.driver.state", "working", "result.driver.round", 1)
		h.callMethod("goals.charge", M{"session": "s", "tokens": 30}).RequireFields("result.goal.usage.tokens", 30)
		// The host's request ids may collide with the sidecar's callback ids.
		h.sendReply(turn, replyPrefix+`"method":"goals.get","params":{"session":"s"}}`)
		h.waitForMessage(turn.Object("id").String()).RequireFields("result.goal.roundsStarted", 1)

		h.callMethod("goals.cancel", M{"session": "s"})
		h.waitForMessage("goal/stop").RequireFields("params.reason", "cancelled", "params.ticket", turn.At("params.ticket"))
		h.sendReply(turn, validReply)
		h.waitForRunEnd("s").RequireFields("phase", "paused", "usage.tokens", 37)
		h.callMethod("goals.run", M{"session": "s"}).RequireFields("result.reason", "paused")
	})
}

func TestRun_ShutdownDuringTurnStoresRoundAndKeepsGoalActive(t *testing.T) {
	// The minimum duration of the turn, so that the stored elapsedMs is not zero.
	const turnMs = 50
	for name, terminate := range map[string]func(*rawHost) error{
		"end of input": func(h *rawHost) error { return h.Wire.Close() },
		"SIGTERM":      func(h *rawHost) error { return h.Process.Cmd.Process.Signal(syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			testkit.OnBothStores(t, func(t *testing.T, db string) {
				h := newRawHost(t, db)
				turn := h.startRun("s")
				time.Sleep(turnMs * time.Millisecond)
				testkit.RequireNoError(t, terminate(h))
				// A response to goals.run would prevent the host from reporting the turn's spend to the next sidecar.
				if responseCount, err := h.CountReplies(); responseCount != 0 || err != io.EOF { //nolint:errorlint // The transport does not wrap io.EOF.
					t.Fatalf("%d responses, followed by error %v", responseCount, err)
				}
				testkit.RequireNoError(t, h.Process.Wait())

				c := testkit.Spawn(t, db)
				goal := c.Get("s").Object("goal").RequireFields("phase", "active", "activation", "disarmed", "roundsStarted", 1)
				if goal.Number("usage.elapsedMs") < turnMs {
					t.Errorf("usage.elapsedMs omits the turn: %s", goal)
				}
				testkit.RequireContains(t, c.History("s").String(), `"goal/end"`, `"outcome":"lost"`)
				c.Call("goals.driver", M{"session": "s"}).RequireFields("driver", nil)
				interrupted := M{"ticket": turn.At("params.ticket"), "reply": M{"tokens": 7}}
				for range 2 {
					c.Call("goals.run", M{"session": "s", "interrupted": interrupted}).RequireFields("reason", "disarmed", "goal.usage.tokens", 7)
				}
			})
		})
	}
}

func TestRun_SendsStopBeforeChargeResponse(t *testing.T) {
	h := newRawHost(t, testkit.NewDB(t))
	for i := range 30 {
		session := fmt.Sprint(i)
		h.callMethod("goals.mutate", testkit.CreateParams(session, M{"budget": M{"tokens": 5}}))
		h.Send(testkit.EncodeRequest("goals.run", M{"session": session}))
		h.waitForMessage("goal/turn")
		h.unread = nil
		h.callMethod("goals.charge", M{"session": session, "tokens": 5})
		if len(h.unread) != 1 || h.unread[0].name != "goal/stop" {
			t.Fatalf("expected only goal/stop before the response, got %v", h.unread)
		}
	}
}
