package methods

import (
	"github.com/google/uuid"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// writer is the context of a call that may append events to a session.
type writer struct {
	request
	session string
	state   *core.State
	actor   core.Actor
	note    string
	// requestKey is the idempotency key, and requestHash is the hash of the params. Both are empty without a requestId.
	requestKey, requestHash string
	// original is the result of the original call, if this call is an idempotent retry.
	original *writeResult
}

// writeResult is the event that a call wrote, and the session's goal immediately after it.
type writeResult struct {
	event  core.Event
	result schema.GoalResult
}

type writeParams interface{ Writing() *schema.Write }

func (r request) newWriter(params writeParams, actor core.Actor, note string) (*writer, error) {
	state, err := r.LoadValid(params.Writing().Session)
	if err != nil {
		return nil, err
	}
	return r.newWriterWithState(state, params, actor, note)
}

func (r request) newWriterWithState(state *core.State, params writeParams, actor core.Actor, note string) (*writer, error) {
	call := params.Writing()
	w := &writer{request: r, session: call.Session, state: state, actor: actor, note: note}
	if call.RequestID == nil {
		return w, nil
	}
	return w, w.findOriginalRequest(params)
}

// writeIdempotently runs write, unless the call is a retry of an earlier requestId, and returns the resulting goal.
func (r request) writeIdempotently(params writeParams, actor core.Actor, write func(*writer) (*writeResult, error)) (*schema.GoalResult, error) {
	w, err := r.newWriter(params, actor, "")
	if err != nil {
		return nil, err
	}
	if w.original != nil {
		return &w.original.result, nil
	}
	written, err := write(w)
	if err != nil {
		return nil, err
	}
	return &written.result, nil
}

// newIntermediateWriter returns a writer without the idempotency key, for the first of a call's two events.
// The key is stored on the second event, which determines the call's result.
func (w *writer) newIntermediateWriter() *writer {
	return &writer{request: w.request, session: w.session, state: w.state, actor: w.actor}
}

func (w *writer) buildUnchangedResult() *writeResult {
	return &writeResult{result: w.buildGoalResult()}
}

func (w *writer) buildGoalResult() schema.GoalResult {
	return schema.GoalResult{Current: w.Current(w.session, w.state)}
}

// wrapConflict attaches the current view to err if its code indicates a conflict with the goal's state.
func (w *writer) wrapConflict(err error) error {
	switch core.CodeOf(err) {
	case core.AlreadyExists, core.StaleRevision, core.InvalidTransition, core.StaleRound, core.RequestConflict:
		return &ConflictError{err, w.buildGoalResult().Goal}
	default:
		return err
	}
}

// applyMutation proposes and appends one operation.
func (w *writer) applyMutation(m *core.Mutation) (*writeResult, error) {
	if m.Operation == core.Create {
		m.Ref.ID = "goal-" + uuid.NewString()
		if !m.MaxGoalRounds.IsSet {
			m.MaxGoalRounds = core.NewInput(w.service.defaultMaxGoalRounds)
		}
	}
	event, err := w.state.Propose(m, w.IsArmed(w.session, w.state), w.Now())
	if err != nil {
		return nil, w.wrapConflict(err)
	}
	event.Meta.FromUser = w.actor == core.User && event.Meta.Feedback != ""
	if err := w.checkAcquire(m); err != nil {
		return nil, err
	}
	if err := w.setRunSettings(m, &event); err != nil {
		return nil, err
	}
	written, err := w.appendEvent(&event)
	if err == nil && w.isAcquire(m) {
		err = w.writeAcquiredLease()
	}
	return written, err
}

func (w *writer) appendEvent(event *core.Event) (*writeResult, error) {
	event.Meta.Note = w.note
	record := core.Record{Session: w.session, Actor: w.actor, RequestKey: w.requestKey, RequestHash: w.requestHash}
	if err := w.Append(w.state, event, record); err != nil {
		return nil, w.wrapConflict(err)
	}
	return &writeResult{*event, w.buildGoalResult()}, nil
}

func (r request) handleMutate(p *schema.MutateParams) (*schema.MutateResult, error) {
	w, err := r.newWriter(p, p.Who(), p.Note)
	if err != nil {
		return nil, err
	}
	written := w.original
	if written == nil {
		written, err = w.applyMutation(p.Mutation())
		if err != nil {
			return nil, err
		}
	}
	return &schema.MutateResult{Operation: p.Operation, Ref: written.event.Change.Goal.Ref(), GoalResult: written.result}, nil
}
