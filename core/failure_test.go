package core

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseFailure_ClassifiesSecondFailure(t *testing.T) {
	buildLongOutput := func(lineCount int, timing string) string {
		return TruncateMiddle(strings.Repeat("--- FAIL: TestRow ("+timing+")\n", lineCount), 16<<10)
	}
	for _, c := range []struct {
		first, second string
		expected      failureTrend
	}{
		{"570 ms", "510 ms", improvedFailure},
		{"p95 is 0.6s", "p95 is 510ms", improvedFailure},
		{"answered in 570 ms; the limit is 500 ms", "answered in 510 ms; the limit is 500 ms", improvedFailure},
		{"too slow: 570 ms\nfinished in 0.42s", "too slow: 510 ms\nfinished in 0.97s", improvedFailure},
		{"too slow: 570 ms\nfinished in 0.97s", "too slow: 570 ms\nfinished in 0.42s", repeatedFailure},
		{"too slow: 570 ms", "too slow: 569 ms", repeatedFailure},
		{"too slow: 570 ms", "too slow: 640 ms", repeatedFailure},
		{"ran 5s, expected at least 60s", "ran 20s, expected at least 60s", newFailure},
		{"=== 3 failed, 9 passed in 12.52s ===", "==== 3 failed, 9 passed in 9.10s ====", repeatedFailure},
		{"=== 3 failed, 9 passed in 1.52s ===", "=== 2 failed, 10 passed in 1.90s ===", improvedFailure},
		{"ℹ fail 4\nℹ duration_ms 93.1", "ℹ fail 3\nℹ duration_ms 95.7", improvedFailure},
		{"FAILED (failures=2, errors=1)", "FAILED (failures=2)", improvedFailure},
		{"--- FAIL: TestMax (0.52s)\nFAIL\tpkg/limit\t0.9s", "--- FAIL: TestMax (0.02s)\nFAIL\tpkg/limit\t0.1s", repeatedFailure},
		{"✕ rejects a sum over the limit (15 ms)\nTime:        2.1 s", "✕ rejects a sum over the limit (4 ms)\nTime:        1.3 s", repeatedFailure},
		{"Randomized with seed 4711\nx", "Randomized with seed 93\nx", repeatedFailure},
		{"Using --randomly-seed=1\n-test.shuffle 17", "Using --randomly-seed=2\n-test.shuffle 99", repeatedFailure},
		{"/tmp/pytest-of-me/pytest-7/a0/x.db", "/tmp/pytest-of-me/pytest-8/a0/x.db", repeatedFailure},
		{"open /tmp/tmp.Xa9bQ2/in: denied", "open /tmp/tmp.kLmnOp/in: denied", repeatedFailure},
		{`C:\Users\me\AppData\Local\Temp\tmpab_c\in`, `C:\Users\me\AppData\Local\Temp\tmpzzyq\in`, repeatedFailure},
		{"/tmp/work/test_a.py failed", "/tmp/work/test_b.py failed", newFailure},
		{"no /tmp/a.csv", "no /tmp/b.csv", newFailure},
		{"order 0b1f6c3e-8d4a-4f7b-9c21-5e6a7b8c9d0e at 0xc000123456", "order 7c9e6679-7425-40de-944b-e07fc1f90ae7 at 0xc000abcdef", repeatedFailure},
		{"container 3f2a9c1b, pid 41, 127.0.0.1:40123", "container 77b0e4d2, pid 977, 127.0.0.1:51877", repeatedFailure},
		{"2026-01-01T23:59:58Z request_id=ab", "2026-01-02T00:00:07Z request_id=cd", repeatedFailure},
		{"FAIL a\nFAIL b", "FAIL b\nFAIL a", repeatedFailure},
		{"expected 42, got 40", "expected 42, got 41", newFailure},
		{"coverage 71.5%", "coverage 74.0%", newFailure},
		{"size 10485761", "size 10485700", newFailure},
		{buildLongOutput(2000, "0.51s"), buildLongOutput(2001, "0.02s"), repeatedFailure},
		{buildLongOutput(2000, "0.51s"), buildLongOutput(1500, "0.51s"), improvedFailure},
	} {
		history, _ := failureHistory(nil).addFailure(ParseFailure(c.first), 1)
		if _, trend := history.addFailure(ParseFailure(c.second), 1); trend != c.expected {
			t.Errorf("%.80q and then %.80q: trend %d, expected %d", c.first, c.second, trend, c.expected)
		}
	}
}

func TestReasonToBlock_AllowsRejectionsThatImprove(t *testing.T) {
	for _, feedback := range []string{"p95 is %d0 ms", "%d tests failed"} {
		s := newTestSession(t, BudgetPatch{})
		for value := 70; value > 50; value-- {
			if s.rejectClaim(fmt.Sprintf(feedback, value)); s.getBlockCode() != "" {
				t.Fatalf("%q blocked the goal at %d", feedback, value)
			}
		}
		s.rejectClaim(fmt.Sprintf(feedback, 51))
		if s.rejectClaim(fmt.Sprintf(feedback, 51)); s.getBlockCode() != ClaimsRejected {
			t.Errorf("%q: a plateau did not block the goal", feedback)
		}
	}
}

func TestReasonToBlock_LimitsRoundsWithSameCheckFailure(t *testing.T) {
	const maxRounds = 30
	for name, c := range map[string]struct {
		output         func(round int) string
		followsChanges bool
		expectedRounds int
	}{
		"the same":             {func(round int) string { return fmt.Sprintf("1 failed in 0.%ds, seed %[1]d", round) }, true, 10},
		"alternating":          {func(round int) string { return fmt.Sprint("FAIL test_", round%2) }, true, 11},
		"a new one in round 8": {func(round int) string { return fmt.Sprint("FAIL ", round >= 8) }, true, 17},
		"a falling count":      {func(round int) string { return fmt.Sprint(99-round, " failed") }, true, maxRounds},
		"a slow fall":          {func(round int) string { return fmt.Sprint(99-round/9, " failed") }, true, maxRounds},
		"a fall after a rise":  {func(round int) string { return fmt.Sprint(6-round%6, " failed") }, true, maxRounds},
		"no output":            {func(int) string { return "" }, true, maxRounds},
		"no changes":           {func(int) string { return "FAIL" }, false, maxRounds},
	} {
		s := newTestSession(t, BudgetPatch{})
		round := 0
		for round < maxRounds && s.getBlockCode() == "" {
			round++
			s.runRound(TurnReport{Progressed: new(true)})
			// A second check in one round must not count again.
			for _, trigger := range []CheckTrigger{RoundTrigger, StartTrigger} {
				s.applyEvent(Event{Type: CheckEvent, Check: Check{
					GoalID: "g", Round: Int(round), Trigger: trigger, Status: CheckFailed, Output: c.output(round), Failure: new(ParseFailure(c.output(round))),
					FollowsChanges: c.followsChanges && trigger == RoundTrigger,
				}})
			}
		}
		if round != c.expectedRounds || (s.getBlockCode() == NoProgress) != (round < maxRounds) {
			t.Errorf("%s: block code %q after %d rounds, expected %d rounds", name, s.getBlockCode(), round, c.expectedRounds)
		}
	}
}
