package archive_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// useEveryFeature creates two sessions, of 9 and 4 events.
func useEveryFeature(c *testkit.Client) {
	c.Create("s", M{"objective": "Ship <é> 😀\u2028", "budget": M{"tokens": 500}, "completion": "verified", "requestId": "first", "actor": "user", "note": "Go"})
	c.StartRound("s")
	c.ReportRound("s", 1, M{"tokens": 120, "costMicros": 3, "elapsedMs": 40, "progressed": false})
	c.UpdateGoal("s", M{"action": "complete", "evidence": "It builds"})
	c.Call("goals.fork", M{"session": "s", "child": "fork", "note": "Try again", "requestId": "fork"})
	c.Mutate("s", "edit", M{"feedback": "Tests fail"})
	c.Mutate("s", "block", M{"reason": M{"code": "no-key", "message": "No key"}})
	c.Mutate("s", "resume", M{"drive": false})
	c.StartRound("s")
	c.Mutate("s", "pause")
}

func TestExportImport_RoundTripsBetweenStores(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	useEveryFeature(c)
	exported := testkit.Run(db, "export").RequireExit(t, 0).Stdout
	historyAndGoal := fmt.Sprint(c.History("s"), c.Get("s"))
	testkit.OnBothStores(t, func(t *testing.T, target string) {
		watcher := testkit.Spawn(t, target)
		watcher.Call("goals.watch", nil)
		testkit.RunWithInput(exported, "import", "-", "--db", target).RequireExit(t, 0, "13 events into 2 sessions")
		watcher.RequireNotification("goal/status").RequireFields("session", "fork", "seq", 4, "goal.activation", "disarmed", "goal.claim.evidence", "It builds")
		watcher.RequireNotification("goal/status").RequireFields("session", "s", "seq", 9)
		watcher.RequireNoNotifications()
		if got := testkit.Run(target, "export").Stdout; got != exported {
			t.Errorf("the export changed:\n%s", got)
		}
		if got := fmt.Sprint(watcher.History("s"), watcher.Get("s")); got != historyAndGoal {
			t.Errorf("got %s, expected %s", got, historyAndGoal)
		}
		watcher.Call("goals.fork", M{"session": "s", "child": "fork", "note": "Try again", "requestId": "fork"}).RequireFields("replayed", true)
		testkit.Run(target, "import", testkit.WriteFile(t, exported)).RequireExit(t, 1, "line 2", "GOAL_SESSION_EXISTS")
		testkit.Run(target, "import", testkit.WriteFile(t, exported), "--session", "x").RequireExit(t, 1, "more than one session")
		testkit.Run(target, "import", testkit.WriteFile(t, testkit.Run(db, "export", "s").Stdout), "--session", "x").RequireExit(t, 0, "9 events")
	})
}

func TestImport_AcceptsEncodingsLineEndingsAndTruncation(t *testing.T) {
	db := testkit.NewDB(t)
	useEveryFeature(testkit.Spawn(t, db))
	for _, format := range []string{"jsonl", "dsh"} {
		exported := testkit.Run(db, "export", "s", "--format", format).RequireExit(t, 0)
		clean := exported.Stdout
		lines := strings.SplitAfter(strings.TrimSuffix(clean, "\n"), "\n")
		importAndExport := func(content string, texts ...string) string {
			target := testkit.NewDB(t)
			testkit.Run(target, "import", testkit.WriteFile(t, content)).RequireExit(t, 0, texts...)
			return testkit.Run(target, "export").Stdout
		}
		var frames []byte
		for _, line := range lines {
			frames = testkit.Must(zstd.NewWriter(nil)).EncodeAll([]byte(line), frames)
		}
		expected := importAndExport(clean)
		for name, content := range map[string]string{
			"BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "no final LF": strings.TrimSpace(clean), "zstd": string(frames),
			"blank lines": "\n" + strings.ReplaceAll(clean, "\n", "\n \n\n"), "UTF-16": "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		} {
			if importAndExport(content) != expected {
				t.Errorf("%s, %s: a different result", format, name)
			}
		}
		if format == "jsonl" {
			// Only an export of format 1 or 2 may be torn.
			clean = exported.GetDataLines()
			lines, frames = strings.SplitAfter(strings.TrimSuffix(clean, "\n"), "\n"), nil
			for _, line := range lines {
				frames = testkit.Must(zstd.NewWriter(nil)).EncodeAll([]byte(line), frames)
			}
		}
		expected = importAndExport(strings.Join(lines[:len(lines)-1], ""))
		for _, truncated := range []string{clean[:len(clean)-30], clean[:len(clean)-30] + "\r\n\r\n", clean[:len(clean)-30] + "\x00\x00", string(frames[:len(frames)-9])} {
			if importAndExport(truncated, fmt.Sprintf("Line %d is torn", len(lines))) != expected {
				t.Errorf("%s: the lines before the truncated line were not imported", format)
			}
		}
	}
}

