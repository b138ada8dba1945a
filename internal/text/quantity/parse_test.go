package quantity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// checkParseCases parses each key of cases. The value is the expected result, or a substring of the expected error.
func checkParseCases(t *testing.T, parse func(string) (core.Int, error), cases map[string]any) {
	for text, expected := range cases {
		got, err := parse(text)
		cause, expectsError := expected.(string)
		if expectsError && (err == nil || !strings.Contains(err.Error(), cause)) || !expectsError && (err != nil || fmt.Sprint(got) != fmt.Sprint(expected)) {
			t.Errorf("%q gives %d and %v, expected %v", text, got, err, expected)
		}
	}
}

func TestParseCount_ValidAndInvalidInput(t *testing.T) {
	checkParseCases(t, ParseCount, map[string]any{
		"0": 0, "40": 40, "010": 10, "4.0": 4, "1e6": 1_000_000, "2M": 2_000_000, "2m": 2_000_000, "500k": 500_000, "1.5 K": 1500,
		"2,000,000": 2_000_000, "2_000_000": 2_000_000, "2 000 000": 2_000_000, "2\u202f000": 2000, "\ufeff 2 million tokens\r\n": 2_000_000,
		"１００": 100, "1.250k": 1250, "9007199254740991": 9007199254740991,
		"2,5": "decimal point", "20,00": "decimal point", "2.000": "could group thousands", "2.000.000": "more than one",
		"1.5": "whole number", "-1": "negative", "": "such as", "null": "such as", "5 5": "such as", "5x": "such as", "1e99": "too large", "0x10": "such as",
	})
}

func TestParseMoney_ValidAndInvalidInput(t *testing.T) {
	checkParseCases(t, ParseMoney, map[string]any{
		"5": 5_000_000, "$2.50": 2_500_000, "US$ 5": 5_000_000, "5€": 5_000_000, "20 USD": 20_000_000, "50c": 500_000, "$.50": 500_000,
		"1,200.50": 1_200_500_000, "0.000125": 125, "0": 0,
		"2,50": "decimal point", ".50": "shell", "0.0000001": "six decimals", "5m": "such as", "$": "such as", "$-5": "negative",
	})
}

func TestParseDuration_ValidAndInvalidInput(t *testing.T) {
	checkParseCases(t, ParseDuration, map[string]any{
		"0": 0, "200ms": 200, "90m": 90 * minute, "90M": 90 * minute, "1d": day, "2 hours": 2 * hour, "1.5h": 90 * minute, "1h30m": 90 * minute,
		"1 hour and 30 minutes": 90 * minute, "1 day, 2 hrs": 26 * hour, "1w": 7 * day,
		"90": "no unit", "1h30": "no unit", "1:30": "hours and minutes", "2 months": "not a unit", "1,5h": "decimal point",
		"0.1ms": "whole number", "soon": "such as", "-1h": "negative",
	})
	checkParseCases(t, ParseAge, map[string]any{"30d": 30 * day, "6m": "minutes or months", "6min": 6 * minute, "1h6m": 66 * minute})
}

func TestParse_RoundTripsFormattedAmounts(t *testing.T) {
	for _, kind := range core.BudgetKinds {
		for _, value := range []core.Int{0, 7, 1000, 1234, 59_999, 2_000_000, 86_400_000, 1_234_567_000} {
			printed := kind.Format(value)
			if got, err := Parse(kind.Unit, printed); got != value || err != nil {
				t.Errorf("%s reads as %d, not %d: %v", printed, got, value, err)
			}
		}
	}
}
