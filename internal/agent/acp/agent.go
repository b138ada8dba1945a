// Package acp runs a goal's turns on a coding agent, as a client of version 1 of the Agent Client Protocol.
//
// A Conversation runs one turn at a time. Its process's Meter charges each model call as it ends,
// and it detects progress from the agent's tool calls. It auto-approves only the goal tools and
// the tool kinds that the user has allowed, and only for a single call. It reports how a turn failed, and leaves
// the response to the supervisor package. A Worker also manages the agent process, which it terminates if it hangs.
// No command is ever taken from the store or the model.
package acp

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

// Agent describes how to start a coding agent and how to interpret its usage reports.
type Agent struct {
	// Name is the display name, and the value of --agent for a built-in agent.
	Name    string
	Command []string
	// InstallCommand and Login are the shell commands with which the user installs and authenticates the agent.
	InstallCommand, LoginCommand string
	// Model and Effort are the user's selection, or "" for the agent's own.
	Model, Effort string

	permissions permissionQuirks
	toolNaming  toolNaming
	// acceptsTitle is true if session/set_title stops the agent from generating a title with a model call.
	acceptsTitle bool
	// programNames are the executables and packages by which a custom command is recognized as this agent.
	programNames []string
	// telemetry is the format of the agent's export, or "" if it has none. planTelemetry returns an error if it cannot be received.
	telemetry     otlp.Format
	planTelemetry func(*Launch) (*telemetryPlan, error)
	quirks        usageQuirks
	failures      failureQuirks
	isCustom      bool
}

// usageQuirks describes how an agent's usage reports deviate from the protocol. The zero value means no deviation.
type usageQuirks struct {
	// lastCallOnly is true if a prompt's usage covers only its last model call.
	lastCallOnly bool
	// inputIncludesCache is true if inputTokens includes cache reads.
	inputIncludesCache bool
	// outputExcludesReasoning is true if outputTokens excludes reasoning tokens.
	outputExcludesReasoning bool
	// usageByModel is true if only the per-model usage in the result's _meta includes subagents and auxiliary calls.
	usageByModel bool
	// twoUpdatesPerCall is true if each model call emits a usage_update at both its start and its end.
	twoUpdatesPerCall bool
	// noUsageAfterCancel is true if the result of a cancelled prompt has no usage.
	noUsageAfterCancel bool
	// exportDelay is the usual maximum time from a model call's end to its export.
	exportDelay time.Duration
	// losesExportsAtExit is true if the agent does not flush its exporter when it exits.
	losesExportsAtExit bool
	// reportsQuota is true if the agent implements quota/status.
	reportsQuota bool
}

// BuiltinAgents returns the built-in agents. scripts/test-agents checks each entry against the real agent.
func BuiltinAgents() []*Agent {
	return []*Agent{
		{
			Name: "codex", Command: []string{"codex-acp"},
			permissions:    getCodexPermissions(),
			toolNaming:     toolNaming{prefix: "mcp__goal_sidecar__", isCalledFromScript: true},
			InstallCommand: "npm install -g @agentclientprotocol/codex-acp", LoginCommand: "npx @openai/codex login",
			acceptsTitle: true, programNames: []string{"codex-acp"}, telemetry: otlp.Codex, planTelemetry: planCodexTelemetry,
			quirks: usageQuirks{exportDelay: 200 * time.Millisecond, reportsQuota: true},
		},
		{
			Name: "claude", Command: []string{"claude-agent-acp"},
			permissions:    getClaudePermissions(),
			toolNaming:     toolNaming{prefix: "mcp__goal-sidecar__"},
			InstallCommand: "npm install -g @agentclientprotocol/claude-agent-acp", LoginCommand: "claude-agent-acp --cli auth login",
			acceptsTitle: true, programNames: []string{"claude-agent-acp"}, telemetry: otlp.Claude, planTelemetry: planClaudeTelemetry,
			quirks: usageQuirks{usageByModel: true, twoUpdatesPerCall: true, exportDelay: 200 * time.Millisecond, reportsQuota: true},
		},
		{
			Name: "gemini", Command: []string{"gemini", "--acp"},
			permissions:    getGeminiPermissions(),
			toolNaming:     toolNaming{prefix: "mcp_goal-sidecar_"},
			InstallCommand: "npm install -g @google/gemini-cli", LoginCommand: "gemini",
			failures:     failureQuirks{maxTokensIsOverflow: true},
			programNames: []string{"gemini", "gemini-cli"}, telemetry: otlp.Gemini, planTelemetry: planGeminiTelemetry,
			quirks: usageQuirks{inputIncludesCache: true, outputExcludesReasoning: true, noUsageAfterCancel: true, exportDelay: 1300 * time.Millisecond},
		},
		{
			Name: "opencode", Command: []string{"opencode", "acp"},
			InstallCommand: "npm install -g opencode-ai", LoginCommand: "opencode auth login",
			failures:     failureQuirks{providerErrorName: "APIError"},
			permissions:  getOpencodePermissions(),
			toolNaming:   toolNaming{prefix: "goal-sidecar_"},
			programNames: []string{"opencode", "opencode-ai"}, telemetry: otlp.Opencode, planTelemetry: planOpencodeTelemetry,
			quirks: usageQuirks{lastCallOnly: true, outputExcludesReasoning: true, exportDelay: 500 * time.Millisecond, losesExportsAtExit: true},
		},
	}
}

// AgentNames returns the names of the built-in agents.
func AgentNames() []string {
	var names []string
	for _, agent := range BuiltinAgents() {
		names = append(names, agent.Name)
	}
	return names
}

// FindAgent returns the built-in agent with the specified name.
func FindAgent(name string) (*Agent, error) {
	for _, agent := range BuiltinAgents() {
		if agent.Name == name {
			return agent, nil
		}
	}
	return nil, fmt.Errorf("unknown agent %q: choose from %s, or pass any ACP agent's command after --", name, strings.Join(AgentNames(), ", "))
}

// NewCustomAgent returns an agent that is started with argv, which must not be empty.
// If argv starts a built-in agent, it is treated like that agent in everything but its name and command.
func NewCustomAgent(argv []string) *Agent {
	agent := cmp.Or(recognizeAgent(argv), new(Agent))
	agent.Name, agent.Command, agent.isCustom = core.TruncateMiddle(filepath.Base(argv[0]), 100), argv, true
	return agent
}

// Key identifies the agent in stored conversations. A custom command is hashed, since its arguments may contain secrets.
func (a *Agent) Key() string {
	if !a.isCustom {
		return a.Name
	}
	hash := sha256.Sum256([]byte(strings.Join(a.Command, "\x00")))
	return fmt.Sprintf("%s-%x", a.Name, hash[:4])
}

// KeyWithModel is Key with the selected model, if any. A loaded conversation may keep its model, so two selections never share one.
func (a *Agent) KeyWithModel() string { return strings.TrimSuffix(a.Key()+":"+a.Model, ":") }

// CheckInstalled returns an error if the agent's executable is not found. For a built-in agent it includes the install command.
func (a *Agent) CheckInstalled() error {
	_, err := exec.LookPath(a.Command[0])
	switch {
	case err == nil:
		return nil
	case a.isCustom:
		return fmt.Errorf("cannot start the agent: %w", err)
	default:
		return fmt.Errorf("%s is not installed, as %s is not on the PATH. Install it with: %s", a.Name, a.Command[0], a.InstallCommand)
	}
}
