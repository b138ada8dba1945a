//go:build unix

package cli_test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

const runCommandLine = "goal-sidecar run s 'Ship it' --agent claude "

func TestRun_CompletesAfterRejectedClaim(t *testing.T) {
	t.Parallel()
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		p := newProject(t, db).setAgentScript(`{"message":"All do"},{"message":"ne\u001b[2J"},`+completingRound, `{"shell":"touch built"},`+completingRound)
		p.runShell(runCommandLine+"--verify 'ls built' --cost 2.50 --tokens 2M --time 8h").RequireExit(t, 0,
			"Round 1 of 256", "\n  All done\\x1b[2J\n", "claim is rejected", "Round 2 of 256; tokens 1,000/2,000,000; cost 0.01/2.50",
			"[execute] touch built", "The goal is complete.\nIn all: 2 rounds, 2,000 tokens, cost 0.02")
		p.getGoal().RequireFields("phase", "complete", "completion", "verified", "budget.costMicros", 2_500_000, "budget.elapsedMs", 8*3600_000)
		testkit.RequireContains(t, p.readAgentLog(), "`ls built` failed with exit status 2")
		if remaining := p.listProcesses(); remaining != nil {
			t.Errorf("still running: %v", remaining)
		}
		p.runShell("goal-sidecar run s --agent claude").RequireExit(t, 0, "The goal is complete.")
	})
}

func TestRun_WritesNothingOnValidationError(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	p.runShell("goal-sidecar run s 'Ship it'").RequireExit(t, 2, "--agent")
	p.runShell("goal-sidecar run s 'Ship it' --agent hal").RequireExit(t, 2, "choose from codex")
	p.runShell(runCommandLine+"-- sh").RequireExit(t, 2, "not both")
	p.runShell(runCommandLine+"--allow everything").RequireExit(t, 2, "edit")
	p.runShell(runCommandLine+"--verify ' '").RequireExit(t, 2, "--verify is empty")
	p.runShell(runCommandLine+"--time 8").RequireExit(t, 2, "no unit")
	p.runShell(runCommandLine+"--quota-limit 0.8").RequireExit(t, 2, "from 1% to 100%")
	p.runShell("env PATH=/nowhere ./goal-sidecar run s 'Ship it' --agent gemini").RequireExit(t, 1, "npm install -g @google/gemini-cli")
	p.runShell("goal-sidecar run s --agent claude").RequireExit(t, 1)
	if _, err := os.Stat(p.db); err == nil {
		t.Fatal("a rejected run created the database")
	}

	p.runShell("goal-sidecar create s 'Ship it' --completion verified --cost 5").RequireExit(t, 0)
	p.runShell("goal-sidecar run other --agent claude").RequireExit(t, 1, "pass the objective")
	p.runShell("goal-sidecar run s 'Sink it' --agent claude --verify true --tokens 5").RequireExit(t, 1, "goal-sidecar edit s OBJECTIVE", "goal-sidecar clear s")
	p.runShell(runCommandLine+"--tokens 5").RequireExit(t, 1, "--verify COMMAND")
	p.getGoal().RequireFields("revision", 1)
	p.runShell(runCommandLine+"--verify true --tokens 5k").RequireExit(t, 0)
	p.getGoal().RequireFields("budget.tokens", 5000, "budget.costMicros", 5_000_000)
}

func TestRun_SuggestedCommandsResumeGoal(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, flags string
		first       roundScript
		// expectedOutput is in the first run's output, and expectedLog in the agent's final log.
		expectedOutput, expectedLog string
	}{
		{"question", `--verify "test 'a b'"`, `{"goal":"ask","note":"Which API?"}`, "The agent asks: Which API?", "YOUR ANSWER"},
		{"permission", "--allow read", `{"tool":"Edit a.go","permission":true}`, "--allow edit", `"permission":"allow_once"`},
		{"limits", "--max-rounds 1 --cost 0.02", `{"calls":2}`, "--max-rounds 2 --cost 0.04", "round 2 of 2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, testkit.NewDB(t)).setAgentScript(c.first)
			stopped := p.runShell(runCommandLine+c.flags).RequireExit(t, 1, c.expectedOutput)
			if c.name == "limits" {
				p.runShell("goal-sidecar run s --agent claude --max-rounds 2").RequireExit(t, 1, "--cost 0.04")
			}
			if c.name == "permission" {
				p.setAgentScript(c.first + "," + completingRound)
			} else {
				p.setAgentScript(completingRound)
			}
			for _, line := range parseSuggestedCommands(stopped) {
				p.runShell(line).RequireExit(t, 0)
			}
			p.getGoal().RequireFields("phase", "complete")
			testkit.RequireContains(t, p.readAgentLog(), "session/load", c.expectedLog)
		})
	}
}

