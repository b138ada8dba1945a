package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// resolveNewGoalLimits returns the limits of a goal that a /goal line with these flags creates.
func resolveNewGoalLimits(p *schema.CommandParams, flags schema.GoalLimits) (schema.GoalLimits, error) {
	merged := limits.Merge(p.Limits, flags)
	if p.UseDefaultBudget {
		return limits.ApplyDefaults(merged), nil
	}
	// The host's 0 is no credit, whereas the user's is no limit. A flag replaces the host's value only under a ceiling of its own.
	hostBudget := p.Limits.Budget.Value
	for _, kind := range core.SpendKinds {
		if *kind.Patch(&flags.Budget.Value) != nil && *kind.Patch(&p.Ceiling.Budget.Value) != nil {
			*kind.Patch(&hostBudget) = nil
		}
	}
	return limits.OmitZeros(merged), hostBudget.CheckNoZeroSpend()
}
