package goaltools

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// FormatError formats the error of a rejected tool call, with a hint for the model's next action.
func FormatError(err error) string {
	hint := ""
	switch core.CodeOf(err) {
	case "":
	case core.StaleRevision:
		hint = " Call get_goal, and decide again on what it shows."
	case core.StaleRound:
		hint = " End your turn."
	case core.NotFound:
		hint = " Go on without one."
	case core.AlreadyExists:
		hint = " Call get_goal, and go on with that goal."
	case core.InvalidTransition:
		hint = " Leave the goal as it is, and tell the person."
	default:
		hint = " Correct the arguments and call again."
	}
	return "Not done: " + err.Error() + "." + hint
}

// FormatResponse formats the response to a tool call, from the event that it wrote (which may be empty) and the resulting goal.
func FormatResponse(event *core.Event, goal *schema.GoalView, notes []core.RecentNote) string {
	switch {
	case goal == nil:
		return "There is no goal."
	case event.Note.WaitMs > 0:
		return "Noted. End your turn now. The next round will follow after the wait."
	case event.Type == core.NoteEvent:
		return "Noted. Go on working, or end your turn: another round will follow."
	case event.Meta.Claim != nil:
		return "Your claim is waiting to be checked. End your turn."
	case goal.Claim != nil:
		return "Your claim that the goal is " + string(goal.Claim.GetPhase()) + " is waiting to be checked. End your turn.\n" + formatGoal(goal, notes)
	case event.Change.Operation == core.Block && goal.BlockedReason.Code == core.NeedsInput:
		return "Your question is waiting for a person. End your turn now. A later round will bring the answer as feedback."
	}
	return "The goal is " + string(goal.Phase) + ".\n" + formatGoal(goal, notes)
}

// formatGoal omits activation, because a model's tools may be served by a process that is not the driver.
func formatGoal(goal *schema.GoalView, notes []core.RecentNote) string {
	var used []string
	for _, kind := range core.BudgetKinds {
		if limit := *kind.Limit(&goal.Budget); limit > 0 {
			used = append(used, kind.FormatWithLimit(*kind.Used(&goal.Usage), limit))
		}
	}
	return QuoteAsData(struct {
		GoalID        string              `json:"goal_id"`
		Revision      core.Int            `json:"revision"`
		Objective     string              `json:"objective"`
		Phase         core.Phase          `json:"phase"`
		RoundsStarted core.Int            `json:"rounds_started"`
		MaxRounds     core.Int            `json:"max_rounds"`
		Completion    core.Completion     `json:"completion_mode"`
		BudgetUsed    []string            `json:"budget_used,omitzero"`
		Exhausted     string              `json:"exhausted,omitzero"`
		BlockedReason *core.BlockedReason `json:"blocked_reason,omitzero"`
		Feedback      string              `json:"feedback,omitzero"`
		Notes         []core.RecentNote   `json:"notes,omitzero"`
	}{
		goal.ID, goal.Revision, goal.Objective, goal.Phase, goal.RoundsStarted, goal.MaxGoalRounds,
		goal.Completion, used, goal.Exhausted, goal.BlockedReason, goal.Feedback, notes,
	})
}
