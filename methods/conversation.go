package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// These calls are not in the method table, because only in-process code starts agents.

// GetConversation returns the latest agent conversation for session's current goal, or nil.
func (c *Conn) GetConversation(session string) (*core.Conversation, error) {
	call := PendingCall[core.Conversation]{engine.Call{Access: engine.Reads}}
	call.Run = func(r *engine.Request) (any, error) {
		state, err := r.LoadValid(session)
		if err != nil || state.Goal() == nil {
			return (*core.Conversation)(nil), err
		}
		return state.Goal().Conversation, nil
	}
	c.Do([]*engine.Call{&call.Call})
	return call.GetResult()
}

// GetRecentNotes returns the notes that a prompt would quote for session's current goal. The caller must not modify them.
func (c *Conn) GetRecentNotes(session string) ([]core.RecentNote, error) {
	var notes []core.RecentNote
	call := engine.Call{Access: engine.Reads}
	call.Run = func(r *engine.Request) (any, error) {
		state, err := r.LoadValid(session)
		if err == nil && state.Goal() != nil {
			notes = state.Goal().Notes
		}
		return nil, err
	}
	c.Do([]*engine.Call{&call})
	return notes, call.Err
}

// SetConversation stores the conversation that an agent has started for its session's current goal.
func (c *Conn) SetConversation(conversation *core.Conversation) error {
	return c.appendEvent(conversation.Session, &core.Event{Type: core.ConversationEvent, Conversation: *conversation})
}

func (c *Conn) appendEvent(session string, event *core.Event) error {
	params := &schema.Write{Target: schema.Target{Session: session}}
	call := engine.Call{Access: engine.Writes}
	call.Run = func(r *engine.Request) (any, error) {
		return request{r, c.service}.writeIdempotently(params, core.Host, func(w *writer) (*writeResult, error) { return w.appendEvent(event) })
	}
	c.Do([]*engine.Call{&call})
	return call.Err
}
