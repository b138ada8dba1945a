package core

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// testSession applies events as a live call does, and checks that replaying their encoded records gives the same state.
type testSession struct {
	*State
	t        *testing.T
	replayed State
}

func newTestSession(t *testing.T, budget BudgetPatch) *testSession {
	s := &testSession{State: new(State), t: t}
	s.createGoal("g", budget)
	return s
}

func (s *testSession) createGoal(id string, budget BudgetPatch) {
	s.applyMutation(Mutation{
		Operation: Create, Ref: Ref{ID: id}, Objective: NewInput("x"), MaxGoalRounds: NewInput(Int(100)), Budget: NewInput(budget), Completion: VerifiedCompletion,
	})
}

func (s *testSession) applyEvent(event Event) {
	s.t.Helper()
	record := Record{Seq: s.Seq + 1}
	if err := s.Step(&event); err != nil {
		s.t.Fatal(err)
	}
	if err := event.Encode(&record); err != nil || !s.replayed.Replay(&record, new(Event)) {
		s.t.Fatal(err, s.replayed.Fault)
	}
	s.TrackRecord(&record)
	if !reflect.DeepEqual(s.State, &s.replayed) {
		s.t.Fatalf("live %+v, replayed %+v", s.State, s.replayed)
	}
}

func (s *testSession) applyMutation(m Mutation) {
	s.t.Helper()
	if m.Operation != Create {
		m.Ref = s.goal.Ref()
	}
	event, err := s.Propose(&m, false, 1)
	if err != nil {
		s.t.Fatal(err)
	}
	s.applyEvent(event)
}

func (s *testSession) startRound() {
	s.t.Helper()
	s.applyEvent(Event{Type: RoundEvent, Round: Round{GoalID: s.goal.ID, Revision: s.goal.Revision, Round: s.goal.RoundsStarted + 1, WillEnd: true}})
}

func (s *testSession) addNote(text string, waitMs Int) {
	s.applyEvent(Event{Type: NoteEvent, Note: Note{GoalID: s.goal.ID, Round: s.goal.RoundsStarted, Text: text, WaitMs: waitMs}})
}

func (s *testSession) addFeedback(text string) {
	s.applyMutation(Mutation{Operation: Edit, Feedback: NewInput(text)})
}

// endRound ends a round, by default the latest with outcome Done. It returns nil if no event is written.
func (s *testSession) endRound(result RoundResult) *End {
	s.t.Helper()
	if result.GoalID == "" {
		result.GoalID, result.Round = s.goal.ID, s.goal.RoundsStarted
	}
	if result.Outcome == "" {
		result.Outcome = Done
	}
	event, err := s.ProposeEnd(&result, 1000)
	if err != nil {
		s.t.Fatal(err)
	}
	if event == nil {
		return nil
	}
	s.applyEvent(*event)
	return &event.End
}

func (s *testSession) runRound(report TurnReport) *End {
	s.t.Helper()
	s.startRound()
	return s.endRound(RoundResult{TurnReport: report})
}

func (s *testSession) getBlockCode() string {
	if reason := s.goal.ReasonToBlock(); reason != nil {
		return reason.Code
	}
	return ""
}

func TestProposeEnd_EvaluatesProgress(t *testing.T) {
	yes, no, wait := new(true), new(false), &WaitRequest{}
	for name, c := range map[string]struct {
		report   TurnReport
		note     string
		during   func(*testSession)
		expected progress
	}{
		"a new fingerprint":              {report: TurnReport{Fingerprint: "new"}, expected: progressed},
		"a new note":                     {note: "Fixed test 4 in 2.5s.", expected: progressed},
		"a new note and a wait":          {note: "Pushed.", report: TurnReport{Wait: wait}, expected: progressed},
		"a note like an old fingerprint": {note: "old", expected: progressed},
		"progressed":                     {report: TurnReport{Progressed: yes}, expected: progressed},
		"a wait":                         {report: TurnReport{Wait: wait}, expected: unreported},
		"the model's wait":               {during: func(s *testSession) { s.addNote("CI", 5) }, expected: unreported},
		"a wait and an old fingerprint":  {report: TurnReport{Wait: wait, Fingerprint: "old", Progressed: no}, expected: unreported},
		"feedback in the round":          {during: func(s *testSession) { s.addFeedback("hint") }, expected: unreported},
		"nothing":                        {expected: idle},
		"only a summary":                 {report: TurnReport{Summary: "Did much."}, expected: idle},
		"progressed false":               {report: TurnReport{Fingerprint: "new", Progressed: no}, note: "New.", expected: idle},
		"an old fingerprint":             {report: TurnReport{Fingerprint: "old", Progressed: yes}, note: "New.", expected: idle},
		"a note like an old one":         {report: TurnReport{Fingerprint: "new"}, note: "fixed  TEST 3, in 40 ms", expected: idle},
		"an edit of limits in the round": {during: func(s *testSession) { s.applyMutation(Mutation{Operation: Edit, MaxGoalRounds: NewInput(Int(9))}) }, expected: idle},
	} {
		s := newTestSession(t, BudgetPatch{})
		s.startRound()
		s.addNote("Fixed test 3 in 2.5s.", 0)
		s.endRound(RoundResult{TurnReport: TurnReport{Fingerprint: "old"}})
		s.startRound()
		if c.note != "" {
			s.addNote(c.note, 0)
		}
		if c.during != nil {
			c.during(s)
		}
		got := s.endRound(RoundResult{TurnReport: c.report}).getProgress()
		if got != c.expected || (s.goal.Usage.IdleRounds == 1) != (c.expected == idle) {
			t.Errorf("%s: progress = %d with %d idle rounds, expected %d", name, got, s.goal.Usage.IdleRounds, c.expected)
		}
	}
}

