// Package render formats the CLI's output as text (goals, tables and timelines) or as JSON.
//
// Untrusted text, such as stored text or agent output, cannot control the terminal: control characters
// are escaped before they are written. Output fits the terminal's width in columns, and is neither wrapped
// nor coloured in a pipe or a file. The package does not access the store; callers pass in the data.
package render

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// Screen is a buffered writer of human-readable output. Flush reports write errors.
type Screen struct {
	buffer *bufio.Writer
	width  int
	colour bool
	// now is the reference time for relative ages.
	now time.Time
}

// Style is a colour or a font weight, as an ANSI SGR parameter.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Blue   Style = "34"
)

var phaseStyles = map[core.Phase]Style{core.Active: Green, core.Paused: Yellow, core.Blocked: Red, core.Complete: Blue}

const (
	// minWidth is the minimum width of the layouts. A narrower terminal wraps their lines itself.
	minWidth = 60
	// defaultWidth is used if the terminal reports no size.
	defaultWidth = 80
	// unboundedWidth is used for a pipe or a file, where wrapping would break line-based tools such as grep.
	unboundedWidth = 1 << 24
)

// New returns a screen that writes to file, detecting its width and colour support.
func New(file *os.File) *Screen {
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return newScreen(file, unboundedWidth, false)
	}
	if width == 0 {
		width = defaultWidth
	}
	colour := os.Getenv("NO_COLOR") == "" && supportsEscapes(file)
	return newScreen(file, max(width, minWidth), colour)
}

func newScreen(out io.Writer, width int, colour bool) *Screen {
	return &Screen{buffer: bufio.NewWriter(out), width: width, colour: colour, now: time.Now()}
}

// IsTerminal reports whether file is a terminal.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// supportsEscapes reports whether file is a terminal that processes ANSI escape sequences.
func supportsEscapes(file *os.File) bool {
	return IsTerminal(file) && os.Getenv("TERM") != "dumb" && enableEscapes(file)
}

// Flush writes out what is buffered, and returns the first error of any write.
func (s *Screen) Flush() error { return s.buffer.Flush() }

// WriteParagraph writes a formatted paragraph, wrapped to the screen's width. args may be untrusted.
func (s *Screen) WriteParagraph(format string, args ...any) {
	for _, line := range Wrap(fmt.Sprintf(format, args...), s.width) {
		s.writeLine(line)
	}
}

// WriteSingleLine writes a truncated prefix of untrusted text as one line, even if the terminal is narrower.
func (s *Screen) WriteSingleLine(text string) { s.writeLine(summarizeText(text, unboundedWidth)) }

// WriteBlankLine writes an empty line.
func (s *Screen) WriteBlankLine() { s.writeLine() }

// cellGap is the number of spaces between the cells of a line.
const cellGap = 2

// writeLine writes cells separated by cellGap spaces. It escapes nothing, so untrusted text must first
// pass through EscapeLine, summarizeText or Wrap.
func (s *Screen) writeLine(cells ...string) {
	s.writeString(strings.TrimRight(strings.Join(cells, "  "), " ") + "\n")
}

func (s *Screen) writeString(text string) {
	_, _ = s.buffer.WriteString(text) // The buffer keeps the error for Flush.
}

func (s *Screen) applyStyle(style Style, text string) string {
	if !s.colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// formatBar returns a progress bar for used out of limit. It is full only at the limit, and empty only at zero.
func (s *Screen) formatBar(used, limit core.Int, width int) string {
	if used >= limit {
		return s.applyStyle(Red, strings.Repeat("█", width))
	}
	filled := min(width-1, int(float64(width)*float64(used)/float64(limit)))
	if used > 0 {
		filled = max(1, filled)
	}
	return strings.Repeat("█", filled) + s.applyStyle(Dim, strings.Repeat("░", width-filled))
}

// ageWidth is the maximum width of formatAge's result.
const ageWidth = len("just now")

// formatAge formats the time elapsed since epochMs. Zero means an unknown time.
func (s *Screen) formatAge(epochMs int64) string {
	const day = 24 * time.Hour
	age := s.now.Sub(time.UnixMilli(epochMs))
	switch {
	case epochMs == 0:
		return "-"
	case age < time.Second:
		return "just now"
	case age < time.Minute:
		return fmt.Sprintf("%ds ago", age/time.Second)
	case age < time.Hour:
		return fmt.Sprintf("%dm ago", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%dh ago", age/time.Hour)
	case age < 730*day:
		return fmt.Sprintf("%dd ago", age/day)
	default:
		return fmt.Sprintf("%dy ago", age/(365*day))
	}
}
