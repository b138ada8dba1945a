//go:build unix

package goalsidecar_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	gs "github.com/goal-sidecar/goal-sidecar/clients/go"
)

// newScriptedStream replies to each line with the next of responses, and closes after the last.
func newScriptedStream(responses ...string) net.Conn {
	clientConn, serverConn := net.Pipe()
	go func() {
		defer serverConn.Close()
		requests := bufio.NewReader(serverConn)
		for _, response := range responses {
			if _, err := requests.ReadString('\n'); err != nil {
				return
			}
			_, _ = io.WriteString(serverConn, response)
		}
	}()
	return clientConn
}

func newScriptedClient(t *testing.T, options gs.Options, responses ...string) *gs.Client {
	client := must(gs.New(t.Context(), newScriptedStream(responses...), options))
	t.Cleanup(func() { client.Close() })
	return client
}

func TestSpawn_SkipsShellBanner(t *testing.T) {
	for _, banner := range []string{`Welcome\n`, `Welcome`, `{"id":1}\n42\n\377 {\n{"motd": `} {
		client := spawnClient(t, gs.SpawnOptions{Command: newShellCommand(`printf '` + banner + `'; exec "$0" "$@"`)})
		requireEqual(t, client.Info().ProtocolVersion, 1)
	}
}

func TestSpawn_ReportsStartupErrorCause(t *testing.T) {
	start := func(options gs.SpawnOptions) error {
		_, err := gs.Spawn(t.Context(), options)
		return err
	}
	requireErrorType[*gs.ConnectionError](t, start(gs.SpawnOptions{Binary: "/no/such/binary"}), "/no/such/binary")
	requireErrorType[*gs.ConnectionError](t, start(gs.SpawnOptions{Env: []string{"GOAL_SIDECAR_BIN=/not/here"}}), "/not/here")
	requireErrorType[*gs.ConnectionError](t, start(gs.SpawnOptions{DB: ":memory:"}), "exited with status", "--db must be")
	unresponsive := gs.SpawnOptions{Command: newShellCommand(`exec sleep 60`), Options: gs.Options{StartTimeout: 50 * time.Millisecond}}
	requireErrorType[*gs.ConnectionError](t, start(unresponsive), "did not respond within 50ms")

	verboseErr := start(gs.SpawnOptions{Command: newShellCommand(`seq 10000 >&2; exit 3`)})
	stderr := requireErrorAs[*gs.ConnectionError](t, verboseErr, "exited with status 3").Stderr
	requireEqual(t, len(stderr) <= 4096 && strings.HasSuffix(stderr, "9999\n10000"), true)

	_, err := gs.New(t.Context(), newScriptedStream(`{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":99}}`+"\n", ""), gs.Options{})
	requireErrorType[*gs.ConnectionError](t, err, "protocol version 99")
}

func TestSpawn_PassesDatabaseURLInEnvironment(t *testing.T) {
	stub := filepath.Join(t.TempDir(), "stub")
	panicOnError(os.WriteFile(stub, []byte("#!/bin/sh\necho \"args=$* db=$GOAL_SIDECAR_DB\" >&2\n"), 0o700))
	_, err := gs.Spawn(t.Context(), gs.SpawnOptions{Binary: stub, DB: "postgres://u:secret@db/goals"})
	requireEqual(t, requireErrorAs[*gs.ConnectionError](t, err).Stderr, "args= db=postgres://u:secret@db/goals")
}

// newCrashOnceOptions configures a child whose first process forwards the response to initialize, and is killed before it forwards the next.
func newCrashOnceOptions(t *testing.T) gs.SpawnOptions {
	script := `[ -e "$MARKER" ] && exec "$0" "$@"; touch "$MARKER"
		"$0" "$@" | { read -r line; printf '%s\n' "$line"; read -r line; kill -9 0; }`
	return gs.SpawnOptions{Command: newShellCommand(script), Env: []string{"MARKER=" + filepath.Join(t.TempDir(), "marker")}}
}

func TestCall_RetriesInterruptedWriteIdempotently(t *testing.T) {
	client := spawnClient(t, newCrashOnceOptions(t))
	first := client.PID()
	requireEqual(t, must(syscall.Getpgid(first)), first)

	result := must(client.Session("s").Command(t.Context(), "Ship it"))
	requireEqual(t, []any{result.Replayed, result.Seq, result.Goal.Activation}, []any{true, int64(1), gs.Disarmed})
	requireEqual(t, client.PID() != first, true)
}

func TestCall_AppliesConcurrentWritesOnceAcrossKills(t *testing.T) {
	const writers, edits = 8, 40
	ctx, client := t.Context(), spawnClient(t, gs.SpawnOptions{})
	all := must(client.Watch(ctx))
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			s := client.Session(fmt.Sprint(writer))
			goal := must(s.Create(ctx, "Ship it"))
			for edit := range edits {
				if writer == 0 && edit%20 == 10 {
					panicOnError(must(os.FindProcess(client.PID())).Kill())
				}
				// An edit that was applied twice, or lost, would make the next ref stale.
				goal = must(s.Edit(ctx, goal.Ref(), gs.WithObjective(fmt.Sprint(edit))))
			}
		})
	}
	running.Wait()

	seqs := map[string]int64{}
	for finished := map[string]bool{}; len(finished) < writers; {
		change := readNextChange(t, all)
		if change.Seq < seqs[change.Session] || change.Seq > edits+1 {
			t.Fatalf("session %s went from seq %d to %d", change.Session, seqs[change.Session], change.Seq)
		}
		seqs[change.Session] = change.Seq
		if change.Seq == edits+1 {
			finished[change.Session] = true
		}
	}
}

