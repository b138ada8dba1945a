package acp

import (
	"encoding/json"
	"strings"
)

// ProtocolVersion is the supported ACP version. In version 2, session/prompt returns before the turn ends.
const ProtocolVersion = 1

// Update is the subset of the update member of a session/update notification that this package uses.
type Update struct {
	Type string `json:"sessionUpdate"`
	// The members of tool_call and tool_call_update. A text chunk has only Content.
	ToolCall
	// The members of current_mode_update and config_option_update.
	statedMode
	// Used and Cost are the members of usage_update: the context size, and the conversation's cumulative cost.
	Used float64         `json:"used"`
	Cost json.RawMessage `json:"cost"`
}

// Notification is the params of session/update.
type Notification struct {
	SessionID string `json:"sessionId"`
	Update    Update `json:"update"`
}

// ToolCall is an agent's report of one tool call. An update omits unchanged members.
type ToolCall struct {
	ID    string `json:"toolCallId"`
	Name  string `json:"name"`
	Title string `json:"title"`
	// Kind is one of ToolKinds, and Status is pending, in_progress, completed or failed.
	Kind      string          `json:"kind"`
	Status    string          `json:"status"`
	Content   json.RawMessage `json:"content"`
	RawInput  json.RawMessage `json:"rawInput"`
	RawOutput json.RawMessage `json:"rawOutput"`
	Meta      json.RawMessage `json:"_meta"`
}

// toolMeta is the agent-specific _meta of a tool call. It is set by the agent, and the model cannot control it.
type toolMeta struct {
	Claude struct {
		ToolName string `json:"toolName"`
	} `json:"claudeCode"`
	Gemini struct {
		MCP struct {
			Server string `json:"server_name"`
			Tool   string `json:"tool_name"`
		} `json:"mcp"`
	} `json:"gemini-cli"`
	CodexMCP bool `json:"is_mcp_tool_call"`
	// A command's output is streamed in chunks, under either name.
	Output      struct{ Data string } `json:"terminal_output"`
	OutputDelta struct{ Data string } `json:"terminal_output_delta"`
}

// decodeLenient decodes as much of raw as matches T. Agents differ, and one member of an unexpected type must not discard the others.
func decodeLenient[T any](raw json.RawMessage) T {
	var value T
	_ = json.Unmarshal(raw, &value)
	return value
}

// ParseNotification decodes the params of session/update. It skips members of an unexpected type.
func ParseNotification(params json.RawMessage) *Notification {
	return new(decodeLenient[Notification](params))
}

// getText returns the text of a message chunk.
func (u *Update) getText() string { return decodeLenient[struct{ Text string }](u.Content).Text }

// promptResult is the result of session/prompt.
type promptResult struct {
	StopReason string      `json:"stopReason"`
	Usage      usageCounts `json:"usage"`
	Meta       struct {
		Quota struct {
			ByModel []struct {
				Model  string      `json:"model"`
				Counts usageCounts `json:"token_count"`
			} `json:"model_usage"`
		} `json:"quota"`
	} `json:"_meta"`
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
