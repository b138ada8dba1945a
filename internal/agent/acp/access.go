package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// connectTimeout is how long an agent that connects to its MCP servers while it opens a conversation may take afterwards.
	connectTimeout = 3 * time.Second
	setModeTimeout = 30 * time.Second
)

const missingToolsHint = "It must start the MCP server in the mcpServers of session/new."

// access is what a conversation needs in order to give its rounds the goal tools and to apply --allow.
type access struct {
	launch *Launch
	// endpoint is nil if the conversation has no goal tools.
	endpoint  *mcp.Endpoint
	directory string
}

// Attach gives the conversation the launch of its process, the endpoint that was passed to BuildSessionParams, and its working directory.
func (c *Conversation) Attach(launch *Launch, endpoint *mcp.Endpoint, directory string) {
	c.access.Store(&access{launch: launch, endpoint: endpoint, directory: directory})
}

// runPromptsWithAccess is runPrompts with the goal tools bound to the round, and with the agent in the mode that --allow requires.
func (c *Conversation) runPromptsWithAccess(ctx context.Context, account *turnAccount) error {
	defer c.finishPrompts(account)
	a := c.access.Load()
	if a == nil {
		return c.runPrompts(ctx, account)
	}
	if a.endpoint != nil {
		release, err := c.acquireTools(ctx, a, account.request)
		if err != nil {
			return err
		}
		defer release()
		defer c.reportMissingTools(a, account.reply)
	}
	restoreMode, err := c.enterRoundMode(ctx, a.launch)
	if err != nil {
		return err
	}
	defer restoreMode()
	if server := a.launch.opencodeServer; server != nil {
		defer c.serveSubagents(ctx, server, a.directory)()
	}
	return c.runPrompts(ctx, account)
}

// finishPrompts moves the turn's denials to its reply, and redacts its last message before that is truncated.
func (c *Conversation) finishPrompts(account *turnAccount) {
	c.textStream.Flush()
	c.mu.Lock()
	defer c.mu.Unlock()
	account.reply.Denials, c.denials = c.denials.all, turnDenials{}
	c.lastMessage = c.options.Redactor.Redact(c.lastMessage)
}

// acquireTools binds the goal tools to request's round. It fails before any spend if the agent is known to have skipped them.
func (c *Conversation) acquireTools(ctx context.Context, a *access, request *schema.TurnRequest) (release func(), err error) {
	if hint := c.options.Agent.permissions.trustHint; hint != "" {
		select {
		case <-a.endpoint.Connected():
		case <-ctx.Done():
		case <-time.After(connectTimeout):
			message := fmt.Sprintf("%s did not load the goal's tools in %s, so no model was called. %s", c.options.Agent.Name, a.directory, hint)
			return nil, &abortError{&Failure{Kind: Misconfiguration, Message: message}}
		}
	}
	callTool := func(params *schema.CallToolParams) (*schema.TextResult, error) {
		return c.callGoalTool(ctx, request, params)
	}
	if c.options.CustomTools != nil {
		callTool = c.options.CustomTools.Call
	}
	release, err = a.endpoint.Acquire(ctx, callTool, func() { c.options.sendNotice("Waiting for the turn of another conversation in this directory.") })
	if err != nil {
		return func() {}, nil //nolint:nilerr // ctx is done, so no prompt will be sent.
	}
	return release, nil
}

// callGoalTool executes a tool call for the turn of request. A write has no effect once ctx is done, the round is over or the goal is taken over.
func (c *Conversation) callGoalTool(ctx context.Context, request *schema.TurnRequest, params *schema.CallToolParams) (*schema.TextResult, error) {
	if ctx.Err() != nil && params.Name != goaltools.GetGoalTool {
		return nil, errors.New("this round has been stopped, so the call changed nothing")
	}
	conn := c.options.Conn.ConnectSibling(nil)
	defer conn.Close()
	params.Session, params.Round = request.Session, &request.Round
	params.Arguments = redactArguments(c.options.Redactor, params.Arguments)
	return conn.CallToolIfArmed(request.Goal.ID, params)
}

// redactArguments redacts each string in a tool call's arguments. It leaves arguments with no secret as they are, for the tool to validate.
func redactArguments(redactor *redact.Redactor, arguments []byte) []byte {
	isChanged := false
	var redactValue func(value any) any
	redactValue = func(value any) any {
		switch value := value.(type) {
		case string:
			redacted := redactor.Redact(value)
			isChanged = isChanged || redacted != value
			return redacted
		case map[string]any:
			for name, member := range value {
				value[name] = redactValue(member)
			}
		case []any:
			for index, element := range value {
				value[index] = redactValue(element)
			}
		}
		return value
	}
	if redacted := redactValue(decodeLenient[any](arguments)); isChanged {
		arguments, _ = json.Marshal(redacted) // The value was decoded from JSON.
	}
	return arguments
}

// reportMissingTools names the cause of a stall in advance, if the agent has never connected to the goal tools.
func (c *Conversation) reportMissingTools(a *access, reply *schema.TurnReply) {
	select {
	case <-a.endpoint.Connected():
	default:
		reply.StallHint = c.options.Agent.Name + " has never connected to the goal's tools, so it cannot report progress or completion. " + missingToolsHint
	}
}

// enterRoundMode switches from a mode in which the agent approves its own tool calls, if --allow was provided.
// restore switches back if the user shares the conversation and has not selected another mode meanwhile.
func (c *Conversation) enterRoundMode(ctx context.Context, launch *Launch) (restore func(), err error) {
	previous := c.getMode()
	required := cmp.Or(launch.roundMode, previous)
	if selectMode := c.options.Agent.permissions.selectMode; selectMode != nil && len(c.options.Allow) > 0 {
		required = selectMode(previous, c.options.Allow)
	}
	// Plan mode is stricter than any round mode.
	if previous == "" || previous == "plan" || required == previous {
		return func() {}, nil
	}
	err = c.setMode(ctx, required)
	if rejection := parseAgentError(err); rejection != nil {
		message := fmt.Sprintf("%s rejected the mode %q, without which it would approve what --allow does not: %s", c.options.Agent.Name, required, rejection.Message)
		return nil, &abortError{&Failure{Kind: Misconfiguration, Message: message}}
	}
	return func() {
		if launch.isShared && c.getMode() == required {
			_ = c.setMode(ctx, previous) // If this fails, the conversation stays in the stricter mode.
		}
	}, err
}

// setMode outlives ctx, since a cancelled call would leave the mode unknown.
func (c *Conversation) setMode(ctx context.Context, mode string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), setModeTimeout)
	defer cancel()
	err := c.agent.Call(ctx, "session/set_mode", map[string]string{"sessionId": c.id, "modeId": mode}, new(json.RawMessage))
	if err == nil {
		c.mode.Store(&mode)
	}
	return err
}
