//go:build unix

package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRun_SuggestsRemovingOnlyUnmeteredBudget(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"message":"No usage is reported."}`)
	blocked := p.runShell("goal-sidecar run s Fix --cost 1 --time 1h -- ./claude-agent-acp").RequireExit(t, 1, "unmetered", "goal-sidecar run s --cost 0\n")
	p.runShell("goal-sidecar show s").RequireExit(t, 0, "goal-sidecar edit s --cost 0\n")
	p.setAgentScript(completingRound).runShell(parseSuggestedCommands(blocked)[0]).RequireExit(t, 0)
}

func TestRun_SuggestionForWrongDirectoryRetainsLimits(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"calls":1}`)
	p.runShell(runCommandLine+"--max-rounds 1").RequireExit(t, 1, "round-limit")
	testkit.RequireNoError(t, os.Mkdir(p.joinPath("other"), 0o700))
	rejected := p.runShell("sh -c 'cd other; goal-sidecar run s --max-rounds 2'").RequireExit(t, 1)
	_, suggestion, _ := strings.Cut(rejected.Stderr, "To move it here, run: ")
	testkit.RequireContains(t, suggestion, "--max-rounds 2")
	p.setAgentScript(completingRound, completingRound).runShell(suggestion).RequireExit(t, 0)
}

func TestReport_StatesRollbackUntilUndone(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"shell":"touch fixed"},` + completingRound)
	p.runShell(runCommandLine+"--verify 'test -f fixed'").RequireExit(t, 0)
	p.runShell("goal-sidecar rollback s --to-round 0").RequireExit(t, 0)
	p.runShell("goal-sidecar report s").RequireExit(t, 0, "rolled back, and the result is not verified", "before a rollback", "goal-sidecar reopen s")
	if rerun := p.runShell("goal-sidecar run s").RequireExit(t, 1); strings.Contains(rerun.Stdout, "Last check") {
		t.Errorf("the run prints a superseded check:\n%s", rerun.Stdout)
	}
	p.runShell("goal-sidecar rollback s --undo").RequireExit(t, 0)
	p.runShell("goal-sidecar report s").RequireExit(t, 0, "The check passed.")
}
