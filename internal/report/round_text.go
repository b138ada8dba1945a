package report

import (
	"cmp"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

// GetTurnSpend excludes the verifier's spend, which has its own row.
func (r *Round) GetTurnSpend() core.Spend {
	spend := r.Spend
	for _, kind := range core.SpendKinds {
		*kind.Spent(&spend) -= *kind.Spent(&r.Verifier)
	}
	return spend
}

// FormatOutcome returns the outcome, or "idle" for a round that ended normally without progress.
func (r *Round) FormatOutcome() string {
	if (r.Outcome == core.Done || r.Outcome == outcomeOver) && r.Progressed != nil && !*r.Progressed {
		return "idle"
	}
	return string(r.Outcome)
}

// FormatNote returns the round's highest-priority text.
func (r *Round) FormatNote() string {
	work := cmp.Or(r.Note, r.Summary)
	switch {
	case r.Outcome == core.Failed && r.Reason != "":
		return r.Reason
	case r.Question != "":
		return "asked: " + r.Question
	case r.Rejection != "":
		return "claim rejected: " + r.Rejection
	case r.Claim.GetPhase() == core.Blocked:
		return "blocked: " + r.Claim.Evidence
	case r.Claim != nil:
		return strings.TrimSuffix("claimed: "+cmp.Or(r.Claim.Evidence, work), ": ")
	case r.Wait != "" && r.Note != "":
		return r.Note + "; wait: " + r.Wait
	case r.Wait != "":
		return "wait: " + r.Wait
	default:
		return cmp.Or(work, r.Reason)
	}
}

// FormatChanges returns the size of the round's diff, or "" if it has no checkpoint.
func (r *Round) FormatChanges() string {
	checkpoint := r.Checkpoint
	switch {
	case checkpoint == nil:
		return ""
	case checkpoint.Error != "":
		return "not saved"
	case checkpoint.Stat.Files == 0:
		return "-"
	}
	return format.DiffStat(checkpoint.Stat)
}

// formatResult is FormatOutcome, or "rejected" for a round whose claim was rejected.
func (r *Round) formatResult() string {
	if r.Rejection != "" && (r.Outcome == core.Done || r.Outcome == outcomeOver) {
		return "rejected"
	}
	return r.FormatOutcome()
}
