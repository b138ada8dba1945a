//go:build unix

package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// roundScript is one round of the scripted agent, in the JSON of tests/node/agent.mjs.
type roundScript = string

const (
	completingRound roundScript = `{"calls":1},{"goal":"complete","evidence":"It works."}`
	hangingRound    roundScript = `{"calls":2},{"message":"Thinking\n"},{"hang":true}`
)

// project is a working directory for shell commands. Its PATH has goal-sidecar, and the scripted agent as claude and as codex.
type project struct {
	t       *testing.T
	db, dir string
	// script configures the next agent process.
	script M
}

func newProject(t *testing.T, db string) *project {
	p := &project{t: t, db: db, dir: t.TempDir()}
	testkit.RequireNoError(t, os.Symlink(testkit.Binary(), p.joinPath("goal-sidecar")))
	for _, name := range []string{"claude-agent-acp", "codex-acp"} {
		testkit.RequireNoError(t, os.Symlink(testkit.Must(filepath.Abs("../../tests/node/agent.mjs")), p.joinPath(name)))
	}
	// The agent's log changes in every round, which must not count as progress.
	testkit.RequireNoError(t, os.WriteFile(p.joinPath(".gitignore"), []byte("/agent.log\n"), 0o600))
	return p.setAgentScript(completingRound)
}

func (p *project) joinPath(name string) string { return filepath.Join(p.dir, name) }

func (p *project) setAgentScript(rounds ...roundScript) *project {
	p.script = M{"log": p.joinPath("agent.log"), "rounds": json.RawMessage("[[" + strings.Join(rounds, "],[") + "]]")}
	return p
}

// newCommand returns a shell that execs line.
func (p *project) newCommand(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Timeout)
	p.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "exec "+line)
	cmd.Dir = p.dir
	cmd.Env = append(cmd.Environ(), "PATH="+p.dir+":"+os.Getenv("PATH"), "GOAL_SIDECAR_DB="+p.db,
		"SCRIPTED_AGENT="+string(testkit.Must(json.Marshal(p.script))))
	return cmd
}

func (p *project) runShell(line string) testkit.CommandResult {
	var stdout, stderr bytes.Buffer
	cmd := p.newCommand(line)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // The caller checks the exit status.
	return testkit.CommandResult{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// startShell runs line in the background, and waits until it prints text.
func (p *project) startShell(line, text string) *testserver.Process {
	process := testkit.Start(p.t, p.newCommand(line))
	waitForOutput(p.t, process, text)
	return process
}

func waitForOutput(t *testing.T, process *testserver.Process, text string) {
	t.Helper()
	var seen strings.Builder
	for !strings.Contains(seen.String(), text) {
		line, err := process.Receive()
		if err != nil {
			t.Fatalf("no %q in:\n%s", text, &seen)
		}
		seen.Write(line)
	}
}

func (p *project) getGoal() testkit.Object {
	return testkit.Parse(p.t, testkit.Run(p.db, "show", "s", "--json").RequireExit(p.t, 0).Stdout).Object("goal")
}

func (p *project) readAgentLog() string {
	return string(testkit.Must(os.ReadFile(p.joinPath("agent.log"))))
}

// parseSuggestedCommands returns the commands that a run suggests in its final output.
func parseSuggestedCommands(outcome testkit.CommandResult) []string {
	_, lines, _ := strings.Cut(outcome.Stdout, "To go on:\n")
	return strings.Split(strings.TrimSpace(lines), "\n")
}

// listProcesses lists the live processes whose working directory is p.dir.
func (p *project) listProcesses() []string {
	var found []string
	for _, link := range testkit.Must(filepath.Glob("/proc/[0-9]*/cwd")) {
		if dir, _ := os.Readlink(link); dir == p.dir {
			line, _ := os.ReadFile(filepath.Dir(link) + "/cmdline") // The process may have exited.
			found = append(found, fmt.Sprintf("%q", line))
		}
	}
	return found
}
