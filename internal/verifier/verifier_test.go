package verifier

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

var claim = &schema.Callback{Session: "billing"}

func TestVerify_UsesExitStatusAsVerdictAndOutputAsFeedback(t *testing.T) {
	dir := t.TempDir()
	if reply := New("echo fine", dir, nil).Verify(t.Context(), claim); !reply.Complete {
		t.Errorf("%+v", reply)
	}
	var streamed strings.Builder
	reply := New(`pwd; printf '%s\377' $GOAL_SIDECAR_AGENT >&2; exit 2`, dir, &streamed).Verify(t.Context(), claim)
	if reply.Complete {
		t.Error("a failed check completed the goal")
	}
	testkit.RequireContains(t, reply.Feedback, "exit status 2", dir+"\nbilling\ufffd")
	testkit.RequireContains(t, streamed.String(), dir+"\nbilling")
}

func TestVerify_TruncatesMiddleOfLongOutput(t *testing.T) {
	feedback := New("seq 1000000; false", "", nil).Verify(t.Context(), claim).Feedback
	testkit.RequireContains(t, feedback, "\n1\n2\n3\n", "[6872512 bytes left out]", "\n999999\n1000000")
	if len(feedback) > headBytes+tailBytes+100 {
		t.Errorf("%d bytes of feedback were retained", len(feedback))
	}
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(data []byte) (int, error) {
	cancel()
	return len(data), nil
}

func TestVerify_ReturnsErrorOnCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reply := New("trap 'exit 0' TERM; echo started; sleep 600 & wait", "", cancelOnWrite(cancel)).Verify(ctx, claim)
	if reply.Complete || reply.Error == nil {
		t.Errorf("%+v", reply)
	}
}

func TestRun_StopsCommandAtTimeout(t *testing.T) {
	command := New("trap 'exit 0' TERM; sleep 600 & wait", "", nil)
	command.Timeout = 50 * time.Millisecond
	result := testkit.Must(command.Run(t.Context(), "billing"))
	if result.Check.Status != core.CheckStopped || result.ToReply().Complete {
		t.Errorf("%+v", result)
	}
	testkit.RequireContains(t, result.Feedback, "did not finish within 50ms")
}

func TestVerify_BlocksIfCommandCannotStart(t *testing.T) {
	testkit.RequireContains(t, New("true", "/no/such/directory", nil).Verify(t.Context(), claim).Block, "could not be started")
}
