package methods

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (r request) handleRejectClaim(p *schema.RejectClaimParams) (*schema.GoalResult, error) {
	return r.writeIdempotently(p, core.Host, func(w *writer) (*writeResult, error) {
		feedback := cmp.Or(core.TruncateMiddle(p.Feedback, core.MaxTextBytes), "Your claim that the goal is complete was rejected, and no reason was given.")
		return w.applyMutation(&core.Mutation{Operation: core.Edit, Ref: core.Ref(*p.Ref), Feedback: core.NewInput(feedback), RejectsClaim: true})
	})
}

func (r request) handleTell(p *schema.TellParams) (*schema.GoalResult, error) {
	return r.writeIdempotently(p, core.User, func(w *writer) (*writeResult, error) { return w.addUserFeedback(p.Text, p.Drive) })
}

// addUserFeedback adds text as feedback, which also ends a wait. It resumes a goal that is blocked with NeedsInput.
func (w *writer) addUserFeedback(text string, drive *bool) (*writeResult, error) {
	goal := w.state.Goal()
	if goal == nil {
		return nil, core.Errorf(core.NotFound, "the session has no goal")
	}
	if goal.Phase == core.Complete {
		return nil, w.wrapConflict(core.Errorf(core.InvalidTransition, "cannot add feedback to goal %s: phase is complete", core.Excerpt(goal.ID)))
	}
	feedback := &core.Mutation{Operation: core.Edit, Ref: goal.Ref(), Feedback: core.NewInput(text)}
	needsInput := goal.Phase == core.Blocked && goal.BlockedReason.Code == core.NeedsInput
	if !needsInput || goal.LimitToRaise() != nil {
		return w.applyMutation(feedback)
	}
	if drive == nil {
		elsewhere, err := w.isLeasedElsewhere(w.session)
		if err != nil {
			return nil, err
		}
		drive = new(!elsewhere)
	}
	if err := w.checkAcquire(&core.Mutation{Operation: core.Resume, Drive: drive}); err != nil {
		return nil, err
	}
	if _, err := w.newIntermediateWriter().applyMutation(feedback); err != nil {
		return nil, err
	}
	return w.applyMutation(&core.Mutation{Operation: core.Resume, Ref: goal.Ref(), Drive: drive})
}
