package render

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// liveView renders a run as text. Agent and verifier output is indented, so it cannot spoof goal-sidecar's own lines.
type liveView struct {
	out *Screen
	// hasFooter is set on a terminal. The footer is the partial line and the status line, and is redrawn in place.
	hasFooter bool
	file      *os.File
	// footer holds the footer rows that are currently displayed.
	footer []string
	// partialLine is streamed text with no line feed yet, and streamType is the type of its events.
	partialLine string
	streamType  LiveType

	goal   *schema.GoalView
	driver schema.DriverReport
}

const liveIndent = "  "

func (v *liveView) drawEvent(event *LiveEvent) error {
	v.updateWidth()
	if event.Type == liveTick && slices.Equal(v.footer, v.buildFooter()) {
		return nil
	}
	v.eraseFooter()
	v.goal = cmp.Or(event.Goal, v.goal)
	if event.Type != v.streamType && event.Type != liveTick && event.Type != LiveGoal {
		v.flushPartialLine()
	}
	switch event.Type {
	case LiveRound:
		v.beginRound(event)
	case LiveText, LiveCheck:
		v.writeChunk(event)
	case LiveTool:
		v.out.writeLine(liveIndent + v.out.applyStyle(Blue, summarizeText("["+cmp.Or(event.Kind, "other")+"] "+event.Text, v.getTextWidth())))
	case LiveState:
		v.changeState(event.Driver)
	case LiveNotice:
		v.writeWrapped(Yellow, event.Text)
	case livePrompt:
		v.out.writeString(v.out.applyStyle(Bold, strings.Join(Wrap(event.Text, v.out.width), "\n")) + " ")
	default:
	}
	if event.Type != livePrompt && event.Type != liveEnd {
		v.footer = v.buildFooter()
		v.out.writeString(strings.Join(v.footer, "\n"))
	}
	return v.out.Flush()
}

// updateWidth reads the terminal's width, even below minWidth, because a wrapped footer could not be erased.
func (v *liveView) updateWidth() {
	const minLiveWidth = 10
	if !v.hasFooter {
		return
	}
	if width, _, err := term.GetSize(int(v.file.Fd())); err == nil && width > 0 {
		v.out.width = max(width, minLiveWidth)
	}
}

// getTextWidth leaves the last column free, since terminals differ on where the cursor goes after it.
func (v *liveView) getTextWidth() int { return v.out.width - len(liveIndent) - 1 }

func (v *liveView) writeWrapped(style Style, text string) {
	for _, line := range Wrap(text, v.out.width) {
		v.out.writeLine(v.out.applyStyle(style, line))
	}
}

func (v *liveView) beginRound(event *LiveEvent) {
	title := fmt.Sprintf("Round %d of %d", event.Round, event.Goal.MaxGoalRounds)
	if event.Attempt > 1 {
		title += fmt.Sprintf(", attempt %d", event.Attempt)
	}
	if !v.hasFooter {
		title = strings.Join(append([]string{title}, formatUsage(event.Goal)...), "; ")
	}
	v.writeWrapped(Bold, title)
}

func (v *liveView) changeState(report *schema.DriverReport) {
	v.driver = *report
	if report.Until == 0 {
		return
	}
	verb := "Waiting until"
	if report.State == schema.Retrying {
		verb = "Trying again at"
	}
	text := verb + " " + time.UnixMilli(int64(report.Until)).Format(time.TimeOnly)
	if report.Reason != "" {
		text += ": " + EscapeLine(report.Reason)
	}
	v.writeWrapped(Yellow, text)
}

// writeChunk writes the lines that event completes, and buffers the remainder.
func (v *liveView) writeChunk(event *LiveEvent) {
	const maxLineBytes = 16 << 10
	v.streamType = event.Type
	text := v.partialLine + event.Text
	end := strings.LastIndexByte(text, '\n')
	if end >= 0 {
		v.writeStreamLines(Wrap(strings.TrimSuffix(text[:end], "\r"), v.getTextWidth()))
	}
	v.partialLine = text[end+1:]
	if len(v.partialLine) > maxLineBytes {
		v.flushPartialLine()
	}
	if v.hasFooter && measureWidth(v.partialLine) > v.getTextWidth() {
		lines := Wrap(v.partialLine, v.getTextWidth())
		last := lines[len(lines)-1]
		// Wrap strips trailing spaces at a break, but the next chunk may begin a new word.
		if strings.HasSuffix(v.partialLine, " ") && !strings.HasSuffix(last, " ") {
			last += " "
		}
		v.writeStreamLines(lines[:len(lines)-1])
		v.partialLine = last
	}
}

func (v *liveView) flushPartialLine() {
	if v.partialLine != "" {
		v.writeStreamLines(Wrap(v.partialLine, v.getTextWidth()))
	}
	v.partialLine = ""
}

func (v *liveView) writeStreamLines(lines []string) {
	style := Plain
	if v.streamType == LiveCheck {
		style = Dim
	}
	for _, line := range lines {
		v.out.writeLine(liveIndent + v.out.applyStyle(style, line))
	}
}

func (v *liveView) buildFooter() []string {
	if !v.hasFooter || v.goal == nil {
		return nil
	}
	var rows []string
	if v.partialLine != "" {
		rows = append(rows, liveIndent+Wrap(v.partialLine, v.getTextWidth())[0])
	}
	state := string(cmp.Or(v.driver.State, schema.Working))
	if v.driver.Since > 0 {
		state += " " + core.FormatElapsed(max(0, core.Int(time.Now().UnixMilli())-v.driver.Since)/1000*1000)
	}
	parts := append([]string{fmt.Sprintf("round %d/%d", v.goal.RoundsStarted, v.goal.MaxGoalRounds), state}, formatUsage(v.goal)...)
	// The terminal echoes ^C after the status line, and that must not wrap it.
	return append(rows, v.out.applyStyle(Green, truncateToWidth(strings.Join(parts, " · "), v.out.width-len("^C")-1)))
}

func (v *liveView) eraseFooter() {
	const eraseRow, cursorUp = "\r\x1b[K", "\x1b[A"
	if v.footer != nil {
		v.out.writeString(eraseRow + strings.Repeat(cursorUp+eraseRow, len(v.footer)-1))
	}
	v.footer = nil
}

// formatUsage formats each spend kind that has nonzero usage or a limit, as in "cost 0.25/20.00".
func formatUsage(goal *schema.GoalView) []string {
	var parts []string
	for _, kind := range core.SpendKinds {
		used, limit := *kind.Used(&goal.Usage), *kind.Limit(&goal.Budget)
		text := strings.ToLower(kind.Label) + " " + kind.Format(used)
		if limit > 0 {
			text += "/" + kind.Format(limit)
		}
		if used > 0 || limit > 0 {
			parts = append(parts, text)
		}
	}
	return parts
}

// WriteCommand writes a suggested command unwrapped, so that it can be copied.
func (s *Screen) WriteCommand(line string) {
	s.writeLine(liveIndent + s.applyStyle(Bold, EscapeLine(line)))
}
