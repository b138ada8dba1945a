package core

import (
	"errors"
	"fmt"
)

// ResetWait is the payload of a WaitEvent: a round's wait for a provider's rate limit to reset.
// It is stored so that a driver which takes the goal over waits for the remainder.
type ResetWait struct {
	GoalID string `json:"goalId"`
	Round  Int    `json:"round"`
	Ms     Int    `json:"ms"`
	Until  Int    `json:"until"`
	Reason string `json:"reason,omitzero"`
	// Provider identifies the agent whose limit was reached. A driver with another Provider need not wait.
	Provider string `json:"provider,omitzero"`
}

func (s *State) stepResetWait(event *Event) error {
	wait, goal := &event.ResetWait, s.Goal()
	switch {
	case goal == nil || goal.ID != wait.GoalID || wait.Round < 1 || !goal.isRoundInProgress(wait.Round):
		return Errorf(StaleRound, "round %d is not in progress", wait.Round)
	case wait.Ms < 1 || !isInRange(wait.Ms) || !isInRange(wait.Until):
		return fmt.Errorf("wait is out of range: ms %d, until %d", wait.Ms, wait.Until)
	case len(wait.Reason)+len(wait.Provider) > MaxTextBytes:
		return Errorf(TooLarge, "the wait's reason and provider exceed the limit of %d bytes", MaxTextBytes)
	}
	goal.Wait = &Wait{Ms: wait.Ms, Until: wait.Until, Reason: wait.Reason, Provider: wait.Provider}
	return nil
}

// IsWaiting reports whether g has a wait that ends after now.
func (g *Goal) IsWaiting(now Int) bool { return g.Wait != nil && now < g.Wait.Until }

// GetDirectory returns the directory that agents work in for g, or "" if none has yet.
// Before format 3, only the conversation recorded it.
func (g *Goal) GetDirectory() string {
	if g.Directory == "" && g.Conversation != nil {
		return g.Conversation.Directory
	}
	return g.Directory
}

// checkRunSettings validates the settings of a change that an acquire sets.
func (s *State) checkRunSettings(op Operation, settings *ChangeSettings) error {
	err := op.CheckMembers(Member{"directory", settings.Directory != ""}, Member{"keepWait", settings.KeepWait})
	switch {
	case err != nil:
		return err
	case settings.KeepWait && s.goal.Wait == nil:
		return errors.New("keepWait is set, but the goal has no wait")
	}
	return CheckSize("directory", settings.Directory, MaxTextBytes)
}
