package core

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// RoundUp rounds a reported amount up to an integer, clamped to the range 0 to MaxInt.
func RoundUp(amount float64) Int { return Int(min(max(0, math.Ceil(amount)), MaxInt)) }

// Duration converts ms to a time.Duration, saturating instead of overflowing.
func Duration(ms Int) time.Duration {
	const maxMs = 1 << 43 // About 278 years. A time.Duration overflows at 292.
	return time.Duration(min(ms, maxMs)) * time.Millisecond
}

// FormatCount formats a count with thousands separators, as in 1,250,000.
func FormatCount[T ~int | ~int64](count T) string {
	text := strconv.FormatInt(int64(count), 10)
	firstDigit := 0
	if count < 0 {
		firstDigit = 1
	}
	for i := len(text) - 3; i > firstDigit; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// FormatMoney formats micros, which must not be negative, in units of the host's currency. It uses two
// decimals, or more if needed to be exact: 2.50, 0.000125.
func FormatMoney(micros Int) string {
	fraction := fmt.Sprintf("%06d", micros%1e6)
	return FormatCount(micros/1e6) + "." + fraction[:2] + strings.TrimRight(fraction[2:], "0")
}

// FormatElapsed formats milliseconds as a duration, as in 1.5s, 2m5s and 8h. Above a minute it rounds to seconds.
func FormatElapsed(ms Int) string {
	duration := Duration(ms)
	if duration > time.Minute {
		duration = duration.Round(time.Second)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(duration.String())
}

// Format formats amount in the kind's unit, in the syntax that flags accept.
func (kind *BudgetKind) Format(amount Int) string {
	switch kind.Unit {
	case Micros:
		return FormatMoney(amount)
	case Milliseconds:
		return FormatElapsed(amount)
	default:
		return FormatCount(amount)
	}
}

// FormatWithLimit formats amount with its limit and the kind's noun: "40 of 100 tokens", or "1h of 8h in time".
func (kind *BudgetKind) FormatWithLimit(amount, limit Int) string {
	noun := " " + kind.Noun
	if kind.Unit != Count {
		noun = " in " + kind.Noun
	}
	return kind.Format(amount) + " of " + kind.Format(limit) + noun
}
