package core

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// TruncateMiddle replaces invalid UTF-8 in text, trims it, and removes its middle if it exceeds limit bytes, because
// the start and end of command output are the most informative. limit must be large enough for the truncation marker.
func TruncateMiddle(text string, limit int) string {
	text = Trim(strings.ToValidUTF8(text, "\ufffd"))
	if len(text) <= limit {
		return text
	}
	const markerBytes = 48
	half := (limit - markerBytes) / 2
	head, tail := strings.ToValidUTF8(text[:half], ""), strings.ToValidUTF8(text[len(text)-half:], "")
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", head, len(text)-len(head)-len(tail), tail)
}

// hashText returns a short hash, so that text can be compared with later text of the same kind without being stored.
func hashText(kind, text string) string {
	hash := sha256.Sum256([]byte(kind + ":" + text))
	return base64.RawURLEncoding.EncodeToString(hash[:9])
}

// getTimingPattern matches a duration or a time of day, which vary between otherwise identical runs.
var getTimingPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((\d+m)?\d+(\.\d+)? ?(ns|[µu]s|ms|s|secs?|seconds?)\b|\d+:\d\d:\d\d(\.\d+)?)`)
})

// stripTimings removes durations and times of day from text. It tries the pattern only at the start of
// a number, because a fingerprint can be a megabyte long and other calls are blocked meanwhile.
func stripTimings(text string) string {
	const digits, maxTimingBytes = "0123456789", 48
	var stripped strings.Builder
	for {
		start := strings.IndexAny(text, digits)
		if start < 0 {
			return stripped.String() + text
		}
		before := text[:start]
		stripped.WriteString(before)
		text = text[start:]
		number := text[:len(text)-len(strings.TrimLeft(text, digits+"."))]
		match := getTimingPattern().FindString(text[:min(len(text), maxTimingBytes)])
		switch {
		case match != "" && !strings.HasSuffix(before, "_") && !strings.HasSuffix(before, "="): // After these, the number is part of an identifier or a setting.
			text = text[len(match):]
		case strings.HasSuffix(strings.TrimRight(before, ": "), "duration_ms"): // Node's test runner prints this.
			text = text[len(number):]
		default:
			stripped.WriteString(number)
			text = text[len(number):]
		}
	}
}

// normalizeText removes case, spacing, punctuation and noise from a note. Other numbers remain,
// so "fixed test 3" differs from "fixed test 4", and "down to 570 ms" from "down to 510 ms".
func normalizeText(text string) string {
	if strings.ContainsAny(text, "0123456789/") {
		text = replaceDurations(stripRunValues(text, false), func(duration string, isMeasurement bool) string {
			if isMeasurement {
				return duration
			}
			return ""
		})
	}
	text = strings.ToLower(text)
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) }
	return strings.Join(strings.FieldsFunc(text, isSeparator), " ")
}
