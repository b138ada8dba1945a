package report

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// testGoal is a goal in a real store, on a simulated clock.
type testGoal struct {
	t       *testing.T
	service *methods.Service
	conn    *methods.Conn
	now     time.Time
}

func createGoal(t *testing.T, objective string) *testGoal {
	goal := &testGoal{t: t, now: time.Unix(1_800_000_000, 0)}
	var options methods.Options
	options.Now = func() time.Time { return goal.now }
	service := methods.New(testkit.Must(backend.Open(testkit.NewDB(t), store.MayCreate)), options)
	t.Cleanup(func() { testkit.RequireNoError(t, service.Close()) })
	goal.service, goal.conn = service, service.Connect(nil)
	goal.callAfter(0, "mutate", `"operation":"create","completion":"verified","objective":`+string(testkit.Must(json.Marshal(objective))))
	return goal
}

func (g *testGoal) getView() *schema.GoalView {
	return testkit.Must(methods.Invoke(g.conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: "s"}})).Goal
}

// callAfter advances the clock, and makes a call. In members, REF and ROUND identify the current revision and round.
func (g *testGoal) callAfter(minutes int, method, members string) {
	g.t.Helper()
	g.now = g.now.Add(time.Duration(minutes) * time.Minute)
	if view := g.getView(); view != nil {
		members = strings.NewReplacer("REF", fmt.Sprintf(`"ref":{"id":%q,"revision":%d}`, view.ID, view.Revision),
			"ROUND", fmt.Sprintf(`"goalId":%q,"round":%d`, view.ID, view.RoundsStarted)).Replace(members)
	}
	descriptor := methods.Lookup("goals." + method)
	params := descriptor.NewParams()
	testkit.RequireNoError(g.t, json.Unmarshal([]byte(`{"session":"s",`+members+`}`), params))
	call := g.conn.Prepare(descriptor, params)
	g.conn.Do([]*methods.Call{&call})
	testkit.RequireNoError(g.t, call.Err)
}

func (g *testGoal) startRoundAfter(minutes int) { g.callAfter(minutes, "startRound", `"willEnd":true`) }

func (g *testGoal) claimCompletion(evidence string) {
	testkit.RequireNoError(g.t, g.conn.ClaimCompletion("s", g.getView().Ref(), evidence))
}

// addCheck advances the clock by the check's duration. The check passes if output is "".
func (g *testGoal) addCheck(minutes int, output string) {
	g.now = g.now.Add(time.Duration(minutes) * time.Minute)
	view := g.getView()
	check := &core.Check{GoalID: view.ID, Round: view.RoundsStarted, Trigger: core.ClaimTrigger, Command: "make test", Status: core.CheckPassed}
	check.ElapsedMs = core.Int(minutes * 60_000)
	if output != "" {
		check.Status, check.ExitStatus, check.Output, check.Failure = core.CheckFailed, 2, output, &core.Failure{Hash: "hash"}
	}
	testkit.RequireNoError(g.t, g.conn.AddCheck("s", check))
}

func (g *testGoal) readReport() (r *Report) {
	testkit.RequireNoError(g.t, g.conn.ReadStore(func(tx core.Tx) (err error) {
		r, err = Read(tx, "s", g.now)
		return err
	}))
	r.AddGuidance(Commands{SuggestNext: func(string, *schema.GoalView, *schema.DriverStatus) []string { return []string{"next"} }})
	return r
}

func TestRead_AttributesTimeToActivities(t *testing.T) {
	tests := map[string]struct {
		run             func(*testGoal)
		expectedMinutes map[Activity]core.Int
	}{
		"backoff between attempts": {func(g *testGoal) {
			g.callAfter(2, "reportRound", `ROUND,"elapsedMs":120000`)
			g.callAfter(6, "charge", `"tokens":1`)
			g.callAfter(2, "endRound", `ROUND,"attempt":2,"elapsedMs":180000,"outcome":"done"`)
		}, map[Activity]core.Int{Working: 5, Retrying: 5}},
		"stopped in a backoff": {func(g *testGoal) {
			g.callAfter(2, "reportRound", `ROUND,"elapsedMs":120000`)
			g.callAfter(7, "endRound", `ROUND,"elapsedMs":120000,"outcome":"stopped"`)
		}, map[Activity]core.Int{Working: 2, Retrying: 7}},
		"attempt with no backoff": {func(g *testGoal) {
			g.callAfter(2, "reportRound", `ROUND,"elapsedMs":120000`)
			g.callAfter(1, "endRound", `ROUND,"attempt":2,"elapsedMs":60000,"outcome":"done"`)
		}, map[Activity]core.Int{Working: 3}},
		"failed round": {func(g *testGoal) {
			g.callAfter(4, "endRound", `ROUND,"elapsedMs":240000,"outcome":"failed"`)
		}, map[Activity]core.Int{Failing: 4}},
		"crash, and a resume hours later": {func(g *testGoal) {
			g.callAfter(3, "charge", `"tokens":1`)
			g.conn = g.service.Connect(nil)
			g.callAfter(300, "mutate", `"operation":"resume",REF`)
		}, map[Activity]core.Int{Working: 3, Idle: 300}},
		"wait that ends before the next round": {func(g *testGoal) {
			g.callAfter(1, "endRound", `ROUND,"outcome":"done","progressed":true,"wait":{"ms":600000}`)
			g.startRoundAfter(12)
		}, map[Activity]core.Int{Working: 1, Waiting: 10, Idle: 2}},
		"wait that a pause interrupts": {func(g *testGoal) {
			g.callAfter(1, "endRound", `ROUND,"outcome":"done","progressed":true,"wait":{"ms":600000}`)
			g.callAfter(4, "mutate", `"operation":"pause",REF`)
			g.callAfter(60, "mutate", `"operation":"resume",REF`)
		}, map[Activity]core.Int{Working: 1, Waiting: 4, Stopped: 60}},
		"checks inside and after a round": {func(g *testGoal) {
			g.callAfter(5, "charge", `"tokens":1`)
			g.addCheck(2, "FAIL")
			g.claimCompletion("Done")
			g.callAfter(0, "endRound", `ROUND,"outcome":"done"`)
			g.addCheck(3, "")
		}, map[Activity]core.Int{Working: 5, Checking: 5}},
		"clock set back": {func(g *testGoal) {
			g.callAfter(5, "endRound", `ROUND,"outcome":"done"`)
			g.startRoundAfter(-60)
			g.callAfter(1, "endRound", `ROUND,"outcome":"done"`)
		}, map[Activity]core.Int{Working: 5}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			goal := createGoal(t, "Ship it")
			goal.startRoundAfter(0)
			test.run(goal)
			goal.now = goal.now.Add(24 * time.Hour) // Time after the last event is not counted.
			actual := goal.readReport().TimeMs
			if !maps.EqualFunc(actual, test.expectedMinutes, func(ms, minutes core.Int) bool { return ms == minutes*60_000 }) {
				t.Errorf("TimeMs is %v; expected %v in minutes", actual, test.expectedMinutes)
			}
		})
	}
}

