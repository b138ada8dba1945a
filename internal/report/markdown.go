package report

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

// FormatMarkdown returns the report as GitHub-flavoured Markdown.
func (r *Report) FormatMarkdown() string {
	var m markdown
	m.writeBlock("## " + escapeMarkdown(r.Session+": "+r.Status.Label))
	if r.Goal == nil {
		return m.getText()
	}
	m.writeBlock("> " + strings.ReplaceAll(escapeParagraphs(r.Goal.Objective), "\n", "\n> "))
	m.writeBlock(escapeParagraphs(r.Status.Reason))
	if len(r.Attention) > 0 {
		m.writeBlock("### Needs attention")
	}
	for _, note := range r.Attention {
		m.writeBlock(escapeParagraphs(note.Text))
		m.writeCode("sh", strings.Join(note.Commands, "\n"))
	}

	m.writeBlock("### Changes")
	m.writeBlock(escapeParagraphs(r.describeChanges()))
	m.writeTable(r.buildFileTable())

	m.writeBlock("### Verification")
	facts := r.Verification.listFacts()
	if facts == nil {
		m.writeBlock(noVerificationText)
	}
	m.writeFacts(facts)

	m.writeBlock("### Spend")
	var meters []string
	for _, meter := range r.listMeters() {
		meters = append(meters, fmt.Sprintf("- %s: %s %s", meter.label, escapeMarkdown(meter.usedText), meter.limitText))
	}
	m.writeBlock(strings.Join(meters, "\n"))
	m.writeTable(r.buildModelTable())
	m.writeBlock(r.describePricing())

	m.writeBlock("### Time")
	if lost := r.describeLostTime(); lost != "" {
		m.writeBlock(r.describeTimeRange() + ". Lost: " + lost + ".")
	} else {
		m.writeBlock(r.describeTimeRange() + ". None was lost to waits or errors.")
	}
	m.writeRounds(r)

	m.writeBlock("### Next")
	m.writeCode("sh", strings.Join(r.Next, "\n"))
	return m.getText()
}

// markdown is a document of blocks that blank lines separate.
type markdown struct{ blocks []string }

func (m *markdown) getText() string { return strings.Join(m.blocks, "\n\n") + "\n" }

// writeBlock adds source unless it is empty. It escapes nothing.
func (m *markdown) writeBlock(source string) {
	if source != "" {
		m.blocks = append(m.blocks, source)
	}
}

// writeCode adds untrusted text, inside a fence that is longer than any run of backticks in it.
func (m *markdown) writeCode(language, text string) {
	if text == "" {
		return
	}
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	m.writeBlock(fence + language + "\n" + strings.TrimRight(EscapeText(text), "\n") + "\n" + fence)
}

func (m *markdown) writeFacts(facts []fact) {
	for _, fact := range facts {
		if fact.isOutput {
			m.writeBlock("**" + fact.label + ":**")
			m.writeCode("text", fact.value)
		} else {
			m.writeBlock("**" + fact.label + ":** " + escapeParagraphs(fact.value))
		}
	}
}

func (m *markdown) writeTable(t table) {
	if t.rows == nil {
		return
	}
	formatRow := func(cells []string) string {
		line := "|"
		for _, cell := range cells {
			line += " " + escapeMarkdown(cell) + " |"
		}
		return line
	}
	lines := []string{formatRow(t.header), "|" + strings.Repeat("---|", t.firstNumber) + strings.Repeat("--:|", len(t.header)-t.firstNumber)}
	for _, row := range t.rows {
		lines = append(lines, formatRow(row))
	}
	m.writeBlock(strings.Join(lines, "\n"))
}

// writeRounds lists only the latest rounds, because a pull request's description has a size limit.
func (m *markdown) writeRounds(r *Report) {
	const maxRounds, maxNoteLength = 20, 160
	all, kind := r.Rounds.Rounds, r.getMainKind()
	if len(all) == 0 {
		return
	}
	rounds := table{header: []string{"Round", "Outcome", "Note", kind.Label}, firstNumber: 3}
	for _, round := range all[max(0, len(all)-maxRounds):] {
		note := format.Summarize(round.FormatNote(), maxNoteLength)
		rounds.rows = append(rounds.rows, []string{fmt.Sprint(round.Round), round.formatResult(), note, FormatAmount(kind, *kind.Spent(&round.Spend))})
	}
	m.writeBlock("### Rounds")
	if len(all) > maxRounds {
		m.writeBlock(fmt.Sprintf("The latest %d of %d:", maxRounds, len(all)))
	}
	m.writeTable(rounds)
}

// escapeMarkdown returns untrusted text as inline Markdown on one line, without markup, HTML or mentions.
func escapeMarkdown(text string) string {
	var escaped strings.Builder
	for _, character := range format.EscapeControls(strings.Join(strings.Fields(text), " ")) {
		if strings.ContainsRune("\\`*_[]<>#|&~$", character) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(character)
		if character == '@' {
			escaped.WriteString("&#8203;") // A zero-width space, because GitHub notifies a mention even after a backslash.
		}
	}
	return escaped.String()
}

// escapeParagraphs is like escapeMarkdown, but keeps line breaks, and prevents a line from starting a list, rule or heading.
func escapeParagraphs(text string) string {
	var paragraphs []string
	for paragraph := range strings.SplitSeq(strings.ReplaceAll(text, "\r\n", "\n"), "\n\n") {
		var lines []string
		for line := range strings.Lines(paragraph) {
			if line = escapeMarkdown(line); line != "" {
				lines = append(lines, escapeBlockMarker(line))
			}
		}
		if lines != nil {
			paragraphs = append(paragraphs, strings.Join(lines, "\\\n"))
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

func escapeBlockMarker(line string) string {
	rest := strings.TrimLeft(line, "0123456789")
	markers := "-+="
	if rest != line {
		markers = ".)"
	}
	if rest != "" && strings.ContainsRune(markers, rune(rest[0])) {
		return line[:len(line)-len(rest)] + `\` + rest
	}
	return line
}

// EscapeText escapes the control and invisible characters in untrusted text, except line feeds and tabs.
func EscapeText(text string) string {
	parts := strings.Split(text, "\t")
	for i, part := range parts {
		parts[i] = format.EscapeControls(part)
	}
	return strings.Join(parts, "\t")
}
