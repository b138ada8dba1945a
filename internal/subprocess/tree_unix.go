//go:build unix

package subprocess

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// treeEnvPrefix starts the name of a variable that marks the processes of one tree. A nested tree adds its own.
const treeEnvPrefix = "GOAL_SIDECAR_PROCESS_"

// watchdogExitTimeout is how long a watchdog may take to exit after its pipe is closed. A stopped one would never exit.
const watchdogExitTimeout = 5 * stopTimeout

// Shell returns a command that runs line in the system shell.
func Shell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

// startProcessTree starts cmd under a watchdog.
func startProcessTree(cmd *exec.Cmd) (*processTree, error) {
	self, err := getExecutablePath()
	if err != nil {
		return nil, err
	}
	controlReader, control, controlErr := os.Pipe()
	status, statusWriter, statusErr := os.Pipe()
	defer controlReader.Close()
	defer statusWriter.Close()
	marker := treeEnvPrefix + rand.Text() + "=1"
	cmd.Env = append(cmd.Environ(), marker)
	cmd.Args = append([]string{watchdogName, cmd.Path}, cmd.Args...)
	cmd.Path = self
	cmd.ExtraFiles = []*os.File{controlReader, statusWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = errors.Join(controlErr, statusErr)
	if err == nil {
		updateKeepalives(func() { keepalives.pipes[control] = struct{}{} })
		err = cmd.Start()
	}
	closeControl := func() {
		updateKeepalives(func() { delete(keepalives.pipes, control) })
		_ = control.Close()
	}
	if err != nil {
		closeControl()
		_ = status.Close()
		return nil, err
	}
	release := func() {
		closeControl()
		time.AfterFunc(watchdogExitTimeout, func() { _ = cmd.Process.Kill() }) // This does nothing once cmd.Wait has returned.
	}
	return &processTree{release: release, finish: func() error { return checkWatchdogStatus(status, cmd.Process.Pid, marker) }}, nil
}

// checkWatchdogStatus reads what an exited watchdog has reported. If the watchdog did not clean up, it does so instead.
func checkWatchdogStatus(status *os.File, watchdogPID int, marker string) error {
	defer status.Close()
	_ = status.SetReadDeadline(time.Now().Add(stopTimeout))
	report, _ := io.ReadAll(status) // A partial report is treated as that of a killed watchdog.
	childPID, outcome, _ := strings.Cut(string(report), " ")
	switch outcome {
	case outcomeExited:
		return nil
	case outcomeExpired:
		return fmt.Errorf("%w: goal-sidecar was suspended for longer than its lease allows", ErrInterrupted)
	}
	// This comes first, because it finds unmarked descendants through their parents.
	killMarkedProcesses(watchdogPID, marker)
	if processGroup, err := strconv.Atoi(childPID); err == nil && processGroup > 1 {
		_ = syscall.Kill(-processGroup, syscall.SIGKILL) // This fails only if the group is empty.
	}
	return fmt.Errorf("%w: its watchdog process was killed", ErrInterrupted)
}