func TestRead_CoversOnlyCurrentGoal(t *testing.T) {
	goal := createGoal(t, "First")
	goal.startRoundAfter(0)
	goal.addCheck(3, "FAIL")
	goal.callAfter(1, "mutate", `"operation":"clear",REF`)
	testkit.RequireContains(t, goal.readReport().FormatMarkdown(), "## s: No goal")
	goal.callAfter(1, "mutate", `"operation":"create","objective":"Second"`)
	if r := goal.readReport(); r.Rounds.Rounds != nil || r.Timeline != nil || r.Verification != (Verification{}) {
		t.Errorf("the report has data of the first goal: %+v", r)
	}
}

func TestFormatMarkdown_ReportsVerificationAndSpend(t *testing.T) {
	goal := createGoal(t, "Ship it")
	goal.startRoundAfter(0)
	goal.callAfter(10, "charge", `"tokens":1000,"costMicros":1234567,"model":"large"`)
	goal.callAfter(0, "charge", `"tokens":50`)
	goal.claimCompletion("First claim")
	goal.callAfter(0, "endRound", `ROUND,"outcome":"done"`)
	goal.addCheck(1, "FAIL")
	goal.callAfter(0, "rejectClaim", `REF,"feedback":"FAIL"`)
	goal.startRoundAfter(20)
	goal.claimCompletion("Second claim")
	goal.callAfter(0, "endRound", `ROUND,"outcome":"done"`)
	goal.addCheck(1, "")
	review := &core.Review{GoalID: goal.getView().ID, Round: 2, Agent: "codex", Verdict: core.Accepted, Reason: "It works."}
	testkit.RequireNoError(t, goal.conn.AddReview("s", review))
	goal.callAfter(0, "mutate", `"operation":"complete",REF`)

	r := goal.readReport()
	testkit.RequireContains(t, r.FormatMarkdown(), "## s: Complete", "The check passed, and the reviewer accepted the work.",
		"**Claim:** Second claim", "**Check:** make test passed in 1m", "**Review:** accepted by codex: It works.",
		"1 of 2 checks failed, 1 claim rejected", "| large | 1,000 | 0 | 1.23 |", "| (no model named) | 50 |",
		"(32m). Lost: 20m with no round running.", "| 1 | rejected | claim rejected: FAIL | 1.23 |")
	testkit.RequireContains(t, fmt.Sprint(r.ListSummary("")), "Model large: 1,000 tokens", "Last check: passed in 1m.",
		"Review: accepted by codex: It works. ", "Time lost: 20m with no round running.")
}

func TestFormatMarkdown_EscapesStoredText(t *testing.T) {
	goal := createGoal(t, "# Title <img src=x> [a](b) @owner \x1b[2J\n- item\n1. item\n\n    code\n===")
	goal.startRoundAfter(0)
	goal.callAfter(0, "endRound", `ROUND,"outcome":"done","summary":"a | b\n| c"`)
	goal.addCheck(1, "```\n# outside")
	testkit.RequireContains(t, goal.readReport().FormatMarkdown(),
		`> \# Title \<img src=x\> \[a\](b) @&#8203;owner \\x1b\[2J\`+"\n> \\- item\\\n> 1\\. item\n> \n> code\\\n> \\===\n",
		`| a \| b \| c |`, "``````text\n```\n# outside\n``````")
}

func TestSpendSeries_IsBoundedAndKeepsBothEnds(t *testing.T) {
	var series spendSeries
	var goal core.Goal
	for i := range int64(20_000) {
		goal.Usage.Tokens = core.Int(i)
		series.addSample(1e12+i*997, &goal)
	}
	first, last := series.points[0], series.points[len(series.points)-1]
	if count := len(series.points); count > maxSpendPoints || count < maxSpendPoints/3 || first.spent.Tokens != 0 || last.spent.Tokens != 19_999 {
		t.Errorf("%d points, from %+v to %+v", count, first, last)
	}
}
