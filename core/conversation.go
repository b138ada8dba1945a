package core

import "errors"

// Conversation identifies the agent conversation that works on a goal, so that it can be reloaded after a restart.
// Its fields are only passed as data to the agent that the user started.
type Conversation struct {
	GoalID string `json:"goalId"`
	// Session is the session that started the conversation. A fork copies the event, and must not reuse its parent's conversation.
	Session   string `json:"session"`
	Agent     string `json:"agent"`
	ID        string `json:"id"`
	Directory string `json:"folder"`
	// Baseline is set if the agent's cumulative usage counters are what the conversation is charged from.
	Baseline *UsageBaseline `json:"baseline,omitzero"`
}

// UsageBaseline holds the values of an agent's cumulative counters up to which a conversation has been accounted for.
type UsageBaseline struct {
	CostMicros Int `json:"costMicros,omitzero"`
	// Tokens is the total of an agent that does not itemize its tokens.
	Tokens            Int `json:"tokens,omitzero"`
	InputTokens       Int `json:"inputTokens,omitzero"`
	CachedInputTokens Int `json:"cachedInputTokens,omitzero"`
	CacheWriteTokens  Int `json:"cacheWriteTokens,omitzero"`
	OutputTokens      Int `json:"outputTokens,omitzero"`
	// PerTurn is true if the agent's token counts have proved not to be cumulative.
	PerTurn bool `json:"perTurn,omitzero"`
}

// HasSameScope reports whether c and other have the same goal, session, agent and directory.
func (c *Conversation) HasSameScope(other *Conversation) bool {
	return c.GoalID == other.GoalID && c.Session == other.Session && c.Agent == other.Agent && c.Directory == other.Directory
}

func (c *Conversation) countTextBytes() int {
	return len(c.GoalID) + len(c.Session) + len(c.Agent) + len(c.ID) + len(c.Directory)
}

func (s *State) stepConversation(event *Event) error {
	conversation, goal := event.Conversation, s.Goal()
	switch {
	case goal == nil || goal.ID != conversation.GoalID:
		return Errorf(StaleRound, "goal %s is not the session's current goal", Excerpt(conversation.GoalID))
	case conversation.Session == "" || conversation.Agent == "" || conversation.ID == "" || conversation.Directory == "":
		return errors.New("a conversation requires non-empty session, agent, id and folder")
	case conversation.countTextBytes() > MaxTextBytes:
		return Errorf(TooLarge, "the conversation's fields total %d bytes; the limit is %d", conversation.countTextBytes(), MaxTextBytes)
	}
	goal.Conversation = &conversation
	return nil
}
