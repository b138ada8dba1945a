package methods_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

func openService(t *testing.T, path string, options engine.Options) *methods.Service {
	store, err := sqlite.New(path, sqlite.Options{Mode: store.MayCreate})
	if err != nil {
		t.Fatal(err)
	}
	service := methods.New(store, methods.Options{Options: options})
	t.Cleanup(func() { _ = service.Close() })
	return service
}

func getGoal(t *testing.T, conn *methods.Conn, session string) *schema.GoalResult {
	result, err := methods.Invoke(conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: session}})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// generateRandomCall returns a call of a random write method. Many of the calls are rejected.
func generateRandomCall(t *testing.T, random *rand.Rand, session string, goal *schema.GoalView) (*methods.Descriptor, schema.Params) {
	if goal == nil {
		goal = &schema.GoalView{Snapshot: core.Snapshot{ID: "none"}}
	}
	n := func(below int) int { return random.IntN(below) }
	ref := fmt.Sprintf(`"ref":{"id":%q,"revision":%d}`, goal.ID, goal.Revision)
	tool := fmt.Sprintf(`"name":"update_goal","humanTurn":%t,"arguments":{"goal_id":%q,"revision":%d,`, n(2) == 0, goal.ID, goal.Revision)
	report := fmt.Sprintf(`"goalId":%q,"round":%d,"tokens":%d,"progressed":%s`,
		goal.ID, int(goal.RoundsStarted)-n(3), n(40), []string{"true", "false", "false", "null"}[n(4)])
	end := fmt.Sprintf(`"goalId":%q,"round":%d,"attempt":%d,"outcome":%q,%s`, goal.ID, max(1, int(goal.RoundsStarted)-n(4)/3), n(3), core.Outcomes[n(4)*n(2)],
		[]string{`"tokens":7`, `"tokens":0,"progressed":true`, fmt.Sprintf(`"fingerprint":"%d"`, n(3)), `"summary":"s","wait":{"ms":1}`}[n(4)])
	charge := []string{`"tokens":9`, `"inputTokens":2,"cachedInputTokens":5`, fmt.Sprintf(`"goalId":%q,"round":%d,"costMicros":3`, goal.ID, n(3))}[n(3)]
	calls := []struct {
		descriptor *methods.Descriptor
		members    string
	}{
		{methods.Mutate.Descriptor, fmt.Sprintf(`"operation":"create","objective":"x","maxGoalRounds":%d,"budget":{"tokens":%d}`, 1+n(30), n(200))},
		{methods.Mutate.Descriptor, fmt.Sprintf(`"operation":"edit",%s,"budget":{"tokens":%d,"idleRounds":%d}`, ref, n(400), n(4))},
		{methods.Mutate.Descriptor, fmt.Sprintf(`"operation":"edit",%s,"completion":%q`, ref, core.Completions[n(2)])},
		{methods.Mutate.Descriptor, fmt.Sprintf(`"operation":"edit",%s,%q:"text %d"`, ref, []string{"objective", "feedback"}[n(2)], n(3))},
		{methods.Mutate.Descriptor, fmt.Sprintf(`"operation":"resume",%s,"drive":%t`, ref, n(4) > 0)},
		{methods.Command.Descriptor, fmt.Sprintf(`"line":%q`, []string{"resume", "resume", "resume", "pause", "clear", "edit y"}[n(6)])},
		{methods.CallTool.Descriptor, tool + []string{`"action":"complete","evidence":"e"}`, `"action":"blocked","blocked_reason":"b"}`}[n(2)]},
		{methods.Fork.Descriptor, fmt.Sprintf(`"child":"%d"`, n(6))},
		{methods.StartRound.Descriptor, `"note":"n"`}, {methods.StartRound.Descriptor, `"actor":"user"`}, {methods.StartRound.Descriptor, ref},
		{methods.ReportRound.Descriptor, report}, {methods.ReportRound.Descriptor, report}, {methods.ReportRound.Descriptor, report},
		{methods.ReportRound.Descriptor, report + `,"attempt":2`},
		{methods.StartRound.Descriptor, `"willEnd":true`}, {methods.StartRound.Descriptor, `"willEnd":true`},
		{methods.EndRound.Descriptor, end}, {methods.EndRound.Descriptor, end}, {methods.EndRound.Descriptor, end},
		{methods.Charge.Descriptor, charge},
		{methods.CallTool.Descriptor, tool + fmt.Sprintf(`"action":%q,"note":"note %d"}`, []string{"progress", "wait", "ask"}[n(3)], n(3))},
		{methods.CallTool.Descriptor, tool + `"action":"complete"}`},
		{methods.RejectClaim.Descriptor, ref + `,"feedback":"no"`},
		{methods.Tell.Descriptor, `"text":"go on"`},
		{methods.ReportDriver.Descriptor, `"driver":{"state":"working","since":1}`},
	}
	call := calls[n(len(calls))]
	params, err := call.descriptor.Decode(fmt.Appendf(nil, `{"session":%q,%s}`, session, call.members))
	if err != nil {
		t.Fatal(err)
	}
	return call.descriptor, params
}

