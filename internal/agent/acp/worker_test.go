//go:build unix

package acp_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// shellAgent is a minimal ACP agent. It evaluates its first argument for each prompt, and logs how each conversation was opened.
const shellAgent = `
echo 'A line that is not JSON-RPC.'
while read -r line; do
  id=${line##*'"id":'}; id=${id%%[,\}]*}
  respond() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$1}"; }
  case $line in
    *'"initialize"'*) respond '"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}' ;;
    *'"session/new"'*) echo new >> opened; respond '"result":{"sessionId":"c"}' ;;
    *'"session/load"'*) echo load >> opened
      if [ -e fail-load ]; then respond '"error":{"code":-32002,"message":"Not found"}'; else respond '"result":null'; fi ;;
    *'"session/prompt"'*) eval "$1" ;;
  esac
done`

const endTurnCommand = `respond '"result":{"stopReason":"end_turn","usage":{"outputTokens":1}}'`

func (f *fixture) newWorker(dir, onPrompt string, options acp.Options) *acp.Worker {
	options.Conn, options.Agent = f.conn, acp.NewCustomAgent([]string{"sh", "-c", shellAgent, "sh", onPrompt})
	worker := acp.NewWorker(acp.WorkerOptions{Options: options, Dir: dir})
	f.t.Cleanup(worker.Close)
	return worker
}

func (f *fixture) newTurnRequest(session string) *schema.TurnRequest {
	return &schema.TurnRequest{Callback: schema.Callback{Session: session, Goal: f.getGoal(session)}}
}

func readFields(dir, name string) []string {
	return strings.Fields(string(testkit.Must(os.ReadFile(filepath.Join(dir, name)))))
}

func TestWorker_LoadsOnlyMatchingConversation(t *testing.T) {
	f, dir := newFixture(t, 5, core.BudgetPatch{}), t.TempDir()
	expect := func(description, session, dir, onPrompt, expected string) {
		t.Helper()
		worker := f.newWorker(dir, onPrompt, acp.Options{})
		failure := worker.RunTurn(t.Context(), f.newTurnRequest(session)).Failure
		worker.Close()
		if got := strings.Join(readFields(dir, "opened"), " "); got != expected || failure != nil {
			t.Fatalf("%s: %q, expected %q; %+v", description, got, expected, failure)
		}
		testkit.RequireNoError(t, os.Remove(filepath.Join(dir, "opened")))
	}
	expect("the first run", "s", dir, endTurnCommand, "new")
	expect("the same agent", "s", dir, endTurnCommand, "load")

	testkit.Must(methods.Invoke(f.conn, methods.Fork, &schema.ForkParams{Write: schema.Write{Target: schema.Target{Session: "s"}}, Child: "fork"}))
	expect("a fork", "fork", dir, endTurnCommand, "new")

	f.mutateGoal("s", &schema.MutateParams{Operation: core.Clear})
	f.mutateGoal("s", &schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Next")})
	expect("a new goal", "s", dir, endTurnCommand, "new")

	testkit.RequireNoError(t, os.WriteFile(filepath.Join(dir, "fail-load"), nil, 0o600))
	expect("session/load fails", "s", dir, endTurnCommand, "load new")
	expect("another agent", "s", dir, ":;"+endTurnCommand, "new")
	expect("another directory", "s", t.TempDir(), ":;"+endTurnCommand, "new")
}

func TestWorker_ReportsCrashAndReloadsConversation(t *testing.T) {
	f, dir := newFixture(t, 5, core.BudgetPatch{}), t.TempDir()
	worker := f.newWorker(dir, "echo out of memory >&2; exit 7", acp.Options{})
	for range 2 {
		failure := worker.RunTurn(t.Context(), f.newTurnRequest("s")).Failure
		if failure == nil || failure.Kind != acp.Crash {
			t.Fatalf("the failure is %+v, expected a crash", failure)
		}
		testkit.RequireContains(t, failure.Message, "exit status 7", "out of memory")
	}
	worker.DiscardConversation()
	worker.RunTurn(t.Context(), f.newTurnRequest("s"))
	testkit.RequireContains(t, strings.Join(readFields(dir, "opened"), " "), "new load new")
}

func TestWorker_StopsAgentThatIgnoresCancellation(t *testing.T) {
	f, dir := newFixture(t, 5, core.BudgetPatch{}), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const sendChunkCommand = `echo '{"method":"session/update","params":{"sessionId":"c","update":{"sessionUpdate":"agent_message_chunk","content":{"text":"Hi"}}}}'`
	worker := f.newWorker(dir, "echo $$ > pid; "+sendChunkCommand+"; sleep 600", acp.Options{CancelTimeout: 50 * time.Millisecond, OnText: func(string) { cancel() }})
	worker.RunTurn(ctx, f.newTurnRequest("s"))
	if syscall.Kill(testkit.Must(strconv.Atoi(readFields(dir, "pid")[0])), 0) == nil {
		t.Fatal("the agent is still running")
	}
}

func TestCheckInstalled_ErrorIncludesInstallCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, agent := range acp.BuiltinAgents() {
		testkit.RequireContains(t, agent.CheckInstalled().Error(), "npm install -g")
	}
}
