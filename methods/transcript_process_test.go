package methods_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func buildAppendParams(session string, texts ...string) M {
	entries := []M{}
	for _, text := range texts {
		entries = append(entries, M{"kind": "reply", "text": text})
	}
	return M{"session": session, "entries": entries}
}

func readTranscript(c *testkit.Client, session string, params ...M) testkit.Object {
	return c.Call("goals.transcript", testkit.Merge(M{"session": session}, params...))
}

func TestAppendTranscript_ValidatesRoundAndIsIdempotent(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		c.RequireRejected("GOAL_NOT_FOUND", "goals.appendTranscript", buildAppendParams("s", "x"))
		c.Create("s")
		c.RequireRejected("GOAL_STALE_ROUND", "goals.appendTranscript", buildAppendParams("s", "x"))
		c.StartRound("s")
		c.RequireRejected("GOAL_STALE_ROUND", "goals.appendTranscript", testkit.Merge(buildAppendParams("s", "x"), M{"goalId": "other", "round": 1}))
		first := testkit.Merge(buildAppendParams("s", "  API_KEY=hunter2hunter2\x00"), M{"requestId": "r"})
		c.Call("goals.appendTranscript", first)
		c.StartRound("s")
		testkit.Spawn(t, db).Call("goals.appendTranscript", first)
		c.RequireRejected("GOAL_REQUEST_CONFLICT", "goals.appendTranscript", testkit.Merge(first, M{"round": 1}))
		c.Call("goals.appendTranscript", buildAppendParams("s", "second"))

		readTranscript(c, "s").RequireFields("rounds.0.entries.0.text", "  API_KEY=[redacted]", "rounds.1.round", 2, "cursor", 2, "more", false)
		readTranscript(c, "s", M{"after": 1}).RequireFields("rounds.0.entries.0.text", "second")
		readTranscript(c, "s", M{"round": 1}).RequireFields("cursor", 1)
		c.Get("s").RequireFields("seq", 3)
	})
}

func TestAppendTranscript_RetainsHeadAndTailAcrossPagesAndExport(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		c.Create("s")
		const entryCount, textBytes = 60, 20_000
		for range 2 {
			c.StartRound("s")
			for i := 0; i < entryCount; i += 3 {
				format := func(index int) string { return fmt.Sprintf("%04d", index) + strings.Repeat("x", textBytes-4) }
				c.Call("goals.appendTranscript", buildAppendParams("s", format(i), format(i+1), format(i+2)))
			}
		}
		round := readTranscript(c, "s", M{"round": 1}).RequireFields("more", false)
		// The 12 entries of the head and the 27 of the tail are whole chunks. Each entry has 48 bytes of JSON around its text.
		round.RequireFields("rounds.0.entries.12.kind", "omitted", "rounds.0.entries.12.omittedBytes", 21*(textBytes+48))
		for index, expected := range map[int]string{0: "0000", 11: "0011", 13: "0033", 39: "0059"} {
			if actual := round.Text(fmt.Sprintf("rounds.0.entries.%d.text", index))[:4]; actual != expected {
				t.Errorf("entry %d is %s, expected %s", index, actual, expected)
			}
		}
		page := readTranscript(c, "s").RequireFields("more", true)
		readTranscript(c, "s", M{"after": page.Number("cursor")}).RequireFields("rounds.0.round", 2, "more", false, "cursor", 80)

		imported := testkit.NewDB(t)
		testkit.RunWithInput(testkit.Run(db, "export").Stdout, "import", "-", "--session", "copy", "--db", imported).RequireExit(t, 0)
		if readTranscript(testkit.Spawn(t, imported), "copy", M{"round": 1}).String() != round.String() {
			t.Error("the imported transcript differs")
		}
	})
}

func TestTranscript_FollowsForkImportDeleteAndPrune(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		c.Create("s")
		for _, text := range []string{"first", "second"} {
			c.StartRound("s")
			c.Call("goals.appendTranscript", buildAppendParams("s", text))
		}
		c.Call("goals.fork", M{"session": "s", "child": "fork", "throughSeq": 2})
		readTranscript(c, "fork").RequireFields("rounds.0.entries.0.text", "first", "cursor", 1)
		testkit.RunWithInput(testkit.Run(db, "export", "s").Stdout, "import", "-", "--session", "imported", "--db", db).RequireExit(t, 0)
		readTranscript(c, "imported").RequireFields("rounds.1.entries.0.text", "second")

		late := testkit.Merge(buildAppendParams("s", "late"), M{"goalId": c.Get("s").Text("goal.id"), "round": 2})
		c.Call("goals.delete", M{"session": "s"})
		c.RequireRejected("GOAL_STALE_ROUND", "goals.appendTranscript", late)
		readTranscript(c, "s").RequireFields("cursor", 0)
		readTranscript(c, "fork").RequireFields("cursor", 1)

		c.Mutate("fork", "complete")
		c.Mutate("imported", "clear")
		testkit.Run(db, "prune", "--older-than", "1ms", "--yes").RequireExit(t, 0)
		readTranscript(c, "fork").RequireFields("cursor", 0)
		readTranscript(c, "imported").RequireFields("cursor", 0)
	})
}
