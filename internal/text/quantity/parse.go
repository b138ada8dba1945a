// Package quantity parses human-readable counts, money amounts and durations.
//
// It parses every amount that the CLI prints. Ambiguous input is rejected with an error that explains the ambiguity.
package quantity

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/text/width"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// Parse parses text in unit, and returns a count, micros of money, or milliseconds.
func Parse(unit core.Unit, text string) (core.Int, error) {
	switch unit {
	case core.Micros:
		return ParseMoney(text)
	case core.Milliseconds:
		return ParseDuration(text)
	default:
		return ParseCount(text)
	}
}

// term is a number and its unit suffix, as in "2.5 hours".
type term struct{ number, suffix string }

var termPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\.?\d(?:[\d_,.']|\s\d{3}\b)*(?:e\+?\d{1,2})?)\s*([\pL\p{Sc}]*)[\s,]*(?:and\s+)?`)
})

func normalizeText(text string) string { return strings.ToLower(core.Trim(width.Narrow.String(text))) }

// splitTerms splits text into terms, and returns the unparsed remainder.
func splitTerms(text string) (terms []term, rest string, err error) {
	const maxBytes = 100
	switch {
	case len(text) > maxBytes:
		return nil, "", fmt.Errorf("amount is %d bytes long; the maximum is %d", len(text), maxBytes)
	case strings.HasPrefix(text, "-"):
		return nil, "", errors.New("amount must not be negative")
	}
	// Spreadsheets and word processors use these spaces as digit group separators.
	rest = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ").Replace(text)
	for match := termPattern().FindStringSubmatch(rest); match != nil; match = termPattern().FindStringSubmatch(rest) {
		terms = append(terms, term{match[1], match[2]})
		rest = rest[len(match[0]):]
	}
	return terms, rest, nil
}

var (
	commaGroupsPattern    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`) })
	ambiguousPointPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`) })
)

func (t term) parseScaled(scale int64) (*big.Rat, error) {
	digits := strings.NewReplacer("_", "", "'", "", " ", "").Replace(t.number)
	if strings.Contains(digits, ",") && !commaGroupsPattern().MatchString(digits) {
		return nil, fmt.Errorf("the comma in %s could be a decimal point or could group thousands; use a point for decimals", t.number)
	}
	if strings.Count(digits, ".") > 1 {
		return nil, fmt.Errorf("%s has more than one decimal point; use commas to group thousands", t.number)
	}
	value, ok := new(big.Rat).SetString(strings.ReplaceAll(digits, ",", ""))
	if !ok {
		return nil, fmt.Errorf("%s is not a number", t.number)
	}
	return value.Mul(value, big.NewRat(scale, 1)), nil
}

func toInteger(value *big.Rat, fractionMessage string) (core.Int, error) {
	if !value.IsInt() {
		return 0, errors.New(fractionMessage)
	}
	if !value.Num().IsInt64() || value.Num().Int64() > core.MaxInt {
		return 0, fmt.Errorf("amount is too large; the maximum is %d", core.MaxInt)
	}
	return core.Int(value.Num().Int64()), nil
}

var countScales = map[string]int64{
	"": 1, "token": 1, "tokens": 1, "round": 1, "rounds": 1,
	"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "billion": 1e9,
}

// ParseCount parses a whole number, such as 2M, 500k or 2,000,000.
func ParseCount(text string) (core.Int, error) {
	terms, rest, err := splitTerms(normalizeText(text))
	if err != nil {
		return 0, err
	}
	if len(terms) != 1 || countScales[terms[0].suffix] == 0 || countScales[rest] != 1 {
		return 0, errors.New("count must be a whole number, such as 40, 500k, 2M or 2,000,000")
	}
	single, scale := terms[0], countScales[terms[0].suffix]
	if scale == 1 && ambiguousPointPattern().MatchString(single.number) {
		return 0, fmt.Errorf("the point in %s could be a decimal point or could group thousands; omit it, or use a comma", single.number)
	}
	value, err := single.parseScaled(scale)
	if err != nil {
		return 0, err
	}
	return toInteger(value, "count must be a whole number")
}

