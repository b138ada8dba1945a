package acp

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
)

// toolNaming describes how an agent presents the goal tools to its model. The zero value means under their own names.
type toolNaming struct {
	// prefix is prepended to the name of each tool.
	prefix string
	// isCalledFromScript is true if some models are not offered the tools directly, and call them from JavaScript in the tool exec.
	isCalledFromScript bool
}

// extendPrompt adds the model's name for update_goal to a prompt that mentions that tool, if the name differs.
func (n toolNaming) extendPrompt(prompt string) string {
	if n.prefix == "" || !strings.Contains(prompt, goaltools.UpdateGoalTool) {
		return prompt
	}
	name := n.prefix + goaltools.UpdateGoalTool
	paragraph := fmt.Sprintf("%s is your tool %s.", goaltools.UpdateGoalTool, name)
	if n.isCalledFromScript {
		paragraph += fmt.Sprintf(" If that is not listed, call it in exec: text(await tools.%s({action, note}))", name)
	}
	return goaltools.ExtendPrompt(prompt, paragraph)
}

// addToolName applies the agent's toolNaming to prompt. Tools that the user configured may have another server name, so they are not named.
func (c *Conversation) addToolName(prompt string) string {
	if a := c.access.Load(); a == nil || a.endpoint == nil {
		return prompt
	}
	return c.options.Agent.toolNaming.extendPrompt(prompt)
}
