//go:build linux

package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// runDoctor returns each check as name=status, in order.
func (p *project) runDoctor(arguments string, expectedStatus int) (checks string) {
	var report struct {
		Checks []struct{ Name, Status string }
	}
	output := p.runShell("goal-sidecar doctor --json "+arguments).RequireExit(p.t, expectedStatus).Stdout
	testkit.RequireNoError(p.t, json.Unmarshal([]byte(output), &report))
	for _, check := range report.Checks {
		checks += fmt.Sprintf("%s=%s ", check.Name, check.Status)
	}
	return checks
}

func TestDoctor_ChecksAgentWithoutPromptOrWrite(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	p.script["currentModel"] = "claude-sonnet-4-5"
	testkit.RequireContains(t, p.runDoctor("--agent claude", 0), "database=ok program=ok version=ok login=ok tools=ok metering=ok price=ok")
	p.script["currentModel"] = "default"
	testkit.RequireContains(t, p.runDoctor("--agent claude", 0), "price=skipped")
	p.script["currentModel"] = "unlisted-model"
	p.installAgentAs("custom")
	testkit.RequireContains(t, p.runDoctor("-- custom", 0), "metering=warning price=warning")
	requireAbsent(t, "the agent's log", p.readAgentLog(), "session/prompt")
	if _, err := os.Stat(p.db); err == nil || len(p.listProcesses()) > 0 {
		t.Fatalf("the database was created (%v), or processes remain: %v", err, p.listProcesses())
	}
}

func TestDoctor_FailsWithHint(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	p.script["loggedOut"] = true
	p.runShell("goal-sidecar doctor --agent codex").RequireExit(t, 1, "Log in with: npx @openai/codex login")
	p.runShell("env PATH=/nonexistent ./goal-sidecar doctor").RequireExit(t, 1, "npm install -g opencode-ai")
	testkit.RequireNoError(t, os.WriteFile(p.db, []byte("This is not a database, although it is long enough to hold a header."), 0o600))
	testkit.RequireContains(t, p.runDoctor("-- false", 1), "database=failed program=ok start=failed")
}
