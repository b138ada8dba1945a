//go:build unix

package tests

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// The format-1-loops fixtures contain logs that the current limits would have stopped.
const format1Loops = "format-1-loops"

func TestMigration_Format1LogsReplayUnchangedAndResume(t *testing.T) {
	forEachFixtureStore(t, format1Loops, func(t *testing.T, store fixtureStore) {
		db := store.newCopy(t)
		c := store.assertRecordedResponses(t, db)
		for session, round := range map[string]int{"rejected": 13, "unmetered": 7, "silent": 13} {
			goal := c.Mutate(session, "resume").Object("goal")
			started := c.StartRound(session, M{"willEnd": true}).RequireFields("admitted", true, "round", round)
			if session == "rejected" {
				testkit.RequireContains(t, started.Text("prompt"), "Tests fail")
			}
			end := M{"session": session, "goalId": goal.At("id"), "round": round, "outcome": "done", "tokens": 5, "costMicros": 0}
			c.Call("goals.endRound", end).RequireFields("goal.phase", "active", "goal.usage.tokens", goal.Number("usage.tokens")+5)
		}
		testkit.Run(db, "verify").RequireExit(t, 0, "OK")
	})
}

// Each iteration kills successive processes after an increasing delay, until one responds before the kill.
func TestMigration_KillLosesNoData(t *testing.T) {
	forEachFixtureStore(t, format1Loops, func(t *testing.T, store fixtureStore) {
		random := rand.New(rand.NewPCG(2, 2))
		for range testkit.SelectSize(2, 50) {
			db := store.newCopy(t)
			killCount := 0
			for delay := time.Duration(0); !respondsBeforeKill(t, db, delay); killCount++ {
				if delay > testkit.Timeout {
					t.Fatal("the store no longer opens")
				}
				delay += delay/20 + time.Duration(random.Int64N(int64(200*time.Microsecond)))
			}
			t.Logf("%d kills", killCount)
			store.assertRecordedResponses(t, db).Close()
		}
	})
}

func respondsBeforeKill(t *testing.T, db string, delay time.Duration) bool {
	c := testkit.SpawnRaw(t, testkit.PlainCommand(db))
	defer c.Process.Kill()
	defer time.AfterFunc(delay, func() { _ = c.Process.Cmd.Process.Kill() }).Stop()
	reply, err := c.TryCall("goals.get", M{"session": "silent"})
	if err != nil {
		return false
	}
	reply.RequireFields("error", nil, "result.goal.roundsStarted", 12)
	return true
}
