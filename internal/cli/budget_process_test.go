//go:build unix

package cli_test

import (
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRun_AppliesDefaultBudget(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flags, firstLine      string
		costMicros, elapsedMs any
	}{
		{"--agent codex", "Default budget: $25 at list prices and 12h (remove with --cost 0 --time 0).", 25_000_000, 12 * 3600_000},
		{"--agent claude --cost 0", "Default budget: 12h (remove with --time 0).", nil, 12 * 3600_000},
		{"--agent claude --cost 0 --time 0", "", nil, nil},
		{"--agent claude --tokens 2M", "", nil, nil},
	} {
		p := newProject(t, testkit.NewDB(t))
		output := p.runShell("goal-sidecar run s 'Ship it' "+c.flags).RequireExit(t, 0).Stdout
		firstLine, _, _ := strings.Cut(output, "\n")
		if !strings.Contains(firstLine, c.firstLine) || c.firstLine == "" && strings.Contains(output, "Default budget") {
			t.Errorf("%s prints:\n%s", c.flags, output)
		}
		testkit.ParseAs(t, "GoalView", p.getGoal().String()).RequireFields("budget.costMicros", c.costMicros, "budget.elapsedMs", c.elapsedMs)
	}
}

func TestRun_RejectsInvalidConfigFile(t *testing.T) {
	t.Parallel()
	path := testkit.WriteFile(t, "[prices.local]\ninptu = 1\n")
	newProject(t, testkit.NewDB(t)).runShell("env "+config.PathVariable+"="+path+" "+runCommandLine).RequireExit(t, 1, path, "line 2")
}

func TestCreate_ZeroFlagMeansNoLimit(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	output := testkit.Run(db, "create", "s", "Ship it", "--cost", "0", "--tokens", "5", "--idle-rounds", "0", "--json").RequireExit(t, 0).Stdout
	testkit.ParseAs(t, "MutateResult", output).RequireFields("goal.budget.costMicros", nil, "goal.budget.tokens", 5, "goal.budget.idleRounds", nil)
}

func TestShowAndRounds_ListSpendByModel(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s")
	c.StartRound("s")
	for _, charge := range []M{{"model": "claude-sonnet-4-5"}, {"model": "own", "costMicros": 20_000}, {"model": "local\x1b[2J"}, {}} {
		c.Call("goals.charge", testkit.Merge(M{"session": "s", "inputTokens": 1000, "outputTokens": 100}, charge))
	}
	for _, subcommand := range []string{"show", "rounds"} {
		testkit.Run(db, subcommand, "s").RequireExit(t, 0, "claude-sonnet-4-5: 1,100 tokens, $0.0045 at list price", "own: 1,100 tokens, cost 0.02",
			`local\x1b[2J: 1,100 tokens, no price`, "no model named: 1,100 tokens")
	}
	testkit.Parse(t, testkit.Run(db, "rounds", "s", "--json").RequireExit(t, 0).Stdout).
		RequireFields("rounds.0.models.#", 3, "rounds.0.models.0.listPrice", true, "goal.models.2.unpricedTokens", 1100)
}

func TestPrices_ShowsRatesAndSource(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	path := testkit.WriteFile(t, "[prices.gpt-5]\ninput = 1\noutput = 8\n")
	command := "env " + config.PathVariable + "=" + path + " goal-sidecar prices "
	p.runShell(command+"gpt-6-sol").RequireExit(t, 0, "openai/gpt-6-sol in genai-prices", "2, or 4 above 272,000 input tokens")
	p.runShell(command+"openai:gpt-5").RequireExit(t, 0, `[prices."gpt-5"]`, "8 (configured)", "0.125\n")
	testkit.Parse(t, p.runShell(command+"gpt-5 --json").RequireExit(t, 0).Stdout).RequireFields("configKey", "gpt-5", "rates.output.base", 8)
	p.runShell(command+"local").RequireExit(t, 1, `[prices."local"]`, path)
	p.runShell(command).RequireExit(t, 2, "MODEL")
}

func TestWait_ReportsFinalSpend(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t))
	p.setAgentScript(completingRound + `,{"message":"Completed\n"},{"shell":"until [ -e proceed ]; do sleep 0.05; done"},{"calls":2}`)
	p.startShell(runCommandLine, "Completed")
	waited := p.runShell(`sh -c '(sleep 1; touch proceed) & goal-sidecar wait s --json'`).RequireExit(t, 0)
	testkit.Parse(t, waited.Stdout).RequireFields("goal.usage.tokens", 3000)
}
