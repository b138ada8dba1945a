// Package limits defines the goal limit flags that the CLI and /goal share, and enforces the host's ceiling on them.
package limits

import (
	"errors"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Flag is the command-line flag for one limit.
type Flag struct {
	Name string
	// Help has the value's placeholder in back quotes, as package flag requires.
	Help string
	Set  func(into *schema.GoalLimits, typed string) error
	// IsDuration is set if the value is a duration, which may span several words.
	IsDuration bool
}

// AmountFlags returns every flag except --completion.
func AmountFlags() []Flag {
	flags := []Flag{{"max-rounds", "allow at most `N` rounds", setMaxRounds, false}}
	for _, kind := range core.BudgetKinds {
		flags = append(flags, Flag{kind.Flag, kind.Help + "; 0 is no limit", newBudgetSetter(kind, kind.Unit), kind.Unit == core.Milliseconds})
		if kind.Unit == core.Micros {
			flags = append(flags, Flag{kind.Flag + "-micros", "the same as `N` millionths", newBudgetSetter(kind, core.Count), false})
		}
	}
	return flags
}

// FindFlag returns the flag called name, or nil.
func FindFlag(name string) *Flag {
	for _, flag := range append(AmountFlags(), Flag{Name: "completion", Set: setCompletion}) {
		if flag.Name == name {
			return &flag
		}
	}
	return nil
}

func setMaxRounds(target *schema.GoalLimits, value string) error {
	rounds, err := quantity.ParseCount(value)
	target.MaxGoalRounds = core.NewInput(rounds)
	return err
}

func newBudgetSetter(kind *core.BudgetKind, unit core.Unit) func(*schema.GoalLimits, string) error {
	return func(target *schema.GoalLimits, value string) error {
		limit, err := quantity.Parse(unit, value)
		target.Budget.IsSet, *kind.Patch(&target.Budget.Value) = true, &limit
		return err
	}
}

func setCompletion(target *schema.GoalLimits, value string) error {
	for _, completion := range core.Completions {
		if strings.EqualFold(value, string(completion)) {
			target.Completion = &completion
			return nil
		}
	}
	return errors.New("value must be one of self, verified")
}
