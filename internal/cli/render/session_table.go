package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// minObjectiveWidth is the minimum width of the OBJECTIVE column.
const minObjectiveWidth = 24

// usageHeaders are the headers of the numeric columns, which are right-aligned.
var usageHeaders = [...]string{"ROUNDS", "TOKENS", "COST", "TIME"}

// SessionTable writes a row for each session: a line of usage counters, and the current activity below it.
// It computes column widths from the first page, so that it can stream later pages.
type SessionTable struct {
	out                      *Screen
	started                  bool
	sessionWidth, phaseWidth int
	usageWidths              [len(usageHeaders)]int
	// objectiveWidth is the width remaining after the other columns. If it is 0, objectives go on the second line.
	objectiveWidth int
	// goals, rounds and spent are the totals of the rows written so far.
	goals  int
	rounds core.Int
	spent  core.Spend
}

// NewSessionTable returns a table with no rows.
func NewSessionTable(out *Screen) *SessionTable { return &SessionTable{out: out} }

// IsEmpty reports whether the table has written nothing.
func (t *SessionTable) IsEmpty() bool { return !t.started }

// Add writes a page of sessions, after the header if it is the first.
func (t *SessionTable) Add(entries []schema.SessionEntry) {
	if !t.started && len(entries) > 0 {
		t.started = true
		t.computeWidths(entries)
		t.writeHeader()
	}
	for i := range entries {
		for _, line := range t.formatRow(&entries[i]) {
			t.out.writeLine(line)
		}
		t.addToTotals(entries[i].Goal)
	}
}

// WriteTotals writes the totals of the rows, if there are any.
func (t *SessionTable) WriteTotals() {
	if t.goals > 0 {
		t.out.WriteParagraph("Total of the %s shown: %s, %s, cost %s, time %s", format.CountWithNoun(t.goals, "goal"), format.CountWithNoun(t.rounds, "round"),
			format.CountWithNoun(t.spent.Tokens, "token"), formatCents(t.spent.CostMicros), abbreviateDuration(t.spent.ElapsedMs))
	}
}

func (t *SessionTable) addToTotals(goal *schema.GoalView) {
	if goal == nil {
		return
	}
	t.goals++
	t.rounds = min(core.MaxInt, t.rounds+goal.RoundsStarted)
	t.spent.Add(core.Spend{Tokens: goal.Usage.Tokens, CostMicros: goal.Usage.CostMicros, ElapsedMs: goal.Usage.ElapsedMs})
}

func (t *SessionTable) computeWidths(entries []schema.SessionEntry) {
	t.sessionWidth, t.phaseWidth = len("SESSION"), len("blocked")
	for i, name := range usageHeaders {
		t.usageWidths[i] = len(name)
	}
	for _, entry := range entries {
		t.sessionWidth = max(t.sessionWidth, measureWidth(EscapeLine(entry.Session)))
		if entry.Goal == nil {
			continue
		}
		t.phaseWidth = max(t.phaseWidth, len(entry.Goal.Phase))
		for i, cell := range formatUsageCells(entry.Goal) {
			t.usageWidths[i] = max(t.usageWidths[i], len(cell))
		}
	}
	middleWidth := t.phaseWidth + ageWidth + 2*cellGap
	for _, width := range t.usageWidths {
		middleWidth += width + cellGap
	}
	t.sessionWidth = max(len("SESSION"), min(t.sessionWidth, t.out.width-middleWidth))
	t.objectiveWidth = t.out.width - t.sessionWidth - middleWidth - cellGap
	if t.objectiveWidth < minObjectiveWidth {
		t.objectiveWidth = 0
	}
}

func (t *SessionTable) writeHeader() {
	header := padRight("SESSION", t.sessionWidth) + "  " + padRight("PHASE", t.phaseWidth) + "  " + t.alignCells(usageHeaders) + "  CHANGED"
	if t.objectiveWidth > 0 {
		header += "   OBJECTIVE"
	}
	t.out.writeLine(t.out.applyStyle(Dim, header))
}

