package report

import "github.com/goal-sidecar/goal-sidecar/core"

// rollbackTracker reports whether rollbacks have changed the working tree since an event. Its zero value is the state at that event.
type rollbackTracker struct {
	// originalTree is the tree before the first rollback.
	originalTree string
	isRolledBack bool
}

func (t *rollbackTracker) addCheckpoint(checkpoint *core.Checkpoint) {
	switch {
	case checkpoint.Kind == core.BackupCheckpoint && t.originalTree == "":
		t.originalTree = checkpoint.Tree
	case checkpoint.Kind == core.RollbackCheckpoint:
		t.isRolledBack = checkpoint.Tree != t.originalTree
	}
}

// trackRollbacks applies an event of the goal.
func (r *Report) trackRollbacks(event *core.Event) {
	switch event.Type {
	case core.CheckEvent:
		r.sinceCheck = rollbackTracker{}
	case core.ReviewEvent:
		r.sinceReview = rollbackTracker{}
	case core.RoundEvent:
		r.sinceRound = rollbackTracker{}
	case core.CheckpointEvent:
		for _, tracker := range []*rollbackTracker{&r.sinceCheck, &r.sinceReview, &r.sinceRound} {
			tracker.addCheckpoint(&event.Checkpoint)
		}
	}
	r.IsRolledBack = r.sinceRound.isRolledBack
	r.Verification.IsCheckStale = r.Verification.Check != nil && r.sinceCheck.isRolledBack
	r.Verification.IsReviewStale = r.Verification.Review != nil && r.sinceReview.isRolledBack
}

// describeStaleness returns the suffix for a check or a review that preceded a rollback.
func describeStaleness(isStale bool) string {
	if isStale {
		return " (before a rollback changed the files)"
	}
	return ""
}
