package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Outcome is how a round ended.
type Outcome string

// The outcomes. A round is Lost if its driver exited or disconnected without ending it.
const (
	Done    Outcome = "done"
	Failed  Outcome = "failed"
	Stopped Outcome = "stopped"
	Lost    Outcome = "lost"
)

// Outcomes lists every outcome.
var Outcomes = []Outcome{Done, Failed, Stopped, Lost}

// TurnReport is a turn's optional report of its progress.
type TurnReport struct {
	// True reports progress. False marks the round idle, overriding the fingerprint and any note.
	Progressed *bool `json:"progressed,omitzero"`
	// Any text that identifies the turn's work. A new value counts as progress, and one that repeats a recent round's fingerprint makes the round idle. Durations and times of day in it are ignored. Only its hash is stored.
	Fingerprint string `json:"fingerprint,omitzero"`
	// A summary of the turn's work, for later prompts and for users.
	Summary string `json:"summary,omitzero"`
	// Requests a wait before the next round.
	Wait *WaitRequest `json:"wait,omitzero"`
	// Denials lists the permissions that a coding agent was denied in the round. Only an in-process worker reports them.
	Denials []Denial `json:"-"`
	// StallHint is the likely cause if the goal now stops for lack of progress. Only an in-process worker reports it.
	StallHint string `json:"-"`
}

// RoundResult is a caller's description of a finished round.
type RoundResult struct {
	GoalID string `json:"goalId"`
	Round  Int    `json:"round"`
	// The attempt that tokens, costMicros and elapsedMs are the totals of. The default is 1.
	Attempt Int     `json:"attempt,omitzero"`
	Outcome Outcome `json:"outcome"`
	// Why the round failed or was stopped.
	Reason string `json:"reason,omitzero"`
	Measurements
	TurnReport
}

// End is the payload of an EndEvent. It stores the result of evaluating the round, so that replay does not evaluate it again.
type End struct {
	Report
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitzero"`
	Summary string  `json:"summary,omitzero"`
	// Total is the round's spend when it ended: all attempts plus all charges.
	Total Spend `json:"total"`
	// Hashes are the hashes of the round's fingerprint and progress note.
	Hashes []string `json:"marks,omitzero"`
	Wait   *Wait    `json:"wait,omitzero"`
	// Denials lists the permissions that a coding agent was denied in the round.
	Denials []Denial `json:"denials,omitzero"`
	// StallHint is appended to a NoProgress reason that follows this round.
	StallHint string `json:"stallHint,omitzero"`
	// Halt, if set, prevents further rounds until a resume.
	Halt *BlockedReason `json:"halt,omitzero"`
}

// ProposeEnd returns the EndEvent for a round, or nil if the round has already ended and result adds no spend.
// Only the first EndEvent of the current goal's latest round is evaluated for progress. Any other only records spend.
func (s *State) ProposeEnd(result *RoundResult, now Int) (*Event, error) {
	event := &Event{Type: EndEvent}
	end := &event.End
	*end = End{
		Report:  Report{GoalID: result.GoalID, Round: result.Round, Spend: result.Spend()},
		Outcome: result.Outcome, Reason: TruncateMiddle(result.Reason, MaxNoteBytes), Summary: TruncateMiddle(result.Summary, MaxNoteBytes),
	}
	end.Denials, end.StallHint = MergeDenials(result.Denials), TruncateMiddle(result.StallHint, MaxNoteBytes)
	if result.Attempt > 1 {
		end.Attempt = result.Attempt
	}
	if s.isEarlierGoal(result.GoalID) {
		end.Total = end.Spend
		return event, nil
	}
	changesState, err := s.ReportChangesState(&end.Report)
	if err != nil {
		return nil, err
	}
	end.Total = s.ledger.getTotals(end.Round).total
	end.Total.Add(s.ledger.getReportedSpend(&end.Report).computeIncrease(end.Spend))
	if !s.goal.isRoundInProgress(end.Round) && !changesState {
		return nil, nil
	}
	if s.goal.isRoundInProgress(end.Round) && end.Outcome == Done {
		s.goal.evaluateRound(result, end, now)
	}
	return event, nil
}

func (s *State) isEarlierGoal(id string) bool { return id != s.goal.ID && s.isGoalIDUsed(id) }

func (g *Goal) isRoundInProgress(round Int) bool { return round == g.RoundsStarted && !g.round.ended }

