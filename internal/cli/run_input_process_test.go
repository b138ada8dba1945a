//go:build linux

package cli_test

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

const (
	askingRound = `{"calls":1},{"goal":"ask","note":"Which API?"}`
	notifyFlag  = ` --notify 'sleep 0.1; cat >> events; env > environment' `
	waitingText = "Waiting for input"
)

// requireEventTypes checks the types of the events that notifyFlag's command has received, and returns the events.
func (p *project) requireEventTypes(expected ...string) []testkit.Object {
	p.t.Helper()
	text := string(testkit.Must(os.ReadFile(p.joinPath("events"))))
	var events []testkit.Object
	for line := range strings.Lines(text) {
		events = append(events, testkit.Parse(p.t, line))
	}
	if len(events) != len(expected) {
		p.t.Fatalf("expected the events %v, got:\n%s", expected, text)
	}
	for index, event := range events {
		event.RequireFields("type", expected[index])
	}
	return events
}

func TestWaitForInput_ContinuesAfterReplyRaiseAndResume(t *testing.T) {
	t.Parallel()
	for name, newDatabase := range map[string]func(*testing.T) string{
		"SQLite":     func(t *testing.T) string { return testkit.NewDB(t) },
		"PostgreSQL": func(t *testing.T) string { return testkit.NewPostgresDB(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, newDatabase(t)).setAgentScript(askingRound, `{"calls":1}`, `{"calls":1},{"goal":"wait","seconds":3600,"note":"CI"}`, completingRound)
			run := p.startShell("env GOAL_SIDECAR_TOKEN=server-token "+runCommandLine+notifyFlag+"--no-checkpoints --wait-for-input --max-rounds 2", waitingText)
			requireAbsent(t, "the process list", strings.Join(p.listProcesses(), "\n"), "claude-agent-acp")
			p.runShell(runCommandLine+"--no-checkpoints").RequireExit(t, 1, "--take-over")
			p.runShell("goal-sidecar tell s 'Use v2'").RequireExit(t, 0)
			waitForOutput(t, run, "--max-rounds 4")
			p.runShell("goal-sidecar edit s --cost 9").RequireExit(t, 0)
			p.getGoal().RequireFields("blockedReason.code", "round-limit")
			p.runShell("goal-sidecar edit s --max-rounds 9").RequireExit(t, 0)
			waitForOutput(t, run, "Waiting until")
			p.runShell("goal-sidecar pause s").RequireExit(t, 0)
			waitForOutput(t, run, waitingText)
			p.runShell("goal-sidecar tell s 'CI is done'").RequireExit(t, 0)
			p.getGoal().RequireFields("phase", "paused")
			p.runShell("goal-sidecar resume s").RequireExit(t, 0)
			waitForOutput(t, run, "The goal is complete.")
			testkit.RequireNoError(t, run.Wait())
			testkit.RequireContains(t, p.readAgentLog(), "Use v2")
			p.getGoal().RequireFields("roundsStarted", 4, "usage.tokens", 4000)
			events := p.requireEventTypes("question", "blocked", "waiting", "complete")
			events[0].RequireFields("message", "Goal s asks: Which API?", "detail", "Which API?", "session", "s", "rounds", 1, "usage.tokens", 1000)
			events[1].RequireFields("code", "round-limit")
			requireAbsent(t, "the command's environment", string(testkit.Must(os.ReadFile(p.joinPath("environment")))), "server-token")
		})
	}
}

func TestWaitForInput_EndsWithoutInput(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags, command, expectedOutput string
		expectedEvents                 []string
	}{
		"completed":  {"", "complete s", "The goal is complete.", []string{"question", "complete"}},
		"unverified": {"--verify false", "complete s", "it is not verified", []string{"question", "failed"}},
		"cleared":    {"", "clear s", "the goal was cleared", []string{"question"}},
		"taken over": {"", "run s --take-over --notify ''", "Stopped: another process", []string{"question"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, testkit.NewDB(t)).setAgentScript(askingRound, hangingRound)
			run := p.startShell(runCommandLine+notifyFlag+"--no-checkpoints --wait-for-input "+c.flags, waitingText)
			testkit.Start(t, p.newCommand("goal-sidecar "+c.command))
			waitForOutput(t, run, c.expectedOutput)
			p.requireEventTypes(c.expectedEvents...)
		})
	}
}

func TestNotify_ReportsBlockFromAnotherProcessAndCommandFailure(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(hangingRound)
	run := p.startShell(runCommandLine+"--notify 'cat > events; exit 3'", "Thinking")
	p.runShell("goal-sidecar block s 'Hold on'").RequireExit(t, 0)
	waitForOutput(t, run, "The --notify command failed: exit status 3")
	p.requireEventTypes("blocked")[0].RequireFields("detail", "Hold on")
}

func TestRun_ReadsReplyFromTerminal(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(askingRound, askingRound, askingRound)
	master, terminal := openTerminal(t)
	cmd := p.newCommand(runCommandLine + "--no-checkpoints")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testkit.RequireNoError(t, cmd.Start())
	testkit.RequireNoError(t, terminal.Close())
	output := bufio.NewReader(master)
	readUntil := func(text string) {
		t.Helper()
		for seen := ""; !strings.HasSuffix(seen, text); {
			next, _, err := output.ReadRune()
			if err != nil {
				t.Fatalf("no %q in:\n%s", text, seen)
			}
			seen += string(next)
		}
	}
	readUntil("answer later:")
	testkit.Must(master.WriteString("Use API V2\n"))
	readUntil("answer later:")
	p.runShell("goal-sidecar tell s 'From elsewhere'").RequireExit(t, 0)
	readUntil("answer later:")
	testkit.Must(master.WriteString("\n"))
	readUntil("To go on:")
	_ = cmd.Wait() // The goal is checked next.
	p.getGoal().RequireFields("blockedReason.code", "needs-input", "roundsStarted", 3)
	testkit.RequireContains(t, p.readAgentLog(), "Use API V2", "From elsewhere")
}
