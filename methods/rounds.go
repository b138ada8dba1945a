package methods

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (r request) handleStartRound(p *schema.StartRoundParams) (*schema.StartRoundResult, error) {
	w, err := r.newWriter(p, p.Who(), p.Note)
	if err != nil {
		return nil, err
	}
	if w.original != nil {
		return &schema.StartRoundResult{Reason: schema.RefusedReplayed, GoalResult: w.original.result}, nil
	}
	reason, err := w.checkAdmission(p)
	if err != nil {
		return nil, err
	}
	if reason != "" {
		return &schema.StartRoundResult{Reason: reason, GoalResult: w.buildGoalResult()}, nil
	}
	goal := w.state.Goal()
	if goal.AwaitsEnd() {
		lost := &core.RoundResult{GoalID: goal.ID, Round: goal.RoundsStarted, Outcome: core.Lost}
		if _, err := w.newIntermediateWriter().appendRoundEnd(lost); err != nil {
			return nil, err
		}
	}
	round := core.Round{GoalID: goal.ID, Revision: goal.Revision, Round: goal.RoundsStarted + 1, WillEnd: p.WillEnd}
	prompt := goaltools.BuildRoundPrompt(w.state)
	goalContext := goaltools.BuildContext(goal)
	r.AddResponseBytes(len(prompt) + len(goalContext))
	written, err := w.appendEvent(&core.Event{Type: core.RoundEvent, Round: round})
	if err != nil {
		return nil, err
	}
	return &schema.StartRoundResult{Admitted: true, Round: round.Round, Prompt: prompt, Context: goalContext, GoalResult: written.result}, nil
}

// checkAdmission returns why no round may start, or "" if one may. It blocks a goal that has reached a limit.
func (w *writer) checkAdmission(p *schema.StartRoundParams) (schema.RoundRefusal, error) {
	goal := w.state.Goal()
	if goal != nil && p.Ref != nil {
		if _, err := w.state.RequireGoal(core.Ref(*p.Ref)); err != nil {
			return "", w.wrapConflict(err)
		}
	}
	if reason := w.buildGoalResult().Goal.WhyNotArmed(); reason != "" {
		return reason, nil
	}
	if goal.Claim != nil {
		return schema.RefusedClaimPending, nil
	}
	if limit := cmp.Or(goal.ReasonToBlock(), w.findUnpricedReason(goal)); limit != nil {
		_, err := w.applyMutation(&core.Mutation{Operation: core.Block, Ref: goal.Ref(), Reason: core.NewInput(*limit)})
		return schema.RoundRefusal(core.Blocked), err
	}
	if goal.IsWaiting(w.Now()) && (p.ElapsedWait == nil || *p.ElapsedWait != *goal.Wait) {
		return schema.RefusedWaiting, nil
	}
	return "", nil
}

func (r request) handleReportRound(p *schema.ReportRoundParams) (*schema.GoalResult, error) {
	return r.writeIdempotently(p, core.Host, func(w *writer) (*writeResult, error) {
		report := core.Report{GoalID: p.GoalID, Round: *p.Round, Spend: p.Spend, Progressed: p.Progressed}
		if p.Attempt > 1 {
			report.Attempt = p.Attempt
		}
		changesState, err := w.state.ReportChangesState(&report)
		if err != nil || !changesState {
			return w.buildUnchangedResult(), w.wrapConflict(err)
		}
		return w.appendEvent(&core.Event{Type: core.ReportEvent, Report: report})
	})
}

func (r request) handleEndRound(p *schema.EndRoundParams) (*schema.GoalResult, error) {
	return r.writeIdempotently(p, core.Host, func(w *writer) (*writeResult, error) { return w.appendRoundEnd(&p.RoundResult) })
}

func (w *writer) appendRoundEnd(result *core.RoundResult) (*writeResult, error) {
	event, err := w.state.ProposeEnd(result, w.Now())
	if err != nil || event == nil {
		return w.buildUnchangedResult(), w.wrapConflict(err)
	}
	return w.appendEvent(event)
}
