package rpc_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestBatch_StreamsLargeResponses(t *testing.T) {
	c := testkit.SpawnRaw(t, testkit.PlainCommand(testkit.NewDB(t)))
	c.Process.Headers = true
	c.Create("s", M{"objective": strings.Repeat("x", 200<<10)})
	get := string(testkit.EncodeRequest("goals.get", M{"session": "s"}))
	c.Send([]byte("[" + strings.Repeat(get+",", 499) + get + "]"))
	reply := testkit.Must(c.Wire.Receive())
	if bytes.Count(reply, []byte(`"result"`)) != 500 || c.Process.PeakMB() > 50 {
		t.Errorf("%d bytes in %.0f MB", len(reply), c.Process.PeakMB())
	}
}

func TestBatch_RejectsCallsOverResponseLimit(t *testing.T) {
	c := testkit.SpawnRaw(t, testkit.PlainCommand(testkit.NewDB(t)))
	c.Create("s", M{"objective": strings.Repeat("x", 250_000), "maxGoalRounds": 5000})
	round := string(testkit.EncodeRequest("goals.startRound", M{"session": "s"}))
	c.Send([]byte("[" + strings.Repeat(round+",", 999) + round + "]"))
	reply := testkit.Must(c.Wire.Receive())
	admitted := bytes.Count(reply, []byte(`"admitted":true`))
	rejected := bytes.Count(reply, []byte("GOAL_TOO_LARGE"))
	if admitted < 100 || admitted+rejected != 1000 || c.Process.PeakMB() > 130 {
		t.Errorf("%d admitted and %d rejected in %.0f MB", admitted, rejected, c.Process.PeakMB())
	}
	c.StartRound("s").RequireFields("round", admitted+1)
}
