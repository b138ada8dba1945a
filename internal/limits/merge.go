package limits

import (
	"cmp"
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Merge returns base, with each limit that is set in overrides replaced.
func Merge(base, overrides schema.GoalLimits) schema.GoalLimits {
	if overrides.MaxGoalRounds.IsSet {
		base.MaxGoalRounds = overrides.MaxGoalRounds
	}
	for _, kind := range core.BudgetKinds {
		if limit := *kind.Patch(&overrides.Budget.Value); limit != nil {
			base.Budget.IsSet, *kind.Patch(&base.Budget.Value) = true, limit
		}
	}
	base.Completion = cmp.Or(overrides.Completion, base.Completion)
	return base
}

// CheckCeiling rejects requested limits that exceed ceiling. A budget that ceiling omits or sets to 0 is unrestricted.
func CheckCeiling(requested, ceiling schema.GoalLimits) error {
	if maximum := ceiling.MaxGoalRounds; maximum.IsSet && requested.MaxGoalRounds.Value > maximum.Value {
		return fmt.Errorf("--max-rounds may be at most %d here", maximum.Value)
	}
	for _, kind := range core.BudgetKinds {
		limit, maximum := *kind.Patch(&requested.Budget.Value), *kind.Patch(&ceiling.Budget.Value)
		if limit != nil && maximum != nil && *maximum > 0 && (*limit == 0 || *limit > *maximum) {
			return fmt.Errorf("--%s may be at most %s here", kind.Flag, kind.Format(*maximum))
		}
	}
	mustVerify := ceiling.Completion != nil && *ceiling.Completion == core.VerifiedCompletion
	if mustVerify && requested.Completion != nil && *requested.Completion != core.VerifiedCompletion {
		return fmt.Errorf("--completion must be %s here", core.VerifiedCompletion)
	}
	return nil
}

// NoCeiling returns a ceiling that allows any amount, for when the user who passes the flags also configured the host.
func NoCeiling() schema.GoalLimits {
	unlimited := schema.GoalLimits{MaxGoalRounds: core.NewInput(core.Int(core.MaxInt))}
	unlimited.Budget.IsSet = true
	for _, kind := range core.BudgetKinds {
		*kind.Patch(&unlimited.Budget.Value) = new(core.Int)
	}
	return unlimited
}

// Remaining returns the unused limits of a completed goal, for the goal that reopens it. Each limit set in raised replaces the remainder.
func Remaining(goal *core.Goal, raised schema.GoalLimits) (schema.GoalLimits, error) {
	remaining := schema.GoalLimits{MaxGoalRounds: core.NewInput(goal.MaxGoalRounds - goal.RoundsStarted), Completion: new(goal.Completion)}
	if remaining.MaxGoalRounds.Value < 1 && !raised.MaxGoalRounds.IsSet {
		return remaining, core.Errorf(core.InvalidTransition, "no rounds remain; add --max-rounds to reopen it")
	}
	remaining.Budget.IsSet = true
	for _, kind := range core.BudgetKinds {
		limit := *kind.Limit(&goal.Budget)
		if limit > 0 && kind.Spent != nil {
			limit -= *kind.Used(&goal.Usage)
			// A limit of 0 would mean unlimited.
			if limit <= 0 && *kind.Patch(&raised.Budget.Value) == nil {
				return remaining, core.Errorf(core.InvalidTransition, "the %s budget is exhausted; add --%[1]s to reopen it", kind.Flag)
			}
		}
		*kind.Patch(&remaining.Budget.Value) = &limit
	}
	budget := &remaining.Budget.Value
	if goal.Budget.DefaultCost && raised.Budget.Value.CostMicros == nil {
		budget.DefaultCost = true
		if goal.Budget.FallbackTokens > 0 && raised.Budget.Value.Tokens == nil {
			budget.FallbackTokens = cmp.Or(*budget.Tokens, goal.Budget.FallbackTokens)
		}
	}
	if goal.Budget.FallbackTokens > 0 {
		budget.Tokens = nil
	}
	return OmitZeros(Merge(remaining, raised)), nil
}
