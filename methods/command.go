package methods

import (
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/slash"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (r request) handleCommand(p *schema.CommandParams) (*schema.TextResult, error) {
	w, err := r.newWriter(p, core.User, "")
	if err != nil {
		return nil, err
	}
	leases, err := r.loadDriverLeases(p.Session)
	if err != nil {
		return nil, err
	}
	buildStatus := func(result schema.GoalResult) *slash.SessionStatus {
		return &slash.SessionStatus{Goal: result.Goal, Driver: leases[p.Session].buildStatus(w.state), Now: time.UnixMilli(int64(r.Now()))}
	}
	if w.original != nil {
		return r.buildTextResult(false, buildStatus(w.original.result).FormatResponse(slash.Verb(w.original.event.Change.Operation)), w.original.result), nil
	}
	verb, err := w.executeLine(p, buildStatus(w.buildGoalResult()).IsRunning())
	if engine.IsStoreError(err) {
		return nil, err
	}
	result := w.buildGoalResult()
	if err != nil {
		return r.buildTextResult(true, buildStatus(result).FormatError(err), result), nil
	}
	return r.buildTextResult(false, buildStatus(result).FormatResponse(verb), result), nil
}

// executeLine executes p.Line and returns the verb to report. running is whether any connection is running the goal.
func (w *writer) executeLine(p *schema.CommandParams, running bool) (slash.Verb, error) {
	goal := w.state.Goal()
	line, err := slash.ParseLine(*p.Line, goal)
	if err != nil {
		return "", err
	}
	if err := limits.CheckCeiling(line.Limits, limits.Merge(p.Limits, p.Ceiling)); err != nil {
		return "", err
	}
	m := &core.Mutation{Operation: core.Operation(line.Verb), Drive: p.Drive}
	if goal != nil {
		m.Ref = goal.Ref()
	}
	switch line.Verb {
	case slash.Status, slash.Help:
	case slash.Tell:
		_, err = w.addUserFeedback(line.Text, p.Drive)
	case slash.Reopen:
		_, err = w.reopenGoal(line.Limits, p.Drive)
	case slash.Resume:
		// A resume with drive set takes the goal over from a driver on another connection.
		alreadyRunning := running && (w.IsArmed(w.session, w.state) || !core.ShouldDrive(p.Drive))
		return w.resumeWithLimits(m, line.Limits, alreadyRunning)
	case slash.Pause:
		if goal != nil && goal.Phase == core.Paused {
			return slash.Status, nil
		}
		_, err = w.applyMutation(m)
	case slash.Create:
		if line.Limits, err = resolveNewGoalLimits(p, line.Limits); err != nil {
			return "", err
		}
		fallthrough
	default:
		if line.Text != "" {
			m.Objective = core.NewInput(line.Text)
		}
		line.Limits.Limit(m)
		_, err = w.applyMutation(m)
	}
	return line.Verb, err
}

// resumeWithLimits applies any raised limits and then resumes. If alreadyRunning is set, the resume is skipped without an error.
func (w *writer) resumeWithLimits(m *core.Mutation, raised schema.GoalLimits, alreadyRunning bool) (slash.Verb, error) {
	hasLimits := raised != schema.GoalLimits{}
	edit := &core.Mutation{Operation: core.Edit, Ref: m.Ref}
	raised.Limit(edit)
	switch {
	case alreadyRunning && !hasLimits:
		return slash.Status, nil
	case alreadyRunning:
		_, err := w.applyMutation(edit)
		return slash.Edit, err
	}
	return slash.Resume, w.editAndResume(edit, m.Drive)
}

func (r request) handleReopen(p *schema.ReopenParams) (*schema.GoalResult, error) {
	return r.writeIdempotently(p, p.Who(), func(w *writer) (*writeResult, error) {
		w.note = p.Note
		return w.reopenGoal(p.GoalLimits, p.Drive)
	})
}

// reopenedFeedback stops the model from immediately completing the goal again.
const reopenedFeedback = "This goal was marked complete, and its owner has reopened it because it is not. Find what is missing before you complete it again."

// reopenGoal creates a goal with the objective of the completed one, and its remaining limits.
func (w *writer) reopenGoal(raised schema.GoalLimits, drive *bool) (*writeResult, error) {
	goal := w.state.Goal()
	if goal == nil {
		return nil, core.Errorf(core.NotFound, "the session has no goal")
	}
	if goal.Phase != core.Complete {
		return nil, w.wrapConflict(core.Errorf(core.InvalidTransition, "the goal is %s, and only a complete one can be reopened", goal.Phase))
	}
	remaining, err := limits.Remaining(goal, raised)
	if err != nil {
		return nil, w.wrapConflict(err)
	}
	create := &core.Mutation{Operation: core.Create, Objective: core.NewInput(goal.Objective), Drive: drive, Directory: goal.GetDirectory()}
	remaining.Limit(create)
	if _, err := w.newIntermediateWriter().applyMutation(create); err != nil {
		return nil, err
	}
	return w.applyMutation(&core.Mutation{Operation: core.Edit, Ref: w.state.Goal().Ref(), Feedback: core.NewInput(reopenedFeedback)})
}
