package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWait_BacksOffUntilLimit(t *testing.T) {
	for requestedMs, minutes := range map[Int][]Int{
		0:           {1, 2, 4, 8, 16, 32, 60, 60, 60, 60},
		90 * 60_000: {90, 90, 90, 90, 90, 90, 90, 90},
		MaxInt:      {360, 360},
	} {
		s := newTestSession(t, BudgetPatch{})
		var got []Int
		for s.getBlockCode() == "" {
			if wait := s.runRound(TurnReport{Wait: &WaitRequest{Ms: requestedMs}}).Wait; wait != nil {
				got = append(got, (wait.Until-1000)/60_000)
			}
		}
		if !slices.Equal(got, minutes) || s.getBlockCode() != WaitLimit {
			t.Errorf("requested %d ms: waits = %v minutes, block code = %s", requestedMs, got, s.getBlockCode())
		}
	}
}

func TestWait_ChangesEndWaitAndResetBackoff(t *testing.T) {
	wait := &WaitRequest{Ms: 10}
	for name, c := range map[string]struct {
		between func(*testSession)
		waiting bool
		nextMs  Int
	}{
		"nothing":           {func(*testSession) {}, true, 40},
		"an edit of limits": {func(s *testSession) { s.applyMutation(Mutation{Operation: Edit, MaxGoalRounds: NewInput(Int(9))}) }, true, 40},
		"feedback":          {func(s *testSession) { s.addFeedback("CI is done") }, false, 10},
		"a new objective":   {func(s *testSession) { s.applyMutation(Mutation{Operation: Edit, Objective: NewInput("y")}) }, false, 10},
		"a resume":          {func(s *testSession) { s.applyMutation(Mutation{Operation: Resume}) }, false, 10},
		"progress":          {func(s *testSession) { s.runRound(TurnReport{Fingerprint: "new", Wait: wait}) }, true, 20},
	} {
		s := newTestSession(t, BudgetPatch{})
		s.runRound(TurnReport{Wait: wait})
		s.runRound(TurnReport{Wait: wait})
		c.between(s)
		waiting := s.goal.Wait != nil
		if next := s.runRound(TurnReport{Wait: wait}).Wait; waiting != c.waiting || next.Ms != c.nextMs {
			t.Errorf("after %s: waiting is %t, and the next wait is %+v", name, waiting, next)
		}
	}
}

func TestWait_FeedbackDuringRoundCancelsRequest(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	s.startRound()
	s.addNote("CI", 60_000)
	s.addFeedback("CI is done")
	if end := s.endRound(RoundResult{}); end.Wait != nil {
		t.Errorf("wait = %+v, expected nil", end.Wait)
	}
}

func (s *testSession) rejectClaim(feedback string) {
	s.applyMutation(Mutation{Operation: Edit, Claim: &Claim{}})
	s.applyMutation(Mutation{Operation: Edit, Feedback: NewInput(feedback), RejectsClaim: true})
}

func TestReasonToBlock_LimitsRejectedClaims(t *testing.T) {
	for name, c := range map[string]struct {
		feedback func(int) string
		expected int
	}{
		"the same":             {func(int) string { return "no" }, 3},
		"the same but timings": {func(i int) string { return fmt.Sprintf("2 failed in %d.5s", i) }, 3},
		"pairs":                {func(i int) string { return fmt.Sprint("test ", i/2) }, 10},
		"each at the limit":    {func(i int) string { return strings.Repeat("x", MaxTextBytes-i) }, 10},
	} {
		s := newTestSession(t, BudgetPatch{})
		// A resume resets the count.
		for range 2 {
			count := 0
			for ; s.getBlockCode() == "" && count < 20; count++ {
				s.rejectClaim(c.feedback(count))
			}
			if count != c.expected || s.getBlockCode() != ClaimsRejected || len(s.goal.Feedback) > maxPendingFeedback {
				t.Errorf("%s: %q after %d, with %d bytes of feedback", name, s.getBlockCode(), count, len(s.goal.Feedback))
			}
			s.applyMutation(Mutation{Operation: Resume})
		}
	}
}

// A log must stay valid under a release with different limits.
func TestReplay_AcceptsRoundPastStreakLimit(t *testing.T) {
	s := newTestSession(t, BudgetPatch{})
	for range maxSameRejections {
		s.rejectClaim("no")
	}
	if s.getBlockCode() != ClaimsRejected {
		t.Fatal("the rejections did not block the goal")
	}
	s.startRound()
}
