package methods

import (
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// editorAgent is the Conversation.Agent of an editor's conversation. It matches no agent, so the run command does not load it.
const editorAgent = "(editor)"

// NewBaselineCall returns a call that stores baseline with the agent conversation that has the specified id.
// It stores nothing if session has no goal, or if the goal has moved on to another conversation.
func (c *Conn) NewBaselineCall(session, id string, baseline core.UsageBaseline) *Call {
	params := &schema.Write{Target: schema.Target{Session: session}}
	call := &engine.Call{Access: engine.Writes}
	call.Run = func(r *engine.Request) (any, error) {
		return request{r, c.service}.writeIdempotently(params, core.Host, func(w *writer) (*writeResult, error) {
			goal := w.state.Goal()
			if goal == nil {
				return nil, core.Errorf(core.StaleRound, "session %s has no goal", core.Excerpt(session))
			}
			conversation := core.Conversation{GoalID: goal.ID, Session: session, Agent: editorAgent, ID: id, Directory: "."}
			if stored := goal.Conversation; stored != nil && stored.Session == session {
				if stored.ID != id {
					return nil, core.Errorf(core.StaleRound, "conversation %s is not the goal's latest", core.Excerpt(id))
				}
				conversation = *stored
			}
			conversation.Baseline = &baseline
			return w.appendEvent(&core.Event{Type: core.ConversationEvent, Conversation: conversation})
		})
	}
	return call
}

// HasConfiguredPrice reports whether the user's configuration prices model.
func (c *Conn) HasConfiguredPrice(model string) bool {
	price, err := c.service.prices.FindPrice(model, "", time.Now())
	return err == nil && !price.IsListPrice()
}
