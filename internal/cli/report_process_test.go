//go:build unix

package cli_test

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestReport_DescribesFinishedRun(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t))
	p.runScript("echo notes > notes.txt")
	p.setAgentScript(newShellRound("rm notes.txt; seq 2 > b_test.go") + "," + completingRound)
	p.runShell(runCommandLine+" --verify 'test -f b_test.go'").RequireExit(t, 0, "Last check: passed", "Changed: 2 files +2 -1", "goal-sidecar report s")

	p.runShell("goal-sidecar report").RequireExit(t, 0, "## s: Complete", "The check passed.", `| b\_test.go | added | +2 -0 |`,
		`Test files added: "b\_test.go"`, "goal-sidecar rollback s --discarded", "goal-sidecar diff s")
	testkit.Parse(t, p.runScript("goal-sidecar report --json")).RequireFields("status.state", "complete", "workspace.stat.files", 2,
		"workspace.discarded.0", "notes.txt", "verification.check.status", "passed", "rounds.#", 1)
	p.runShell("goal-sidecar report --html").RequireExit(t, 0, "Content-Security-Policy", `<span class="deleted">-notes`)
	p.runShell("goal-sidecar report --html --json").RequireExit(t, 2, "cannot be used together")

	p.runScript("rm -rf .git")
	p.runShell("goal-sidecar report").RequireExit(t, 0, "The changes to files could not be read.", "The check passed.")
}
