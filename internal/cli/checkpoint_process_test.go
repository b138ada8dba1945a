//go:build unix

package cli_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// newGitProject returns a project that is a repository with a.txt committed. The test's own files are ignored.
func newGitProject(t *testing.T, db string) *project {
	p := newProject(t, db)
	p.runScript(`git init -q -b main; printf '/goal-sidecar\n/*-acp\n/agent.log\n' > .git/info/exclude
		git config user.name Ann; git config user.email ann@example.com; echo committed > a.txt; git add .; git commit -qm First`)
	return p
}

// runScript runs a shell script that must succeed, and returns its output.
func (p *project) runScript(script string) string {
	p.t.Helper()
	outcome := p.runShell("sh -e " + testkit.WriteFile(p.t, script))
	if outcome.Status != 0 {
		p.t.Fatalf("%s: %+v", script, outcome)
	}
	return outcome.Stdout
}

func (p *project) requireOutput(script, expected string) {
	p.t.Helper()
	if actual := strings.Join(strings.Fields(p.runScript(script)), " "); actual != expected {
		p.t.Fatalf("%s printed %q, expected %q", script, actual, expected)
	}
}

func newShellRound(command string) roundScript {
	return string(testkit.Must(json.Marshal(M{"shell": command}))) + `,{"calls":1}`
}

func TestRun_ReportsAndRestoresDiscardedWork(t *testing.T) {
	t.Parallel()
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		p := newGitProject(t, db)
		p.runScript("echo dirty >> a.txt; echo notes > notes.txt")
		p.setAgentScript(newShellRound("git reset --hard; git clean -fd"), newShellRound("seq 2 > b.txt")+","+completingRound)
		p.runShell(runCommandLine).RequireExit(t, 0, "Changed: 3 files +2 -2", `discarded in 2 files: "a.txt", "notes.txt"`, "goal-sidecar rollback s --discarded")
		p.runShell("goal-sidecar rounds s").RequireExit(t, 0, "CHANGES", "2 files +0 -2", "1 file +2 -0")
		p.runShell("goal-sidecar history s").RequireExit(t, 0, "of round 2: 1 file +2 -0")
		p.requireOutput("goal-sidecar diff --stat", "modified +0 -1 a.txt added +2 -0 b.txt deleted +0 -1 notes.txt 3 files +2 -2")
		p.runScript("goal-sidecar diff s --round 2 | git apply --reverse --check")
		testkit.Parse(t, p.runScript("goal-sidecar diff s --round 1 --json")).RequireFields("stat.files", 2, "stat.deletions", 2)
		p.runShell("goal-sidecar diff s --round 3").RequireExit(t, 1, "the latest of round 2")

		p.runShell("goal-sidecar rollback s --discarded").RequireExit(t, 0, "Restored 2 files")
		p.requireOutput("cat a.txt notes.txt b.txt", "committed dirty notes 1 2")

		// A fork retains the checkpoints of a deleted session.
		p.runScript("goal-sidecar fork s copy; goal-sidecar delete s --yes; git gc -q --prune=now; goal-sidecar rollback copy --to-round 1")
		p.requireOutput("ls *.txt; git for-each-ref refs/goal-sidecar | wc -l", "a.txt 1")
		p.requireOutput("goal-sidecar prune --older-than 1ms --yes > /dev/null; git for-each-ref refs/goal-sidecar", "")
	})
}