func (t *SessionTable) alignCells(cells [len(usageHeaders)]string) string {
	for i, cell := range cells {
		cells[i] = fmt.Sprintf("%*s", t.usageWidths[i], cell)
	}
	return strings.Join(cells[:], "  ")
}

// formatRow returns a session's lines, which are safe to print.
func (t *SessionTable) formatRow(entry *schema.SessionEntry) []string {
	out, goal := t.out, entry.Goal
	var lines []string
	session := EscapeLine(entry.Session)
	// A session name is never truncated, because users need to type it. One that exceeds its column goes above the row.
	if measureWidth(session) > t.sessionWidth {
		lines, session = Wrap(session, out.width), ""
	}
	first := padRight(session, t.sessionWidth) + "  "
	detailWidth := out.width - cellGap
	if fault := entry.Fault; fault != nil {
		return append(lines, first+out.applyStyle(Red, "damaged"), "  "+summarizeText(fmt.Sprintf("at seq %d: %s", fault.Seq, fault.Reason), detailWidth))
	}
	first += out.applyStyle(phaseStyles[goal.Phase], padRight(string(goal.Phase), t.phaseWidth)) + "  " + t.alignCells(formatUsageCells(goal)) +
		"  " + padRight(out.formatAge(int64(max(goal.UpdatedAt, entry.ChangedAt))), ageWidth)
	var below []string
	if t.objectiveWidth > 0 {
		first += "  " + summarizeText(goal.Objective, t.objectiveWidth)
	} else {
		below = []string{out.applyStyle(Dim, summarizeText(goal.Objective, detailWidth))}
	}
	if activity := format.DescribeActivity(goal, entry.Driver, out.now); activity != string(goal.Phase) {
		below = append(below, out.applyStyle(getActivityStyle(entry), summarizeText(activity, detailWidth)))
	}
	for i := range below {
		below[i] = "  " + below[i]
	}
	return slices.Concat(lines, []string{first}, below)
}

// getActivityStyle highlights a goal that needs user attention.
func getActivityStyle(entry *schema.SessionEntry) Style {
	undriven := entry.Goal.Phase == core.Active && (entry.Driver == nil || !entry.Driver.Holds)
	if undriven || entry.Goal.Phase == core.Blocked {
		return Yellow
	}
	return Plain
}

// formatUsageCells returns a goal's cells for usageHeaders. A dash means zero.
func formatUsageCells(goal *schema.GoalView) [len(usageHeaders)]string {
	cell := func(amount core.Int, format func(core.Int) string) string {
		if amount == 0 {
			return "-"
		}
		return format(amount)
	}
	return [...]string{
		fmt.Sprintf("%d/%d", goal.RoundsStarted, goal.MaxGoalRounds),
		cell(goal.Usage.Tokens, abbreviateCount), cell(goal.Usage.CostMicros, formatCents), cell(goal.Usage.ElapsedMs, abbreviateDuration),
	}
}

// abbreviateCount abbreviates count, rounding down: 950, 12k or 3.4M.
func abbreviateCount(count core.Int) string {
	switch {
	case count < 10_000:
		return core.FormatCount(count)
	case count < 1_000_000:
		return fmt.Sprintf("%dk", count/1000)
	default:
		return fmt.Sprintf("%s.%dM", core.FormatCount(count/1_000_000), count/100_000%10)
	}
}

// formatCents formats micros with two decimals, so that the decimal points in a column align.
func formatCents(micros core.Int) string {
	const cent = 10_000
	if micros > 0 && micros < cent {
		return "<0.01"
	}
	hundredths := (micros + cent/2) / cent
	return fmt.Sprintf("%s.%02d", core.FormatCount(hundredths/100), hundredths%100)
}

func abbreviateDuration(ms core.Int) string {
	const maxMs = core.Int(1<<63-1) / core.Int(time.Millisecond)
	return format.Duration(time.Duration(min(ms, maxMs)) * time.Millisecond)
}
