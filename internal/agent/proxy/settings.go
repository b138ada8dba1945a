package proxy

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

// forwardSetting forwards a request that changes the state of the agent or of a conversation. If it succeeds, it is recorded for replay.
func (p *proxy) forwardSetting(request *message) {
	p.forwardRequest(request, func(response *message) {
		if response.Result != nil {
			p.recordSetting(request)
		}
		p.editor.sendLine(response.line)
	})
}

func (p *proxy) recordSetting(request *message) {
	if c := p.findChatForMessage(request); c != nil {
		c.getConversation().RecordMode(json.RawMessage(request.Params))
		c.mu.Lock()
		defer c.mu.Unlock()
		c.sessionRequests = replaceSetting(c.sessionRequests, request)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if request.Method == "logout" {
		p.connectionRequests = slices.DeleteFunc(p.connectionRequests, func(r acp.Request) bool { return r.Method == "authenticate" })
	} else if parseSessionID(request.Params) == "" {
		p.connectionRequests = replaceSetting(p.connectionRequests, request)
	}
}

// replaceSetting appends request, and removes the earlier one that it overrides.
func replaceSetting(requests []acp.Request, request *message) []acp.Request {
	getTarget := func(params jsontext.Value) string {
		return string(getMember(params, "configId")) + string(getMember(params, "providerId"))
	}
	requests = slices.DeleteFunc(requests, func(earlier acp.Request) bool {
		return earlier.Method == request.Method && getTarget(jsontext.Value(earlier.Params)) == getTarget(request.Params)
	})
	return append(requests, acp.Request{Method: request.Method, Params: json.RawMessage(request.Params)})
}

// getEditorSetup returns what the editor has sent to set up the agent and this conversation.
func (c *chat) getEditorSetup() acp.EditorSetup {
	c.proxy.mu.Lock()
	connectionRequests := slices.Clone(c.proxy.connectionRequests)
	c.proxy.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	return acp.EditorSetup{ConnectionRequests: connectionRequests, OpenParams: json.RawMessage(c.openParams), SessionRequests: slices.Clone(c.sessionRequests)}
}

// applySelection sets --model and --effort in the conversation, where the user may change them later. opened is the result that opened it.
func (c *chat) applySelection(ctx context.Context, process *agentProcess, opened json.RawMessage) (updated jsontext.Value) {
	ctx, cancel := context.WithTimeout(ctx, acp.StartTimeout)
	defer cancel()
	result, err := c.proxy.Agent.ApplySelection(ctx, process.client, c.id, opened)
	failure := c.proxy.Agent.DescribeStartError(err)
	if failure != nil && failure.Kind != acp.Misconfiguration {
		failure = nil // The agent has exited, and its restart applies the selection again.
	}
	c.selectionFailure.Store(failure)
	if failure != nil {
		c.showMessage(failure.Message)
	}
	return getMember(jsontext.Value(result), "configOptions")
}
