package errorclass

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// maxDelay keeps an absurd stated delay from overflowing a time.Duration.
const maxDelay = 10 * 365 * 24 * time.Hour

// parseRetryHeaders parses Retry-After (seconds or an HTTP date), or the retry-after-ms header that some providers add.
func parseRetryHeaders(err *schema.HostError, now time.Time) time.Duration {
	if delay, ok := parseAmount(err.RetryAfterMs, time.Millisecond); ok {
		return delay
	}
	if delay, ok := parseAmount(err.RetryAfter, time.Second); ok {
		return delay
	}
	if date, dateErr := time.Parse(time.RFC1123, strings.TrimSpace(err.RetryAfter)); dateErr == nil {
		return max(0, date.Sub(now))
	}
	return 0
}

func parseAmount(text string, unit time.Duration) (time.Duration, bool) {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return time.Duration(min(value*float64(unit), float64(maxDelay))), err == nil && value >= 0
}

const durationTerm = `(\d+(?:\.\d+)?) ?(milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d)`

type resetPatterns struct{ duration, term, timestamp, clockTime *regexp.Regexp }

var getResetPatterns = sync.OnceValue(func() resetPatterns {
	const verb = `(?i)\b(?:retry|try again|resets?)`
	return resetPatterns{
		duration:  regexp.MustCompile(verb + `(?: in | after |Delay\W+)((?:` + durationTerm + `(?:,? (?:and )?)?)+)\b`),
		term:      regexp.MustCompile(`(?i)` + durationTerm),
		timestamp: regexp.MustCompile(verb + ` (?:at |on |after )?(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))`),
		// The groups are month, day, year, hour, minute, am or pm, and time zone.
		clockTime: regexp.MustCompile(verb + ` (?:at |on )?(?:([a-z]{3})[a-z]* (\d\d?)(?:st|nd|rd|th)?,? (?:(\d{4}),? )?(?:at )?)?(\d\d?)(?::(\d\d))?[ \x{202f}]?([ap]m)\b(?: \(([\w/+-]+)\))?`),
	}
})

// parseResetInMessage returns the time until the reset that message states as a duration or a time, or 0.
func parseResetInMessage(message string, now time.Time) time.Duration {
	patterns := getResetPatterns()
	if match := patterns.duration.FindStringSubmatch(message); match != nil {
		var total time.Duration
		for _, term := range patterns.term.FindAllStringSubmatch(match[1], -1) {
			amount, _ := parseAmount(term[1], parseUnit(strings.ToLower(term[2])))
			total = min(total+amount, maxDelay)
		}
		return total
	}
	if match := patterns.timestamp.FindStringSubmatch(message); match != nil {
		if reset, err := time.Parse(time.RFC3339, match[1]); err == nil {
			return max(0, reset.Sub(now))
		}
	}
	if match := patterns.clockTime.FindStringSubmatch(message); match != nil {
		return resolveClockTime(match[1:], now)
	}
	return 0
}

func parseUnit(name string) time.Duration {
	if name == "ms" || strings.HasPrefix(name, "milli") {
		return time.Millisecond
	}
	return map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}[name[0]]
}

// resolveClockTime returns the time until the next occurrence of the groups of resetPatterns.clockTime.
func resolveClockTime(groups []string, now time.Time) time.Duration {
	month, day, year, zone := groups[0], groups[1], groups[2], groups[6]
	if location, err := time.LoadLocation(zone); zone != "" && err == nil {
		now = now.In(location)
	}
	text := strings.Join([]string{
		cmp.Or(month, now.Format("Jan")), cmp.Or(day, now.Format("2")), cmp.Or(year, now.Format("2006")),
		groups[3], cmp.Or(groups[4], "00"), strings.ToUpper(groups[5]),
	}, " ")
	reset, err := time.ParseInLocation("Jan 2 2006 3 04 PM", text, now.Location())
	if err != nil {
		return 0
	}
	// The message omits the seconds, so the reset is at the end of its minute.
	reset = reset.Add(time.Minute)
	// A time that has only just passed is a stale message or clock skew, not the same time tomorrow.
	const maxSkew = 30 * time.Minute
	switch passed := now.Sub(reset) > maxSkew; {
	case passed && month == "":
		reset = reset.AddDate(0, 0, 1)
	case passed && year == "" && now.Month() == time.December && reset.Month() == time.January:
		reset = reset.AddDate(1, 0, 0)
	}
	return max(0, reset.Sub(now))
}

// computeGeminiDailyReset returns the time until midnight Pacific Standard Time, by which Gemini's daily quotas have reset in any season.
func computeGeminiDailyReset(now time.Time) time.Duration {
	local := now.In(time.FixedZone("PST", -8*60*60))
	return time.Date(local.Year(), local.Month(), local.Day()+1, 0, 0, 0, 0, local.Location()).Sub(now)
}
