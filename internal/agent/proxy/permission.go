package proxy

import (
	"context"
	"encoding/json"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

// pendingPermission is a permission request that awaits the editor's response.
type pendingPermission struct {
	chat *chat
	id   jsontext.Value
	// responses receives the editor's response to a round's request. It is nil for a request in a user's turn.
	responses chan *message
	// withdrawn is set once the request has been cancelled in the editor, whose late response is then discarded.
	withdrawn bool
}

// handlePermissionRequest approves the goal tools. During a round it also applies --allow, and limits the wait for the editor.
// It forwards any other request unchanged.
func (p *proxy) handlePermissionRequest(m *message) {
	c := p.findChatForMessage(m)
	if c == nil {
		p.editor.sendLine(m.line)
		return
	}
	conversation, request := c.getConversation(), acp.ParsePermissionRequest(json.RawMessage(m.Params))
	// The goroutine that reads from the agent must not block on the user, or on a write to the agent.
	if response := conversation.AutoApprove(request); response != nil {
		go p.agent.sendResult(m.ID, response)
	} else if conversation.IsPrompting() {
		go c.decideRoundPermission(conversation, m, request)
	} else {
		p.forwardPermissionRequest(m, &pendingPermission{chat: c, id: m.ID})
	}
}

func (p *proxy) forwardPermissionRequest(m *message, pending *pendingPermission) {
	p.mu.Lock()
	p.pendingPermissions[m.getCanonicalID()] = pending
	p.mu.Unlock()
	p.editor.sendLine(m.line)
}

func (c *chat) decideRoundPermission(conversation *acp.Conversation, m *message, request *acp.PermissionRequest) {
	var editorResponse *message
	var editorDecision *acp.PermissionResponse
	decision := conversation.DecidePermissionWith(request, func(ctx context.Context, _ acp.Tool) *acp.PermissionResponse {
		if editorResponse = c.promptEditor(ctx, m); editorResponse != nil {
			editorDecision = new(decodeOrZero[acp.PermissionResponse](editorResponse.Result))
		}
		return editorDecision
	})
	if decision == editorDecision {
		c.proxy.agent.sendLine(editorResponse.line)
	} else {
		c.proxy.agent.sendResult(m.ID, decision)
	}
}

// promptEditor forwards request and returns the editor's response. When ctx is done, it withdraws the request and returns nil.
func (c *chat) promptEditor(ctx context.Context, request *message) *message {
	pending := &pendingPermission{chat: c, id: request.ID, responses: make(chan *message, 1)}
	c.proxy.forwardPermissionRequest(request, pending)
	select {
	case response := <-pending.responses:
		return response
	case <-ctx.Done():
		c.proxy.withdrawPermissions(func(other *pendingPermission) bool { return other == pending })
		return nil
	}
}

// handleEditorResponse forwards a response from the editor, unless it belongs to promptEditor or its request was withdrawn.
func (p *proxy) handleEditorResponse(m *message) {
	key := m.getCanonicalID()
	p.mu.Lock()
	pending := p.pendingPermissions[key]
	isWithdrawn := pending != nil && pending.withdrawn
	delete(p.pendingPermissions, key)
	p.mu.Unlock()
	switch {
	case isWithdrawn:
	case pending != nil && pending.responses != nil:
		pending.responses <- m
	default:
		p.agent.sendLine(m.line)
	}
}

// cancelPendingPermissions cancels the conversation's pending permission requests in the editor, after the agent has exited.
func (c *chat) cancelPendingPermissions() {
	c.proxy.withdrawPermissions(func(pending *pendingPermission) bool { return pending.chat == c })
}

func (p *proxy) withdrawPermissions(matches func(*pendingPermission) bool) {
	var ids []jsontext.Value
	p.mu.Lock()
	for _, pending := range p.pendingPermissions {
		if matches(pending) && !pending.withdrawn {
			pending.withdrawn = true
			ids = append(ids, pending.id)
		}
	}
	p.mu.Unlock()
	for _, id := range ids {
		p.editor.sendNotification(cancelRequestMethod, object{"requestId": id})
	}
}