func TestRun_ChargesTurnAndPausesOnSignal(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTSTP, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			p := newProject(t, testkit.NewDB(t))
			p.setAgentScript(`{"calls":2},{"shell":"until test -e closed; do sleep 0.02; done"},{"message":"More\n"},{"hang":true}`)
			run := p.startShell("env --default-signal "+runCommandLine, "until test")
			if signal == syscall.SIGPIPE {
				testkit.RequireNoError(t, run.Stdout.Close())
			} else {
				testkit.RequireNoError(t, run.Cmd.Process.Signal(signal))
			}
			testkit.RequireNoError(t, os.WriteFile(p.joinPath("closed"), nil, 0o600))
			if signal != syscall.SIGPIPE {
				waitForOutput(t, run, "Interrupted. The goal is paused.")
			}
			_ = run.Wait() // The status is checked next.
			if status := run.Cmd.ProcessState.ExitCode(); status != 1 {
				t.Errorf("status %d: %s", status, &run.Stderr)
			}
			p.getGoal().RequireFields("phase", "paused", "usage.tokens", 2000, "usage.costMicros", 20_000)
		})
	}
}

func TestRun_KillLeavesNoProcessesAndAnotherAgentResumes(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"background":"sleep 600"},` + completingRound)
	run := p.startShell(runCommandLine+`--verify-on-claim --verify 'trap "" TERM; setsid sleep 601 & echo waiting; wait'`, "waiting")
	testkit.RequireContains(t, strings.Join(p.listProcesses(), "\n"), "claude-agent-acp", `\x00mcp\x00`, "sleep 600", "sleep 601")
	run.Kill()
	testkit.WaitUntil(t, "every process ends", func() bool { return p.listProcesses() == nil })
	p.script["like"] = "codex"
	p.runShell("goal-sidecar run s --agent codex --verify 'test -e once || ! touch once'").RequireExit(t, 0)
	p.getGoal().RequireFields("roundsStarted", 2, "usage.tokens", 2000)
	if strings.Contains(p.readAgentLog(), "session/load") {
		t.Error("codex loaded the conversation of claude")
	}
}

func TestRun_KeepsChargesOfKilledTurn(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"calls":1},{"tool":"Edit a"}`, `{"tool":"Edit b"},{"calls":3},{"hang":true}`)
	p.script["exportsCalls"] = true
	run := p.startShell(runCommandLine, "Edit b")
	testkit.WaitUntil(t, "the three calls are charged", func() bool { return p.getGoal().Number("usage.tokens") == 4000 })
	run.Kill()

	p.setAgentScript(completingRound).script["exportsCalls"] = true
	p.runShell("goal-sidecar run s --agent claude").RequireExit(t, 0)
	testkit.Spawn(t, p.db).Get("s").RequireFields("goal.usage.tokens", 5000, "goal.usage.costMicros", 50_000, "goal.uncharged", nil)
}

func TestRun_RequiresTakeOverFlagForLiveDriver(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(hangingRound)
	first := p.startShell(runCommandLine, "Thinking")
	p.runShell(runCommandLine+"--tokens 1M").RequireExit(t, 1, "--take-over")
	p.getGoal().RequireFields("revision", 1)
	second := p.startShell(runCommandLine+"--take-over", "Thinking")
	waitForOutput(t, first, "another process has taken the goal over")
	p.runShell("goal-sidecar pause s").RequireExit(t, 0)
	waitForOutput(t, second, "paused from elsewhere")
	p.getGoal().RequireFields("usage.tokens", 4000)
}

func TestRun_PrintsEventsAsJSON(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"message":"Hello"},` + completingRound)
	p.script["exportsCalls"] = true
	output := p.runShell("goal-sidecar run s 'Ship it' --json --verify-on-claim --verify 'echo fine' -- ./claude-agent-acp").RequireExit(t, 0).Stdout
	var types []string
	var last testkit.Object
	for line := range strings.Lines(output) {
		last = testkit.Parse(t, line)
		if kind := last.Text("type"); kind != "state" && kind != "goal" {
			types = append(types, kind)
		}
	}
	if !slices.Equal(types, []string{"notice", "notice", "round", "text", "tool", "notice", "check", "end"}) {
		t.Error(output)
	}
	last.RequireFields("reason", "complete", "rounds", 1, "goal.usage.tokens", 1000)
}
