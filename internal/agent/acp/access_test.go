package acp_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// completeGoal calls update_goal through endpoint with the goal's current revision, and returns the response.
func (f *fixture) completeGoal(endpoint *mcp.Endpoint) string {
	goal := f.getGoal("s")
	call := fmt.Sprintf(`{"id":1,"method":"tools/call","params":{"name":"update_goal","arguments":`+
		`{"goal_id":%q,"revision":%d,"action":"complete","evidence":"Done."}}}`, goal.ID, goal.Revision)
	var response bytes.Buffer
	testkit.RequireNoError(f.t, mcp.Relay(endpoint.GetRelayArgs()[2], strings.NewReader(call), &response))
	return response.String()
}

func (f *fixture) startRound() {
	testkit.Must(methods.Invoke(f.conn, methods.StartRound, &schema.StartRoundParams{Write: schema.Write{Target: schema.Target{Session: "s"}}}))
}

func TestGoalTools_AreFencedByRound(t *testing.T) {
	for name, c := range map[string]struct {
		interfere        func(f *fixture, stopTurn func())
		expectedResponse string
	}{
		"own round":    {func(*fixture, func()) {}, `"isError":false`},
		"stopped turn": {func(_ *fixture, stopTurn func()) { stopTurn() }, "this round has been stopped"},
		"later round":  {func(f *fixture, _ func()) { f.startRound() }, "not the goal's current round"},
		"takeover": {func(f *fixture, _ func()) {
			params := &schema.MutateParams{Operation: core.Resume, Ref: new(schema.GoalRef(f.getGoal("s").Ref()))}
			params.Session = "s"
			testkit.Must(methods.Invoke(f.service.Connect(nil), methods.Mutate, params))
		}, "Another run has taken the goal over"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 5, core.BudgetPatch{})
			endpoint := testkit.Must(mcp.Listen())
			defer endpoint.Close()
			if mode := testkit.Must(os.Stat(filepath.Dir(endpoint.GetRelayArgs()[2]))).Mode().Perm(); mode != 0o700 {
				t.Fatalf("the socket's directory has the mode %o", mode)
			}
			ctx, stopTurn := context.WithCancel(t.Context())
			defer stopTurn()
			var response string
			fake := f.newFakeAgent("mine", acp.Options{}, func(*fakeAgent) (string, error) {
				c.interfere(f, stopTurn)
				response = f.completeGoal(endpoint)
				return endTurn, nil
			})
			fake.conversation.Attach(new(acp.Launch), endpoint, "")
			f.startRound()
			testkit.RequireContains(t, f.completeGoal(endpoint), "no round of a goal is running")
			fake.conversation.RunTurn(ctx, &schema.TurnRequest{Callback: schema.Callback{Session: "s", Goal: f.getGoal("s")}, Round: 1})
			testkit.RequireContains(t, response, c.expectedResponse)
			testkit.RequireContains(t, f.completeGoal(endpoint), "no round of a goal is running")
			if phase := f.getGoal("s").Phase; (phase == core.Complete) != (name == "own round") {
				t.Fatalf("the goal is %s", phase)
			}
		})
	}
}
