package report

import (
	"cmp"
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// The outcomes of a round that has no end record.
const (
	// outcomeRunning is the round that a live driver is working on.
	outcomeRunning core.Outcome = "running"
	// outcomeOpen is the latest round of an active goal. A manual loop may be working on it, or its driver may have crashed.
	outcomeOpen core.Outcome = "open"
	// outcomeOver is any other round, including all earlier rounds of a manual loop.
	outcomeOver core.Outcome = "over"
)

// Rounds summarizes a goal's rounds. The spend of Rounds and Between sums to the goal's usage.
type Rounds struct {
	Goal    *schema.GoalView `json:"goal"`
	Rounds  []Round          `json:"rounds"`
	Between []Between        `json:"between"`

	goalID string
	// gapStart is the index in Between of the first entry since the latest round began.
	gapStart int
}

// Round summarizes one round. Each text field holds the latest value recorded in it.
type Round struct {
	Round      core.Int     `json:"round"`
	StartedAt  int64        `json:"startedAt"`
	Outcome    core.Outcome `json:"outcome"`
	Progressed *bool        `json:"progressed,omitzero"`
	Spend      core.Spend   `json:"spend"`
	// Models is the part of Spend whose charges named a model.
	Models core.ModelTotals `json:"models,omitzero"`
	// Verifier is the part of Spend that was used to verify the round's claim.
	Verifier core.Spend  `json:"verifier,omitzero"`
	Note     string      `json:"note,omitzero"`
	Summary  string      `json:"summary,omitzero"`
	Question string      `json:"question,omitzero"`
	Wait     string      `json:"wait,omitzero"`
	Claim    *core.Claim `json:"claim,omitzero"`
	// Rejection is the feedback with which a verifier rejected the claim.
	Rejection string `json:"rejection,omitzero"`
	// Reason is why the round failed or was stopped.
	Reason string `json:"reason,omitzero"`
	// Checkpoint is the working tree after the round.
	Checkpoint *core.Checkpoint `json:"checkpoint,omitzero"`
	// Check and Review are the latest check and review of the round's work.
	Check  *core.Check  `json:"check,omitzero"`
	Review *core.Review `json:"review,omitzero"`
}

// Between is the spend of one source between two rounds.
type Between struct {
	// AfterRound is 0 before the first round.
	AfterRound core.Int   `json:"afterRound"`
	Source     string     `json:"source,omitzero"`
	Spend      core.Spend `json:"spend"`
}

// addRoundEvent applies a valid event of the session. goal is the session's goal after the event.
func (r *Rounds) addRoundEvent(event *core.Event, epochMs int64, goal *core.Goal) {
	r.goalID = goal.ID
	switch event.Type {
	case core.RoundEvent:
		r.Rounds = append(r.Rounds, Round{Round: event.Round.Round, StartedAt: epochMs})
		r.gapStart = len(r.Between)
	case core.ChargeEvent:
		if event.Charge.GoalID == goal.ID {
			r.addCharge(&event.Charge)
		}
	case core.ReportEvent:
		if event.Report.Progressed != nil {
			r.Rounds[event.Report.Round-1].addProgress(*event.Report.Progressed)
		}
	case core.CheckpointEvent:
		r.addCheckpoint(event.Checkpoint)
	case core.CheckEvent, core.ReviewEvent:
		r.addVerification(event)
	case core.NoteEvent:
		r.Rounds[event.Note.Round-1].addNote(&event.Note)
	case core.EndEvent:
		if event.End.GoalID == goal.ID {
			r.Rounds[event.End.Round-1].addEnd(&event.End)
		}
	case core.ChangeEvent:
		if len(r.Rounds) > 0 {
			r.Rounds[len(r.Rounds)-1].addChange(event)
		}
	}
}

// finishRounds sets each round's spend and default outcome from the final state. working is true if a live driver is not idle.
func (r *Rounds) finishRounds(state *core.State, working bool) {
	goal := state.Goal()
	if goal == nil {
		return
	}
	r.Goal = schema.View(goal, false)
	r.Goal.Activation = "" // This process cannot know whether another is driving the goal.
	for i := range r.Rounds {
		round := &r.Rounds[i]
		round.Spend = state.RoundSpend(round.Round)
		latest := round.Round == goal.RoundsStarted
		switch {
		case round.Outcome != "":
		case latest && working:
			round.Outcome = outcomeRunning
		case latest && goal.Phase == core.Active:
			round.Outcome = outcomeOpen
		default:
			round.Outcome = outcomeOver
		}
	}
}

func (r *Rounds) addCharge(charge *core.Charge) {
	if charge.Round == 0 {
		r.addBetween(charge)
		return
	}
	round := &r.Rounds[charge.Round-1]
	round.Models = round.Models.WithCharge(charge)
	if charge.Source == core.VerifierSource {
		round.Verifier.Add(charge.Spend())
	}
}

func (r *Rounds) addBetween(charge *core.Charge) {
	gap := r.Between[r.gapStart:]
	if i := slices.IndexFunc(gap, func(b Between) bool { return b.Source == charge.Source }); i >= 0 {
		gap[i].Spend.Add(charge.Spend())
		return
	}
	r.Between = append(r.Between, Between{core.Int(len(r.Rounds)), charge.Source, charge.Spend()})
}

// addProgress gives progressed=true precedence over false, as the ledger does.
func (r *Round) addProgress(progressed bool) {
	if r.Progressed == nil || progressed {
		r.Progressed = &progressed
	}
}

func (r *Round) addNote(note *core.Note) {
	if note.WaitMs > 0 {
		r.Wait = note.Text
	} else {
		r.Note = note.Text
	}
}

func (r *Round) addEnd(end *core.End) {
	if r.Outcome != "" {
		return // A later record only adds spend.
	}
	r.Outcome, r.Reason, r.Summary = end.Outcome, end.Reason, end.Summary
	if end.Progressed != nil {
		r.addProgress(*end.Progressed)
	}
	if end.Wait != nil {
		r.Wait = cmp.Or(end.Wait.Reason, core.FormatElapsed(end.Wait.Ms))
	}
}

func (r *Round) addChange(event *core.Event) {
	blocked := event.Change.Goal.BlockedReason
	switch {
	case event.Change.Operation == core.Block && blocked.Code == core.NeedsInput:
		r.Question = blocked.Message
	case event.Meta.Claim != nil:
		r.Claim = event.Meta.Claim
	case event.Meta.Rejection != "":
		r.Rejection = event.Meta.Feedback
	}
}

// addCheckpoint records the latest checkpoint of a round of the current goal, and ignores any other.
func (r *Rounds) addCheckpoint(checkpoint core.Checkpoint) {
	if checkpoint.GoalID == r.goalID && checkpoint.Kind == core.RoundCheckpoint {
		r.Rounds[checkpoint.Round-1].Checkpoint = &checkpoint
	}
}

// addVerification records a check or a review of a round. A check at the start of a run belongs to no round.
func (r *Rounds) addVerification(event *core.Event) {
	if check := event.Check; check.Round > 0 && check.Trigger != core.StartTrigger {
		r.Rounds[check.Round-1].Check = &check
	}
	if review := event.Review; review.Round > 0 {
		r.Rounds[review.Round-1].Review = &review
	}
}