// The sidecar is currency-agnostic, so every currency symbol or name means the host's currency.
var moneyScales = map[string]int64{
	"": 1e6, "$": 1e6, "€": 1e6, "£": 1e6, "¥": 1e6, "usd": 1e6, "eur": 1e6, "gbp": 1e6, "dollar": 1e6, "dollars": 1e6, "euro": 1e6, "euros": 1e6,
	"c": 1e4, "¢": 1e4, "cent": 1e4, "cents": 1e4, "k": 1e9,
}

// ParseMoney parses an amount such as 5 or $2.50, and returns micros.
func ParseMoney(text string) (core.Int, error) {
	terms, rest, err := splitTerms(strings.TrimLeft(strings.TrimPrefix(normalizeText(text), "us"), "$€£¥ "))
	if err != nil {
		return 0, err
	}
	if len(terms) != 1 || moneyScales[terms[0].suffix] == 0 || rest != "" {
		return 0, errors.New("value must be an amount of money, such as 5 or $2.50")
	}
	// A shell expands an unquoted $2.50 to .50, which would silently parse as a different amount.
	if strings.HasPrefix(normalizeText(text), ".") {
		return 0, fmt.Errorf("a shell may have expanded a $ and a digit before %s; omit the $, or write 0%[1]s", terms[0].number)
	}
	value, err := terms[0].parseScaled(moneyScales[terms[0].suffix])
	if err != nil {
		return 0, err
	}
	return toInteger(value, "amount has more than six decimals")
}

const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

var durationScales = map[string]int64{
	"ms": 1, "millisecond": 1, "milliseconds": 1,
	"s": second, "sec": second, "secs": second, "second": second, "seconds": second,
	"m": minute, "min": minute, "mins": minute, "minute": minute, "minutes": minute,
	"h": hour, "hr": hour, "hrs": hour, "hour": hour, "hours": hour,
	"d": day, "day": day, "days": day, "w": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

// ParseDuration parses a duration such as 90m, 1d, 1h30m or "2 hours", and returns milliseconds.
func ParseDuration(text string) (core.Int, error) {
	terms, rest, err := splitTerms(normalizeText(text))
	if err != nil {
		return 0, err
	}
	if strings.HasPrefix(rest, ":") {
		return 0, errors.New("duration could be hours and minutes or minutes and seconds; write it as 1h30m or 1m30s")
	}
	if len(terms) == 0 || rest != "" {
		return 0, errors.New(`value must be a duration, such as 90m, 8h, 1d or "2 hours"`)
	}
	total := new(big.Rat)
	for _, part := range terms {
		scale := durationScales[part.suffix]
		if part.suffix == "" && strings.Trim(part.number, "0.") != "" {
			return 0, fmt.Errorf("%s has no unit, so it could be seconds, minutes or hours; write %[1]ss, %[1]sm or %[1]sh", part.number)
		}
		if part.suffix != "" && scale == 0 {
			return 0, fmt.Errorf("%s is not a unit of time; use s, m, h, d or w", core.Excerpt(part.suffix))
		}
		value, err := part.parseScaled(scale)
		if err != nil {
			return 0, err
		}
		total.Add(total, value)
	}
	return toInteger(total, "duration must be a whole number of milliseconds")
}

// ParseAge is like Duration, but rejects a single term in "m", which in an age could mean minutes or months.
func ParseAge(text string) (core.Int, error) {
	terms, _, err := splitTerms(normalizeText(text))
	if err == nil && len(terms) == 1 && terms[0].suffix == "m" {
		return 0, fmt.Errorf("%sm could be minutes or months; write %[1]smin, or give days, as in 30d", terms[0].number)
	}
	return ParseDuration(text)
}