func TestImport_InvalidExportReportsLineAndStoresNothing(t *testing.T) {
	db := testkit.NewDB(t)
	useEveryFeature(testkit.Spawn(t, db))
	lines := strings.SplitAfter(testkit.Run(db, "export").GetDataLines(), "\n")
	replaceLine := func(index int, line string) string {
		return strings.Join(lines[:index], "") + line + strings.Join(lines[index+1:], "")
	}
	testkit.OnBothStores(t, func(t *testing.T, target string) {
		for expected, content := range map[string]string{
			"line 6: not an event":       replaceLine(5, lines[5][:40]+"\n"),
			"line 6: the event is miss":  replaceLine(5, ""),
			"line 7: seq 2 follows":      replaceLine(5, lines[5]+lines[5]),
			"line 6: round 2 follows":    replaceLine(5, strings.Replace(lines[5], `"round":1`, `"round":2`, 1)),
			"line 13: not an event":      replaceLine(12, "garbage\n"),
			"line 13: not an event of":   replaceLine(12, strings.TrimSpace(strings.Replace(lines[12], `"pause"`, "pause", 1))),
			"line 5: objective is":       replaceLine(4, strings.Replace(lines[4], "Ship", strings.Repeat("x", 300_000), 1)),
			"line 1: not an event":       "id,objective\n1,Ship it\n",
			"specify one with --session": `{"type":"goal/change","data":{}}` + "\n",
		} {
			testkit.Run(target, "import", testkit.WriteFile(t, content)).RequireExit(t, 1, expected, "nothing was imported")
			testkit.Run(target, "verify").RequireExit(t, 0, "0 events")
		}
	})
}

func TestImport_RejectsTruncatedOrAlteredExport(t *testing.T) {
	db, target := testkit.NewDB(t), testkit.NewDB(t)
	useEveryFeature(testkit.Spawn(t, db))
	exported := testkit.Run(db, "export", "fork").Stdout
	lines := strings.SplitAfter(exported, "\n")
	assertRejected := func(content, expected string) {
		t.Helper()
		testkit.RunWithInput(content, "import", "-", "--db", target).RequireExit(t, 1, expected, "nothing was imported")
	}
	for count := 1; count < len(lines)-1; count++ {
		assertRejected(strings.Join(lines[:count], ""), "the export is truncated: its last line")
	}
	assertRejected(exported[:len(exported)-30], "the export is truncated: its last line")
	assertRejected(strings.Join(lines[:3], "")+testkit.Run(db, "export", "s").Stdout, "line 4: the export is truncated")
	assertRejected(strings.Join(lines[1:], ""), "its first line is missing")
	assertRejected(strings.Replace(exported, lines[4], "", 1), "has 3 lines of data, but its last line counts 4")
	assertRejected(strings.ReplaceAll(exported, "It builds", "It passes"), "checksum does not match")
	assertRejected(strings.Replace(exported, `"format":3`, `"format":99`, 1), "upgrade goal-sidecar")

	concatenated := exported + testkit.Run(db, "export", "s").Stdout
	result := testkit.RunWithInput(concatenated, "import", "-", "--db", target, "--json").RequireExit(t, 0)
	testkit.Parse(t, result.Stdout).RequireFields("sessions", 2, "events", 13, "passedOver", 0)
}
