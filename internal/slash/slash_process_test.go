package slash_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

type M = testkit.M

func TestMain(m *testing.M) { testkit.Main(m) }

// fixtures set up a session, on the connection that then sends the command.
var fixtures = map[string]func(c *testkit.Client, session string){
	"none":    func(*testkit.Client, string) {},
	"running": func(c *testkit.Client, s string) { c.Create(s) },
	"paused": func(c *testkit.Client, s string) {
		c.Create(s)
		c.Mutate(s, "pause", M{"note": "Review first"})
	},
	"exhausted": func(c *testkit.Client, s string) {
		createWithSpend(c, s, 1200)
		c.StartRound(s)
	},
	"asking": func(c *testkit.Client, s string) {
		c.Create(s)
		c.StartRound(s)
		c.UpdateGoal(s, M{"action": "ask", "note": "Which tables?"})
	},
	"waiting": func(c *testkit.Client, s string) {
		id := c.Create(s).At("goal.id")
		c.StartRound(s, M{"willEnd": true})
		until := c.Call("goals.endRound", M{"session": s, "goalId": id, "round": 1, "outcome": "done", "wait": M{"reason": "CI"}}).At("goal.wait.until")
		c.Call("goals.reportDriver", M{"session": s, "driver": M{"state": "waiting", "since": 1, "until": until, "reason": "CI"}})
	},
	"complete": func(c *testkit.Client, s string) {
		createWithSpend(c, s, 300)
		c.Mutate(s, "complete")
	},
	"complete and exhausted": func(c *testkit.Client, s string) {
		createWithSpend(c, s, 1000)
		c.Mutate(s, "complete")
	},
}

func createWithSpend(c *testkit.Client, session string, tokens int) {
	c.Create(session, M{"maxGoalRounds": 10, "budget": M{"tokens": 1000}, "completion": "verified"})
	c.StartRound(session)
	c.ReportRound(session, 1, M{"tokens": tokens})
}

// expectation is a command's expected outcome: a response substring, and path-value pairs. With no pairs, nothing may be written.
type expectation struct {
	isError   bool
	substring string
	fields    []any
}

func expectText(substring string) expectation { return expectation{substring: substring} }
func expectError(substring string) expectation {
	return expectation{isError: true, substring: substring}
}
func expectFields(pairs ...any) expectation { return expectation{fields: pairs} }

var (
	expectUsage   = expectError("/goal tell TEXT")
	expectPaused  = expectFields("goal.phase", "paused")
	expectResumed = expectFields("goal.phase", "active", "goal.activation", "armed")
)

var commandCases = []struct {
	fixture  string
	lines    []string
	expected expectation
}{
	{"none", []string{"", "status", "STATUS", "Status?", "show", "show status", "show me the goal", "ｓｔａｔｕｓ。", "/goal status", "\ufeffstatus\r\n"}, expectText("no goal")},
	{"none", []string{"help", "Help!", "?", "--help", "-h", "help please"}, expectText("/goal tell TEXT")},
	{"none", []string{"staus", "continue", "continue please", "list", "go!", "42", "...", "y", "👍", "--tokens 5k status", "--tokens 5k refactor"}, expectUsage},
	{"none", []string{"--budget 5 Fix the tests", "-t 5 Fix the tests", "status --all"}, expectUsage},
	{"none", []string{"stop", "pause now", "resume please", "reopen", "clear"}, expectError("no goal")},
	{"none", []string{"--tokens 5000"}, expectError("need an objective")},
	{"none", []string{"--tokens"}, expectError("needs a value")},
	{"none", []string{"--time 90 Fix the tests"}, expectError("no unit")},
	{"none", []string{"--cost 2,50 Fix the tests"}, expectError("decimal point")},
	{"none", []string{"--max-rounds 0 Fix the tests"}, expectError("from 1")},
	{"none", []string{"Fix the tests --tokens 500k", "Fix the tests --time 2 hours", "Fix it --cost=5"}, expectError("could be a limit")},
	{"none", []string{"tell"}, expectError("what to say")},
	{"none", []string{"--tokens 2M Fix it", "--tokens=2,000,000 Fix it", "—tokens 2m Fix it", "--TOKENS 2 million Fix it"}, expectFields("goal.budget.tokens", 2_000_000, "goal.objective", "Fix it")},
	{"none", []string{"--cost $2.50 Fix it", "--cost 2.5 Fix it", "--cost-micros 2500000 Fix it"}, expectFields("goal.budget.costMicros", 2_500_000)},
	{"none", []string{"--time 90m Fix it", "--time 1h 30m Fix it", "--time 90 minutes Fix it", `--time "1.5 hours" Fix it`, "--time “90 min” Fix it"}, expectFields("goal.budget.elapsedMs", 5_400_000, "goal.objective", "Fix it")},
	{"none", []string{"--max-rounds 5 100 tests must pass"}, expectFields("goal.maxGoalRounds", 5, "goal.objective", "100 tests must pass")},
	{"none", []string{"--max-rounds 5 days must be shown"}, expectFields("goal.maxGoalRounds", 5, "goal.objective", "days must be shown")},
	{"none", []string{"--completion Verified --idle-rounds 0 Fix it"}, expectFields("goal.completion", "verified", "goal.budget.idleRounds", nil)},
	{"none", []string{"-- Accept --tokens 5"}, expectFields("goal.objective", "Accept --tokens 5")},
	{"running", []string{"pause", "Pause.", "stop", "STOP!!!", "cancel", "off", "pause now", "please stop", "stop it", "pause the goal for now", "turn it off"}, expectPaused},
	{"running", []string{"resume", "resume please", "status"}, expectText("/goal pause")},
	{"running", []string{"Something else entirely"}, expectError("already has a goal")},
	{"running", []string{"reopen"}, expectError("only a complete one")},
	{"running", []string{"edit", "EDIT."}, expectError("edit needs")},
	{"running", []string{"edit --tokens 5000", "resume --tokens 5k"}, expectFields("goal.objective", "Ship it", "goal.budget.tokens", 5000, "goal.activation", "armed")},
	{"running", []string{"edit --time 1d Ship\nmore"}, expectFields("goal.objective", "Ship\nmore", "goal.budget.elapsedMs", 86_400_000)},
	{"running", []string{"edit --token 5000"}, expectUsage},
	{"running", []string{"tell use --force, then stop", "Tell: use --force, then stop"}, expectFields("goal.feedback", "use --force, then stop")},
	{"running", []string{"clear", "clear it please"}, expectFields("goal", nil)},
	{"paused", []string{"", "stop"}, expectText("paused: Review first")},
	{"paused", []string{"Resume!", "resume now, thanks"}, expectResumed},
	{"paused", []string{"tell Use staging"}, expectFields("goal.phase", "paused", "goal.feedback", "Use staging")},
	{"exhausted", []string{""}, expectText("1,200 of 1,000 tokens.\nRounds: 1 of 10\nTokens: 1,200 of 1,000\nNext: /goal resume --tokens 2,000,")},
	{"exhausted", []string{"resume", "resume --tokens 1100"}, expectError("/goal resume --tokens 2,000")},
	{"exhausted", []string{"resume --tokens 2,000"}, expectResumed},
	{"asking", []string{""}, expectText("asking: Which tables?\nRounds: 1 of 256\nNext: /goal tell <answer>")},
	{"asking", []string{"tell Only the old ones"}, expectResumed},
	{"waiting", []string{"status"}, expectText(" for CI\n")},
	{"waiting", []string{"tell CI is green"}, expectFields("goal.wait", nil)},
	{"complete", []string{"reopen", "Reopen it, please."}, expectFields("goal.objective", "Ship it", "goal.activation", "armed", "goal.maxGoalRounds", 9,
		"goal.budget.tokens", 700, "goal.budget.idleRounds", 3, "goal.completion", "verified", "goal.usage.tokens", 0)},
	{"complete", []string{"tell CI is green", "edit --tokens 5k", "resume"}, expectError("/goal reopen")},
	{"complete and exhausted", []string{"reopen"}, expectError("add --tokens")},
	{"complete and exhausted", []string{"reopen --tokens 5k"}, expectFields("goal.budget.tokens", 5000)},
}

