//go:build unix

package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// readTranscript returns the output of the transcript command, without times of day.
func (p *project) readTranscript(args ...string) string {
	output := testkit.Run(p.db, append([]string{"transcript", "s"}, args...)...).RequireExit(p.t, 0).Stdout
	return regexp.MustCompile(`(?m)^\d\d:\d\d:\d\d  `).ReplaceAllString(output, "")
}

func TestTranscript_ShowsRedactedRoundsOfRun(t *testing.T) {
	t.Parallel()
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		const firstRound = `{"message":"The key is sk-live-01234"},{"message":"56789abcdef.\u001b[2J"},` +
			`{"shell":"echo $DEPLOY_TOKEN | tee result.txt"},{"tool":"Fetch the changelog","kind":"fetch","permission":true}`
		p := newProject(t, db).setAgentScript(firstRound, completingRound)
		p.runShell("env DEPLOY_TOKEN=sk-live-0123456789abcdef "+runCommandLine+`--verify "echo 12 tests; test ! -e result.txt || rm result.txt"`).RequireExit(t, 0)
		testkit.RequireContains(t, p.readTranscript(),
			"Round 1\nprompt  claude\n    ",
			"reply\n    The key is [redacted].\\x1b[2J\ntool  echo $DEPLOY_TOKEN | tee result.txt\n    command: echo $DEPLOY_TOKEN | tee result.txt\n"+
				"result  echo $DEPLOY_TOKEN | tee result.txt\n    [redacted]\n",
			"denial  Fetch the changelog\n", "\nRound 2\n", "evidence: It works.",
			"|| rm result.txt\n    12 tests\nresult  echo 12 tests", "The check passed in")
		if exported := p.exportDatabase(); strings.Contains(exported, "sk-live") {
			t.Error(exported)
		}
		if second := p.readTranscript("--round", "2"); !strings.HasPrefix(second, "Round 2\n") || strings.Contains(second, "denial") {
			t.Error(second)
		}
		firstLine, _, _ := strings.Cut(p.readTranscript("--json"), "\n")
		testkit.Parse(t, firstLine).RequireFields("round", 1, "kind", "prompt")
		testkit.Run(db, "transcript", "--round", "3").RequireExit(t, 1, "latest round is 2")
		testkit.Run(db, "transcript", "--round", "0").RequireExit(t, 2, "the minimum is 1")
	})
}

func TestTranscript_FollowsAnotherProcessAndSurvivesKill(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(hangingRound)
	follower := testkit.Start(t, testkit.Command(p.db, "transcript", "s", "--follow"))
	run := testkit.Start(t, p.newCommand(runCommandLine))
	waitForOutput(t, follower, "    Thinking")
	run.Kill()
	testkit.RequireContains(t, p.readTranscript(), "reply\n    Thinking\n")
}

func TestRun_NoTranscriptStoresNone(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	p.runShell(runCommandLine+"--no-transcript --verify true").RequireExit(t, 0)
	testkit.RequireContains(t, p.readTranscript(), "No transcript is stored.")
}

func TestRun_CompletesIfTranscriptWritesFail(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	testkit.Run(p.db, "create", "other", "Create the tables").RequireExit(t, 0)
	testkit.ExecSQL(t, p.db, "CREATE TRIGGER reject BEFORE INSERT ON transcripts BEGIN SELECT RAISE(ABORT, 'disk quota'); END")
	p.runShell(runCommandLine).RequireExit(t, 0, "Part of the transcript could not be stored")
	p.getGoal().RequireFields("phase", "complete", "roundsStarted", 1)
}

func TestTranscriptFollow_WaitsForDatabaseThatIsBeingCreated(t *testing.T) {
	t.Parallel()
	for range 4 {
		db := testkit.NewDB(t)
		follower := testkit.Start(t, testkit.Command(db, "transcript", "s", "--follow"))
		c := testkit.Spawn(t, db)
		c.Create("s")
		c.StartRound("s")
		c.Call("goals.appendTranscript", testkit.M{"session": "s", "entries": []testkit.M{{"kind": "reply", "text": "First line\nSecond"}}})
		waitForOutput(t, follower, "First line")
	}
}
