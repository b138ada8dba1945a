package core

import "fmt"

// Report holds the cumulative totals of one attempt of a round.
type Report struct {
	GoalID string `json:"goalId"`
	Round  Int    `json:"round"`
	// The attempt number, omitted for the first. Each attempt has its own totals, and the round's spend is their sum.
	Attempt Int `json:"attempt,omitzero"`
	Spend
	// Whether the round made progress. If absent, the round does not affect the count of idle rounds.
	Progressed *bool `json:"progressed,omitzero"`
}

// progress is ordered, so that reports merge by taking the maximum, as their amounts do.
type progress uint8

const (
	unreported progress = iota
	idle
	progressed
)

func (r *Report) getProgress() progress {
	switch {
	case r.Progressed == nil:
		return unreported
	case *r.Progressed:
		return progressed
	default:
		return idle
	}
}

// roundTotals is one round's spend and progress.
type roundTotals struct {
	// firstAttempt is the maximum of each amount reported for attempt 1.
	firstAttempt Spend
	// total is firstAttempt plus the later attempts and the charges.
	total    Spend
	progress progress
}

// attemptKey identifies one attempt of one round.
type attemptKey struct {
	goalID        string
	round, number Int
}

func (r *Report) getAttemptKey() attemptKey { return attemptKey{r.GoalID, r.Round, max(1, r.Attempt)} }

// ledger holds the totals of each round of the current goal, up to the last round with a report or charge.
type ledger struct {
	rounds []roundTotals
	// retries holds the maximum reported amounts of each attempt after the first. It is sparse.
	retries map[attemptKey]Spend
	// idleAfter is the round after which idle rounds are counted: the latest with progress, or the last before a resume.
	idleAfter Int
}

func (l *ledger) getTotals(round Int) roundTotals {
	if round < 1 || int(round) > len(l.rounds) {
		return roundTotals{}
	}
	return l.rounds[round-1]
}

// ensureTotals returns a pointer to round's totals, growing l.rounds if necessary.
func (l *ledger) ensureTotals(round Int) *roundTotals {
	if missing := int(round) - len(l.rounds); missing > 0 {
		l.rounds = append(l.rounds, make([]roundTotals, missing)...)
	}
	return &l.rounds[round-1]
}

// getReportedSpend returns the maximum amounts reported so far for report's attempt.
func (l *ledger) getReportedSpend(report *Report) Spend {
	if report.Attempt > 1 {
		return l.retries[report.getAttemptKey()]
	}
	return l.getTotals(report.Round).firstAttempt
}

// addReport applies report to l and usage in amortized constant time.
func (l *ledger) addReport(report *Report, usage *Usage) {
	totals, maxReported := l.ensureTotals(report.Round), l.getReportedSpend(report)
	increase := maxReported.computeIncrease(report.Spend)
	maxReported.Add(increase)
	totals.total.Add(increase)
	usage.addSpend(increase)
	if report.Attempt <= 1 {
		totals.firstAttempt = maxReported
	} else if l.retries == nil {
		l.retries = map[attemptKey]Spend{report.getAttemptKey(): maxReported}
	} else {
		l.retries[report.getAttemptKey()] = maxReported
	}

	reported := report.getProgress()
	if reported == idle && totals.progress == unreported && report.Round > l.idleAfter {
		usage.IdleRounds++
	}
	// Progress resets the idle count up to this round. Later idle rounds still count.
	for reported == progressed && l.idleAfter < report.Round {
		if l.rounds[l.idleAfter].progress == idle {
			usage.IdleRounds--
		}
		l.idleAfter++
	}
	totals.progress = max(totals.progress, reported)
}

func newNotAdmittedError(round Int, goal *Goal) error {
	return Errorf(StaleRound, "round %d was not admitted; the goal has started %d", round, goal.RoundsStarted)
}

// ReportChangesState reports whether storing report would change s. It returns StaleRound if the round was not admitted.
func (s *State) ReportChangesState(report *Report) (bool, error) {
	switch goal := s.Goal(); {
	case goal == nil || goal.ID != report.GoalID:
		return false, Errorf(StaleRound, "goal %s is not the session's current goal", Excerpt(report.GoalID))
	case report.Round < 1 || report.Round > goal.RoundsStarted:
		return false, newNotAdmittedError(report.Round, goal)
	}
	raises := s.ledger.getReportedSpend(report).computeIncrease(report.Spend) != Spend{}
	return raises || report.getProgress() > s.ledger.getTotals(report.Round).progress, nil
}

func (r *Report) checkValues() error {
	if r.Check() != nil || !isInRange(r.Attempt) {
		return fmt.Errorf("reported spend %+v or attempt %d is out of range", r.Spend, r.Attempt)
	}
	return nil
}

func (s *State) stepReport(event *Event) error { return s.addReport(&event.Report) }

func (s *State) addReport(report *Report) error {
	if _, err := s.ReportChangesState(report); err != nil {
		return err
	}
	if err := report.checkValues(); err != nil {
		return err
	}
	s.journalRound(report)
	s.ledger.addReport(report, &s.goal.Usage)
	return nil
}