// evaluateRound sets end's Hashes, Progressed, Wait and Halt for a round whose outcome is Done.
func (g *Goal) evaluateRound(result *RoundResult, end *End, now Int) {
	if result.Fingerprint != "" {
		end.Hashes = append(end.Hashes, hashText("fingerprint", stripTimings(result.Fingerprint)))
	}
	if g.round.note != "" {
		end.Hashes = append(end.Hashes, hashText("note", normalizeText(g.round.note)))
	}
	reportedProgress := result.Progressed
	isStalled := reportedProgress != nil && !*reportedProgress || slices.ContainsFunc(end.Hashes, g.hasRecentHash)
	hasNewWork := !isStalled && len(end.Hashes) > 0
	if hasChanged, isNew := g.Checkpoints.classifyTree(end.Round); hasChanged {
		hasNewWork, isStalled = isNew, !isNew
	}
	waitRequest := cmp.Or(result.Wait, g.round.wait)

	switch {
	case hasNewWork:
		end.Progressed = new(true)
	case waitRequest != nil:
		// Polling during a wait counts as neither progress nor an idle round.
	case isStalled:
		end.Progressed = new(false)
	case reportedProgress != nil:
		end.Progressed = new(true)
	case !g.ChangedInRound():
		// A round in which the goal changed, by a claim or externally, is exempt: the model could not have written a note.
		end.Progressed = new(false)
	}

	if g.Phase != Active {
		return
	}
	// A change during the round may be the event that the turn asked to wait for, so it cancels the wait.
	if waitRequest != nil && !g.ChangedInRound() {
		end.Wait, end.Halt = g.computeNextWait(waitRequest, hasNewWork, now)
	}
	if kind := g.findUnmeteredKind(result, end); kind != nil {
		end.Wait = nil
		end.Halt = &BlockedReason{Unmetered, fmt.Sprintf("Round %d gave no figure for %s, so that budget cannot be kept. "+
			"The turn must return or charge one, even if it is 0. Or remove the budget.", end.Round, kind.Key)}
	}
}

// findUnmeteredKind returns the first kind that has a budget but no measurement in this round, or nil.
func (g *Goal) findUnmeteredKind(result *RoundResult, end *End) *BudgetKind {
	for _, kind := range SpendKinds {
		isMeasured := *kind.Spent(&end.Total) > 0 || *kind.Measurement(&result.Measurements) != nil || *kind.Measurement(&g.round.measurements) != nil
		if g.Budget.requiresMeasurement(kind) && !isMeasured {
			return kind
		}
	}
	return nil
}

// hashWindowRounds is the number of recent rounds whose hashes are compared, and so the maximum detectable cycle length.
const hashWindowRounds = 8

func (g *Goal) hasRecentHash(hash string) bool {
	return slices.ContainsFunc(g.streaks.recentHashes, func(round []string) bool { return slices.Contains(round, hash) })
}

func (s *State) stepEnd(event *Event) error {
	end, goal := &event.End, &s.goal
	if err := end.checkValues(); err != nil {
		return err
	}
	if s.isEarlierGoal(end.GoalID) {
		return nil
	}
	if err := s.addReport(&end.Report); err != nil {
		return err
	}
	// A turn that was not lost has charged all of its known spend, so its estimate is obsolete.
	if goal.Estimate != nil && goal.Estimate.Round == end.Round && end.Outcome != Lost {
		goal.Estimate = nil
	}
	if !goal.isRoundInProgress(end.Round) {
		return nil
	}
	goal.round.ended = true
	if end.Total.Tokens > 0 && end.Total.CostMicros == 0 && goal.round.measurements.CostMicros == nil {
		goal.Budget.applyFallbackTokens()
	}
	if end.Summary != "" {
		goal.addRecentNote(SummaryNote, end.Summary)
	}
	if end.Outcome != Done {
		return nil
	}
	goal.Feedback = Trim(goal.Feedback[min(goal.round.feedbackBytes, len(goal.Feedback)):])
	goal.Wait, goal.streaks.halt = end.Wait, end.Halt
	goal.streaks.countWait(end.Wait)
	goal.streaks.recordStallCauses(end)
	if end.Hashes != nil {
		hashes := goal.streaks.recentHashes
		goal.streaks.recentHashes = slices.Concat(hashes[max(0, len(hashes)+1-hashWindowRounds):], [][]string{end.Hashes})
	}
	return nil
}

func (e *End) checkValues() error {
	switch {
	case !slices.Contains(Outcomes, e.Outcome):
		return fmt.Errorf("unknown outcome %s", Excerpt(string(e.Outcome)))
	case e.Round < 1 || e.Total.Check() != nil:
		return fmt.Errorf("round %d or total %+v is out of range", e.Round, e.Total)
	case e.Halt != nil && !e.Halt.isValid():
		return errors.New("halt requires a lower-kebab-case code and a trimmed message")
	case e.Wait != nil && (e.Wait.Ms < 1 || e.Wait.Ms > maxWaitMs || !isInRange(e.Wait.Until) || e.Wait.InARow < 1):
		return fmt.Errorf("wait is out of range: ms %d, until %d, inARow %d", e.Wait.Ms, e.Wait.Until, e.Wait.InARow)
	}
	return e.Report.checkValues()
}

func (e *End) countTextBytes() int {
	size := len(e.Reason) + len(e.Summary) + len(strings.Join(e.Hashes, " ")) + len(e.StallHint) + countDenialBytes(e.Denials)
	if e.Wait != nil {
		size += len(e.Wait.Reason)
	}
	if e.Halt != nil {
		size += len(e.Halt.Code) + len(e.Halt.Message)
	}
	return size
}
