//go:build unix

package goalsidecar_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/goccy/go-json/jsontext"

	gs "github.com/goal-sidecar/goal-sidecar/clients/go"
)

func TestWatch_DeliversChangesInOrderBeforeResponses(t *testing.T) {
	ctx, client := t.Context(), spawnClient(t, gs.SpawnOptions{})
	s := client.Session("s")
	must(s.Create(ctx, "Ship it"))
	sessionWatch, allWatch := must(s.Watch(ctx)), must(client.Watch(ctx))
	goal, seq := sessionWatch.Latest()
	requireEqual(t, []any{goal.Objective, seq}, []any{"Ship it", int64(1)})

	for i := range 50 {
		goal = must(s.Edit(ctx, goal.Ref(), gs.WithObjective(fmt.Sprint(i))))
		expected := []gs.Change{{Session: "s", Seq: int64(i + 2), Goal: goal, Operation: "edit", Ref: goal.Ref()}}
		requireEqual(t, drainChanges(sessionWatch), expected)
		requireEqual(t, drainChanges(allWatch), expected)
	}
	latest, _ := sessionWatch.Latest()
	requireEqual(t, latest, goal)
}

func TestOnChange_ListenerMayCallClientOrPanic(t *testing.T) {
	panics, read := make(chan any, 1), make(chan gs.Phase, 1)
	ctx, client := t.Context(), spawnClient(t, gs.SpawnOptions{Options: gs.Options{OnListenerPanic: func(value any) { panics <- value }}})
	s := client.Session("s")
	stop := client.OnChange(func(change gs.Change) {
		if change.Operation == "create" {
			must(s.Pause(ctx, change.Ref))
			panic("oops")
		}
		read <- must(s.Get(ctx)).Phase
	})
	defer stop()
	must(s.Create(ctx, "Ship it"))
	requireEqual(t, <-panics, any("oops"))
	requireEqual(t, <-read, gs.Paused)
}

func TestWatch_CloseDoesNotAffectOtherWatches(t *testing.T) {
	notifications := 0
	count := func(string, jsontext.Value) { notifications++ }
	ctx, client := t.Context(), spawnClient(t, gs.SpawnOptions{Options: gs.Options{OnNotification: count}})
	s := client.Session("s")
	must(s.Create(ctx, "Ship it"))
	cancellableCtx, cancel := context.WithCancel(ctx)
	first, second, allWatch := must(s.Watch(cancellableCtx)), must(s.Watch(ctx)), must(client.Watch(ctx))

	cancel()
	<-first.Done()
	requireErrorIs(t, first.Err(), context.Canceled)
	allWatch.Close()
	must(s.StartRound(ctx))
	requireEqual(t, []int{len(drainChanges(first)), len(drainChanges(second)), len(drainChanges(allWatch))}, []int{0, 1, 0})

	second.Close()
	requireErrorIs(t, second.Err(), gs.ErrClosed)
	must(s.StartRound(ctx))
	requireEqual(t, notifications, 2) // Only the create and the first round were notified.

	_, err := client.Session("").Watch(ctx)
	requireErrorType[*gs.ProtocolError](t, err, "session")
}

func TestWatch_ResubscribesAfterRespawn(t *testing.T) {
	ctx, db, gate := t.Context(), newDB(t), filepath.Join(t.TempDir(), "gate")
	// Once the FIFO at gate exists, a new child blocks until it reads a line from it.
	client := spawnClient(t, gs.SpawnOptions{DB: db, Env: []string{"GATE=" + gate}, Command: newShellCommand(`[ -p "$GATE" ] && read line <"$GATE"; exec "$0" "$@"`)})
	other := spawnClient(t, gs.SpawnOptions{DB: db})
	allWatch := must(client.Watch(ctx))
	goal := must(client.Session("retained").Create(ctx, "Ship it"))
	goalToClear := must(client.Session("cleared").Create(ctx, "Drop it"))
	sessionWatch := must(client.Session("retained").Watch(ctx))
	requireEqual(t, len(drainChanges(allWatch)), 2)

	panicOnError(syscall.Mkfifo(gate, 0o600))
	panicOnError(syscall.Kill(client.PID(), syscall.SIGKILL))
	interrupted := readNextChange(t, sessionWatch)
	requireEqual(t, []any{interrupted.Seq, interrupted.Goal.Activation}, []any{int64(1), gs.Disarmed})
	goal = must(other.Session("retained").Pause(ctx, goal.Ref()))
	must(other.Session("cleared").Clear(ctx, goalToClear.Ref()))
	panicOnError(os.WriteFile(gate, []byte("\n"), 0o600))

	requireEqual(t, readNextChange(t, sessionWatch), gs.Change{Session: "retained", Seq: 2, Goal: goal})
	requireEqual(t, readNextChange(t, allWatch), gs.Change{Session: "retained", Seq: 2, Goal: goal})
	requireEqual(t, readNextChange(t, allWatch), gs.Change{Session: "cleared", Seq: 2})
	must(other.Session("retained").Complete(ctx, goal.Ref()))
	requireEqual(t, readNextChange(t, sessionWatch).Operation, "complete")
	requireEqual(t, readNextChange(t, allWatch).Operation, "complete")
}

func TestWatch_EndsOnQueueOverflow(t *testing.T) {
	status := `{"jsonrpc":"2.0","method":"goal/status","params":{"session":"s","seq":1,"goal":null}}` + "\n"
	client := newScriptedClient(t, gs.Options{SkipInitialize: true}, `{"jsonrpc":"2.0","id":1,"result":{}}`+"\n"+strings.Repeat(status, 100_001), "")
	watch := must(client.Watch(t.Context()))
	<-watch.Done()
	requireEqual(t, len(drainChanges(watch)), 100_000)
	requireErrorIs(t, watch.Err(), gs.ErrFellBehind)
}
