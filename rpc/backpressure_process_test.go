//go:build unix

package rpc_test

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestBackpressure_StalledHostDoesNotBlockOthers(t *testing.T) {
	db := testkit.NewDB(t)
	stalled := testkit.SpawnRaw(t, testkit.PlainCommand(db))
	stalled.Create("s", M{"objective": strings.Repeat("<", 250_000), "maxGoalRounds": 1 << 40})
	go func() {
		round := append(testkit.EncodeRequest("goals.startRound", M{"session": "s"}), '\n')
		for {
			if _, err := stalled.Process.Stdin.Write(round); err != nil {
				return
			}
		}
	}()
	other := testkit.Spawn(t, db)
	testkit.WaitUntil(t, "rounds started", func() bool { return other.Get("s").Number("seq") > 1 })
	for i := range 50 {
		other.Create(fmt.Sprint(i))
	}
	if peak := stalled.Process.PeakMB(); peak > 70 {
		t.Errorf("%.0f MB", peak)
	}
}

func TestBackpressure_DisconnectsLaggingWatcherWithoutGap(t *testing.T) {
	db := testkit.NewDB(t)
	watcher := testkit.SpawnRaw(t, testkit.PlainCommand(db))
	watcher.Call("goals.watch", nil)
	testkit.RunWithInput(strings.Repeat("x", 250_000), "create", "s", "--db", db).RequireExit(t, 0)
	id := testkit.Spawn(t, db).Get("s").At("goal.id")
	// The writer's output is discarded, which avoids parsing 40 MB.
	var edits bytes.Buffer
	for revision := 1; revision <= 80; revision++ {
		edits.Write(testkit.EncodeRequest("goals.mutate", M{"session": "s", "operation": "edit", "ref": M{"id": id, "revision": revision}, "maxGoalRounds": 5}))
		edits.WriteByte('\n')
	}
	writer := testkit.PlainCommand(db)
	writer.Stdin = &edits
	testkit.RequireNoError(t, writer.Run())
	if watcher.Process.Wait() == nil {
		t.Fatal("the watcher exited with status 0")
	}
	testkit.RequireContains(t, watcher.Process.Stderr.String(), "too slow")
	testkit.RequireNoError(t, watcher.Process.Stdout.SetReadDeadline(newDeadline()))
	if rest := testkit.Must(io.ReadAll(watcher.Process.Stdout)); bytes.Contains(rest, []byte(`"seq":3`)) {
		t.Error("the watcher's notifications have a gap")
	}
}

func TestBackpressure_KeepsReadingWatcherDuringBurst(t *testing.T) {
	db := testkit.NewDB(t)
	watcher := testkit.SpawnRaw(t, testkit.PlainCommand(db))
	writer := testkit.SpawnRaw(t, testkit.Command(db))
	id := writer.Create("s", M{"objective": strings.Repeat("x", 250_000)}).At("goal.id")
	writer.StartRound("s")
	watcher.Call("goals.watch", nil)
	for i := range 200 {
		writer.Wire.Send(testkit.EncodeRequest("goals.reportRound", M{"session": "s", "goalId": id, "round": 1, "tokens": i + 1}))
	}
	writer.Send()
	for i := range 200 {
		testkit.Must(writer.Wire.Receive())
		testkit.RequireContains(t, string(testkit.Must(watcher.Wire.Receive())), fmt.Sprint(`"seq":`, i+3))
	}
}

func TestBackpressure_EvictsSlowClient(t *testing.T) {
	forEachSocketType(t, func(t *testing.T, address string) {
		server, address := testkit.Listen(t, testkit.PlainCommand(testkit.NewDB(t), "--verbose"), address)
		slow, writer := testkit.DialRaw(t, address), testkit.DialRaw(t, address)
		slow.Call("goals.watch", nil)
		writer.Create("s", M{"objective": strings.Repeat("x", 250_000)})
		for i := range 130 {
			writer.Send(testkit.EncodeRequest("goals.command", M{"session": "s", "line": []string{"pause", "resume"}[i%2]}))
			testkit.Must(writer.Wire.Receive())
			testkit.Must(writer.Wire.Receive())
		}
		for seq := 1; ; seq++ {
			message, err := slow.Receive()
			if err != nil || message.At("method") == "goal/dropped" {
				break
			}
			message.RequireFields("params.seq", seq)
		}
		// A WebSocket client completes the close handshake only while it is reading, so each reads once more.
		_, _ = slow.Receive()
		testkit.RequireNoError(t, server.Cmd.Process.Signal(syscall.SIGTERM))
		_, _ = writer.Receive()
		testkit.RequireNoError(t, server.Wait())
		testkit.RequireContains(t, server.Stderr.String(), "too slow")
	})
}

func TestWatch_ThousandWatchersUseBoundedMemory(t *testing.T) {
	server, address := testkit.Listen(t, testkit.PlainCommand(testkit.NewDB(t)), "ws://127.0.0.1:0")
	const rounds = 20
	var watchers sync.WaitGroup
	for i := range 1000 {
		c := testkit.DialRaw(t, address)
		c.Call("goals.watch", nil)
		if i == 0 {
			continue // One watcher never reads.
		}
		watchers.Go(func() {
			for seq := range rounds + 1 {
				text, err := c.Wire.Receive()
				if err != nil || !bytes.Contains(text, fmt.Append(nil, `"seq":`, seq+1)) {
					t.Errorf("%v: %s", err, text)
					return
				}
			}
		})
	}
	writer := testkit.Dial(t, address)
	writer.Create("s")
	for range rounds {
		writer.StartRound("s")
	}
	watchers.Wait()
	if server.PeakMB() > 200 {
		t.Errorf("%.0f MB", server.PeakMB())
	}
}