func TestProposeEnd_DetectsCycleOfUpToEightRounds(t *testing.T) {
	for length, expected := range map[int]progress{1: idle, 8: idle, 9: progressed} {
		s := newTestSession(t, BudgetPatch{})
		for i := range length {
			s.runRound(TurnReport{Fingerprint: strings.Repeat("x", i+1)})
		}
		if got := s.runRound(TurnReport{Fingerprint: "x"}).getProgress(); got != expected {
			t.Errorf("cycle length %d: progress = %d, expected %d", length, got, expected)
		}
	}
}

func TestProposeEnd_OnlyDoneRoundIsEvaluatedAndConsumesFeedback(t *testing.T) {
	for _, outcome := range Outcomes {
		s := newTestSession(t, BudgetPatch{Tokens: new(Int(9))})
		s.addFeedback("before")
		s.startRound()
		s.addFeedback("during")
		end := s.endRound(RoundResult{Outcome: outcome, TurnReport: TurnReport{Progressed: new(false)}})
		expected := "before\n\nduring"
		if outcome == Done {
			expected = "during"
		}
		if s.goal.Feedback != expected || (end.Progressed != nil) != (outcome == Done) || (end.Halt != nil) != (outcome == Done) {
			t.Errorf("outcome %s: feedback = %q, end = %+v", outcome, s.goal.Feedback, end)
		}
	}
}

func TestProposeEnd_BlocksUnmeteredBudget(t *testing.T) {
	zero := new(Int(0))
	for name, c := range map[string]struct {
		returned, charged Measurements
		reported          Int
		expected          string
	}{
		"none":          {expected: Unmetered},
		"another kind":  {returned: Measurements{CostMicros: new(Int(5))}, expected: Unmetered},
		"a returned 0":  {returned: Measurements{Tokens: zero}},
		"a charge of 0": {charged: Measurements{Tokens: zero}},
		"a report":      {reported: 1},
	} {
		s := newTestSession(t, BudgetPatch{Tokens: new(Int(100))})
		s.startRound()
		s.applyEvent(s.ProposeCharge(Charge{Measurements: c.charged}))
		s.reportTokens(1, 0, c.reported)
		s.endRound(RoundResult{Measurements: c.returned})
		if got := s.getBlockCode(); got != c.expected {
			t.Errorf("%s: block code = %q, expected %q", name, got, c.expected)
		}
		s.applyMutation(Mutation{Operation: Resume})
		if got := s.getBlockCode(); got != "" {
			t.Errorf("%s: block code = %q after a resume, expected none", name, got)
		}
	}
}

func TestProposeEnd_SecondEndOnlyAddsSpend(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	s.startRound()
	s.endRound(RoundResult{Outcome: Lost, Measurements: Measurements{Tokens: new(Int(5))}})
	if end := s.endRound(RoundResult{Measurements: Measurements{Tokens: new(Int(5))}}); end != nil {
		t.Errorf("a duplicate end wrote %+v", end)
	}
	end := s.endRound(RoundResult{Measurements: Measurements{Tokens: new(Int(8))}, TurnReport: TurnReport{Wait: &WaitRequest{}}})
	if end.Total.Tokens != 8 || s.goal.Usage != (Usage{Tokens: 8}) || s.goal.Wait != nil {
		t.Errorf("end = %+v, goal = %+v", end, s.goal)
	}
}

func TestNotes_RetainLatestOfEachKind(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	s.startRound()
	for _, text := range []string{"a", "b", "c", "d", "c"} {
		s.addNote(text, 0)
	}
	s.addNote("first wait", 1)
	s.addNote("second wait", 1)
	s.applyMutation(Mutation{Operation: Block, Reason: NewInput(BlockedReason{NeedsInput, "which?"})})
	s.endRound(RoundResult{TurnReport: TurnReport{Summary: " done "}})
	expected := []RecentNote{
		{1, ProgressNote, "b"}, {1, ProgressNote, "d"}, {1, ProgressNote, "c"}, {1, WaitNote, "second wait"}, {1, QuestionNote, "which?"}, {1, SummaryNote, "done"},
	}
	if !slices.Equal(s.goal.Notes, expected) {
		t.Errorf("notes = %v, expected %v", s.goal.Notes, expected)
	}
}