func TestCall_DoesNotRetryReadOrRawCall(t *testing.T) {
	s := spawnClient(t, newCrashOnceOptions(t)).Session("s")
	_, err := s.Get(t.Context())
	requireErrorType[*gs.ConnectionError](t, err, "killed")
	requireEqual(t, must(s.Get(t.Context())), nil)

	_, err = spawnClient(t, newCrashOnceOptions(t)).CallRaw(t.Context(), "goals.command", map[string]any{"session": "s", "line": "Ship it", "requestId": "r"})
	requireErrorType[*gs.ConnectionError](t, err, "killed")
}

func TestDial_FailsFastInCrashLoop(t *testing.T) {
	dialCount := 0
	open := func(context.Context) (io.ReadWriteCloser, error) {
		dialCount++
		return newScriptedStream(`{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1}}`+"\n", ""), nil
	}
	client := must(gs.Dial(t.Context(), open, gs.Options{}))
	defer client.Close()
	s := client.Session("s")

	_, err := s.Create(t.Context(), "Ship it", gs.WithRequestID("mine"))
	requireEqual(t, requireErrorAs[*gs.ConnectionError](t, err).RequestID, "mine")
	requireEqual(t, dialCount, 3)
	for range 10 {
		_, err = s.Get(t.Context())
	}
	requireEqual(t, requireErrorAs[*gs.ConnectionError](t, err, "5 times in a row").RequestID, "")
	requireEqual(t, dialCount, 5)
}

func TestNew_DoesNotReconnect(t *testing.T) {
	dropped := `{"jsonrpc":"2.0","method":"goal/dropped","params":{"reason":"too slow"}}` + "\n"
	client := newScriptedClient(t, gs.Options{SkipInitialize: true}, `{"jsonrpc":"2.0","id":1,"result":{}}`+"\n", dropped)
	watch := must(client.Watch(t.Context()))
	for range 2 {
		_, err := client.Session("s").Create(t.Context(), "Ship it")
		requireErrorType[*gs.ConnectionError](t, err, "too slow")
	}
	requireErrorType[*gs.ConnectionError](t, watch.Err(), "too slow")
}

func TestCall_HonorsDeadlineWhenSidecarStopsReading(t *testing.T) {
	client := spawnClient(t, gs.SpawnOptions{})
	s, objective := client.Session("s"), strings.Repeat("x", 200_000) // This exceeds the pipe buffer.
	panicOnError(syscall.Kill(client.PID(), syscall.SIGSTOP))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := s.Create(ctx, objective)
	panicOnError(syscall.Kill(client.PID(), syscall.SIGCONT))
	requireErrorIs(t, err, context.DeadlineExceeded)

	requireEqual(t, must(s.Create(t.Context(), objective, gs.WithRequestID(gs.RequestIDOf(err)))).Revision, 1)
}

func TestClose_WaitsForInFlightCall(t *testing.T) {
	clientConn, serverConn := net.Pipe()
	client := must(gs.New(t.Context(), clientConn, gs.Options{SkipInitialize: true}))
	callDone := make(chan error)
	go func() {
		_, err := client.Tools(t.Context())
		callDone <- err
	}()
	requests := bufio.NewReader(serverConn)
	must(requests.ReadString('\n'))
	go func() { _, _ = io.Copy(io.Discard, requests) }()

	closed := make(chan error)
	go func() { closed <- client.Close() }()
	// The response is delayed until a rejected call shows that Close has started.
	for rejected := false; !rejected; {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, err := client.Tools(ctx)
		cancel()
		rejected = strings.Contains(err.Error(), "closed")
	}
	fmt.Fprintln(serverConn, `{"jsonrpc":"2.0","id":1,"result":{}}`)
	requireEqual(t, <-callDone, nil)
	requireEqual(t, <-closed, nil)
}

func TestClose_TerminatesChild(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		script string
		forced bool
	}{
		"on stdin EOF": {`trap "" TERM; "$0" "$@"`, false},
		"with SIGTERM": {`"$0" "$@"; exec sleep 60`, false},
		"with SIGKILL": {`trap "" TERM; "$0" "$@"; exec sleep 60`, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := spawnClient(t, gs.SpawnOptions{Command: newShellCommand(test.script)})
			pid, watch := client.PID(), must(client.Watch(t.Context()))
			requireEqual(t, client.Close() != nil, test.forced)
			requireErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
			requireErrorIs(t, watch.Err(), gs.ErrClosed)
			_, err := client.Tools(t.Context())
			requireErrorIs(t, err, gs.ErrClosed)
		})
	}
}