func TestRollback_IsReversibleAndInformsNextRound(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t)).setAgentScript(newShellRound("echo one > a.txt"), newShellRound("echo two > a.txt")+","+hangingRound)
	run := p.startShell(runCommandLine, "Thinking")
	p.runShell("goal-sidecar rollback s --to-round 0").RequireExit(t, 1, "goal-sidecar pause s")
	p.runShell("goal-sidecar run other 'Ship that' --agent claude").RequireExit(t, 1, `session "s"`, "--worktree")
	p.runShell("goal-sidecar rollback other --to-round 0").RequireExit(t, 1, "no checkpoints")
	run.Kill()
	spend := p.getGoal().Object("usage").String()

	p.runShell("goal-sidecar rollback s").RequireExit(t, 2, "--to-round")
	p.runShell("goal-sidecar rollback s --undo").RequireExit(t, 1, "no rollback to undo")
	for _, step := range [][2]string{{"--to-round 0", "committed"}, {"--undo", "two"}, {"--to-round 1", "one"}, {"--to-round 2", "two"}} {
		p.requireOutput("goal-sidecar rollback s "+step[0]+" > /dev/null; cat a.txt", step[1])
	}
	if actual := p.getGoal().Object("usage").String(); actual != spend {
		t.Errorf("the usage changed from %s to %s", spend, actual)
	}

	// The owner's edit between two runs is saved, and is not counted as the next round's.
	p.runScript("echo owner > c.txt")
	p.setAgentScript(newShellRound("rm c.txt")+","+completingRound).runShell(runCommandLine).RequireExit(t, 0)
	testkit.RequireContains(t, p.readAgentLog(), "The owner restored 1 file to the state after round 2")
	p.runShell("goal-sidecar diff s --round 3").RequireExit(t, 0, "-owner")
	p.requireOutput("goal-sidecar clear s > /dev/null; goal-sidecar rollback s --to-round 0 > /dev/null; cat a.txt", "committed")
}

func TestRun_UsesTreeAsEvidenceOfProgress(t *testing.T) {
	t.Parallel()
	// The database and the run's output are in the tree, and change in every round.
	p := newGitProject(t, "goals.db")
	appendLine := newShellRound("echo line >> a.txt")
	p.setAgentScript(appendLine, appendLine, appendLine, appendLine, appendLine,
		newShellRound("git checkout a.txt"), appendLine, newShellRound("git restore a.txt"), completingRound)
	p.runShell(runCommandLine+"> nohup.out").RequireExit(t, 1)
	testkit.RequireContains(t, p.runScript("cat nohup.out"), "Blocked (no-progress)", "In all: 8 rounds")
}

func TestRun_ContinuesAfterCheckpointFailure(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t))
	p.setAgentScript(newShellRound("echo one > a.txt; echo corrupt > .git/index"), newShellRound("rm .git/index; echo two > b.txt"),
		newShellRound("rm -rf .git")+","+completingRound)
	p.runShell(runCommandLine).RequireExit(t, 0, "A checkpoint failed", "The last round has no checkpoint", ".git was deleted")
	p.runShell("goal-sidecar rounds s").RequireExit(t, 0, "not saved", "2 files +2 -1")
	p.getGoal().RequireFields("usage.tokens", 4000)
}

func TestRun_RejectsLargeTreeUnlessCheckpointsAreOff(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	p.runScript("truncate -s 2G disk.img")
	p.runShell(runCommandLine).RequireExit(t, 1, "the limit is 1024 MiB", "disk.img", "--no-checkpoints")
	p.runShell(runCommandLine+"--no-checkpoints --worktree").RequireExit(t, 2)
	if _, err := os.Stat(p.joinPath("agent.log")); err == nil {
		t.Fatal("the agent was started")
	}
	p.runShell(runCommandLine+"--no-checkpoints").RequireExit(t, 0)
	p.runShell("goal-sidecar diff s").RequireExit(t, 1, "no checkpoints")
}

func TestRun_WorksInWorktree(t *testing.T) {
	t.Parallel()
	p := newGitProject(t, testkit.NewDB(t)).setAgentScript(hangingRound)
	p.runScript("echo owner > a.txt")
	p.startShell("goal-sidecar run other 'Ship that' --agent claude", "Thinking")

	p.setAgentScript(newShellRound("cp a.txt b.txt"))
	p.runShell(runCommandLine+"--worktree --max-rounds 1").RequireExit(t, 1, "without your uncommitted changes", "git merge goal/s-")
	p.runScript("test ! -e b.txt; rm -r " + p.db + "-workspaces/worktrees/*")
	p.setAgentScript(newShellRound("cp b.txt c.txt") + "," + completingRound)
	output := p.runShell("goal-sidecar run s --agent claude --max-rounds 2 --verify 'test -e c.txt'").RequireExit(t, 0).Stdout
	_, commands, _ := strings.Cut(output, "run in your repository:\n")
	p.runScript(commands)
	p.requireOutput("cat a.txt c.txt; git log --format=%s; git worktree list | wc -l", "owner committed Round 2: Ship it Round 1: Ship it First 1")
	p.runShell("goal-sidecar diff s --stat").RequireExit(t, 0, "2 files +2 -0")
}
