package acp

import (
	"strings"
	"testing"
)

func TestToolNaming_ExtendPrompt(t *testing.T) {
	t.Parallel()
	const prompt = "<goal_round>\nCall update_goal.\n</goal_round>"
	for command, expectedSuffix := range map[string]string{
		"codex-acp":        "text(await tools.mcp__goal_sidecar__update_goal({action, note}))",
		"claude-agent-acp": "\nupdate_goal is your tool mcp__goal-sidecar__update_goal.",
		"unknown-agent":    "\nCall update_goal.",
	} {
		naming := NewCustomAgent([]string{command}).toolNaming
		if actual := naming.extendPrompt(prompt); !strings.HasSuffix(actual, expectedSuffix+"\n</goal_round>") {
			t.Errorf("%s: prompt = %q, expected the last line to end with %q", command, actual, expectedSuffix)
		}
		if actual := naming.extendPrompt("Review the diff."); actual != "Review the diff." {
			t.Errorf("%s: a prompt without update_goal became %q", command, actual)
		}
	}
}
