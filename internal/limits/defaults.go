package limits

import (
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// The default budget of a new goal under the run and acp commands.
const (
	defaultCostMicros     = 25_000_000
	defaultElapsedMs      = 12 * 60 * 60 * 1000
	defaultFallbackTokens = 10_000_000
)

// OmitZeros prepares a user's flags for a create. In a flag 0 means no limit, which a create expresses by omission.
func OmitZeros(requested schema.GoalLimits) schema.GoalLimits {
	for _, kind := range core.SpendKinds {
		if limit := kind.Patch(&requested.Budget.Value); *limit != nil && **limit == 0 {
			*limit = nil
		}
	}
	return requested
}

// HasSpendLimit reports whether requested limits tokens, cost or time.
func HasSpendLimit(requested schema.GoalLimits) bool {
	for _, kind := range core.SpendKinds {
		if limit := *kind.Patch(&requested.Budget.Value); limit != nil && *limit > 0 {
			return true
		}
	}
	return false
}

// ApplyDefaults is OmitZeros, and adds the default budget if requested has no spend limit. A flag of 0 removes its own default.
func ApplyDefaults(requested schema.GoalLimits) schema.GoalLimits {
	if HasSpendLimit(requested) {
		return OmitZeros(requested)
	}
	budget := &requested.Budget.Value
	requested.Budget.IsSet = true
	if budget.CostMicros == nil {
		budget.CostMicros, budget.DefaultCost = new(core.Int(defaultCostMicros)), true
		if budget.Tokens == nil {
			budget.FallbackTokens = defaultFallbackTokens
		}
	}
	if budget.ElapsedMs == nil {
		budget.ElapsedMs = new(core.Int(defaultElapsedMs))
	}
	return OmitZeros(requested)
}

// DescribeDefaults returns a one-line notice of a budget that ApplyDefaults supplied, or "" if it has no limit.
func DescribeDefaults(budget core.Budget) string {
	var amounts, flags []string
	if budget.CostMicros > 0 {
		amounts = append(amounts, "$"+strings.TrimSuffix(core.FormatMoney(budget.CostMicros), ".00")+" at list prices")
		flags = append(flags, "--cost 0")
	}
	if budget.ElapsedMs > 0 {
		amounts = append(amounts, core.FormatElapsed(budget.ElapsedMs))
		flags = append(flags, "--time 0")
	}
	if amounts == nil {
		return ""
	}
	return "Default budget: " + strings.Join(amounts, " and ") + " (remove with " + strings.Join(flags, " ") + ")."
}
