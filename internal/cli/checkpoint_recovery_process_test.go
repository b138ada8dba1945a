//go:build unix

package cli_test

import (
	"regexp"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRun_RecordsTreeBeforeStartCheck(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t)).setAgentScript(newShellRound("touch b.txt"))
	const verifyFlag = "--verify 'git checkout a.txt; false' "
	p.runScript("echo first > a.txt")
	p.runShell(runCommandLine+verifyFlag+"--max-rounds 1").RequireExit(t, 1, `discarded in 1 file: "a.txt"`)
	p.runScript("echo second > a.txt")
	p.runShell(runCommandLine+verifyFlag+"--max-rounds 2").RequireExit(t, 1)
	p.requireOutput("git log --all --format= -p -- a.txt | grep -c '^+second'; git for-each-ref refs/goal-sidecar | wc -l", "1 1")
	p.requireOutput("goal-sidecar rollback s --to-round 0 > /dev/null; cat a.txt", "first")

	p.runScript("goal-sidecar complete s; echo third > a.txt")
	p.runShell("goal-sidecar run s --agent claude "+verifyFlag).RequireExit(t, 1, "marked complete")
	p.requireOutput("git log --all --format= -p -- a.txt | grep -c '^+third'; echo first > a.txt", "1")

	// No goal is stored for a check that cannot run, so only the commit has the file.
	outcome := p.runShell("goal-sidecar run other 'Ship that' --agent claude --verify 'rm a.txt; exit 127'").RequireExit(t, 1)
	p.requireOutput(regexp.MustCompile(`git --git-dir.*:`).FindString(outcome.Stderr)+"a.txt", "first")
}

func TestRollback_DiscardedRetainsNewerWork(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t))
	p.runScript("seq 5 > b.txt; git add b.txt; git commit -qm Second; echo owner >> a.txt; echo owner >> b.txt")
	p.setAgentScript(newShellRound("git reset --hard; echo agent >> a.txt; sed -i s/1/agent/ b.txt") + "," + completingRound)
	p.runShell(runCommandLine).RequireExit(t, 0)
	p.runScript("echo unrelated > a.txt.discarded")
	p.runShell("goal-sidecar rollback s --discarded").RequireExit(t, 0, `newer changes: "b.txt"`, `"a.txt" is unchanged`, "a.txt.discarded-2")
	p.runShell("goal-sidecar rollback s --discarded").RequireExit(t, 0, "a.txt.discarded-2")
	p.requireOutput("cat a.txt a.txt.* b.txt", "committed agent unrelated committed owner agent 2 3 4 5 owner")
	p.requireOutput("goal-sidecar rollback s --undo > /dev/null; cat a.txt.* b.txt", "unrelated agent 2 3 4 5")
	p.runShell("goal-sidecar delete s --yes").RequireExit(t, 0, "checkpoints are in no backup or export")
}

func TestRun_ReportsProtectedChangesOfUnknownAuthor(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t)).setAgentScript(newShellRound("echo agent > a.txt") + "," + hangingRound)
	const protectFlags = "--protect a.txt --protect tests "
	p.startShell(runCommandLine+protectFlags, "Thinking").Kill()
	p.runScript("mkdir tests; echo owner > 'tests/new test.sh'")
	p.setAgentScript(newShellRound("cp a.txt b.txt") + "," + completingRound)
	output := p.runShell(runCommandLine+protectFlags).RequireExit(t, 0, "by the agent or by you").Stdout
	p.requireOutput("test ! -e tests; cat b.txt", "committed")
	p.runScript(regexp.MustCompile(`(?m)^ +goal-sidecar rollback .*`).FindString(output))
	p.requireOutput("cat tests/* b.txt", "owner committed")
	p.runShell("goal-sidecar rollback s --to-checkpoint 0000000").RequireExit(t, 1, "--to-checkpoint")
}

func TestRun_CommitsCheckOutputInWorktree(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t)).setAgentScript(newShellRound("touch b.txt") + "," + completingRound)
	output := p.runShell(runCommandLine+"--worktree --verify 'echo $$ > check.log'").RequireExit(t, 0).Stdout
	if regexp.MustCompile("discarded|not committed").MatchString(output) {
		t.Fatalf("the output reports uncommitted work: %s", output)
	}
	p.runScript(regexp.MustCompile(`git merge .*\n.*`).FindString(output))
	p.requireOutput("ls b.txt; git worktree list | wc -l", "b.txt 1")
}
