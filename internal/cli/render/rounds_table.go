package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

const spendBarWidth = 6

var outcomeStyles = map[string]Style{"failed": Red, "lost": Red, "stopped": Yellow, "idle": Yellow, "running": Green}

// roundLine is one table row: a round, the spend between two rounds, or the total.
type roundLine struct {
	number, startTime, outcome string
	spend                      core.Spend
	text, changes              string
}

// WriteRounds writes a line for each round and for the spend between them, and then the goal's totals.
func (s *Screen) WriteRounds(session string, rounds *report.Rounds) {
	if rounds.Goal == nil {
		s.WriteGoal(session, nil)
		return
	}
	lines := s.buildRoundLines(rounds)
	if len(lines) == 0 {
		s.WriteParagraph("No round has started.")
		return
	}
	total := roundLine{outcome: "total", text: format.CountWithNoun(len(rounds.Rounds), "round") + ", " + string(rounds.Goal.Phase)}
	// A kind with no spend gets no column, which leaves more width for the notes.
	var kinds []*core.BudgetKind
	for _, kind := range core.SpendKinds {
		*kind.Spent(&total.spend) = *kind.Used(&rounds.Goal.Usage)
		if *kind.Spent(&total.spend) > 0 {
			kinds = append(kinds, kind)
		}
	}
	header := []string{"#", "BEGAN", "ENDED"}
	for _, kind := range kinds {
		header = append(header, strings.ToUpper(kind.Label))
	}
	table := [][]string{header}
	for i := range lines {
		table = append(table, lines[i].formatCells(kinds))
	}
	table = append(table, total.formatCells(kinds))
	if slices.ContainsFunc(lines, func(line roundLine) bool { return line.changes != "" }) {
		for i, line := range slices.Concat([]roundLine{{changes: "CHANGES"}}, lines, []roundLine{total}) {
			table[i] = slices.Insert(table[i], outcomeColumn+1, line.changes)
		}
		header = table[0]
	}
	alignRounds(table)

	bars := s.formatSpendBars(lines, kinds)
	noBar := ""
	if len(kinds) > 0 {
		noBar = padRight("", spendBarWidth+cellGap)
	}
	textWidth := max(1, s.width-measureWidth(strings.Join(header, "  "))-cellGap-len(noBar))
	s.writeLine(s.applyStyle(Dim, strings.Join(header, "  ")+"  "+noBar+"NOTE"))
	for i, line := range lines {
		cells := table[i+1]
		cells[outcomeColumn] = s.applyStyle(outcomeStyles[line.outcome], cells[outcomeColumn])
		s.writeLine(append(cells, bars[i]+summarizeText(line.text, textWidth))...)
	}
	s.writeLine(s.applyStyle(Bold, strings.Join(table[len(table)-1], "  ")), noBar+truncateToWidth(total.text, textWidth))
	s.WriteModels(rounds.Goal)
	s.writeUncharged(rounds.Goal)
}

func (s *Screen) buildRoundLines(rounds *report.Rounds) []roundLine {
	var lines []roundLine
	between := rounds.Between
	addBetween := func(afterRound core.Int) {
		for len(between) > 0 && between[0].AfterRound == afterRound {
			lines = append(lines, roundLine{spend: between[0].Spend, text: "(" + cmp.Or(between[0].Source, "between rounds") + ")"})
			between = between[1:]
		}
	}
	addBetween(0)
	for i := range rounds.Rounds {
		round := &rounds.Rounds[i]
		lines = append(lines, roundLine{fmt.Sprint(round.Round), s.formatStartTime(round.StartedAt), round.FormatOutcome(), round.GetTurnSpend(), round.FormatNote(), round.FormatChanges()})
		if round.Verifier != (core.Spend{}) {
			lines = append(lines, roundLine{spend: round.Verifier, text: "(" + core.VerifierSource + ")"})
		}
		addBetween(round.Round)
	}
	return lines
}

// formatStartTime formats epochMs as a time of day within the last 24 hours, and otherwise as a date.
func (s *Screen) formatStartTime(epochMs int64) string {
	when := time.UnixMilli(epochMs).In(s.now.Location())
	switch {
	case epochMs == 0:
		return "-"
	case s.now.Sub(when) < 24*time.Hour:
		return when.Format("15:04")
	default:
		return when.Format("Jan 2")
	}
}

const startTimeColumn, outcomeColumn = 1, 2

func (l *roundLine) formatCells(kinds []*core.BudgetKind) []string {
	cells := []string{l.number, l.startTime, l.outcome}
	for _, kind := range kinds {
		cells = append(cells, format.RoundAmount(kind, *kind.Spent(&l.spend)))
	}
	return cells
}

// alignRounds pads each cell to the width of its column, left-aligning text and right-aligning numbers.
func alignRounds(table [][]string) {
	for column := range table[0] {
		width := 0
		for _, cells := range table {
			width = max(width, len(cells[column]))
		}
		if column == startTimeColumn || column == outcomeColumn {
			width = -width
		}
		for _, cells := range table {
			cells[column] = fmt.Sprintf("%*s", width, cells[column])
		}
	}
}

// formatSpendBars returns each line's bar and the gap after it. The bars compare cost if there is any, and else the first of kinds.
func (s *Screen) formatSpendBars(lines []roundLine, kinds []*core.BudgetKind) []string {
	bars := make([]string, len(lines))
	if len(kinds) == 0 {
		return bars
	}
	kind := kinds[max(0, slices.IndexFunc(kinds, func(kind *core.BudgetKind) bool { return kind.Unit == core.Micros }))]
	maxSpent := core.Int(1)
	for i := range lines {
		maxSpent = max(maxSpent, *kind.Spent(&lines[i].spend))
	}
	const eighths = 8
	partialBlocks := []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}
	for i := range lines {
		spent := *kind.Spent(&lines[i].spend)
		length := int(spendBarWidth * eighths * float64(spent) / float64(maxSpent))
		if spent > 0 {
			length = max(1, length)
		}
		bars[i] = s.applyStyle(Blue, padRight(strings.Repeat("█", length/eighths)+partialBlocks[length%eighths], spendBarWidth+cellGap))
	}
	return bars
}
