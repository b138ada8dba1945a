package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/internal/slash"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// These methods return text for a model or a user. A rejection is a result with isError set, not an error for the host.

// isReadOnlyCall reports whether this call of a write method cannot write, and so need not wait for the write lock.
func isReadOnlyCall(params schema.Params) bool {
	switch p := params.(type) {
	case *schema.CallToolParams:
		return p.Name == goaltools.GetGoalTool
	case *schema.CommandParams:
		return slash.IsReadOnly(*p.Line)
	}
	return false
}

func (request) handleTools(p *schema.ToolsParams) (*schema.ToolsResult, error) {
	if p.ForRound {
		return goaltools.ListRoundTools(true), nil
	}
	return goaltools.ListTools(), nil
}

func (r request) handleContext(p *schema.ContextParams) (*schema.ContextResult, error) {
	state, err := r.LoadValid(p.Session)
	if err != nil {
		return nil, err
	}
	text := goaltools.BuildContext(state.Goal())
	r.AddResponseBytes(len(text))
	return &schema.ContextResult{Text: text}, nil
}

func (r request) handleCallTool(p *schema.CallToolParams) (*schema.TextResult, error) {
	w, err := r.newWriter(p, core.Model, "")
	if err != nil {
		return nil, err
	}
	written, err := w.runTool(p)
	switch {
	case engine.IsStoreError(err):
		return nil, err
	case err != nil:
		return r.buildTextResult(true, goaltools.FormatError(err), w.buildGoalResult()), nil
	}
	var notes []core.RecentNote
	if p.Name == goaltools.GetGoalTool && w.state.Goal() != nil {
		notes = w.state.Goal().Notes
	}
	return r.buildTextResult(false, goaltools.FormatResponse(&written.event, written.result.Goal, notes), written.result), nil
}

func (w *writer) runTool(p *schema.CallToolParams) (*writeResult, error) {
	if w.original != nil {
		return w.original, nil
	}
	action, err := goaltools.ParseCall(w.state, p)
	switch {
	case err != nil:
		return nil, err
	case action.Note != nil:
		return w.appendEvent(&core.Event{Type: core.NoteEvent, Note: *action.Note})
	case action.Mutation != nil:
		w.note = action.HistoryNote
		if !p.HumanTurn && w.service.blockVerifiers.hasSession(p.Session) {
			return w.applyMutation(convertBlockToClaim(action.Mutation))
		}
		return w.applyMutation(action.Mutation)
	}
	return w.buildUnchangedResult(), nil
}

func (r request) buildTextResult(isError bool, text string, result schema.GoalResult) *schema.TextResult {
	r.AddResponseBytes(len(text))
	return &schema.TextResult{IsError: isError, Text: text, GoalResult: result}
}
