package acp

import (
	"encoding/json"
	"slices"
	"strings"
)

// permissionQuirks describes how an agent is made to leave decisions to --allow and to load the goal tools. The zero value needs nothing.
type permissionQuirks struct {
	// configure, if set, adjusts the agent's launch.
	configure func(launch *Launch, allow []string) error
	// selectMode, if set, returns the mode for a round under --allow, given the conversation's. It never loosens the mode.
	selectMode func(current string, allow []string) string
	// ownMode describes what runs without a request when --allow is absent, and ungated what still does under --allow.
	ownMode, ungated string
	// trustHint, if set, is the remedy for an agent that silently skips MCP servers in an untrusted directory.
	trustHint string
}

func getCodexPermissions() permissionQuirks {
	return permissionQuirks{
		configure: func(launch *Launch, _ []string) error {
			// Codex has built-in goal tools, which a model would confuse with goal-sidecar's.
			return launch.MergeJSONEnv("CODEX_CONFIG", map[string]any{"features": map[string]any{"goals": false}})
		},
		selectMode: func(current string, allow []string) string {
			// An allowed command can write files anyway.
			if isKindAllowed(allow, "edit") || isKindAllowed(allow, "execute") {
				return replaceMode(current, "workspace-write", "agent", "agent-full-access")
			}
			return replaceMode(current, "read-only", "agent", "agent-full-access", "workspace-write")
		},
		ownMode: "whatever its own mode approves, which by default is its sandbox and its auto-review",
		ungated: "commands inside its sandbox",
	}
}

func getClaudePermissions() permissionQuirks {
	return permissionQuirks{
		configure: configureClaudePermissions,
		selectMode: func(current string, _ []string) string {
			return replaceMode(current, "default", "auto", "acceptEdits", "bypassPermissions")
		},
		ownMode: "whatever its own mode approves, which by default is auto mode",
		ungated: "reads in the directory",
	}
}

func getGeminiPermissions() permissionQuirks {
	return permissionQuirks{
		configure:  configureGeminiPermissions,
		selectMode: func(current string, _ []string) string { return replaceMode(current, "default", "autoEdit", "yolo") },
		ownMode:    "reads, and the tools that its settings allow",
		ungated:    "reads, and the tools that its settings allow",
		trustHint: "Gemini loads no MCP server in a directory that you have not trusted. Trust also applies the directory's own .gemini settings and hooks, " +
			"so review them, run gemini there, and trust the folder when it asks or with /permissions.",
	}
}

// replaceMode returns replacement if current is one of permissiveModes, and otherwise current.
func replaceMode(current, replacement string, permissiveModes ...string) string {
	if slices.Contains(permissiveModes, current) {
		return replacement
	}
	return current
}

// configureClaudePermissions adds "ask" rules, which take precedence over the "allow" rules in the user's and the repository's settings.
// They last for the whole conversation, so they are omitted if the user shares it.
func configureClaudePermissions(launch *Launch, allow []string) error {
	if launch.isShared || len(allow) == 0 {
		return nil
	}
	var gatedTools []string
	for kind, tools := range map[string][]string{"execute": {"Bash", "PowerShell"}, "edit": {"Edit", "Write", "NotebookEdit"}, "fetch": {"WebFetch", "WebSearch"}} {
		if !isKindAllowed(allow, kind) {
			gatedTools = append(gatedTools, tools...)
		}
	}
	if gatedTools != nil {
		slices.Sort(gatedTools)
		options := map[string]any{"settings": map[string]any{"permissions": map[string]any{"ask": gatedTools}}}
		launch.MergeSessionParams(map[string]any{"_meta": map[string]any{"claudeCode": map[string]any{"options": options}}})
	}
	return nil
}

// ConfigurePermissions makes the agent leave the decision on the tool kinds that allow lacks to its client.
// isShared is true if the user has turns of their own in the process, which must keep the agent's settings.
func (l *Launch) ConfigurePermissions(allow []string, isShared bool) error {
	l.isShared = isShared
	if configure := l.Agent.permissions.configure; configure != nil {
		return configure(l, allow)
	}
	return nil
}

// DescribePermissions returns one sentence on what the agent may do in a round without a prompt.
func (a *Agent) DescribePermissions(allow []string) string {
	unasked := []string{"the goal's tools"}
	switch {
	case slices.Contains(allow, AllowAll):
		return a.Name + " may run any tool call unasked."
	case len(allow) > 0:
		unasked = append(unasked, strings.Join(allow, ", ")+" calls", a.permissions.ungated)
	default:
		unasked = append(unasked, a.permissions.ownMode)
	}
	if a.permissions.ownMode == "" {
		unasked[len(unasked)-1] = "whatever it does not ask about"
	}
	return a.Name + " may run unasked: " + strings.Join(unasked, "; ") + "."
}

// statedMode holds the members with which a request, a result or an update states a conversation's mode.
type statedMode struct {
	ModeID, CurrentModeID, ConfigID, Value string
	Modes                                  struct{ CurrentModeID string }
	ConfigOptions                          []struct{ Category, CurrentValue string }
}

// RecordMode tracks the conversation's mode. message is the params or the result of a request that may state it.
func (c *Conversation) RecordMode(message json.RawMessage) {
	c.recordStatedMode(new(decodeLenient[statedMode](message)))
}

// RecordSetup records the mode after the result that opened the conversation, and the requests that are replayed after it.
func (c *Conversation) RecordSetup(opened json.RawMessage, requests []Request) {
	c.RecordMode(opened)
	for _, request := range requests {
		c.RecordMode(request.Params)
	}
}

func (c *Conversation) recordStatedMode(stated *statedMode) {
	modes := []string{stated.ModeID, stated.CurrentModeID, stated.Modes.CurrentModeID}
	if stated.ConfigID == "mode" {
		modes = append(modes, stated.Value)
	}
	for _, option := range stated.ConfigOptions {
		if option.Category == "mode" {
			modes = append(modes, option.CurrentValue)
		}
	}
	if index := slices.IndexFunc(modes, func(mode string) bool { return mode != "" }); index >= 0 {
		c.mode.Store(&modes[index])
	}
}

// getMode returns the conversation's mode, or "" if the agent has stated none.
func (c *Conversation) getMode() string {
	if mode := c.mode.Load(); mode != nil {
		return *mode
	}
	return ""
}
