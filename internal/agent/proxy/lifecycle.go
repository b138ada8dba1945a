package proxy

import (
	"context"
	"encoding/json"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/slash"
)

// handleOpen adds the goal's MCP server to a request that opens a conversation. id is "" if the agent will assign it.
func (p *proxy) handleOpen(request *message, id string) {
	workDir := decodeOrZero[string](getMember(request.Params, "cwd"))
	c := p.findChat(id)
	wasOpen := c != nil
	var endpoint *mcp.Endpoint
	var err error
	if wasOpen {
		endpoint = c.endpoint // The agent may reuse its running MCP server.
	} else if endpoint, err = p.openEndpoint(workDir); err != nil {
		p.editor.sendError(request.ID, internalError, err.Error())
		return
	}
	params, err := p.process.Load().BuildSessionParams(json.RawMessage(request.Params), endpoint)
	if err != nil || request.Params.Kind() != '{' {
		p.forwardRequest(request, nil) // The agent rejects params that are not an object.
		return
	}
	if !wasOpen && id != "" {
		c = p.addChat(id, workDir, endpoint) // The meter must see the updates that precede the response.
	}
	request.line = request.withMember(jsontext.Value(params), "params")
	p.forwardRequest(request, func(response *message) {
		if newID := parseSessionID(response.Result); c == nil && newID != "" {
			c = p.addChat(newID, workDir, endpoint)
		}
		switch {
		case c == nil:
			p.releaseEndpoint(endpoint)
			p.editor.sendLine(response.line)
		case response.Result != nil:
			c.getConversation().RecordMode(json.RawMessage(response.Result))
			c.isLost.Store(false)
			c.mu.Lock()
			c.openParams = request.Params
			c.mu.Unlock()
			c.completeOpen(response, request.Method == "session/new")
		default:
			if !wasOpen {
				c.removeFromProxy()
			}
			p.editor.sendLine(response.line)
		}
	})
}

// completeOpen forwards the response that opens a conversation, and then sends the editor the /goal command and the goal's status.
func (c *chat) completeOpen(response *message, isNew bool) {
	process := c.proxy.process.Load()
	responseSent := make(chan struct{})
	defer close(responseSent)
	// This step is first in the queue, so no prompt is routed before the goal is loaded.
	c.enqueueStep(func(context.Context) {
		<-responseSent
		if options := c.applySelection(c.proxy.ctx, process, json.RawMessage(response.Result)); options != nil {
			c.sendUpdate(object{"sessionUpdate": "config_option_update", "configOptions": options})
		}
		if !isNew {
			c.getConversation().RestoreBaseline(c.session)
		}
		goal, err := c.loadGoal()
		if err != nil {
			c.showMessage("The goal of this conversation cannot be read: " + err.Error())
		} else if goal != nil && goal.Phase != core.Complete {
			c.showMessage("This conversation has a goal.\n" + slash.DescribeGoal(goal))
		}
		c.publishGoal()
	})
	c.proxy.editor.sendLine(response.line)
	c.proxy.mu.Lock()
	listed := c.proxy.listedCommands[c.id]
	c.proxy.mu.Unlock()
	// An agent with no commands may never send a list, and an editor may reject a command that is not listed.
	if !listed {
		c.sendUpdate(object{"sessionUpdate": "available_commands_update", "availableCommands": withGoalCommand(nil)})
	}
}

// handleClose pauses the run of a conversation that the editor closes or deletes, before forwarding the request. The goal is retained.
func (c *chat) handleClose(request *message) {
	c.cancelRun()
	c.enqueueStep(func(context.Context) {
		c.waitForCancelledRun()
		c.proxy.forwardRequest(request, func(response *message) {
			if response.Result != nil {
				c.removeFromProxy()
			}
			c.proxy.editor.sendLine(response.line)
		})
	})
}

func (p *proxy) addChat(id, workDir string, endpoint *mcp.Endpoint) *chat {
	c := p.newChat(id, workDir, endpoint)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chats[id] = c
	return c
}

func (c *chat) removeFromProxy() {
	c.proxy.mu.Lock()
	delete(c.proxy.chats, c.id)
	delete(c.proxy.listedCommands, c.id)
	c.proxy.mu.Unlock()
	c.cancelRun()
	c.enqueueStep(func(context.Context) { c.close() })
}
