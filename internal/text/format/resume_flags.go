package format

import (
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// ListResumeFlags returns the limit flags, with their values, without which goal would block again:
// those of FlagsToRaise, and 0 for each budget that cannot be measured.
func ListResumeFlags(goal *schema.GoalView) []string {
	flags := FlagsToRaise(goal)
	for _, kind := range listUnmeteredKinds(goal) {
		if index := slices.Index(flags, "--"+kind.Flag); index >= 0 {
			flags[index+1] = "0"
		} else {
			flags = append(flags, "--"+kind.Flag, "0")
		}
	}
	return flags
}

// listUnmeteredKinds returns the budgets that may have blocked goal as unmetered. If the usage identifies none, that is all explicit ones.
func listUnmeteredKinds(goal *schema.GoalView) []*core.BudgetKind {
	if goal.BlockedReason == nil || goal.BlockedReason.Code != core.Unmetered {
		return nil
	}
	budget := goal.Budget.WithoutDefaults()
	if goal.RoundsStarted == 0 && budget.Tokens > 0 {
		return []*core.BudgetKind{core.TokenKind} // Only a token budget rejects an agent before its first round.
	}
	hasUnpricedModel := slices.ContainsFunc(goal.Models, func(usage core.ModelUsage) bool { return usage.UnpricedTokens > 0 })
	var limited, unmeasured []*core.BudgetKind
	for _, kind := range []*core.BudgetKind{core.TokenKind, core.CostKind} {
		if *kind.Limit(&budget) == 0 {
			continue
		}
		limited = append(limited, kind)
		if *kind.Used(&goal.Usage) == 0 || kind == core.CostKind && hasUnpricedModel {
			unmeasured = append(unmeasured, kind)
		}
	}
	if unmeasured != nil {
		return unmeasured
	}
	return limited
}
