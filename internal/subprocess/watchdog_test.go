//go:build unix

package subprocess_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestWait_KillsDescendantsOfKilledWatchdog(t *testing.T) {
	// The last descendant has neither the session nor the environment of the tree.
	const spawnUnmarked = `(sh -c 'env -i setsid sh -c "echo ready; exec sleep 600" & wait' &); `
	process, input, output := startTree(t, `sleep 600 & (setsid sleep 600 &); `+spawnUnmarked+"read line; kill -9 $PPID; wait")
	testkit.RequireNoError(t, input.Close())
	if err := process.Wait(); !errors.Is(err, subprocess.ErrInterrupted) {
		t.Errorf("Wait returned %v", err)
	}
	testkit.Must(io.ReadAll(output))
}

const suspendedParentEnv = "TEST_SUSPENDED_PARENT"

// runSuspendedParent runs in a copy of the test binary, which suspends itself while its tree holds descriptor 3 open.
func runSuspendedParent(t *testing.T) {
	const timeout = time.Second
	cmd := subprocess.Shell("sleep 600 & exec sleep 600")
	cmd.Stdout = os.NewFile(3, "tree-output")
	process := testkit.Must(subprocess.Start(cmd))
	defer subprocess.RequireKeepalive(timeout)()
	time.Sleep(timeout * 3 / 2)
	if pid, _ := syscall.Wait4(cmd.Process.Pid, nil, syscall.WNOHANG, nil); pid != 0 {
		t.Fatal("the tree was stopped although keepalives were sent")
	}
	testkit.Must(io.WriteString(cmd.Stdout, "suspending\n"))
	testkit.RequireNoError(t, cmd.Stdout.(io.Closer).Close())
	testkit.RequireNoError(t, syscall.Kill(os.Getpid(), syscall.SIGSTOP))
	if err := process.Wait(); !errors.Is(err, subprocess.ErrInterrupted) {
		t.Errorf("Wait returned %v", err)
	}
}

func TestRequireKeepalive_StopsTreeOfSuspendedParent(t *testing.T) {
	if os.Getenv(suspendedParentEnv) != "" {
		runSuspendedParent(t)
		return
	}
	output, writeEnd, err := os.Pipe()
	testkit.RequireNoError(t, err)
	defer output.Close()
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
	parent.Env, parent.ExtraFiles, parent.Stdout = append(os.Environ(), suspendedParentEnv+"=1"), []*os.File{writeEnd}, t.Output()
	testkit.RequireNoError(t, parent.Start())
	testkit.RequireNoError(t, writeEnd.Close())
	testkit.RequireNoError(t, output.SetReadDeadline(time.Now().Add(testkit.Timeout)))
	reader := bufio.NewReader(output)
	testkit.RequireContains(t, testkit.Must(reader.ReadString('\n')), "suspending")
	testkit.Must(io.ReadAll(reader))
	testkit.RequireNoError(t, parent.Process.Signal(syscall.SIGCONT))
	testkit.RequireNoError(t, parent.Wait())
}
