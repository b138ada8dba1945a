package render

import (
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func newActiveGoal(objective string) *schema.GoalView {
	return &schema.GoalView{
		Snapshot:      core.Snapshot{ID: "goal-1", Revision: 3, Objective: objective, Phase: core.Active, MaxGoalRounds: 10},
		RoundsStarted: 5, CreatedAt: core.Int(subtractFromNow(time.Hour)), UpdatedAt: core.Int(subtractFromNow(time.Minute)),
	}
}

func TestWriteGoal_WritesAllFields(t *testing.T) {
	goal := newActiveGoal("Move billing to the new API, and keep the old one working\x1b[2J")
	goal.Phase = core.Blocked
	goal.BlockedReason = &core.BlockedReason{Code: "no-key", Message: "No key"}
	goal.Budget = core.Budget{Tokens: 2000, ElapsedMs: 5_400_000}
	goal.Usage = core.Usage{Tokens: 2500, CostMicros: 1_250_000}
	goal.Claim = &core.Claim{Evidence: "It builds"}
	goal.Feedback = "Tests fail"
	assertOutput(t, renderToString(t, 70, func(s *Screen) { s.WriteGoal("two\nlines", goal) }), `
Session    two\nlines
Objective  Move billing to the new API, and keep the old one
           working\x1b[2J
Phase      blocked
Blocker    no-key: No key
Rounds     ██████████░░░░░░░░░░  5 of 10
Tokens     ████████████████████  2,500 of 2,000
Cost       1.25, no limit
Time       ░░░░░░░░░░░░░░░░░░░░  0s of 1h30m
Claim      The model says it is done, and waits for a verdict.
Evidence   It builds
Feedback   Tests fail
Goal       goal-1, revision 3
Created    1h ago
`)
	assertOutput(t, renderToString(t, 70, func(s *Screen) { s.WriteGoal("s", nil) }), "Session s has no goal.\n")
}

func newSessionEntry(session string, goal *schema.GoalView) schema.SessionEntry {
	return schema.SessionEntry{GoalStatus: schema.GoalStatus{Session: session, Current: schema.Current{Goal: goal}}}
}

func TestSessionTable_AdaptsToWidth(t *testing.T) {
	damaged := newSessionEntry("bad", nil)
	damaged.Fault = &core.Fault{Seq: 2, Reason: "not JSON"}
	draw := func(s *Screen) {
		table := NewSessionTable(s)
		table.Add(nil)
		if !table.IsEmpty() {
			t.Error("an empty page started the table")
		}
		table.Add([]schema.SessionEntry{newSessionEntry("請求の移行", newActiveGoal("Move billing to the new API, and keep the old one"))})
		table.Add([]schema.SessionEntry{damaged})
		if table.IsEmpty() {
			t.Error("a table with rows is empty")
		}
	}
	assertOutput(t, renderToString(t, 90, draw), `
SESSION     PHASE    ROUNDS  TOKENS  COST  TIME  CHANGED   OBJECTIVE
請求の移行  active     5/10       -     -     -  1m ago    Move billing to the new API, a…
  no one driving
bad         damaged
  at seq 2: not JSON
`)
	assertOutput(t, renderToString(t, 60, draw), `
SESSION     PHASE    ROUNDS  TOKENS  COST  TIME  CHANGED
請求の移行  active     5/10       -     -     -  1m ago
  Move billing to the new API, and keep the old one
  no one driving
bad         damaged
  at seq 2: not JSON
`)
}

func TestBoard_TotalsVisibleRowsAndCountsHiddenRows(t *testing.T) {
	goal := newActiveGoal("移行する")
	goal.Usage = core.Usage{Tokens: 1_250_000, CostMicros: 2_504_000, ElapsedMs: 5_412_345}
	row := newSessionEntry("s", goal)
	row.ChangedAt = core.Int(subtractFromNow(5 * time.Second))
	row.Driver = &schema.DriverStatus{Holds: true, Round: 5}
	row.Driver.State, row.Driver.Since = schema.Working, core.Int(subtractFromNow(3*time.Minute))
	page := &schema.ListResult{Sessions: []schema.SessionEntry{row, row, row}, Count: 500}
	assertOutput(t, renderToString(t, 100, func(s *Screen) { s.writeBoard(page, 9, "") }), `
SESSION  PHASE    ROUNDS  TOKENS  COST   TIME  CHANGED   OBJECTIVE
s        active     5/10    1.2M  2.50  1h30m  5s ago    移行する
  working on round 5 for 3m
s        active     5/10    1.2M  2.50  1h30m  5s ago    移行する
  working on round 5 for 3m
Total of the 2 goals shown: 10 rounds, 2,500,000 tokens, cost 5.01, time 3h
498 more do not fit. q quits.
`)
}
