package methods_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

const localPrice = "[prices.local]\ninput = 2\noutput = 10\ncache_read = 0.2\ncache_write = 2.5\ncache_write_1h = 4\n"

// spawnWithConfig starts a sidecar, and returns a function that replaces its configuration file.
func spawnWithConfig(t *testing.T, db, text string) (*testkit.Client, func(string)) {
	path := testkit.WriteFile(t, text)
	command := testkit.Command(db)
	command.Env = append(command.Environ(), config.PathVariable+"="+path)
	return testkit.Connect(t, testkit.Start(t, command)), func(text string) { testkit.RequireNoError(t, os.WriteFile(path, []byte(text), 0o600)) }
}

func chargeModel(c *testkit.Client, model string, overrides ...M) testkit.Object {
	return c.Call("goals.charge", testkit.Merge(M{"session": "s", "model": model, "inputTokens": 1000, "outputTokens": 100}, overrides...))
}

func TestCharge_StoresCostOfModel(t *testing.T) {
	db := testkit.NewDB(t)
	c, _ := spawnWithConfig(t, db, localPrice)
	c.Create("s", M{"budget": M{"costMicros": 11_000}})
	chargeModel(c, "local", M{"cachedInputTokens": 5000, "cacheWriteTokens": 300, "cacheWrite1hTokens": 100}).
		RequireFields("goal.usage.costMicros", 4900, "goal.usage.tokens", 1400, "goal.usage.cacheWriteTokens", 300)
	chargeModel(c, "local", M{"costMicros": 7, "listPrice": true}).RequireFields("goal.models.0.costMicros", 4907, "goal.models.0.listPrice", nil)
	chargeModel(c, "anthropic/claude-sonnet-4-5").RequireFields("goal.models.1.costMicros", 4500, "goal.models.1.listPrice", true, "goal.exhausted", nil)
	chargeModel(c, "claude-sonnet-4-5", M{"priceVariant": "batch"}).RequireFields("goal.usage.costMicros", 11_657, "goal.exhausted", "cost-budget")
	c.RequireResponse("goals.charge", M{"session": "s", "cacheWrite1hTokens": 1}).RequireFields("error.code", -32602)

	withoutPrices, _ := spawnWithConfig(t, db, "")
	withoutPrices.Get("s").RequireFields("goal.usage.costMicros", 11_657, "goal.models.0.costMicros", 4907)
}

func TestCharge_UnpricedModelBlocksCostBudget(t *testing.T) {
	c, writeConfig := spawnWithConfig(t, testkit.NewDB(t), "")
	c.Create("s", M{"budget": M{"costMicros": 1_000_000}})
	c.StartRound("s")
	for range 2 {
		blocked := chargeModel(c, "local", M{"requestId": "first"})
		blocked.RequireFields("goal.blockedReason.code", "unmetered", "goal.usage.tokens", 1100, "goal.models.0.unpricedTokens", 1100)
		testkit.RequireContains(t, blocked.Text("goal.blockedReason.message"), `[prices."local"]`)
	}
	c.Mutate("s", "resume")
	chargeModel(c, "local").RequireFields("goal.blockedReason.code", "unmetered")

	writeConfig(localPrice)
	c.Mutate("s", "resume")
	chargeModel(c, "local").RequireFields("goal.phase", "active", "goal.usage.costMicros", 3000)
	c.StartRound("s").RequireFields("admitted", true)

	writeConfig(localPrice + "inptu = 1\n")
	blocked := chargeModel(c, "local").RequireFields("goal.usage.tokens", 4400, "goal.usage.costMicros", 3000)
	testkit.RequireContains(t, blocked.Text("goal.blockedReason.message"), "line 7", "inptu")
}

func TestCharge_UnpricedModelLetsClaimBeVerifiedFirst(t *testing.T) {
	c, _ := spawnWithConfig(t, testkit.NewDB(t), "")
	c.Create("s", M{"budget": M{"costMicros": 1_000_000}, "completion": "verified"})
	c.StartRound("s")
	c.UpdateGoal("s", M{"action": "complete", "evidence": "The tests pass."})
	chargeModel(c, "local").RequireFields("goal.phase", "active")
	c.Mutate("s", "edit", M{"feedback": "One test fails."})
	c.StartRound("s").RequireFields("reason", "blocked", "goal.blockedReason.code", "unmetered")
}

func TestCharge_BoundsModelsInView(t *testing.T) {
	c, _ := spawnWithConfig(t, testkit.NewDB(t), "")
	c.Create("s")
	for i := range 20 {
		chargeModel(c, fmt.Sprint("model-", i))
	}
	chargeModel(c, "model-3").RequireFields("goal.phase", "active", "goal.models.#", 17, "goal.models.3.tokens", 2200,
		"goal.models.16.model", "(other)", "goal.models.16.tokens", 4400)
}

func TestCharge_NotifiesWatchersAfterCompletion(t *testing.T) {
	db := testkit.NewDB(t)
	c, _ := spawnWithConfig(t, db, localPrice)
	watcher := testkit.Spawn(t, db)
	c.Create("s")
	c.StartRound("s")
	watcher.Call("goals.watch", M{"session": "s"})
	c.UpdateGoal("s", M{"action": "complete"})
	watcher.RequireNotification("goal/changed").RequireFields("goal.phase", "complete")
	chargeModel(c, "local")
	watcher.RequireNotification("goal/status").RequireFields("goal.phase", "complete", "goal.usage.costMicros", 3000)
}
