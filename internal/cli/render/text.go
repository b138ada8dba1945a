package render

import (
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

// EscapeLine escapes control characters and line feeds, so that untrusted text prints safely on one line.
func EscapeLine(text string) string {
	return strings.ReplaceAll(format.EscapeControls(text), "\n", `\n`)
}

// summarizeText returns a prefix of untrusted text, escaped, on one line of at most width columns.
func summarizeText(text string, width int) string {
	const maxWidth, maxBytesPerColumn = 160, 16
	width = min(width, maxWidth)
	// Truncate first, so that the cost does not depend on the length of text.
	if len(text) > width*maxBytesPerColumn {
		text = strings.ToValidUTF8(text[:width*maxBytesPerColumn], "") + "…"
	}
	return truncateToWidth(EscapeLine(strings.Join(strings.Fields(text), " ")), width)
}

// measureWidth returns the width of printable text in terminal columns.
func measureWidth(text string) int {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return uniseg.StringWidth(text)
		}
	}
	return len(text)
}

// splitAtWidth splits text after the last grapheme cluster that fits in width columns.
// head contains at least one cluster, so that a caller's loop terminates.
func splitAtWidth(text string, width int) (head, rest string) {
	rest = text
	for rest != "" {
		_, next, characterWidth, _ := uniseg.FirstGraphemeClusterInString(rest, -1)
		width -= characterWidth
		if width < 0 && len(rest) < len(text) {
			break
		}
		rest = next
	}
	return text[:len(text)-len(rest)], rest
}

func truncateToWidth(text string, width int) string {
	if measureWidth(text) <= width {
		return text
	}
	head, _ := splitAtWidth(text, width-1)
	return head + "…"
}

func padRight(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-measureWidth(text)))
}

// Wrap escapes untrusted text, and breaks it into lines of at most width columns.
func Wrap(text string, width int) []string {
	text = format.EscapeControls(strings.ReplaceAll(text, "\t", "    "))
	var lines []string
	for paragraph := range strings.SplitSeq(text, "\n") {
		line, rest := breakLine(paragraph, width)
		lines = append(lines, line)
		for rest != "" {
			line, rest = breakLine(rest, width)
			lines = append(lines, line)
		}
	}
	return lines
}

// breakLine takes one line from the start of text. It breaks between words, unless that would
// leave the line less than half full.
func breakLine(text string, width int) (line, rest string) {
	if len(text) <= width {
		return text, ""
	}
	line, rest = splitAtWidth(text, width)
	insideWord := rest != "" && rest[0] != ' '
	lastSpace := strings.LastIndexByte(line, ' ')
	if insideWord && lastSpace > len(line)/2 {
		line, rest = text[:lastSpace], text[lastSpace:]
	}
	return line, strings.TrimLeft(rest, " ")
}
