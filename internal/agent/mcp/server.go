// Package mcp serves one session's goal tools over the Model Context Protocol.
//
// MCP does not indicate whether a user started a turn, so every call is treated as unattended: the model can
// only read its goal and report its status. Responses are sent in request order. Every request that was
// read gets a response before the server exits, and a malformed line does not affect other lines.
//
// An agent that goal-sidecar starts reaches the server through an Endpoint, so it needs no access to the database.
package mcp

import (
	"slices"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Name is the server's name, which an agent uses to namespace its tools.
const Name = "goal-sidecar"

// Server serves the goal tools of one session.
type Server struct {
	// CallTool executes a call, of which only Name and Arguments are set. Its error is returned to the model.
	CallTool func(params *schema.CallToolParams) (*schema.TextResult, error)
	// BoundTools, if set, replaces the default tools. CallTool binds each call to a round, so the model need not name the goal.
	BoundTools *schema.ToolsResult
}

// getTools returns the definitions that the server offers.
func (s *Server) getTools() *schema.ToolsResult {
	if s.BoundTools != nil {
		return s.BoundTools
	}
	tools := goaltools.ListUnattendedTools()
	tools.Instructions = instructionsPrefix + tools.Instructions
	for i := range tools.Tools {
		tools.Tools[i].Description = toolDescriptionPrefix + tools.Tools[i].Description
	}
	return tools
}

// These prefixes distinguish the tools from Codex's built-in tools of the same names, which act on a different goal.
// A bound server does not need them, because run and acp disable those tools.
const (
	toolDescriptionPrefix = "For the goal in a <goal_round> prompt, use this tool of the " + Name + " server, never a built-in tool of the same name. "
	instructionsPrefix    = "The goal in a <goal_round> prompt is kept by this server, " + Name + ". Built-in goal tools know nothing of it.\n"
)

type object = map[string]any

// dispatchMethod handles the methods that every revision has.
func (s *Server) dispatchMethod(method string, params jsontext.Value) (object, *jsonrpc2.Error) {
	switch method {
	case "tools/list":
		return s.listTools(), nil
	case "tools/call":
		return s.handleToolCall(params)
	}
	return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "unknown method " + core.Excerpt(method)}
}

func (s *Server) listTools() object {
	var tools []object
	for _, tool := range s.getTools().Tools {
		tools = append(tools, object{
			"name":        tool.Name,
			"description": tool.Description,
			"inputSchema": tool.InputSchema,
			"annotations": object{"readOnlyHint": tool.Name == goaltools.GetGoalTool, "destructiveHint": false, "openWorldHint": false},
			// Without this, Claude Code shows a tool only to a model that searches for it.
			"_meta": object{"anthropic/alwaysLoad": true},
		})
	}
	return object{"tools": tools}
}

func (s *Server) handleToolCall(params jsontext.Value) (object, *jsonrpc2.Error) {
	var call struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
	}
	err := json.Unmarshal(params, &call, core.LenientJSON)
	var names []string
	for _, tool := range s.getTools().Tools {
		names = append(names, tool.Name)
	}
	if err != nil || !slices.Contains(names, call.Name) {
		return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidParams, Message: "name must be " + strings.Join(names, " or ")}
	}
	result, err := s.CallTool(&schema.CallToolParams{Name: call.Name, Arguments: call.Arguments})
	if err != nil {
		text := err.Error() + ". End your turn and tell the person."
		if code := core.CodeOf(err); code != "" {
			text = string(code) + ": " + text
		}
		result = &schema.TextResult{IsError: true, Text: text}
	}
	return object{"isError": result.IsError, "content": []object{{"type": "text", "text": result.Text}}}, nil
}
