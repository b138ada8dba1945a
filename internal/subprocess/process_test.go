package subprocess_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// spawnDescendants starts one process in the shell's group, and one orphan in its own session. Both ignore SIGTERM.
const spawnDescendants = `trap '' TERM; sleep 600 & (setsid sh -c 'sleep 600 & echo ready; wait' &); `

// startTree starts a shell command line, and returns once it prints "ready". Every process of
// the tree holds output open, so EOF shows that all have exited.
func startTree(t *testing.T, line string) (process *subprocess.Process, input io.Closer, output *os.File) {
	output, writeEnd, err := os.Pipe()
	testkit.RequireNoError(t, err)
	t.Cleanup(func() { _ = output.Close() })
	cmd := subprocess.Shell(line)
	cmd.Stdout = writeEnd
	input = testkit.Must(cmd.StdinPipe())
	process = testkit.Must(subprocess.Start(cmd))
	t.Cleanup(process.Stop)
	testkit.RequireNoError(t, writeEnd.Close())
	testkit.RequireNoError(t, output.SetReadDeadline(time.Now().Add(testkit.Timeout)))
	testkit.RequireContains(t, testkit.Must(bufio.NewReader(output).ReadString('\n')), "ready")
	return process, input, output
}

func TestStop_KillsProcessTree(t *testing.T) {
	process, _, output := startTree(t, spawnDescendants+"wait")
	process.Stop()
	testkit.Must(io.ReadAll(output))
}

func TestStop_SendsSIGTERMFirst(t *testing.T) {
	process, _, output := startTree(t, `trap 'echo cleanup; exit' TERM; echo ready; read line`)
	process.Stop()
	testkit.RequireContains(t, string(testkit.Must(io.ReadAll(output))), "cleanup")
}

func TestWait_ReturnsExitStatusAndLeavesNoDescendants(t *testing.T) {
	for exitCommand, expected := range map[string]int{"exit 3": 3, "kill -9 $$": 137} {
		process, input, output := startTree(t, spawnDescendants+"read line; "+exitCommand)
		testkit.RequireNoError(t, input.Close())
		exit, failed := errors.AsType[*exec.ExitError](process.Wait())
		if !failed || exit.ExitCode() != expected {
			t.Errorf("%s: %v", exitCommand, process.Wait())
		}
		testkit.Must(io.ReadAll(output))
	}
}

func TestStart_FailsOnMissingExecutable(t *testing.T) {
	for _, name := range []string{"no-such-program", "/no/such/program", "./no-such-program"} {
		if _, err := subprocess.Start(exec.Command(name)); err == nil {
			t.Errorf("%s started", name)
		}
	}
}
