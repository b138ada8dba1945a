package format

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// CountWithNoun formats count and noun, as in "1 round" and "2,000 rounds". The plural adds an s.
func CountWithNoun[T ~int | ~int64](count T, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return core.FormatCount(count) + " " + noun + "s"
}

// Amounts formats the amount of each spend kind with its unit or label, omitting zero amounts.
func Amounts(amountOf func(*core.BudgetKind) *core.Int) []string {
	var amounts []string
	for _, kind := range core.SpendKinds {
		switch amount := *amountOf(kind); {
		case amount == 0:
		case kind.Unit == core.Count:
			amounts = append(amounts, CountWithNoun(amount, strings.TrimSuffix(kind.Noun, "s")))
		case kind.Unit == core.Micros:
			amounts = append(amounts, strings.ToLower(kind.Label)+" "+core.FormatMoney(amount))
		default:
			amounts = append(amounts, kind.Format(amount))
		}
	}
	return amounts
}

// Spend applies Amounts to spend.
func Spend(spend core.Spend) []string {
	return Amounts(func(kind *core.BudgetKind) *core.Int { return kind.Spent(&spend) })
}

// DiffStat returns stat as in "2 files +10 -3".
func DiffStat(stat core.DiffStat) string {
	return fmt.Sprintf("%s +%d -%d", CountWithNoun(stat.Files, "file"), stat.Insertions, stat.Deletions)
}

// RoundAmount formats amount for a narrow column. It rounds money to cents, and durations of a second or more to seconds.
func RoundAmount(kind *core.BudgetKind, amount core.Int) string {
	const cent = 10_000
	step := core.Int(1)
	switch {
	case amount == 0:
		return "-"
	case kind.Unit == core.Micros && amount < cent:
		return "<0.01"
	case kind.Unit == core.Micros:
		step = cent
	case kind.Unit == core.Milliseconds && amount >= 1000:
		step = 1000
	}
	return kind.Format((amount + step/2) / step * step)
}
