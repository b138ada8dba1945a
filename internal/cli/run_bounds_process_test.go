//go:build unix

package cli_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRun_RejectsAnotherDirectoryWithoutFlag(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"shell":"touch worked"},{"goal":"ask","note":"Which API?"}`)
	p.runShell("sh -c 'mkdir a b && ln -s a link'").RequireExit(t, 0)
	p.runShell(runCommandLine+"--directory missing").RequireExit(t, 1, "missing")
	p.runShell("goal-sidecar run s 'Ship it' --directory link -- ./claude-agent-acp").RequireExit(t, 1, "Which API?")
	before := p.getGoal().String()
	rejected := p.runShell("env -C b "+runCommandLine+"--tokens 1M").RequireExit(t, 1, "--directory "+p.joinPath("a"), "--directory "+p.joinPath("b"))
	if p.getGoal().String() != before {
		t.Errorf("a rejected run changed the goal: %s", rejected.Stderr)
	}
	p.runShell("test -e a/worked -a ! -e b/worked -a ! -e worked").RequireExit(t, 0)
	p.runShell("env -C b "+runCommandLine+"--directory .").RequireExit(t, 1, "Which API?")
	p.runShell("test -e b/worked").RequireExit(t, 0)
	p.getGoal().RequireFields("directory", p.joinPath("b"))
}

func TestRun_ExitsZeroOnlyIfCheckPassesOnFinalTree(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"calls":1},{"shell":"env -u GOAL_SIDECAR_AGENT goal-sidecar complete s --db $(cat location)"}`)
	testkit.RequireNoError(t, os.WriteFile(p.joinPath("location"), []byte(p.db), 0o600))
	p.runShell(runCommandLine+"--verify 'ls built'").RequireExit(t, 1, "it is not verified", "goal-sidecar reopen s")
	p.getGoal().RequireFields("phase", "complete")
	const rerun = "goal-sidecar run s --agent claude --verify 'ls built'"
	p.runShell(rerun).RequireExit(t, 1, "it is not verified")
	testkit.RequireNoError(t, os.WriteFile(p.joinPath("built"), nil, 0o600))
	p.runShell(rerun).RequireExit(t, 0, "The goal is complete.")
	p.runShell("env -C / "+rerun).RequireExit(t, 1, "--directory")
}

func TestRun_StopsAtDeadlineAndKeepsWait(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(
		`{"calls":1},{"goal":"progress","note":"Refunds are next."},{"goal":"wait","seconds":7200,"note":"CI"}`, completingRound)
	p.runShell(runCommandLine+"--deadline '2020-01-01 07:30'").RequireExit(t, 2, "is in the past")
	p.runShell(runCommandLine+"--deadline soon").RequireExit(t, 2, "such as 07:30")
	stopped := p.runShell(runCommandLine+"--deadline 1h --allow-overage --cost 5 --allow=read").RequireExit(t, 1,
		"goal-sidecar run s\n", "The run stops by", "Blocked (deadline)", "Refunds are next.")
	second := p.startShell(parseSuggestedCommands(stopped)[0], "Waiting until")
	p.runShell("goal-sidecar resume s").RequireExit(t, 0)
	waitForOutput(t, second, "The goal is complete.")
}

func TestRun_StopsAgentWhileSuspended(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"background":"sleep 600"},` + hangingRound)
	first := p.startShell(runCommandLine, "Thinking")
	testkit.RequireNoError(t, first.Cmd.Process.Signal(syscall.SIGSTOP))
	testkit.WaitUntil(t, "only the suspended run is left", func() bool { return len(p.listProcesses()) == 1 })
	second := p.startShell(runCommandLine+"--take-over", "Thinking")
	testkit.RequireNoError(t, first.Cmd.Process.Signal(syscall.SIGCONT))
	waitForOutput(t, first, "another process has taken the goal over")
	p.runShell("goal-sidecar pause s").RequireExit(t, 0)
	waitForOutput(t, second, "paused from elsewhere")
}

func TestRun_ExitsWhenOutputIsNotRead(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	run := p.startShell(runCommandLine+"--verify 'yes $(seq 200) | head -c 3000000'", "Round 1")
	testkit.RequireNoError(t, run.Wait())
	testkit.RequireContains(t, run.Stderr.String(), "standard output is not being read. The goal is complete.")
	p.getGoal().RequireFields("phase", "complete", "usage.tokens", 1000)
}

func TestRun_ReportsRestoredDatabase(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(hangingRound)
	p.runShell("goal-sidecar create s 'Ship it'").RequireExit(t, 0)
	p.runShell("goal-sidecar backup copy.db").RequireExit(t, 0)
	run := p.startShell(runCommandLine, "Thinking")
	p.runShell("goal-sidecar restore copy.db --yes").RequireExit(t, 0)
	waitForOutput(t, run, "the database was restored")
}

func TestRun_HoldsSleepInhibitorUntilKilled(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(hangingRound)
	inhibitor := "#!/bin/sh\ncd " + p.dir + "\necho \"$@\" > arguments\nexec sleep 602\n"
	testkit.RequireNoError(t, os.WriteFile(p.joinPath("systemd-inhibit"), []byte(inhibitor), 0o700))
	testkit.RequireNoError(t, os.WriteFile(p.joinPath("gnome-session-inhibit"), []byte("#!/bin/sh\necho denied >&2; exit 1\n"), 0o700))
	run := p.startShell(runCommandLine, "Thinking")
	testkit.WaitUntil(t, "the inhibitor runs", func() bool { return strings.Contains(strings.Join(p.listProcesses(), ""), "602") })
	testkit.RequireContains(t, string(testkit.Must(os.ReadFile(p.joinPath("arguments")))), "--what=idle")
	run.Kill()
	testkit.WaitUntil(t, "every process ends", func() bool { return p.listProcesses() == nil })
	p.runShell("goal-sidecar list").RequireExit(t, 0, "no one driving")
}
