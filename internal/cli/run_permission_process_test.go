//go:build unix

package cli_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

const deniedFetch roundScript = `{"tool":"Fetch the changelog","kind":"fetch","permission":true}`

// installAgentAs makes the scripted agent available under the command name of another built-in agent.
func (p *project) installAgentAs(name string) {
	testkit.RequireNoError(p.t, os.Symlink(p.joinPath("codex-acp"), p.joinPath(name)))
}

func (p *project) exportDatabase() string {
	return testkit.Run(p.db, "export").RequireExit(p.t, 0).Stdout
}

func TestRun_CompletesWithoutOptionalPermission(t *testing.T) {
	t.Parallel()
	for name, stopReason := range map[string]string{"the turn continues": "", "the turn is cancelled": "cancelled", "the turn ends": "end_turn"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const work = `{"shell":"touch result.txt","permission":true},` + completingRound
			p := newProject(t, testkit.NewDB(t)).setAgentScript(deniedFetch + "," + work)
			p.script["stopReasonOnDenial"], p.script["afterDenial"] = stopReason, json.RawMessage("["+work+"]")
			p.runShell(runCommandLine+`--verify "test -e result.txt" --allow edit,execute`).RequireExit(t, 0,
				"claude may run unasked: the goal's tools; edit, execute calls", `- "Fetch the changelog" (fetch)`, "add fetch to --allow.")
			p.getGoal().RequireFields("phase", "complete", "roundsStarted", 1)
			testkit.RequireContains(t, p.exportDatabase(), `"denials":[{"kind":"fetch","title":"Fetch the changelog","count":1}]`)
			if isExplained := strings.Contains(p.readAgentLog(), "Permission was denied for these tool calls"); isExplained != (stopReason != "") {
				t.Fatal(p.readAgentLog())
			}
		})
	}
}

func TestRun_BlocksWithNeedsInputOnlyIfDenialPrecedesStall(t *testing.T) {
	t.Parallel()
	const idle = `{"calls":1},{"message":"Nothing to do."}`
	for code, rounds := range map[string][]roundScript{
		"needs-input": {deniedFetch + `,{"tool":"Edit a.go"}`, idle},
		"no-progress": {deniedFetch, `{"tool":"Edit a.go"}`, idle},
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, testkit.NewDB(t)).setAgentScript(rounds...)
			result := p.runShell(runCommandLine+"--idle-rounds 2").RequireExit(t, 1, "add fetch to --allow.")
			p.getGoal().RequireFields("blockedReason.code", code, "roundsStarted", len(rounds)+1)
			if commands := parseSuggestedCommands(result); strings.Contains(commands[len(commands)-1], "--allow fetch") != (code == "needs-input") {
				t.Fatal(result.Stdout)
			}
		})
	}
}

func TestRun_GatesAgentModeOnlyWithAllow(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ flags, initialMode, expectedMode, expectedLog string }{
		{"--agent claude", "auto", "auto", ""},
		{"--agent claude --allow edit,fetch", "auto", "default", `"permissions":{"ask":["Bash","PowerShell"]}`},
		{"--agent codex --allow execute", "agent", "workspace-write", ""},
		{"--agent codex --allow fetch", "agent-full-access", "read-only", ""},
		{"--agent codex --allow all", "read-only", "read-only", ""},
	} {
		t.Run(c.flags, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, testkit.NewDB(t))
			p.script["mode"] = c.initialMode
			p.runShell("goal-sidecar run s Ship "+c.flags).RequireExit(t, 0)
			testkit.RequireContains(t, p.readAgentLog(), `"promptMode":"`+c.expectedMode+`"`, c.expectedLog)
		})
	}
}

func TestRun_MergesUserSettingsInEnvironment(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"shell":"echo $CODEX_CONFIG $OPENCODE_PERMISSION >> settings"},` + completingRound)
	p.installAgentAs("opencode")
	p.runShell(`env CODEX_CONFIG='{"features":{"goals":true,"plugins":false},"model":"m"}' goal-sidecar run s Ship --agent codex`).RequireExit(t, 0)
	p.runShell(`env OPENCODE_PERMISSION='{"bash":"allow","webfetch":"deny"}' goal-sidecar run s Ship --agent opencode --allow edit`).RequireExit(t, 0)
	testkit.RequireContains(t, string(testkit.Must(os.ReadFile(p.joinPath("settings")))),
		`"goals":false,"plugins":false`, `"model":"m"`, `{"bash":"ask","webfetch":"deny"}`)
	p.runShell(`env CODEX_CONFIG=goals goal-sidecar run s Ship --agent codex`).RequireExit(t, 1, "CODEX_CONFIG must hold a JSON object")
}

func TestRun_ReportsAgentWithoutGoalTools(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"calls":1},{"message":"All done."}`)
	p.script["skipsMcpServers"] = true
	p.installAgentAs("gemini")
	p.installAgentAs("custom")
	p.runShell("env XDG_CACHE_HOME=$PWD goal-sidecar run s Ship --agent gemini").RequireExit(t, 1, "did not load the goal's tools", "not trusted")
	if log := p.readAgentLog(); strings.Contains(log, "session/prompt") {
		t.Fatalf("a prompt was sent: %s", log)
	}
	p.runShell("goal-sidecar run s --idle-rounds 1 -- custom").RequireExit(t, 1)
	p.getGoal().RequireFields("blockedReason.code", "no-progress")
	testkit.RequireContains(t, p.exportDatabase(), "without progress: 1. custom has never connected to the goal's tools")
}
