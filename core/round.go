package core

import (
	"errors"
	"fmt"
	"slices"
)

// Round records that a round was admitted.
type Round struct {
	GoalID   string `json:"goalId"`
	Revision Int    `json:"revision"`
	Round    Int    `json:"round"`
	// WillEnd promises an EndEvent. The feedback in the round's prompt then stays pending until a round ends with outcome Done.
	WillEnd bool `json:"willEnd,omitzero"`
}

// latestRound is the state of a goal's latest round.
type latestRound struct {
	willEnd, ended bool
	// feedbackBytes is the length of the prefix of Goal.Feedback that was in the round's prompt.
	feedbackBytes int
	// measurements has a non-nil field for each kind that a charge has set, even to 0.
	measurements Measurements
	// note and wait are the model's latest progress note and wait request.
	note string
	wait *WaitRequest
}

// AwaitsEnd reports whether the latest round has WillEnd set and no EndEvent yet.
func (g *Goal) AwaitsEnd() bool { return g.round.willEnd && !g.round.ended }

// ChangedInRound reports whether anything other than the goal's limits has changed since its latest round started.
func (g *Goal) ChangedInRound() bool { return g.ChangedRevision > g.RoundRevision }

func (s *State) stepRound(event *Event) error {
	round := &event.Round
	goal, err := s.RequireGoal(Ref{round.GoalID, round.Revision})
	switch {
	case err != nil:
		return err
	case goal.Phase != Active:
		return fmt.Errorf("round %d cannot start: phase is %s", round.Round, goal.Phase)
	case round.Round != goal.RoundsStarted+1:
		return fmt.Errorf("round %d follows round %d", round.Round, goal.RoundsStarted)
	case goal.Claim != nil:
		return fmt.Errorf("round %d cannot start: a claim is pending", round.Round)
	}
	if limit := goal.LimitReached(); limit != nil {
		return fmt.Errorf("round %d is past a limit (%s)", round.Round, limit.Code)
	}
	if !round.WillEnd {
		goal.Feedback = ""
	}
	if goal.Wait != nil {
		goal.UserEdits.followsIdleTime = true
	}
	goal.RoundsStarted, goal.RoundRevision, goal.Wait = round.Round, round.Revision, nil
	goal.round = latestRound{willEnd: round.WillEnd, feedbackBytes: len(goal.Feedback)}
	return nil
}

// RoundSpend returns the total spend of one round of the current goal.
func (s *State) RoundSpend(round Int) Spend { return s.ledger.getTotals(round).total }

// LastRoundSpend returns the total spend of the goal's latest round.
func (s *State) LastRoundSpend() Spend { return s.RoundSpend(s.goal.RoundsStarted) }

// Note is the model's progress note or wait request during a round.
type Note struct {
	GoalID string `json:"goalId"`
	Round  Int    `json:"round"`
	Text   string `json:"text"`
	// WaitMs is nonzero if the model requests a wait after this round.
	WaitMs Int `json:"waitMs,omitzero"`
}

func (s *State) stepNote(event *Event) error {
	note, goal := &event.Note, s.Goal()
	switch {
	case goal == nil || goal.ID != note.GoalID || note.Round < 1 || note.Round != goal.RoundsStarted || goal.round.ended:
		return Errorf(StaleRound, "round %d is not in progress", note.Round)
	case !isTrimmedText(note.Text) || !isInRange(note.WaitMs):
		return errors.New("a note requires non-empty trimmed text and a non-negative waitMs")
	case note.WaitMs > 0:
		goal.round.wait = &WaitRequest{note.WaitMs, note.Text}
		goal.addRecentNote(WaitNote, note.Text)
	default:
		goal.round.note = note.Text
		goal.addRecentNote(ProgressNote, note.Text)
	}
	return nil
}

// NoteKind identifies the origin of a RecentNote. The values appear in prompts.
type NoteKind string

// The kinds of note.
const (
	ProgressNote NoteKind = "progress"
	SummaryNote  NoteKind = "summary"
	WaitNote     NoteKind = "waited for"
	QuestionNote NoteKind = "asked"
	RejectedNote NoteKind = "claim rejected"
)

// RecentNote is one entry in the summary of the work so far that a model with a fresh context receives.
type RecentNote struct {
	Round Int      `json:"round"`
	Kind  NoteKind `json:"kind"`
	Text  string   `json:"text"`
}

const (
	// MaxNoteBytes is the size to which a note, summary or reason is truncated.
	MaxNoteBytes = 4 << 10
	// maxNotesPerKind is applied to each kind separately, so that waits or summaries cannot evict progress notes.
	maxNotesPerKind = 3
)

// addRecentNote appends to g.Notes and evicts old notes of the same kind. It allocates a new slice, because copies of the goal share the old one.
func (g *Goal) addRecentNote(kind NoteKind, text string) {
	remaining := maxNotesPerKind
	if kind == WaitNote || kind == RejectedNote {
		remaining = 1
	}
	note := RecentNote{g.RoundsStarted, kind, TruncateMiddle(text, MaxNoteBytes)}
	notes := []RecentNote{note}
	for _, earlier := range slices.Backward(g.Notes) {
		if earlier.Kind == kind {
			if remaining == 1 || earlier.Text == note.Text {
				continue
			}
			remaining--
		}
		notes = append(notes, earlier)
	}
	slices.Reverse(notes)
	g.Notes = notes
}
