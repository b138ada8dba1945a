package report

import (
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// State classifies a goal by what its owner has to do.
type State string

// The states. Undriven is an active goal that no live loop holds.
const (
	NoGoal      State = "none"
	Asking      State = core.NeedsInput
	NeedsReview State = core.NeedsReview
	Blocked     State = "blocked"
	Paused      State = "paused"
	Running     State = "running"
	Undriven    State = "active"
	Complete    State = "complete"
	Corrupt     State = "corrupt"
)

// Status is a goal's outcome so far, and the reason for it.
type Status struct {
	State  State  `json:"state"`
	Label  string `json:"label"`
	Reason string `json:"reason,omitzero"`
}

// DescribeStatus returns the status of goal, whose live driver is driver. Both may be nil.
func DescribeStatus(goal *schema.GoalView, driver *schema.DriverStatus, now time.Time) Status {
	switch {
	case goal == nil:
		return Status{NoGoal, "No goal", ""}
	case goal.Phase == core.Complete:
		return Status{Complete, "Complete", ""}
	case goal.Phase == core.Paused:
		return Status{Paused, "Paused", goal.PauseNote}
	case goal.Phase == core.Active && driver != nil && driver.Holds:
		activity := format.DescribeActivity(goal, driver, now)
		return Status{Running, "Running", strings.ToUpper(activity[:1]) + activity[1:]}
	case goal.Phase == core.Active:
		return Status{Undriven, "Active", "No loop is running."}
	case goal.BlockedReason.Code == core.NeedsInput:
		return Status{Asking, "Needs an answer", goal.BlockedReason.Message}
	case goal.BlockedReason.Code == core.NeedsReview:
		return Status{NeedsReview, "Needs review", goal.BlockedReason.Message}
	}
	return Status{Blocked, "Blocked (" + goal.BlockedReason.Code + ")", goal.BlockedReason.Message}
}

// Note is a message and the commands that it introduces.
type Note = runner.WorkspaceNote

// Commands formats the command lines that a report suggests.
type Commands struct {
	// Format returns the command line for subcommand on session.
	Format func(subcommand, session string, args ...string) string
	// SuggestNext returns the commands that continue goal, in order. driver may be nil.
	SuggestNext func(session string, goal *schema.GoalView, driver *schema.DriverStatus) []string
}

// AddGuidance sets Attention and Next, and the reason for a completion.
func (r *Report) AddGuidance(commands Commands) {
	if r.Goal == nil {
		return
	}
	r.Attention = r.listAttention()
	r.Next = commands.SuggestNext(r.Session, r.Goal, r.Driver)
	if r.Status.State != Complete {
		return
	}
	r.Status.Reason = r.explainCompletion()
	if r.IsRolledBack {
		r.Next = []string{commands.Format("reopen", r.Session), commands.Format("run", r.Session)}
	} else if r.hasChanges() {
		r.Next = []string{commands.Format("diff", r.Session)}
	}
}

func (r *Report) hasChanges() bool { return r.Workspace != nil && r.Workspace.Stat.Files > 0 }

func (r *Report) listAttention() []Note {
	var notes []Note
	if r.IsRolledBack {
		notes = append(notes, Note{Text: "The files were rolled back after the latest round."})
	}
	if lines := runner.DescribeDenials(r.Denials); lines != nil {
		notes = append(notes, Note{Text: strings.Join(lines, "\n")})
	}
	if r.Goal != nil && r.Goal.Uncharged != nil && r.Status.State != Running {
		notes = append(notes, Note{Text: "About " + strings.Join(format.Spend(*r.Goal.Uncharged), ", ") + " more was spent in a turn that has not reported its usage."})
	}
	if r.Workspace != nil {
		notes = append(notes, r.Workspace.Notes...)
	}
	return notes
}

func (r *Report) explainCompletion() string {
	v := &r.Verification
	isChecked := v.Check != nil && v.Check.Status == core.CheckPassed && !v.IsCheckStale
	isReviewed := v.Review != nil && v.Review.Verdict == core.Accepted && !v.IsReviewStale
	switch {
	case r.IsRolledBack && isChecked:
		return "The files were rolled back after the latest round, and the check passed after that."
	case r.IsRolledBack:
		return "The goal is marked complete, but its files were rolled back, and the result is not verified."
	case v.CompletedBy == core.User:
		return "A user marked the goal complete."
	case v.Check != nil && !isChecked && !v.IsCheckStale:
		return "The goal is marked complete, but its latest check did not pass."
	case isChecked && isReviewed:
		return "The check passed, and the reviewer accepted the work."
	case isChecked:
		return "The check passed."
	case isReviewed:
		return "The reviewer accepted the work."
	case v.CompletedBy == core.Model:
		return "The model marked the goal complete. Nothing checked its work."
	case v.Claim != nil && v.Rejection == "":
		return "The host accepted the model's claim."
	}
	return "The host marked the goal complete."
}
