package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// CallToolIfArmed is CallTool for the agent of a driver on c. It rejects a write unless goalID is still the session's
// goal and no other driver has taken it over. The check and the write share a transaction.
func (c *Conn) CallToolIfArmed(goalID string, params *schema.CallToolParams) (*schema.TextResult, error) {
	if isReadOnlyCall(params) {
		return Invoke(c, CallTool, params)
	}
	params.GoalID = goalID
	call := &PendingCall[schema.TextResult]{engine.Call{Access: engine.Writes}}
	call.Run = func(engineRequest *engine.Request) (any, error) {
		r := request{engineRequest, c.service}
		state, err := r.LoadValid(params.Session)
		if err != nil {
			return nil, err
		}
		// The tool itself rejects a goal that is not active, with a more specific message.
		if goal := state.Goal(); goal != nil && (goal.ID != goalID || goal.Phase == core.Active && !r.IsDriver(params.Session, state)) {
			return &schema.TextResult{IsError: true, Text: "Another run has taken the goal over, so this call changed nothing. Stop work and end your turn."}, nil
		}
		return r.handleCallTool(params)
	}
	c.Do([]*engine.Call{&call.Call})
	return call.GetResult()
}
