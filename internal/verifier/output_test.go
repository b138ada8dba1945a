package verifier

import (
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestVerify_StopsEndlessOutput(t *testing.T) {
	var displayed strings.Builder
	reply := New("yes $(seq 1000)", "", &displayed).Verify(t.Context(), claim)
	testkit.RequireContains(t, reply.Feedback, "it printed more than 256 MiB", "1 2 3")
	testkit.RequireContains(t, displayed.String(), "bytes left out]")
	if displayed.Len() > 2*maxCopiedBytes {
		t.Errorf("%d bytes were displayed", displayed.Len())
	}
}

func TestVerify_RequestsRetryIfWatchdogIsKilled(t *testing.T) {
	reply := New("kill -9 $PPID; sleep 600", "", nil).Verify(t.Context(), claim)
	if reply.Error == nil || reply.Error.ShouldRetry == nil || !*reply.Error.ShouldRetry {
		t.Errorf("%+v", reply)
	}
}
