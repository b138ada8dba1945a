package testkit

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// Token is the token of every server that Listen starts.
const Token = "correct/horse+battery="

// Command returns a command that runs Binary on a database.
func Command(db string, args ...string) *exec.Cmd {
	return exec.Command(Binary(), append([]string{"--db", db}, args...)...)
}

// PlainCommand returns a command that runs PlainBinary on a database.
func PlainCommand(db string, args ...string) *exec.Cmd {
	return exec.Command(PlainBinary(), append([]string{"--db", db}, args...)...)
}

// Start starts a process that is killed when the test ends. The test fails if it panicked or had a data race.
func Start(t testing.TB, cmd *exec.Cmd) *testserver.Process {
	t.Helper()
	process, err := testserver.Start(cmd)
	RequireNoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		stderr := process.Stderr.String()
		if strings.Contains(stderr, "DATA RACE") || strings.Contains(stderr, "panic:") {
			t.Error(stderr)
		}
	})
	return process
}

// Listen starts a command with --listen, and returns the address on which it accepts connections.
func Listen(t testing.TB, cmd *exec.Cmd, address string) (*testserver.Process, string) {
	t.Helper()
	cmd.Args = append(cmd.Args, "--listen", address)
	cmd.Env = append(os.Environ(), "GOAL_SIDECAR_TOKEN="+Token)
	server := Start(t, cmd)
	bound, err := server.Address()
	RequireNoError(t, err)
	return server, bound
}

// SocketPath returns a path for a Unix socket. A path under t.TempDir may exceed the length limit.
func SocketPath(t testing.TB) string {
	dir := Must(os.MkdirTemp("", "goal"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// CommandResult is the output and exit status of a finished command.
type CommandResult struct {
	Stdout, Stderr string
	Status         int
}

// Run runs Binary on a database, with no input, until it exits.
func Run(db string, args ...string) CommandResult {
	return RunWithInput("", append(args, "--db", db)...)
}

// RunWithInput runs Binary with exactly these arguments, until it exits.
func RunWithInput(input string, args ...string) CommandResult {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(Binary(), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	_ = cmd.Run() // A failure is reported through the exit status.
	return CommandResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// GetDataLines returns the output of an export without its first and last lines, as formats 1 and 2 wrote it.
func (r CommandResult) GetDataLines() string {
	lines := strings.SplitAfter(r.Stdout, "\n")
	return strings.Join(lines[1:len(lines)-2], "")
}

// RequireExit asserts the exit status, and that the output contains every one of substrings.
func (r CommandResult) RequireExit(t testing.TB, status int, substrings ...string) CommandResult {
	t.Helper()
	if r.Status != status {
		t.Fatalf("status %d, expected %d\n%.2000s%s", r.Status, status, r.Stdout, r.Stderr)
	}
	RequireContains(t, r.Stdout+r.Stderr, substrings...)
	return r
}
