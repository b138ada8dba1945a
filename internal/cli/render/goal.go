package render

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const labelWidth = len("Objective")

// WriteGoal writes a session's goal, one field per line. goal may be nil.
func (s *Screen) WriteGoal(session string, goal *schema.GoalView) {
	s.writeGoalFields(session, goal, "")
}

// WriteLiveGoal is like WriteGoal, and adds the current activity of an active goal. driver is the session's live driver, or nil.
func (s *Screen) WriteLiveGoal(session string, goal *schema.GoalView, driver *schema.DriverStatus) {
	activity := ""
	if goal != nil && goal.Phase == core.Active {
		activity = format.DescribeActivity(goal, driver, s.now)
	}
	s.writeGoalFields(session, goal, activity)
}

// WriteNextCommands writes the suggested commands unwrapped, so that each can be copied as one line.
func (s *Screen) WriteNextCommands(steps []string) {
	label := "Next"
	for _, step := range steps {
		s.writeLine(s.applyStyle(Dim, padRight(label, labelWidth)), EscapeLine(step))
		label = ""
	}
}

func (s *Screen) writeGoalFields(session string, goal *schema.GoalView, activity string) {
	if goal == nil {
		s.WriteParagraph("Session %s has no goal.", EscapeLine(session))
		return
	}
	s.WriteField("Session", Bold, EscapeLine(session))
	s.WriteField("Objective", Plain, goal.Objective)
	s.WriteField("Phase", phaseStyles[goal.Phase], string(goal.Phase))
	switch reason := goal.BlockedReason; {
	case activity != "":
		s.WriteField("Now", Plain, activity)
	case format.NeedsInput(goal):
		s.WriteField("Asking", Yellow, reason.Message)
	case reason != nil:
		s.WriteField("Blocker", Plain, reason.Code+": "+reason.Message)
	case goal.PauseNote != "":
		s.WriteField("Why", Plain, goal.PauseNote)
	}
	s.writeUsageBar("Rounds", goal.RoundsStarted, goal.MaxGoalRounds, core.FormatCount)
	for _, kind := range core.BudgetKinds {
		used := *kind.Used(&goal.Usage)
		// Every goal has an idle limit, so that is shown only once it matters.
		if kind != core.IdleKind || used > 0 {
			s.writeUsageBar(kind.Label, used, *kind.Limit(&goal.Budget), func(amount core.Int) string { return kind.Format(amount) })
		}
	}
	if cached := goal.Usage.CachedInputTokens; cached > 0 {
		s.WriteField("Cached", Plain, core.FormatCount(cached)+" input tokens, not counted above")
	}
	s.WriteModels(goal)
	s.writeUncharged(goal)
	if goal.Claim != nil {
		s.WriteField("Claim", Yellow, "The model says it is "+describeClaimedState(goal.Claim)+", and waits for a verdict.")
		if goal.Claim.Evidence != "" {
			s.WriteField("Evidence", Plain, goal.Claim.Evidence)
		}
	} else if goal.Completion == core.VerifiedCompletion && goal.Phase != core.Complete {
		s.WriteField("Finishes", Plain, "when the host has verified the model's claim")
	}
	if goal.Feedback != "" {
		s.WriteField("Feedback", Plain, goal.Feedback)
	}
	s.WriteField("Goal", Plain, fmt.Sprintf("%s, revision %d", EscapeLine(goal.ID), goal.Revision))
	s.WriteField("Created", Plain, s.formatAge(int64(goal.CreatedAt)))
}

func (s *Screen) writeUncharged(goal *schema.GoalView) {
	if goal.Uncharged != nil {
		s.WriteField("Uncharged", Plain, "about "+strings.Join(format.Spend(*goal.Uncharged), ", ")+" more, in a turn that has not reported its usage")
	}
}

// WriteField writes label, and text wrapped beside it. text may be untrusted.
func (s *Screen) WriteField(label string, style Style, text string) {
	for _, line := range Wrap(text, s.getFieldWidth()) {
		s.writeLine(s.applyStyle(Dim, padRight(label, labelWidth)), s.applyStyle(style, line))
		label = ""
	}
}

// getFieldWidth returns the number of columns available after a label.
func (s *Screen) getFieldWidth() int { return s.width - labelWidth - cellGap }

// writeUsageBar writes a usage bar for used out of limit. If both are 0, it writes nothing.
func (s *Screen) writeUsageBar(label string, used, limit core.Int, format func(core.Int) string) {
	const barWidth = 20
	if limit > 0 {
		s.writeLine(s.applyStyle(Dim, padRight(label, labelWidth)), s.formatBar(used, limit, barWidth), format(used)+" of "+format(limit))
	} else if used > 0 {
		s.WriteField(label, Plain, format(used)+", no limit")
	}
}

// WriteFault writes the seq and reason of the corruption in a session's log.
func (s *Screen) WriteFault(session string, fault core.Fault) {
	s.WriteParagraph("session %s, seq %d: %s", EscapeLine(session), fault.Seq, fault.Reason)
}
