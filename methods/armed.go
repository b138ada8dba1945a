package methods

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// NewArmedMutation returns a call that applies params to the goal goalID at its current revision, if that goal
// is still armed on c. Otherwise the call changes nothing, because a goal that was stopped or taken over no longer
// belongs to c. The check and the write share a transaction, so the call needs no ref and is idempotent.
func (c *Conn) NewArmedMutation(goalID string, params schema.MutateParams) *PendingCall[schema.GoalResult] {
	call := &PendingCall[schema.GoalResult]{engine.Call{Access: engine.Writes}}
	call.Run = func(r *engine.Request) (any, error) {
		w, err := request{r, c.service}.newWriter(&params, params.Who(), params.Note)
		if err != nil {
			return nil, err
		}
		current := w.buildGoalResult()
		if current.Goal.WhyNotArmed() != "" || current.Goal.ID != goalID {
			return &current, nil
		}
		mutation := params.Mutation()
		mutation.Ref = current.Goal.Ref()
		written, err := w.applyMutation(mutation)
		if err != nil {
			return nil, err
		}
		return &written.result, nil
	}
	return call
}

// NewBlockParams returns the params that block session's goal. A long message is truncated.
func NewBlockParams(session, code, message string) schema.MutateParams {
	reason := core.BlockedReason{Code: code, Message: cmp.Or(core.TruncateMiddle(message, core.MaxNoteBytes), "No reason was given.")}
	return schema.MutateParams{Write: schema.Write{Target: schema.Target{Session: session}}, Operation: core.Block, Reason: core.NewInput(reason)}
}

// BlockIfArmed blocks the goal goalID of session, unless it is no longer armed on c.
func (c *Conn) BlockIfArmed(session, goalID, code, message string) error {
	call := c.NewArmedMutation(goalID, NewBlockParams(session, code, message))
	c.Do([]*engine.Call{&call.Call})
	return call.Err
}
