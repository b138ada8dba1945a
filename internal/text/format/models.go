package format

import (
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// DescribeModelUsage returns the tokens and cost of one model.
func DescribeModelUsage(usage *core.ModelUsage) string {
	text := CountWithNoun(usage.Tokens, "token")
	if usage.CachedInputTokens > 0 {
		text += fmt.Sprintf(" (and %s cached)", core.FormatCount(usage.CachedInputTokens))
	}
	switch {
	case usage.ListPrice:
		text += ", $" + core.FormatMoney(usage.CostMicros) + " at list price"
	case usage.CostMicros == 0 && usage.UnpricedTokens > 0:
		return text + ", no price"
	default:
		text += ", cost " + core.FormatMoney(usage.CostMicros)
	}
	if usage.UnpricedTokens > 0 {
		text += fmt.Sprintf(", excluding %s with no price", CountWithNoun(usage.UnpricedTokens, "token"))
	}
	return text
}

// GetUnattributedSpend returns the part of goal's tokens and cost whose charges named no model.
func GetUnattributedSpend(goal *schema.GoalView) core.Spend {
	remainder := core.Spend{Tokens: goal.Usage.Tokens, CostMicros: goal.Usage.CostMicros}
	for _, usage := range goal.Models {
		remainder.Tokens = max(0, remainder.Tokens-usage.Tokens)
		remainder.CostMicros = max(0, remainder.CostMicros-usage.CostMicros)
	}
	return remainder
}
