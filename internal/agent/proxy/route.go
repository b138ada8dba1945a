package proxy

import (
	"encoding/json"
	"maps"
	"os"
	"slices"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
)

const (
	updateMethod        = "session/update"
	cancelMethod        = "session/cancel"
	cancelRequestMethod = "$/cancel_request"
)

// handleEditorMessage handles one line from the editor.
func (p *proxy) handleEditorMessage(m *message) {
	switch {
	case m.isRequest():
		p.handleEditorRequest(m)
	case m.isResponse():
		if !deliverOwnResponse(p.editorClient, m) {
			p.handleEditorResponse(m)
		}
	case m.Method == cancelMethod:
		// The run must be cancelled before its turn ends, or the next round would start.
		if c := p.findChatForMessage(m); c != nil {
			c.cancelRun()
		}
		p.agent.sendLine(m.line)
	case m.Method == cancelRequestMethod:
		p.handleCancelRequest(m)
		p.agent.sendLine(m.line)
	default:
		p.agent.sendLine(m.line)
	}
}

func (p *proxy) handleEditorRequest(m *message) {
	switch m.Method {
	case "initialize":
		p.handleInitialize(m)
	case "authenticate", "logout", "providers/set", "providers/disable", "session/set_mode", "session/set_model", "session/set_config_option":
		p.forwardSetting(m)
	case "session/new", "session/fork":
		p.runWhenAgentReady(m, func() { p.handleOpen(m, "") })
	case "session/load", "session/resume":
		p.runWhenAgentReady(m, func() { p.handleOpen(m, parseSessionID(m.Params)) })
	case "session/prompt":
		p.routeToChat(m, (*chat).handlePrompt)
	case "session/close", "session/delete":
		p.routeToChat(m, (*chat).handleClose)
	case goalMethod:
		if c := p.findChatForMessage(m); c != nil {
			c.handleGoalRequest(m)
		} else {
			p.editor.sendError(m.ID, invalidParams, "sessionId does not identify an open conversation")
		}
	default:
		p.forwardRequest(m, nil)
	}
}

// routeToChat calls handle with the request's chat. If no such chat is open, it forwards the request for the agent to reject.
func (p *proxy) routeToChat(request *message, handle func(*chat, *message)) {
	if c := p.findChatForMessage(request); c != nil {
		handle(c, request)
	} else {
		p.forwardRequest(request, nil)
	}
}

// forwardRequest sends request to the agent. If onResponse is set, it receives the response instead of the editor.
func (p *proxy) forwardRequest(request *message, onResponse func(*message)) {
	p.mu.Lock()
	p.forwarded[request.getCanonicalID()] = forwardedRequest{request.ID, onResponse}
	p.mu.Unlock()
	p.agent.sendLine(request.line)
	if p.hasAgentExited() {
		p.failForwardedRequests(p.getExitMessage())
	}
}

// handleCancelRequest treats the cancellation of a prompt request that started a run like the stop button.
func (p *proxy) handleCancelRequest(m *message) {
	key := (&message{ID: getMember(m.Params, "requestId")}).getCanonicalID()
	for _, c := range p.listChats() {
		if r := c.getActiveRun(); r != nil && r.promptKey == key && key != "" {
			c.cancelRun()
		}
	}
}

// handleAgentMessage handles one line from the agent.
func (p *proxy) handleAgentMessage(m *message) {
	switch {
	case m.isResponse():
		p.handleAgentResponse(m)
	case m.Method == updateMethod:
		p.handleSessionUpdate(m)
	case m.Method == "session/request_permission" && m.isRequest():
		p.handlePermissionRequest(m)
	case m.Method == "terminal/create" && m.isRequest():
		p.editor.sendLine(p.withAgentEnv(m))
	default:
		p.editor.sendLine(m.line)
	}
}

// withAgentEnv adds the agent's environment variables to a terminal/create request, so that the command is restricted like the agent's subprocesses.
func (p *proxy) withAgentEnv(m *message) []byte {
	env := decodeOrZero[[]jsontext.Value](getMember(m.Params, "env"))
	session := object{"name": subprocess.AgentSessionEnv, "value": deriveSessionName(p.Agent.Name, parseSessionID(m.Params))}
	database := object{"name": subprocess.AgentDatabaseEnv, "value": os.Getenv(subprocess.AgentDatabaseEnv)}
	env = append(env, encodeJSON(session), encodeJSON(database))
	// The terminal inherits the editor's environment, and the protocol can only override a variable.
	for _, name := range subprocess.ListWithheldEnv() {
		env = append(env, encodeJSON(object{"name": name, "value": ""}))
	}
	return m.withMember(env, "params", "env")
}

func (p *proxy) handleAgentResponse(m *message) {
	key := m.getCanonicalID()
	p.mu.Lock()
	request, found := p.forwarded[key]
	delete(p.forwarded, key)
	p.mu.Unlock()
	switch {
	case request.onResponse != nil:
		request.onResponse(m)
	case found || p.process.Load().isReady.Load(): // Two goroutines may respond for an exited agent, and only the first response is sent.
		p.editor.sendLine(m.line)
	}
}

func (p *proxy) handleSessionUpdate(m *message) {
	params := decodeOrZero[struct {
		SessionID string `json:"sessionId"`
		Update    struct {
			Type string `json:"sessionUpdate"`
		} `json:"update"`
	}](m.Params)
	switch params.Update.Type {
	case "available_commands_update":
		p.mu.Lock()
		p.listedCommands[params.SessionID] = true
		p.mu.Unlock()
		m.line = m.withMember(withGoalCommand(getMember(m.Params, "update", "availableCommands")), "params", "update", "availableCommands")
	case "current_mode_update", "config_option_update":
		if c := p.findChat(params.SessionID); c != nil {
			c.getConversation().RecordMode(json.RawMessage(getMember(m.Params, "update")))
		}
	case "session_info_update":
		removeAgentGoalMeta(m, "params", "update")
	}
	p.editor.sendLine(m.line)
	// Outside a run only usage updates are needed, so most updates are not decoded.
	if c := p.findChat(params.SessionID); c != nil && (params.Update.Type == usageUpdate || c.getActiveRun() != nil) {
		c.getConversation().Observe(&acp.ParseNotification(json.RawMessage(m.Params)).Update)
	}
}

// withGoalCommand returns commands with the proxy's /goal in place of the agent's.
func withGoalCommand(commands jsontext.Value) []jsontext.Value {
	others := slices.DeleteFunc(decodeOrZero[[]jsontext.Value](commands), func(command jsontext.Value) bool {
		return decodeOrZero[string](getMember(command, "name")) == "goal"
	})
	return append(others, encodeJSON(object{
		"name": "goal", "description": "Work in rounds until an objective is met, or show or steer the goal",
		"input": object{"hint": "<objective> | pause | resume | edit <objective> | clear"},
	}))
}

func parseSessionID(text jsontext.Value) string {
	return decodeOrZero[struct {
		ID string `json:"sessionId"`
	}](text).ID
}

func (p *proxy) findChatForMessage(m *message) *chat { return p.findChat(parseSessionID(m.Params)) }

func (p *proxy) findChat(id string) *chat {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.chats[id]
}

func (p *proxy) listChats() []*chat {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.chats))
}
