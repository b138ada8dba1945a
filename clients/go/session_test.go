//go:build unix

package goalsidecar_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccy/go-json/jsontext"

	gs "github.com/goal-sidecar/goal-sidecar/clients/go"
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func TestSession_AllMethodsSucceed(t *testing.T) {
	ctx, client := t.Context(), spawnClient(t, gs.SpawnOptions{DefaultMaxGoalRounds: 7})
	requireEqual(t, client.Info().ServerInfo.Name, "goal-sidecar")
	s := client.Session("s")
	requireEqual(t, must(s.Get(ctx)), nil)

	goal := must(s.Create(ctx, "Ship <it> 🚢", gs.WithTokenBudget(100), gs.WithCostBudget(200), gs.WithTimeBudget(time.Microsecond),
		gs.WithIdleRounds(0), gs.WithCompletion(gs.VerifiedCompletion), gs.WithActor(gs.User), gs.WithNote("why")))
	requireEqual(t, goal.Objective, "Ship <it> 🚢")
	requireEqual(t, goal.MaxGoalRounds, 7)
	requireEqual(t, goal.Budget, gs.Budget{Tokens: 100, CostMicros: 200, ElapsedMs: 1})
	requireEqual(t, goal.Completion, gs.VerifiedCompletion)
	goal = must(s.Edit(ctx, goal.Ref(), gs.WithObjective("Land it"), gs.WithFeedback("Mind the tests"), gs.WithTimeBudget(0)))
	requireEqual(t, goal.Objective, "Land it")
	requireEqual(t, goal.Budget, gs.Budget{Tokens: 100, CostMicros: 200})

	start := must(s.StartRound(ctx, gs.WithRef(goal.Ref())))
	requireEqual(t, start.Admitted && strings.Contains(start.Prompt, "Mind the tests"), true)
	goal = must(s.ReportRound(ctx, goal.ID, start.Round, gs.WithTokens(5), gs.WithCost(6), gs.WithElapsed(time.Second), gs.WithProgress(false)))
	requireEqual(t, goal.Usage, gs.Usage{Tokens: 5, CostMicros: 6, ElapsedMs: 1000, IdleRounds: 1})
	claim := must(s.CallTool(ctx, "update_goal", fmt.Appendf(nil, `{"goal_id":%q,"revision":2,"action":"complete"}`, goal.ID), gs.WithRound(1)))
	if claim.IsError || claim.Goal.Claim == nil {
		t.Fatal(claim.Text)
	}

	requireEqual(t, s.AppendTranscript(ctx, []gs.TranscriptMessage{{Kind: "reply", Text: "  Done\xff"}}, gs.WithGoalID(goal.ID), gs.WithRound(1)), nil)
	transcript := must(gs.Call(ctx, client, gs.MethodTranscript, schema.TranscriptParams{Target: schema.Target{Session: "s"}}))
	requireEqual(t, transcript.Rounds[0].Entries[0].Text, "  Done\ufffd")

	goal = must(s.Disarm(ctx))
	requireEqual(t, goal.Activation, gs.Disarmed)
	goal = must(s.Pause(ctx, goal.Ref()))
	requireEqual(t, goal.Phase, gs.Paused)
	goal = must(s.Resume(ctx, goal.Ref(), gs.WithoutDriving()))
	requireEqual(t, []any{goal.Phase, goal.Activation}, []any{gs.Active, gs.Disarmed})
	goal = must(s.Block(ctx, goal.Ref(), "no-access", "Needs a key"))
	requireEqual(t, *goal.BlockedReason, gs.BlockedReason{Code: "no-access", Message: "Needs a key"})
	goal = must(s.Complete(ctx, goal.Ref()))
	requireEqual(t, goal.Phase, gs.Complete)
	requireEqual(t, must(s.Fork(ctx, "child", gs.WithThroughSeq(1))).Objective, "Ship <it> 🚢")
	requireEqual(t, must(s.Clear(ctx, goal.Ref())), gs.Ref{ID: goal.ID, Revision: goal.Revision + 1})

	first := must(s.History(ctx, gs.WithPageSize(1))).Events[0]
	requireEqual(t, []any{first.Actor, first.Note}, []any{gs.User, "why"})
	created := must(s.Command(ctx, "Ship it again", gs.WithLimits(gs.WithMaxGoalRounds(2), gs.WithTokenBudget(9))))
	requireEqual(t, []gs.Int{created.Goal.MaxGoalRounds, created.Goal.Budget.Tokens}, []gs.Int{2, 9})
	requireEqual(t, must(client.Tools(ctx)).Tools[0].Name, "get_goal")
	requireEqual(t, (*must(gs.Call(ctx, client, gs.MethodDiscover, struct{}{})))["openrpc"] != nil, true)
}

func TestCallTool_ReturnsInvalidArgumentsAsToolError(t *testing.T) {
	s := spawnClient(t, gs.SpawnOptions{}).Session("s")
	for _, arguments := range []string{`{"objective": "cut of`, `{"objective":"a","objective":"b"}`, "{\"objective\":\"\xff\"", ``, `[]`} {
		if result, err := s.CallTool(t.Context(), "create_goal", []byte(arguments), gs.WithHumanTurn()); err != nil || !result.IsError {
			t.Errorf("%q: got %+v, %v", arguments, result, err)
		}
	}
	requireEqual(t, must(s.CallTool(t.Context(), "create_goal", []byte(`{"objective":"a"}`), gs.WithHumanTurn())).Goal.Objective, "a")
}

