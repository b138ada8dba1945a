package acp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// fixture is a real service, with a goal in the session "s".
type fixture struct {
	t       *testing.T
	service *methods.Service
	conn    *methods.Conn
}

func newFixture(t *testing.T, rounds core.Int, budget core.BudgetPatch) *fixture {
	service := methods.New(testkit.Must(sqlite.New(testkit.NewDB(t), sqlite.Options{Mode: store.MayCreate})), methods.Options{})
	t.Cleanup(func() { testkit.RequireNoError(t, service.Close()) })
	f := &fixture{t, service, service.Connect(nil)}
	f.mutateGoal("s", &schema.MutateParams{
		Operation: core.Create, Objective: core.NewInput("Ship it"),
		GoalLimits: schema.GoalLimits{MaxGoalRounds: core.NewInput(rounds), Budget: core.NewInput(budget)},
	})
	return f
}

func (f *fixture) getGoal(session string) *schema.GoalView {
	conn := f.conn.ConnectSibling(nil)
	defer conn.Close()
	return testkit.Must(methods.Invoke(conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: session}})).Goal
}

func (f *fixture) mutateGoal(session string, params *schema.MutateParams) {
	conn := f.conn.ConnectSibling(nil)
	defer conn.Close()
	params.Session = session
	if params.Operation != core.Create {
		params.Ref = new(schema.GoalRef(f.getGoal(session).Ref()))
	}
	testkit.Must(methods.Invoke(conn, methods.Mutate, params))
}

// runUntilBlocked drives session until it stops, and checks that the goal is blocked with code.
func (f *fixture) runUntilBlocked(session string, worker driver.Worker, code string) *schema.GoalView {
	f.t.Helper()
	options := driver.Options{RunParams: schema.RunParams{Target: schema.Target{Session: session}}}
	goal := testkit.Must(driver.Run(f.t.Context(), f.conn, worker, options)).Goal
	if goal.BlockedReason == nil || goal.BlockedReason.Code != code {
		f.t.Fatalf("the goal is %s with the reason %+v, expected %s", goal.Phase, goal.BlockedReason, code)
	}
	return goal
}

// fakeAgent is an in-process agent that handles each prompt with onPrompt, using the message formats of the real agents.
type fakeAgent struct {
	driver.Worker
	conversation *acp.Conversation
	onPrompt     func(p *fakeAgent) (string, error)
	// promptCount is the number of prompts received, and cancelled is set once the latest has been cancelled.
	promptCount int
	cancelled   atomic.Bool
	cancels     chan struct{}
}

func (f *fixture) newFakeAgent(agent string, options acp.Options, onPrompt func(*fakeAgent) (string, error)) *fakeAgent {
	options.Conn, options.Agent = f.conn, acp.NewCustomAgent([]string{agent})
	if known, err := acp.FindAgent(agent); err == nil {
		options.Agent = known
	}
	fake := &fakeAgent{onPrompt: onPrompt, cancels: make(chan struct{}, 1)}
	fake.conversation = acp.NewConversation(fake, "c", options)
	return fake
}

func (fake *fakeAgent) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	result := fake.conversation.RunTurn(ctx, request)
	if result.Failure != nil && !result.Failure.IsEmptyTurn {
		result.Reply.Error = &schema.HostError{Message: result.Failure.Message}
	}
	return result.Reply
}

// runSingleTurn runs one turn without the driver.
func (fake *fakeAgent) runSingleTurn(f *fixture) *schema.TurnReply {
	return fake.Turn(f.t.Context(), &schema.TurnRequest{Callback: schema.Callback{Session: "s", Goal: f.getGoal("s")}})
}

func (fake *fakeAgent) Call(_ context.Context, method string, _, result any, _ ...jsonrpc2.CallOption) error {
	if method != "session/prompt" {
		return &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound}
	}
	fake.promptCount++
	fake.cancelled.Store(false)
	response, err := fake.onPrompt(fake)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(response), result)
}

func (fake *fakeAgent) Notify(context.Context, string, any, ...jsonrpc2.CallOption) error {
	if !fake.cancelled.Swap(true) {
		fake.cancels <- struct{}{}
	}
	return nil
}

func (*fakeAgent) Close() error { return nil }

func (fake *fakeAgent) sendUpdate(format string, args ...any) {
	fake.conversation.Observe(&acp.ParseNotification([]byte(`{"update":` + fmt.Sprintf(format, args...) + `}`)).Update)
}

func (fake *fakeAgent) sendModelCalls(count, context int) {
	for range count {
		fake.sendUpdate(`{"sessionUpdate":"usage_update","used":%d}`, context)
	}
}

func (fake *fakeAgent) sendCost(dollars float64) {
	fake.sendUpdate(`{"sessionUpdate":"usage_update","used":1050,"cost":{"amount":%v}}`, dollars)
}

const endTurn = `{"stopReason":"end_turn"}`
