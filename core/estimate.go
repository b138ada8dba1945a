package core

import (
	"errors"
	"strings"
)

// Estimate is the estimated spend of a turn in progress, beyond its charges. A coding agent reports actual
// usage only when a turn ends, so this is the only record of a turn whose process is killed.
//
// An estimate is excluded from Usage while it could block a round needlessly. It is included once the goal
// is taken over or completed. In both cases, the round's next charge from the same source replaces it.
type Estimate struct {
	GoalID string `json:"goalId"`
	Round  Int    `json:"round"`
	Spend
	// Source is a prefix of the Source of the charge that will replace the estimate.
	Source string `json:"source"`
}

func (s *State) stepEstimate(event *Event) error {
	estimate := event.Estimate
	if _, err := s.ReportChangesState(&Report{GoalID: estimate.GoalID, Round: estimate.Round}); err != nil {
		return err
	}
	if estimate.Source == "" {
		return errors.New("an estimate requires a non-empty source")
	}
	if err := errors.Join(estimate.Check(), CheckSize("source", estimate.Source, MaxNameBytes)); err != nil {
		return err
	}
	s.goal.Estimate = &estimate
	// A complete goal is never taken over, so later estimates from its last turn are applied immediately.
	if s.goal.Phase == Complete {
		s.revertEstimate(estimate.Round, estimate.Source)
		s.applyEstimate()
	}
	return nil
}

// applyEstimate adds the pending estimate, if any, to the goal's usage.
func (s *State) applyEstimate() {
	goal := &s.goal
	if goal.Estimate == nil {
		return
	}
	s.addToRound(goal.Estimate.Round, goal.Estimate.Spend)
	goal.appliedEstimate, goal.Estimate = goal.Estimate, nil
}

// supersedeEstimates discards the pending and applied estimates that charge replaces.
func (s *State) supersedeEstimates(charge *Charge) {
	if s.goal.Estimate.matchesTurn(charge.Round, charge.Source) {
		s.goal.Estimate = nil
	}
	s.revertEstimate(charge.Round, charge.Source)
}

// revertEstimate subtracts an applied estimate from the usage, because its turn is still running and has reported newer usage.
func (s *State) revertEstimate(round Int, source string) {
	if applied := s.goal.appliedEstimate; applied.matchesTurn(round, source) {
		s.addToRound(round, applied.negateAmounts())
		s.goal.appliedEstimate = nil
	}
}

func (e *Estimate) matchesTurn(round Int, source string) bool {
	return e != nil && e.Round == round && strings.HasPrefix(source, e.Source)
}
