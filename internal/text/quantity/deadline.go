package quantity

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/goal-sidecar/goal-sidecar/core"
)

var errDeadlineSyntax = errors.New("expected a time such as 07:30 or 7:30am, a date and time such as 2030-01-31 07:30, or a duration such as 8h")

// ParseDeadline returns the instant that text names, in now's time zone unless text has an offset.
// A time of day is its next occurrence after now, and a duration counts from now. A date may be in the past.
func ParseDeadline(text string, now time.Time) (time.Time, error) {
	normalized := strings.ToUpper(strings.Join(strings.FieldsFunc(core.Trim(text), unicode.IsSpace), " "))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04Z07:00", "2006-01-02T15:04:05Z0700"} {
		if instant, err := time.Parse(layout, normalized); err == nil {
			return instant.In(now.Location()), nil
		}
	}
	date, clockText, hasDate := splitDate(normalized, now)
	clock, isClock := parseTimeOfDay(clockText)
	switch {
	case isClock && hasDate:
		instants := listInstants(date.Add(clock), now.Location())
		return findFirstAfter(instants, now, instants[0]), nil
	case isClock:
		instants := append(listInstants(date.Add(clock), now.Location()), listInstants(date.AddDate(0, 0, 1).Add(clock), now.Location())...)
		return findFirstAfter(instants, now, now), nil
	}
	if ms, err := ParseDuration(strings.TrimPrefix(strings.ToLower(normalized), "in ")); err == nil && ms > 0 {
		return now.Round(0).Add(core.Duration(ms)), nil
	}
	return time.Time{}, fmt.Errorf("%s is not a deadline: %w", core.Excerpt(text), errDeadlineSyntax)
}

// splitDate splits a leading date from text. The date is midnight UTC of that calendar day, or of today if text has none.
func splitDate(text string, now time.Time) (date time.Time, rest string, found bool) {
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC)
	word, rest, _ := strings.Cut(text, " ")
	rest = strings.TrimPrefix(rest, "AT ")
	switch word {
	case "TODAY":
		return today, rest, true
	case "TOMORROW":
		return today.AddDate(0, 0, 1), rest, true
	}
	if before, after, hasSeparator := strings.Cut(word, "T"); hasSeparator {
		word, rest = before, after+rest
	}
	if date, err := time.Parse("2006-1-2", strings.ReplaceAll(word, "/", "-")); err == nil {
		return date, rest, true
	}
	return today, text, false
}

// parseTimeOfDay returns the clock reading in upper-case text, as the duration since 00:00.
func parseTimeOfDay(text string) (time.Duration, bool) {
	text = strings.NewReplacer(" ", "", "A.M.", "AM", "P.M.", "PM").Replace(text)
	switch text {
	case "NOON":
		return 12 * time.Hour, true
	case "MIDNIGHT", "24:00":
		return 24 * time.Hour, true
	}
	for _, layout := range []string{"15:04", "15:04:05", "3PM", "3:04PM", "3.04PM", "3:04:05PM"} {
		if clock, err := time.Parse(layout, text); err == nil {
			return clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), true
		}
	}
	return 0, false
}

// listInstants returns the instants at which clocks in location show reading, which is expressed in UTC. A change of
// daylight saving time can repeat a reading, or skip it. For a skipped one, the result is the instant of the change.
func listInstants(reading time.Time, location *time.Location) []time.Time {
	const day = 24 * time.Hour
	var instants []time.Time
	var candidate time.Time
	for _, probe := range []time.Time{reading.Add(-day), reading.Add(day)} {
		_, offset := probe.In(location).Zone()
		candidate = reading.Add(-time.Duration(offset) * time.Second).In(location)
		if _, actualOffset := candidate.Zone(); actualOffset == offset {
			instants = append(instants, candidate)
		}
	}
	if instants == nil {
		_, change := candidate.ZoneBounds()
		return []time.Time{change}
	}
	return instants
}

func findFirstAfter(instants []time.Time, now, fallback time.Time) time.Time {
	for _, instant := range instants {
		if instant.After(now) {
			return instant
		}
	}
	return fallback
}
