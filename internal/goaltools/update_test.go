package goaltools

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

type session struct {
	*core.State
	t *testing.T
}

func newSession(t *testing.T, objective string) session {
	s := session{new(core.State), t}
	s.applyMutation(core.Mutation{
		Operation: core.Create, Ref: core.Ref{ID: "g"}, Objective: core.NewInput(objective), MaxGoalRounds: core.NewInput(core.Int(5)),
		Budget: core.NewInput(core.BudgetPatch{Tokens: new(core.Int(1000))}),
	})
	return s
}

func (s session) applyEvent(event core.Event) {
	s.t.Helper()
	if err := s.Step(&event); err != nil {
		s.t.Fatal(err)
	}
}

func (s session) applyMutation(m core.Mutation) {
	s.t.Helper()
	if goal := s.Goal(); goal != nil {
		m.Ref = goal.Ref()
	}
	event, err := s.Propose(&m, false, 1)
	if err != nil {
		s.t.Fatal(err)
	}
	s.applyEvent(event)
}

func (s session) startRound() {
	goal := s.Goal()
	s.applyEvent(core.Event{Type: core.RoundEvent, Round: core.Round{GoalID: "g", Revision: goal.Revision, Round: goal.RoundsStarted + 1, WillEnd: true}})
}

func (s session) chargeTokens(tokens core.Int) {
	s.applyEvent(s.ProposeCharge(core.Charge{Measurements: core.Measurements{Tokens: &tokens}}))
}

// formatAction summarizes the result of a tool call for comparison.
func formatAction(requested RequestedAction, err error) string {
	switch m := requested.Mutation; {
	case err != nil:
		return "rejected: " + err.Error()
	case requested.Note != nil:
		return fmt.Sprintf("note %q, wait %d.", requested.Note.Text, requested.Note.WaitMs)
	case m.Claim != nil:
		return "claim"
	default:
		return fmt.Sprintf("%s at %d %s", m.Operation, m.Ref.Revision, m.Reason.Value.Code)
	}
}

func TestParseCall_AuthorizesActions(t *testing.T) {
	after := func(m core.Mutation) func(session) { return func(s session) { s.applyMutation(m) } }
	pause := after(core.Mutation{Operation: core.Pause})
	newRoundLimit := after(core.Mutation{Operation: core.Edit, MaxGoalRounds: core.NewInput(core.Int(9))})
	newObjective := after(core.Mutation{Operation: core.Edit, Objective: core.NewInput("y")})
	verified := after(core.Mutation{Operation: core.Edit, Completion: core.VerifiedCompletion})
	block := after(core.Mutation{Operation: core.Block, Reason: core.NewInput(core.BlockedReason{Code: "a", Message: "b"})})
	spend := func(s session) { s.chargeTokens(1000) }
	thirdRound := func(s session) {
		s.startRound()
		s.startRound()
	}
	round, human := schema.CallToolParams{}, schema.CallToolParams{HumanTurn: true}
	planning := schema.CallToolParams{HumanTurn: true, Drive: new(false)}

	// Each call is made after round 1 has begun at revision 1.
	for _, c := range []struct {
		setup    func(session)
		call     schema.CallToolParams
		revision int
		action   string
		expected string
	}{
		{nil, round, 1, `"progress","note":" did it ","seconds":0,"evidence":""`, `note "did it", wait 0.`},
		{nil, round, 1, `"progress","note":" "`, "rejected: action progress needs note"},
		{nil, round, 1, `"wait","note":"CI"`, `note "CI", wait 60000.`},
		{nil, round, 1, `"wait","note":"CI","seconds":5`, `note "CI", wait 5000.`},
		{nil, round, 1, `"wait","note":"CI","seconds":9007199254740991`, `note "CI", wait 9007199254740000.`},
		{nil, round, 1, `"wait","note":"CI","seconds":-1`, "rejected: seconds must not be negative"},
		{nil, round, 1, `"ask","note":"which?"`, "block at 1 needs-input"},
		{nil, round, 1, `"ask"`, "rejected: action ask needs note"},
		{nil, round, 1, `"blocked","blocked_reason":"b"`, "rejected: a goal can be reported blocked from round 3"},
		{thirdRound, round, 1, `"blocked","blocked_reason":"b"`, "block at 1 model-reported"},
		{nil, round, 1, `"pause"`, "rejected: you can pause a goal only in a turn that a person began"},
		{nil, round, 1, `"clear"`, "rejected: action must be"},
		{thirdRound, schema.CallToolParams{Round: new(core.Int(1))}, 1, `"progress","note":"n"`, "rejected: this turn is not the goal's current round"},
		{pause, round, 2, `"wait","note":"CI"`, "rejected: the goal is paused"},
		{newRoundLimit, round, 1, `"complete"`, "complete at 2"},
		{spend, round, 1, `"complete"`, "complete at 1"},
		{verified, round, 2, `"complete"`, "claim"},
		{newObjective, round, 1, `"complete"`, "rejected: the goal has changed since this round began"},
		{newObjective, human, 1, `"complete"`, `rejected: goal "g" at revision 1 is stale`},
		{newObjective, round, 2, `"complete"`, "rejected: the goal has changed since this round began"},
		{nil, human, 1, `"complete"`, "complete at 1"},
		{nil, human, 1, `"wait","note":"CI"`, "rejected: action wait is only for a round"},
		{pause, human, 2, `"complete"`, "rejected: only a person can end a goal"},
		{spend, human, 1, `"complete"`, "rejected: only a person can end a goal"},
		{pause, human, 2, `"resume"`, "rejected: only a person can resume a paused goal"},
		{block, human, 2, `"resume"`, "resume at 2"},
		{block, planning, 2, `"resume"`, "rejected: work cannot be started from this turn"},
	} {
		s := newSession(t, "x")
		s.startRound()
		if c.setup != nil {
			c.setup(s)
		}
		c.call.Name, c.call.Arguments = UpdateGoalTool, fmt.Appendf(nil, `{"goal_id":"g","revision":%d,"action":%s}`, c.revision, c.action)
		if got := formatAction(ParseCall(s.State, &c.call)); !strings.HasPrefix(got, c.expected) {
			t.Errorf("%s: got %s, expected %s", c.action, got, c.expected)
		}
	}
}

