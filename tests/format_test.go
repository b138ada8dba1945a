//go:build unix

package tests

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// Every later release must read this file without data loss. It is never regenerated: a new format gets a new fixture.
func TestFormat1Fixture_OpensWithoutDataLoss(t *testing.T) {
	db := testkit.NewDB(t)
	testkit.RequireNoError(t, os.WriteFile(db, testkit.Must(os.ReadFile("testdata/format-1.db")), 0o600))
	testkit.Run(db, "verify").RequireExit(t, 0, "OK")
	if got := testkit.Run(db, "export").RequireExit(t, 0).GetDataLines(); got != string(testkit.Must(os.ReadFile("testdata/format-1.jsonl"))) {
		t.Errorf("the export differs:\n%s", got)
	}
	c := testkit.Spawn(t, db)
	c.Get("release").RequireFields("goal.objective", "Ship <é> 😀", "goal.phase", "paused", "goal.roundsStarted", 2, "goal.usage.tokens", 120,
		"goal.budget.tokens", 500, "goal.completion", "verified")
	c.Get("fork").RequireFields("goal.claim.evidence", "It builds", "goal.usage.idleRounds", 1, "goal.activation", "disarmed")
	c.Get("repaired").RequireFields("goal.phase", "paused", "goal.revision", 3)
	c.Get("cleared").RequireFields("goal", nil, "seq", 3)
	for line := range strings.Lines(string(testkit.Must(os.ReadFile("testdata/format-1-requests.jsonl")))) {
		var request struct {
			Method string
			Params M
		}
		testkit.RequireNoError(t, json.Unmarshal([]byte(line), &request))
		c.Call(request.Method, request.Params).RequireFields("replayed", true)
	}
	c.Mutate("release", "resume")
	c.StartRound("release").RequireFields("round", 3)
}

// The fixtures contain every event type and every event metadata key of format 2.
func TestFormat2Fixtures_OpenWithoutDataLoss(t *testing.T) {
	forEachFixtureStore(t, "format-2", func(t *testing.T, store fixtureStore) {
		db := store.newCopy(t)
		c := store.assertRecordedResponses(t, db)
		// The agent's last turn was killed, so its estimated usage is charged on resume.
		c.Mutate("agent", "resume").RequireFields("goal.usage.tokens", 1000+3000+1800, "goal.uncharged", nil)
		c.Mutate("waiting", "resume")
		c.StartRound("waiting").RequireFields("round", 2)
		testkit.Run(db, "verify").RequireExit(t, 0, "OK")
	})
}

func TestFormat2Fixtures_MigrateOnlyOnWrite(t *testing.T) {
	forEachFixtureStore(t, "format-2", func(t *testing.T, store fixtureStore) {
		db := store.newCopy(t)
		exported := testkit.Run(db, "export").RequireExit(t, 0, "goal/estimate").GetDataLines()
		for _, args := range [][]string{{"list"}, {"verify"}, {"show", "agent"}, {"rounds", "agent"}, {"history", "agent"}} {
			testkit.Run(db, append(args, "--log-level", "info")...).RequireExit(t, 0)
		}
		// The first write logs the migration, so no command before it has migrated.
		written := testkit.Run(db, "create", "zz-new", "Ship it", "--log-level", "info").RequireExit(t, 0)
		testkit.RequireContains(t, written.Stderr, "applying a migration")
		testkit.RequireContains(t, testkit.Run(db, "export").RequireExit(t, 0).Stdout, strings.Split(exported, "\n")...)
	})
}
