//go:build linux

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// writeConfig writes a configuration file. It returns a goal-sidecar command line that uses it, and that has its own state directory.
func (p *project) writeConfig(text string) (commandLine, stateDirectory string) {
	stateDirectory = p.t.TempDir()
	path := filepath.Join(stateDirectory, "config.toml")
	testkit.RequireNoError(p.t, os.WriteFile(path, []byte(text), 0o600))
	return "env GOAL_SIDECAR_CONFIG=" + path + " XDG_STATE_HOME=" + stateDirectory + " goal-sidecar ", stateDirectory
}

func TestSettings_DocumentedFileAppliesInOrderOfPrecedence(t *testing.T) {
	t.Parallel()
	_, block, _ := strings.Cut(string(testkit.Must(os.ReadFile("../../docs/reference/configuration.md"))), "```toml\n")
	block, _, _ = strings.Cut(block, "```")
	p := newProject(t, testkit.NewDB(t)).setAgentScript(askingRound, completingRound)
	sidecar, _ := p.writeConfig(block)
	p.runShell(sidecar+"run s Ship --profile Night --verify true --wait-for-input=false --deadline 1h").RequireExit(t, 1,
		"Defaults: --agent claude --allow edit --allow execute\nProfile Night: --cost 40\n", "goal-sidecar run s\n")
	p.runShell(sidecar+"run s --allow read").RequireExit(t, 0,
		"Last settings: --agent claude --verify true '--wait-for-input=false' --deadline 20", "the goal's tools; read calls")
	p.getGoal().RequireFields("budget.costMicros", 40_000_000)
	// A new objective starts from the defaults.
	p.runShell(sidecar+"run s Next").RequireExit(t, 1)
	p.getGoal().RequireFields("budget.costMicros", 10_000_000, "completion", "self")
}

func TestSettings_RejectsInvalidFileWithLine(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	for text, expected := range map[string]string{
		"[profiles.unused]\n\nverfy = 'x'":          `config.toml: line 3: unknown key "verfy"; did you mean "verify"?`,
		"[defaults]\ndb = 'x'":                      "line 2: --db can be set only on the command line",
		"[defaults]\ntake-over = true":              "line 2: take-over would apply to every run",
		"[defaults]\ncost = 'much'":                 "line 2: cost:",
		"[defaults]\nverify = ['a', 'b']":           "line 2: verify takes one value, not 2",
		"[defaults]\ndeadline = '2020-01-01 07:30'": "line 2: invalid argument",
	} {
		sidecar, _ := p.writeConfig(text)
		p.runShell(sidecar+"run s Ship --agent claude").RequireExit(t, 1, expected)
		p.runShell(sidecar+"acp --agent claude").RequireExit(t, 1, expected)
	}
	sidecar, _ := p.writeConfig("[profiles.night]\nnotify = 'TOKEN=\"secret-1$(cat file)\" true'")
	p.runShell(sidecar+"run s --profile night").RequireExit(t, 2, "redacted text contains shell syntax")
	p.runShell(sidecar+"run s Ship --profile nite").RequireExit(t, 2, `are ["night"]`)
}

func TestSettings_LastSettingsArePrivateAndDeletedWithSession(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(askingRound, askingRound, completingRound)
	sidecar, state := p.writeConfig("")
	listFiles := func() []string { return testkit.Must(filepath.Glob(state + "/goal-sidecar/settings/*/*")) }
	p.runShell(sidecar+"run s Ship --take-over --cost 5 --notify 'TOKEN=typed-secret-1 true' -- ./claude-agent-acp").RequireExit(t, 1)
	path := listFiles()[0]
	if mode := testkit.Must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("mode is %v", mode)
	}
	p.runShell(sidecar+"run s --db other.db").RequireExit(t, 2, "an agent is required")
	p.runShell(sidecar+"run s --reset-settings").RequireExit(t, 2, "an agent is required")
	p.runShell(sidecar+"run s").RequireExit(t, 1, "Last settings: --notify 'TOKEN=[redacted] true' -- "+p.joinPath("claude-agent-acp")+"\n")
	p.runShell(sidecar+"resume s").RequireExit(t, 0, "goal-sidecar run s\n")
	requireAbsent(t, "the database", p.exportDatabase(), "typed-secret-1", "TOKEN=")
	testkit.RequireNoError(t, os.Chmod(path, 0o666))
	p.runShell(sidecar+"run s").RequireExit(t, 1, "other users can write it", "--reset-settings")
	p.runShell(sidecar+"delete s --yes").RequireExit(t, 0)
	if files := listFiles(); files != nil {
		t.Errorf("delete leaves %v", files)
	}
	p.setAgentScript(completingRound).runShell(sidecar+"run s Ship --agent claude").RequireExit(t, 0)
	testkit.WaitUntil(t, "prune deletes the settings", func() bool {
		p.runShell(sidecar+"prune --older-than 1s --yes").RequireExit(t, 0)
		return listFiles() == nil
	})
}

func TestSettings_DefaultsDoNotOverrideGoalOrAnotherAgent(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	sidecar, _ := p.writeConfig("[defaults]\nagent = 'codex'\nmodel = 'only-for-codex'\ncost = 1\nworktree = true")
	p.runShell(sidecar+"create s Ship --cost 30").RequireExit(t, 0)
	p.runShell(sidecar+"run s --agent claude").RequireExit(t, 0, "Defaults for a new goal: --cost 1\n")
	p.getGoal().RequireFields("budget.costMicros", 30_000_000)
}
