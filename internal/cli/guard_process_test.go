//go:build unix

package cli_test

import (
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestAgentGuard_AllowsReadsAndRejectsWrites(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"shell":"export -p | grep GOAL_SIDECAR_AGENT > marks"},` + completingRound)
	p.runShell(runCommandLine+`--verify '! goal-sidecar edit s --tokens 9M'`).RequireExit(t, 0, "only a person")
	p.runShell("goal-sidecar export > all.jsonl").RequireExit(t, 0)
	p.runShell("goal-sidecar backup copy.db").RequireExit(t, 0)
	p.runShell("ln -s "+p.db+" link.db").RequireExit(t, 0)
	runAsAgent := func(line string) testkit.CommandResult {
		return p.runShell("sh -c '. ./marks; goal-sidecar " + line + "'")
	}
	for line := range strings.SplitSeq("create t x,edit s --tokens 9M,pause s,resume s,complete s,block s x,clear s,tell s x,reopen s,fork s t,"+
		"delete s --yes,prune --older-than 0 --yes,repair s --yes,import all.jsonl,restore copy.db,run s x --agent claude,"+
		"--stdio,--listen unix:"+testkit.SocketPath(t)+",clear s --db link.db", ",") {
		runAsAgent(line).RequireExit(t, 1, "only a person", "update_goal")
	}
	for _, line := range []string{"show s", "list", "history s", "rounds s", "wait s", "export", "verify", "mcp --session s", "create t x --db scratch.db", "--db scratch.db"} {
		runAsAgent(line).RequireExit(t, 0)
	}
	if runAsAgent("export").Stdout != p.runShell("cat all.jsonl").Stdout {
		t.Error("the agent changed the log")
	}
	p.runShell("env GOAL_SIDECAR_AGENT=s goal-sidecar clear t --db scratch.db").RequireExit(t, 1, "only a person")
}
