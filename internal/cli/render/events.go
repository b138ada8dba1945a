package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// decodeEvent returns false for an event that is corrupt or that a repair has quarantined.
func decodeEvent(stored *schema.HistoryEvent) (event core.Event, ok bool) {
	if stored.SetAside {
		return event, false
	}
	err := event.Decode(&core.Record{Type: stored.Type, Data: stored.Data})
	return event, err == nil
}

// abbreviateText truncates untrusted text for use inside a description.
func abbreviateText(text string) string { return summarizeText(text, 110) }

// describeEvent returns the description of an event, one line per part. Like Skip, it records the goal of a change event.
func (t *Timeline) describeEvent(stored *schema.HistoryEvent) string {
	event, ok := decodeEvent(stored)
	if !ok {
		return "(set aside) " + abbreviateText(stored.Type)
	}
	switch event.Type {
	case core.RoundEvent:
		return fmt.Sprintf("started round %d", event.Round.Round)
	case core.ReportEvent:
		return describeReport(&event.Report)
	case core.ChargeEvent:
		return describeCharge(&event.Charge)
	case core.EstimateEvent:
		return describeEstimate(&event.Estimate)
	case core.NoteEvent:
		return describeNote(&event.Note)
	case core.WaitEvent:
		return "waits " + core.FormatElapsed(event.ResetWait.Ms) + " for a rate limit to reset: " + abbreviateText(event.ResetWait.Reason)
	case core.EndEvent:
		return describeEnd(&event.End)
	case core.ConversationEvent:
		if event.Conversation.Baseline != nil {
			return "recorded the agent's cumulative usage"
		}
		return "began a conversation with " + abbreviateText(event.Conversation.Agent) + " in " + abbreviateText(event.Conversation.Directory)
	case core.CheckpointEvent:
		return describeCheckpoint(&event.Checkpoint)
	case core.CheckEvent:
		return describeCheck(&event.Check)
	case core.ReviewEvent:
		return describeReview(&event.Review)
	case core.DeleteEvent:
		return "deleted all earlier events"
	case core.RepairEvent:
		return fmt.Sprintf("repaired the log, setting aside events %d to %d: %s", event.Repair.QuarantineFrom, stored.Seq-1, abbreviateText(event.Repair.Reason))
	case core.ChangeEvent:
		text := describeChange(&t.previous, &event.Change, &stored.ChangeSettings)
		t.previous = event.Change.Goal
		return text
	default:
		return abbreviateText(stored.Type)
	}
}

func describeReport(report *core.Report) string {
	return fmt.Sprintf("reported round %d: %s", report.Round, describeSpendAndProgress(report.Spend, report.Progressed))
}

func describeSpendAndProgress(spend core.Spend, progressed *bool) string {
	parts := format.Spend(spend)
	switch {
	case progressed == nil:
	case *progressed:
		parts = append(parts, "progress")
	default:
		parts = append(parts, "no progress")
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing spent")
}

func describeCharge(charge *core.Charge) string {
	text := "charged " + cmp.Or(strings.Join(format.Spend(charge.Spend()), ", "), "nothing")
	if cached := charge.CachedInputTokens; cached != nil && *cached > 0 {
		text += " (and " + core.FormatCount(*cached) + " cached)"
	}
	if charge.Model != "" {
		text += " on " + abbreviateText(charge.Model)
	}
	if charge.Round > 0 {
		text += fmt.Sprintf(" in round %d", charge.Round)
	}
	if charge.Source != "" {
		text += " for " + abbreviateText(charge.Source)
	}
	return text
}

func describeEstimate(estimate *core.Estimate) string {
	spent := strings.Join(format.Spend(estimate.Spend), ", ")
	return fmt.Sprintf("estimated %s so far in round %d for %s", spent, estimate.Round, abbreviateText(estimate.Source))
}

func describeNote(note *core.Note) string {
	if note.WaitMs > 0 {
		return "asked to wait " + core.FormatElapsed(note.WaitMs) + ": " + abbreviateText(note.Text)
	}
	return "noted progress: " + abbreviateText(note.Text)
}

func describeEnd(end *core.End) string {
	lines := []string{fmt.Sprintf("ended round %d (%s): %s", end.Round, end.Outcome, describeSpendAndProgress(end.Total, end.Progressed))}
	if end.Reason != "" {
		lines = append(lines, "reason: "+abbreviateText(end.Reason))
	}
	if end.Summary != "" {
		lines = append(lines, "summary: "+abbreviateText(end.Summary))
	}
	if end.Wait != nil {
		lines = append(lines, "then waits "+core.FormatElapsed(end.Wait.Ms))
	}
	return strings.Join(lines, "\n")
}

func describeChange(previous *core.Snapshot, change *core.Change, settings *core.ChangeSettings) string {
	goal := &change.Goal
	switch change.Operation {
	case core.Create:
		parts := []string{"created: " + abbreviateText(goal.Objective), "cap " + format.CountWithNoun(goal.MaxGoalRounds, "round")}
		return strings.Join(append(parts, describeSettings(settings)...), "\n")
	case core.Edit:
		return describeEdit(previous, goal, settings)
	case core.Block:
		return "blocked (" + abbreviateText(goal.BlockedReason.Code) + "): " + abbreviateText(goal.BlockedReason.Message)
	case core.Clear:
		return "cleared"
	default:
		return string(change.Operation) + "d" // The rest are pause, resume and complete.
	}
}

func describeEdit(previous, goal *core.Snapshot, settings *core.ChangeSettings) string {
	// A timeline that starts in the middle of a log may not have seen the goal before.
	seenBefore := previous.ID == goal.ID
	if !seenBefore && *settings == (core.ChangeSettings{}) {
		return "edited the objective or the cap"
	}
	var parts []string
	if seenBefore && goal.Objective != previous.Objective {
		parts = append(parts, "edited: "+abbreviateText(goal.Objective))
	}
	if seenBefore && goal.MaxGoalRounds != previous.MaxGoalRounds {
		parts = append(parts, "set the cap to "+format.CountWithNoun(goal.MaxGoalRounds, "round"))
	}
	parts = append(parts, describeSettings(settings)...)
	if len(parts) == 0 {
		return "edited, changing nothing"
	}
	return strings.Join(parts, "\n")
}

func describeSettings(settings *core.ChangeSettings) []string {
	var parts []string
	if settings.Budget != nil {
		parts = append(parts, "budget: "+describeBudget(settings.Budget))
	}
	if settings.Completion != "" {
		parts = append(parts, "completion: "+string(settings.Completion))
	}
	if settings.Feedback != "" {
		parts = append(parts, "gave feedback: "+abbreviateText(settings.Feedback))
	}
	if settings.Claim != nil {
		parts = append(parts, strings.TrimSuffix(describeClaim(settings.Claim)+": "+abbreviateText(settings.Claim.Evidence), ": "))
	}
	return parts
}

func describeBudget(budget *core.Budget) string {
	limits := format.Amounts(func(kind *core.BudgetKind) *core.Int { return kind.Limit(budget) })
	if budget.IdleRounds > 0 {
		limits = append(limits, format.CountWithNoun(budget.IdleRounds, "idle round"))
	}
	if len(limits) == 0 {
		return "none"
	}
	return strings.Join(limits, ", ")
}