func TestCommand_HandlesInputVariants(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	for i, row := range commandCases {
		for j, line := range row.lines {
			session := fmt.Sprint(i, "-", j)
			fixtures[row.fixture](c, session)
			before := c.Get(session).Number("seq")
			got := c.Call("goals.command", M{"session": session, "line": line})
			wrote := got.Number("seq") != before
			if got.At("isError") != row.expected.isError || !strings.Contains(got.Text("text"), row.expected.substring) || wrote != (row.expected.fields != nil) {
				t.Errorf("%q when %s: %s", line, row.fixture, got)
				continue
			}
			got.RequireFields(row.expected.fields...)
		}
	}
}

func TestCommand_TreatsSentenceAsObjective(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	for _, line := range []string{
		"clear the cache", "Ship it", "stop the memory leak", "show errors in red", "help users log in", "reopen the ticket", "Tell users about the outage",
		"status page must load", "resume uploads after a crash", "Document the --tokens flag", "- first item", "重构代码", "Почини", "テストを直す", "pause and resume",
	} {
		c.Call("goals.command", M{"session": line, "line": line}).RequireFields("isError", false, "goal.objective", line)
	}
}

func TestCommand_EnforcesHostCeiling(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	host := M{"maxGoalRounds": 10, "budget": M{"tokens": 1000}, "completion": "verified"}
	runCommand := func(line string, overrides ...M) testkit.Object {
		return c.Call("goals.command", testkit.Merge(M{"session": "s", "line": line, "limits": host}, overrides...))
	}
	for _, line := range []string{"--tokens 1001 Fix it", "--tokens 0 Fix it", "--max-rounds 11 Fix it", "--completion self Fix it"} {
		testkit.RequireContains(t, runCommand(line).RequireFields("isError", true, "seq", 0).Text("text"), " here")
	}
	runCommand("--tokens 500 --cost 5 Fix it").RequireFields("goal.budget.tokens", 500, "goal.maxGoalRounds", 10, "goal.completion", "verified")
	runCommand("edit --tokens 2k").RequireFields("isError", true)
	runCommand("resume --tokens 2k").RequireFields("isError", true)
	higher := M{"ceiling": M{"budget": M{"tokens": 5000}}}
	runCommand("edit --tokens 2k", higher).RequireFields("goal.budget.tokens", 2000)
	runCommand("edit --tokens 6k", higher).RequireFields("isError", true)
	runCommand("edit --max-rounds 11", higher).RequireFields("isError", true)
	runCommand("edit --tokens 0", M{"ceiling": M{"budget": M{"tokens": 0}}}).RequireFields("goal.budget.tokens", nil)
}