func TestParseCall_CreateInPlanModeDoesNotArm(t *testing.T) {
	call := &schema.CallToolParams{Name: CreateGoalTool, Arguments: []byte(`{"objective":"x"}`), HumanTurn: true, Drive: new(false)}
	requested, err := ParseCall(new(core.State), call)
	if err != nil || core.ShouldDrive(requested.Mutation.Drive) {
		t.Errorf("%+v, %v", requested.Mutation, err)
	}
}

func TestParseCall_BoundCallDefaultsToRoundRef(t *testing.T) {
	tell := func(s session) {
		s.applyMutation(core.Mutation{Operation: core.Edit, Feedback: core.NewInput("Use v2.")})
	}
	raiseLimit := func(s session) {
		s.applyMutation(core.Mutation{Operation: core.Edit, MaxGoalRounds: core.NewInput(core.Int(9))})
	}
	for name, c := range map[string]struct {
		setup            func(session)
		goalID, expected string
	}{
		"unchanged":         {func(session) {}, "g", "complete at 1"},
		"limit raised":      {raiseLimit, "g", "complete at 2"},
		"feedback in round": {tell, "g", "rejected: the goal has changed since this round began"},
		"later round":       {session.startRound, "g", "rejected: this turn is not the goal's current round"},
		"replaced goal":     {func(session) {}, "earlier", "rejected: this round's goal has been cleared"},
		"not bound":         {func(session) {}, "", "rejected: update_goal needs goal_id and revision"},
	} {
		s := newSession(t, "x")
		s.startRound()
		c.setup(s)
		call := schema.CallToolParams{Name: UpdateGoalTool, GoalID: c.goalID, Round: new(core.Int(1)), Arguments: []byte(`{"action":"complete","note":"ran it"}`)}
		requested, err := ParseCall(s.State, &call)
		if actual := formatAction(requested, err); !strings.HasPrefix(actual, c.expected) || err == nil && requested.HistoryNote != "ran it" {
			t.Errorf("%s: got %s with note %q, expected %s", name, actual, requested.HistoryNote, c.expected)
		}
	}
}