func TestPagination_IteratorsReadEveryPage(t *testing.T) {
	ctx, client := t.Context(), spawnClient(t, gs.SpawnOptions{})
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		must(client.Session(id).Create(ctx, "Ship it"))
	}
	must(client.Session("c").Command(ctx, "pause"))
	for range 4 {
		must(client.Session("a").StartRound(ctx))
	}

	listed := ""
	for entry, err := range client.Sessions(ctx, gs.WithPageSize(2), gs.WithPhase(gs.Active), gs.WithOrder(gs.ByRecent)) {
		listed += must(entry, err).Session
	}
	requireEqual(t, listed, "aedb")
	var seqs []int64
	for event, err := range client.Session("a").Events(ctx, gs.WithPageSize(2), gs.WithAfter(1)) {
		seqs = append(seqs, must(event, err).Seq)
	}
	requireEqual(t, seqs, []int64{2, 3, 4, 5})
	var failures []error
	for _, err := range client.Session("").Events(ctx) {
		failures = append(failures, err)
	}
	requireEqual(t, len(failures), 1)
	requireErrorType[*gs.ProtocolError](t, failures[0], "session")
}

func TestCall_ReturnsTypedErrorsWithCodes(t *testing.T) {
	ctx, client := t.Context(), spawnClient(t, gs.SpawnOptions{})
	s := client.Session("s")
	goal := must(s.Create(ctx, "Ship it"))

	_, err := s.Create(ctx, "Another")
	requireErrorIs(t, err, gs.ErrAlreadyExists)
	requireEqual(t, errors.Is(err, gs.ErrNotFound), false)
	goalErr := requireErrorAs[*gs.GoalError](t, err)
	requireEqual(t, goalErr.Goal, goal)
	requireEqual(t, goalErr.RequestID != "" && goalErr.RequestID == gs.RequestIDOf(err), true)
	_, err = s.Edit(ctx, goal.Ref(), gs.WithMaxGoalRounds(0))
	requireErrorIs(t, err, gs.ErrInvalidMaxRounds)
	_, err = s.Edit(ctx, goal.Ref(), gs.WithTokenBudget(1<<60), gs.WithCostBudget(1))
	requireErrorIs(t, err, gs.ErrInvalidBudget)

	_, err = s.Pause(ctx, goal.Ref(), gs.WithObjective("x"), gs.WithRequestID("mine"))
	protocolErr := requireErrorAs[*gs.ProtocolError](t, err, "objective")
	requireEqual(t, []any{protocolErr.Code, protocolErr.RequestID}, []any{int64(-32602), "mine"})
	_, err = s.StartRound(ctx, gs.WithTokens(1))
	requireErrorType[*gs.ProtocolError](t, err, "tokens")
	_, err = client.Session("\xff").Get(ctx)
	requireErrorType[*gs.ProtocolError](t, err, "UTF-8")
	_, err = client.CallRaw(ctx, "goals.nothing", nil)
	requireEqual(t, requireErrorAs[*gs.ProtocolError](t, err).Code, -32601)
}

// The sidecar cannot parse the id of an oversized request, and responds with a null id.
func TestCall_OversizedRequestDoesNotAffectOthers(t *testing.T) {
	client := spawnClient(t, gs.SpawnOptions{})
	var others sync.WaitGroup
	for i := range 20 {
		others.Go(func() {
			if goal, err := client.Session(fmt.Sprint(i)).Create(t.Context(), fmt.Sprint(i)); err != nil || goal.Objective != fmt.Sprint(i) {
				t.Errorf("call %d got %+v, %v", i, goal, err)
			}
		})
	}
	_, err := client.Session("s").Create(t.Context(), strings.Repeat("x", schema.MaxMessageBytes))
	others.Wait()
	requireErrorIs(t, err, gs.ErrTooLarge)
}

func TestCall_DoesNotMutateParams(t *testing.T) {
	client := spawnClient(t, gs.SpawnOptions{})
	params := schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Ship it"), Drive: new(true)}
	params.Session = "s"
	result := must(gs.Call(t.Context(), client, gs.MethodMutate, params, gs.WithoutDriving()))
	requireEqual(t, result.Goal.Activation, gs.Disarmed)
	requireEqual(t, *params.Drive, true)
}

func TestCallRaw_SendsParamsUnmodified(t *testing.T) {
	var notifications []string
	recordNotification := func(method string, params jsontext.Value) {
		notifications = append(notifications, method+" "+string(params[:23]))
	}
	client := spawnClient(t, gs.SpawnOptions{Options: gs.Options{OnNotification: recordNotification}})

	must(client.CallRaw(t.Context(), "goals.mutate", map[string]any{"session": "s", "operation": "create", "objective": "Ship it"}))
	requireEqual(t, notifications, []string{`goal/changed {"session":"s","goal":{`})
	requireEqual(t, string(must(client.CallRaw(t.Context(), "goals.get", map[string]any{"session": "t"}))), `{"goal":null,"seq":0}`)
	_, err := client.CallRaw(t.Context(), "goals.mutate", jsontext.Value("{\"session\":\"s\",\n\"session\":\"t\"}"))
	requireEqual(t, requireErrorAs[*gs.ProtocolError](t, err, "repeated").RequestID, "")
	_, err = client.CallRaw(t.Context(), "goals.get", jsontext.Value(`{"session"`))
	requireErrorType[*gs.ProtocolError](t, err, "not valid JSON")
}

func TestGoalError_HasSeqOfCorruptEvent(t *testing.T) {
	response := `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"damaged","data":{"code":"GOAL_LOG_CORRUPT","seq":3}}}`
	_, err := newScriptedClient(t, gs.Options{SkipInitialize: true}, response+"\n").Session("s").Get(t.Context())
	requireErrorIs(t, err, gs.ErrLogCorrupt)
	requireEqual(t, requireErrorAs[*gs.GoalError](t, err).Seq, 3)
}
