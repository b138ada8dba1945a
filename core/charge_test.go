package core

import "testing"

func (s *testSession) reportTokens(round, attempt, tokens Int) {
	s.applyEvent(Event{Type: ReportEvent, Report: Report{GoalID: s.goal.ID, Round: round, Attempt: attempt, Spend: Spend{Tokens: tokens}}})
}

func measureTokens(count Int) Measurements { return Measurements{Tokens: &count} }

func TestUsage_SumsChargesAndAttemptsButNotReports(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	s.applyEvent(s.ProposeCharge(Charge{Measurements: measureTokens(1)}))
	s.startRound()
	s.reportTokens(1, 0, 20)
	s.reportTokens(1, 0, 10)
	s.reportTokens(1, 2, 300)
	s.applyEvent(s.ProposeCharge(Charge{Measurements: measureTokens(4000)}))
	s.applyEvent(s.ProposeCharge(Charge{TokenParts: TokenParts{InputTokens: new(Int(3000)), CachedInputTokens: new(Int(77)), OutputTokens: new(Int(1000))}}))
	if end := s.endRound(RoundResult{Attempt: 2, Measurements: measureTokens(500)}); end.Total.Tokens != 8520 {
		t.Errorf("round total = %+v, expected 8520 tokens", end.Total)
	}
	between := s.ProposeCharge(Charge{Measurements: measureTokens(60_000)})
	s.applyEvent(between)
	expected := Usage{Tokens: 68_521, IdleRounds: 1, InputTokens: 3000, CachedInputTokens: 77, OutputTokens: 1000}
	if s.goal.Usage != expected || between.Charge.Round != 0 {
		t.Errorf("usage = %+v after charge %+v", s.goal.Usage, between.Charge)
	}
	s.applyEvent(s.ProposeCharge(Charge{Measurements: measureTokens(MaxInt)}))
	if s.goal.Usage.Tokens != MaxInt {
		t.Errorf("tokens = %d, expected saturation at MaxInt", s.goal.Usage.Tokens)
	}
}

func TestUsage_ExcludesSpendOfEarlierGoal(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	s.startRound()
	s.applyMutation(Mutation{Operation: Clear})
	s.applyEvent(s.ProposeCharge(Charge{Measurements: measureTokens(1)}))
	s.createGoal("next", BudgetPatch{})
	s.startRound()
	s.applyEvent(s.ProposeCharge(Charge{GoalID: "g", Round: 1, Measurements: measureTokens(2)}))
	end := s.endRound(RoundResult{GoalID: "g", Round: 1, Measurements: measureTokens(4)})
	if end.Tokens != 4 || s.goal.Usage != (Usage{}) || !s.goal.AwaitsEnd() {
		t.Errorf("end = %+v, goal = %+v", end, s.goal)
	}
}

func TestCheckCall_RejectsInvalidCharge(t *testing.T) {
	for name, charge := range map[string]Charge{
		"no amount":            {Source: "s"},
		"tokens and parts":     {Measurements: measureTokens(1), TokenParts: TokenParts{OutputTokens: new(Int(1))}},
		"a round with no goal": {Round: 1, Measurements: measureTokens(1)},
		"negative tokens":      {Measurements: measureTokens(-1)},
		"a negative part":      {TokenParts: TokenParts{CachedInputTokens: new(Int(-1))}},
	} {
		if err := charge.CheckCall(); CodeOf(err) != InvalidParams {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAddToTail_CountsOnlyAdditionalSpend(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	s.startRound()
	s.reportTokens(1, 0, 10)
	var tail TailSummary
	for _, event := range [][2]string{
		{ReportEvent, `{"goalId":"g","round":1,"tokens":11}`},
		{ReportEvent, `{"goalId":"g","round":1,"attempt":2,"tokens":10}`},
		{EndEvent, `{"goalId":"g","round":1,"attempt":2,"tokens":20,"outcome":"done","total":{"tokens":31}}`},
		{ChargeEvent, `{"goalId":"g","tokens":300,"costMicros":7}`},
		{ChargeEvent, `{"goalId":"g","tokens":300}`},
		{ChargeEvent, `{"goalId":"g","tokens":-5}`},
		{NoteEvent, `{"goalId":"g","round":1,"text":"n"}`},
		{EndEvent, `garbage`},
	} {
		s.AddToTail(&tail, &Record{Type: event[0], Data: []byte(event[1])})
	}
	if tail.Events != 8 || tail.Spend != (Usage{Tokens: 621, CostMicros: 7}) {
		t.Errorf("tail = %+v", tail)
	}
}
