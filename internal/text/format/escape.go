// Package format formats text and amounts for display. It has no terminal dependencies, so the
// CLI's output and the service's replies to /goal can share it.
package format

import (
	"strconv"
	"strings"
	"unicode"
)

// EscapeControls escapes terminal control, bidirectional control and invisible characters, as in \x1b
// and \u202e. Line feeds stay, CRLF becomes a line feed, and invalid UTF-8 becomes U+FFFD.
func EscapeControls(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.ContainsFunc(text, isControl) {
		return text
	}
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if isControl(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// isControl reports whether r is a control character other than a line feed, a line or paragraph
// separator, a direction mark, or a tag.
func isControl(r rune) bool {
	if r == '\n' || ' ' <= r && r <= '~' {
		return false // Most text is printable ASCII, which needs no table lookup.
	}
	return IsTag(r) || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// IsTag reports whether r is a tag character. Tags mirror ASCII and are invisible, so a model can read text in them that a user cannot see.
func IsTag(r rune) bool { return 0xe0000 <= r && r <= 0xe007f }

// Summarize returns the first maxLength characters of text on one line, with an ellipsis if there are more. It escapes nothing.
func Summarize(text string, maxLength int) string {
	var summary []rune
	for word := range strings.FieldsSeq(text) {
		if summary != nil {
			summary = append(summary, ' ')
		}
		for _, character := range word {
			if len(summary) >= maxLength {
				return strings.TrimSpace(string(summary)) + "…"
			}
			summary = append(summary, character)
		}
	}
	return string(summary)
}
