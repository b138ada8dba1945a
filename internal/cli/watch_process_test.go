//go:build linux

package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// readUntil reads through the first occurrence of text, and fails the test on EOF.
func readUntil(t *testing.T, output io.ByteReader, text string) {
	t.Helper()
	var seen strings.Builder
	for !strings.HasSuffix(seen.String(), text) {
		next, err := output.ReadByte()
		if err != nil {
			t.Fatalf("no %q in %q", text, seen.String())
		}
		seen.WriteByte(next)
	}
}

// newWatchCommand returns a watch command that is killed after testkit.Timeout.
func newWatchCommand(t *testing.T, db string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, testkit.Binary(), append([]string{"watch", "--db", db}, args...)...)
}

func TestList_OrdersByAttention(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		for _, session := range []string{"asking", "blocked", "alone", "driven", "paused", "done"} {
			c.Create(session)
		}
		c.Mutate("asking", "block", M{"reason": M{"code": "needs-input", "message": "Which key?"}})
		c.Mutate("blocked", "block", M{"reason": M{"code": "x", "message": "No key"}})
		c.StartRound("driven")
		c.Call("goals.reportDriver", M{"session": "driven", "driver": M{"state": "working", "since": 1}})
		c.Mutate("paused", "pause", M{"note": "Lunch"})
		c.Mutate("done", "complete")
		if got := c.ListAll(M{"order": "attention", "limit": 2}); !slices.Equal(got, []string{"asking", "blocked", "alone", "driven", "done", "paused"}) {
			t.Error(got)
		}
		testkit.Run(db, "list", "--cursor", "attention.9.1").RequireExit(t, 2, "is not the next of a page")
		c.Call("goals.list", M{"order": "attention", "phase": "active", "counted": true}).RequireFields("sessions.#", 2, "count", 2)
		c.Call("goals.charge", M{"session": "alone", "tokens": 7})
		page := c.Call("goals.list", M{"phase": "active", "detailed": true})
		events := c.History("alone")
		if got, expected := page.Number("sessions.0.changedAt"), events.Number("events.1.time"); got != expected {
			t.Error(got, expected)
		}
		testkit.Run(db, "list", "--limit", "4").RequireExit(t, 0, "asking: Which key?", "no one driving", "working on round 1", "4 goals shown: 1 round, 7 tokens")
		testkit.Run(db, "show", "asking").RequireExit(t, 0, "Which key?", "goal-sidecar tell asking")
		testkit.Run(db, "show", "paused").RequireExit(t, 0, "Why        Lunch")
		testkit.Run(db, "show", "driven", "--json").RequireExit(t, 0, `"driver":{"state":"working"`)
		testkit.Run(db, "show", "alone", "--json").RequireExit(t, 0, `"driver":null`)
		testkit.ParseAs(t, "ListResult", testkit.Run(db, "list", "--json", "--limit", "2").Stdout).RequireFields("sessions.1.session", "done")
	})
}

func TestWatch_WaitsForMissingDatabase(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		var outputs []*bufio.Reader
		for _, args := range [][]string{{}, {"--json"}, {"s"}} {
			cmd := newWatchCommand(t, db, args...)
			outputs = append(outputs, bufio.NewReader(testkit.Must(cmd.StdoutPipe())))
			notices := bufio.NewReader(testkit.Must(cmd.StderrPipe()))
			testkit.RequireNoError(t, cmd.Start())
			t.Cleanup(func() { _ = cmd.Wait() }) // The test's context kills it.
			readUntil(t, notices, "Waiting for it")
		}
		testkit.Run(db, "list").RequireExit(t, 1, "not exist")
		testkit.Run(db, "create", "s", "Ship it").RequireExit(t, 0)
		for _, output := range outputs {
			readUntil(t, output, "Ship it")
		}
	})
}

func TestBoard_RefreshesAndRestoresTerminal(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	for i := range 60 {
		c.Create(fmt.Sprint("s", i), M{"objective": "請求の移行"})
	}
	for _, signal := range []os.Signal{nil, syscall.SIGTERM, syscall.SIGHUP} {
		master, terminal := openTerminal(t)
		getTermios := func() unix.Termios { return *testkit.Must(unix.IoctlGetTermios(int(master.Fd()), unix.TCGETS)) }
		before, output := getTermios(), bufio.NewReader(master)
		cmd := newWatchCommand(t, db)
		cmd.Stdin, cmd.Stdout, cmd.Env = terminal, terminal, append(os.Environ(), "TERM=xterm")
		testkit.RequireNoError(t, cmd.Start())
		testkit.RequireNoError(t, terminal.Close())
		readUntil(t, output, "\x1b[?1049h")
		readUntil(t, output, "50 more do not fit")
		testkit.RequireNoError(t, unix.IoctlSetWinsize(int(master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 44, Col: 120}))
		readUntil(t, output, "40 more do not fit")
		objective := fmt.Sprint("news of ", signal)
		c.Mutate("s0", "edit", M{"objective": objective})
		readUntil(t, output, objective)
		if signal == nil {
			testkit.Must(master.WriteString("q"))
		} else {
			testkit.RequireNoError(t, cmd.Process.Signal(signal))
		}
		readUntil(t, output, "\x1b[?25h\x1b[?1049l")
		testkit.RequireNoError(t, cmd.Wait())
		if getTermios() != before {
			t.Error("the terminal's modes were not restored after", signal)
		}
	}
}
