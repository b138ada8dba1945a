package core

import "testing"

func (s *testSession) estimateTokens(tokens Int) {
	s.applyEvent(Event{Type: EstimateEvent, Estimate: Estimate{GoalID: s.goal.ID, Round: s.goal.RoundsStarted, Spend: Spend{Tokens: tokens}, Source: "agent"}})
}

func TestEstimate_CountsOnlyIfTurnNeverCharges(t *testing.T) {
	charge := func(source string) func(*testSession) {
		return func(s *testSession) {
			s.applyEvent(s.ProposeCharge(Charge{GoalID: "g", Round: 1, Measurements: measureTokens(7), Source: source}))
		}
	}
	takeOver := func(s *testSession) { s.applyMutation(Mutation{Operation: Resume}) }
	pause := func(s *testSession) { s.applyMutation(Mutation{Operation: Pause}) }
	complete := func(s *testSession) { s.applyMutation(Mutation{Operation: Finish}) }
	continueTurn := func(s *testSession) { s.estimateTokens(300) }
	end := func(s *testSession) { s.endRound(RoundResult{}) }
	for name, c := range map[string]struct {
		steps    []func(*testSession)
		expected Int
	}{
		"the turn continues":             {nil, 0},
		"it is paused":                   {[]func(*testSession){pause}, 0},
		"it charges":                     {[]func(*testSession){charge("agent (tokens)"), takeOver}, 7},
		"it ends with nothing to charge": {[]func(*testSession){end, takeOver}, 0},
		"it is killed":                   {[]func(*testSession){takeOver, pause, takeOver}, 200},
		"it completes, and is killed":    {[]func(*testSession){complete, continueTurn}, 300},
		"it completes, and charges":      {[]func(*testSession){complete, continueTurn, charge("agent")}, 7},
		"another source charges":         {[]func(*testSession){charge("reviewer"), takeOver}, 207},
		"it is taken over, and charges":  {[]func(*testSession){takeOver, (*testSession).startRound, charge("agent"), charge("agent")}, 14},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestSession(t, BudgetPatch{})
			s.startRound()
			s.estimateTokens(100)
			s.estimateTokens(200)
			for _, step := range c.steps {
				step(s)
			}
			if s.goal.Usage.Tokens != c.expected || s.RoundSpend(1).Tokens != c.expected {
				t.Errorf("goal tokens = %d, round tokens = %d, expected %d", s.goal.Usage.Tokens, s.RoundSpend(1).Tokens, c.expected)
			}
		})
	}
}

func TestEstimate_LostTurnCanExhaustBudget(t *testing.T) {
	s := newTestSession(t, BudgetPatch{Tokens: new(Int(150))})
	s.startRound()
	s.estimateTokens(200)
	s.applyMutation(Mutation{Operation: Resume})
	if reason := s.goal.ReasonToBlock(); reason == nil || reason.Code != TokenBudget {
		t.Errorf("ReasonToBlock() = %+v, expected token-budget", reason)
	}
}

func TestStep_RejectsInvalidEstimate(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	s.startRound()
	for name, estimate := range map[string]Estimate{
		"another goal":    {GoalID: "other", Round: 1, Source: "agent"},
		"a later round":   {GoalID: "g", Round: 2, Source: "agent"},
		"no source":       {GoalID: "g", Round: 1},
		"negative tokens": {GoalID: "g", Round: 1, Source: "agent", Spend: Spend{Tokens: -1}},
	} {
		if s.Step(&Event{Type: EstimateEvent, Estimate: estimate}) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