// countIdleRounds is the reference implementation of Usage.IdleRounds. It scans the history, without the ledger's optimizations.
func countIdleRounds(t *testing.T, conn *methods.Conn, session string) (idle core.Int) {
	page, err := methods.Invoke(conn, methods.History, &schema.HistoryParams{Target: schema.Target{Session: session}, Page: schema.Page{Limit: new(core.Int(1000))}})
	if err != nil || page.Next != nil {
		t.Fatal(err)
	}
	var started, resumedAfter core.Int
	reported := map[core.Int]bool{}
	for _, stored := range page.Events {
		var event core.Event
		switch err := event.Decode(&core.Record{Type: stored.Type, Data: stored.Data}); {
		case err != nil:
			t.Fatal(err)
		case event.Change.Operation == core.Create:
			started, resumedAfter, reported = 0, 0, map[core.Int]bool{}
		case event.Change.Operation == core.Resume:
			resumedAfter = started
		case event.Type == core.RoundEvent:
			started++
		case event.Report.Progressed != nil:
			reported[event.Report.Round] = reported[event.Report.Round] || *event.Report.Progressed
		case event.End.Progressed != nil:
			reported[event.End.Round] = reported[event.End.Round] || *event.End.Progressed
		}
	}
	for round := started; round > resumedAfter && !reported[round]; round-- {
		if _, reported := reported[round]; reported {
			idle++
		}
	}
	return idle
}

func TestService_LiveStateEqualsReplayedState(t *testing.T) {
	succeeded := map[*methods.Descriptor]bool{}
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		path := filepath.Join(t.TempDir(), "goals.db")
		// The clock is not monotonic.
		live := openService(t, path, engine.Options{Now: func() time.Time { return time.UnixMilli(random.Int64N(1000)) }}).Connect(nil)
		following := openService(t, path, engine.Options{}).Connect(nil)
		replaying := openService(t, path, engine.Options{CacheBytes: 1}).Connect(nil)
		for range 700 {
			session := fmt.Sprint(random.IntN(6) % (1 + random.IntN(6)))
			before := getGoal(t, live, session).Goal
			descriptor, params := generateRandomCall(t, random, session, before)
			call := live.Prepare(descriptor, params)
			live.Do([]*engine.Call{&call})
			succeeded[descriptor] = succeeded[descriptor] || call.Err == nil
			after := getGoal(t, live, session)
			if after.Goal != nil {
				if before != nil && before.ID == after.Goal.ID && after.Goal.UpdatedAt < before.UpdatedAt {
					t.Fatalf("seed %d: updatedAt decreased", seed)
				}
				if expected := countIdleRounds(t, live, session); after.Goal.Usage.IdleRounds != expected {
					t.Fatalf("seed %d: %d idle rounds, expected %d", seed, after.Goal.Usage.IdleRounds, expected)
				}
				after.Goal.Activation = schema.Disarmed
			}
			getGoal(t, replaying, "evicts the last")
			for _, other := range []*methods.Conn{following, replaying} {
				if got := getGoal(t, other, session); !reflect.DeepEqual(got, after) {
					t.Fatalf("seed %d: live %+v, replayed %+v", seed, after.Goal, got.Goal)
				}
			}
		}
	}
	for descriptor, everSucceeded := range succeeded {
		if !everSucceeded {
			t.Errorf("%s was always rejected", descriptor.Name)
		}
	}
}

func TestCacheEviction_PreservesActivation(t *testing.T) {
	conn := openService(t, filepath.Join(t.TempDir(), "goals.db"), engine.Options{CacheBytes: 1}).Connect(nil)
	for _, session := range []string{"armed", "disarmed"} {
		params := &schema.MutateParams{Operation: core.Create, Objective: core.NewInput("x")}
		params.Session = session
		if _, err := methods.Invoke(conn, methods.Mutate, params); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := methods.Invoke(conn, methods.Disarm, &schema.DisarmParams{Target: schema.Target{Session: "disarmed"}}); err != nil {
		t.Fatal(err)
	}
	for _, session := range []string{"armed", "disarmed", "armed"} {
		if got := getGoal(t, conn, session).Goal.Activation; string(got) != session {
			t.Errorf("session %s: activation = %s", session, got)
		}
	}
}
