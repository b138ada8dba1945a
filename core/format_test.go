package core

import (
	"math"
	"testing"
)

func TestFormat_CountsMoneyAndDurations(t *testing.T) {
	for _, c := range []struct{ got, expected string }{
		{FormatCount(0), "0"},
		{FormatCount(999), "999"},
		{FormatCount(1000), "1,000"},
		{FormatCount(-123), "-123"},
		{FormatCount(-123456), "-123,456"},
		{FormatCount(int64(math.MaxInt64)), "9,223,372,036,854,775,807"},
		{FormatMoney(0), "0.00"},
		{FormatMoney(125), "0.000125"},
		{FormatMoney(2_500_000), "2.50"},
		{FormatMoney(1_234_567_000), "1,234.567"},
		{FormatElapsed(0), "0s"},
		{FormatElapsed(250), "250ms"},
		{FormatElapsed(1500), "1.5s"},
		{FormatElapsed(60_000), "1m"},
		{FormatElapsed(125_400), "2m5s"},
		{FormatElapsed(5_400_000), "1h30m"},
		{FormatElapsed(28_800_000), "8h"},
		{FormatElapsed(math.MaxInt64), "2443359h10m22s"},
	} {
		if c.got != c.expected {
			t.Errorf("got %q, expected %q", c.got, c.expected)
		}
	}
}
