package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// limitFlags holds the numeric limit flags. A subcommand that accepts --completion registers that flag itself.
type limitFlags struct{ schema.GoalLimits }

func (l *limitFlags) addFlags(command *cobra.Command) {
	for _, flag := range limits.AmountFlags() {
		command.Flags().Func(flag.Name, flag.Help, func(value string) error { return flag.Set(&l.GoalLimits, value) })
	}
	command.MarkFlagsMutuallyExclusive("cost", "cost-micros")
}

// isAnySet reports whether any limit flag was set.
func (l *limitFlags) isAnySet() bool { return *l != limitFlags{} }

// applyToParams copies the limits that were set into the params of a create or an edit.
func (l *limitFlags) applyToParams(params *schema.MutateParams) {
	params.GoalLimits = limits.Merge(params.GoalLimits, l.GoalLimits)
	if params.Operation == core.Create {
		params.GoalLimits = limits.OmitZeros(params.GoalLimits)
	}
}

// applyToBudget returns budget, overridden by the limits that were set.
func (l *limitFlags) applyToBudget(budget core.Budget) core.Budget {
	patched, _ := budget.Patched(l.Budget) // Flag parsing has already rejected out-of-range values.
	return patched
}
