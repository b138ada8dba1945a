package acp

import (
	"context"
	"encoding/json"

	"github.com/sourcegraph/jsonrpc2"
)

// Request is a request that an editor has sent to its agent.
type Request struct {
	Method string
	Params json.RawMessage
}

// EditorSetup is how an editor has set up a conversation, so that another process or conversation can be set up alike.
type EditorSetup struct {
	// ConnectionRequests, such as authenticate, precede the opening of a conversation.
	ConnectionRequests []Request
	// OpenParams are the params of the request that opened the conversation.
	OpenParams json.RawMessage
	// SessionRequests, such as session/set_mode, follow it.
	SessionRequests []Request
}

// ReplayRequests sends requests in order, for the conversation sessionID unless that is "".
// It skips those that the agent rejects, since a later setting may have made an earlier one invalid.
func ReplayRequests(ctx context.Context, conn jsonrpc2.JSONRPC2, requests []Request, sessionID string) error {
	for _, request := range requests {
		params, err := request.Params, error(nil)
		if sessionID != "" {
			params, err = mergeJSON(params, map[string]any{"sessionId": sessionID})
		}
		if err == nil {
			err = conn.Call(ctx, request.Method, params, nil)
		}
		if err != nil && parseAgentError(err) == nil {
			return err
		}
	}
	return nil
}

// buildOpenParams returns params with the editor's own MCP servers and additional directories.
func (s *EditorSetup) buildOpenParams(params map[string]string) (json.RawMessage, error) {
	members := map[string]any{}
	for name, value := range decodeLenient[map[string]json.RawMessage](s.OpenParams) {
		if name == "mcpServers" || name == "additionalDirectories" {
			members[name] = value
		}
	}
	for name, value := range params {
		members[name] = value
	}
	return json.Marshal(members)
}

// MarkHistory records that the conversation holds more than its turns, as one that was loaded or that a user writes to.
func (c *Conversation) MarkHistory() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hasHistory = true
}

// forwardUpdate passes the params of an update to Options.OnUpdate, if it belongs to a turn's prompt.
func (c *Conversation) forwardUpdate(update *Update, params json.RawMessage) {
	c.mu.Lock()
	isInTurn := c.tools != nil
	c.mu.Unlock()
	if isInTurn && c.options.OnUpdate != nil {
		c.options.OnUpdate(update.Type, params)
	}
}
