//go:build linux

package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func requireAbsent(t *testing.T, label, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s contains %q:\n%s", label, secret, text)
		}
	}
}

func TestRun_RedactsSecretsFromStoreOutputAndPrompts(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(
		`{"calls":1},{"tool":"curl -u key-from-env-1","kind":"fetch","permission":true},{"goal":"progress","note":"Used key-from-env-1"},`+
			`{"goal":"complete","evidence":"See redis://u:in-a-url@cache"},{"message":"The key is key-fr"},{"message":"om-env-1, and it is true"}`,
		`{"calls":1},{"fail":{"message":"400 invalid_request_error: bad header key-from-env-1"}}`)
	const check = `TOKEN=in-the-command-2 sh -c 'printf key-from; sleep 0.05; echo -env-1 $TOKEN; echo NEW_SECRET=only-in-$((1+2)); exit 1'`
	testkit.RequireNoError(t, os.WriteFile(p.joinPath("check"), []byte(check), 0o600))
	result := p.runShell(`env SERVICE_API_KEY=key-from-env-1 USE_TOKEN=true `+runCommandLine+`--verify "$(cat check)"`).
		RequireExit(t, 1, "The key is [redacted], and it is true", "bad header [redacted]")
	p.runShell("env SERVICE_API_KEY=key-from-env-1 goal-sidecar run s").RequireExit(t, 1, "TOKEN=[redacted] sh -c")
	var prompts string
	for line := range strings.Lines(p.readAgentLog()) {
		if strings.Contains(line, "session/prompt") {
			prompts += line
		}
	}
	testkit.RequireContains(t, prompts, "[redacted] [redacted]", "NEW_SECRET=[redacted]")
	for label, text := range map[string]string{"the output": result.Stdout + result.Stderr, "the database": p.exportDatabase(), "a prompt": prompts} {
		requireAbsent(t, label, text, "key-from-env-1", "in-the-command-2", "only-in-3", "in-a-url")
	}
}

func TestRun_WithholdsOwnCredentials(t *testing.T) {
	t.Parallel()
	// The parents of the two shells are the agent and the check's watchdog.
	const dumpEnvironments = `env >> environments; cat /proc/$PPID/environ >> environments`
	for name, c := range map[string]struct {
		newDatabase      func(*testing.T) (location, variables string)
		withheld, passed string
	}{
		"SQLite": {func(t *testing.T) (string, string) { return testkit.NewDB(t), "PGPASSWORD=of-the-project" }, "GOAL_SIDECAR_TOKEN", "PGPASSWORD=of-the-project"},
		"PostgreSQL": {func(t *testing.T) (string, string) {
			return testkit.NewPostgresDB(t), "DATABASE_URL=$GOAL_SIDECAR_DB PGPASSWORD=of-the-project"
		}, "postgres://", "PGPASSWORD=of-the-project"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			location, variables := c.newDatabase(t)
			p := newProject(t, location).setAgentScript(`{"shell":"` + dumpEnvironments + `"},` + completingRound)
			p.runShell("env GOAL_SIDECAR_TOKEN=server-token "+variables+" "+runCommandLine+"--verify '"+dumpEnvironments+"'").RequireExit(t, 0)
			environments := string(testkit.Must(os.ReadFile(p.joinPath("environments"))))
			requireAbsent(t, "an environment", environments, c.withheld, "server-token")
			requireAbsent(t, "the MCP server's command", p.readAgentLog(), location)
			testkit.RequireContains(t, environments, c.passed)
		})
	}
}
