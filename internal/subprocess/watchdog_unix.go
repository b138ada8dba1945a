//go:build unix

package subprocess

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// A killed process cannot clean up, so the child runs under a watchdog process. The watchdog is this
// executable, re-executed with watchdogName as argv[0]. It reads keepalive messages from the pipe at controlPipeFD,
// whose write end only its parent holds, and which the kernel therefore closes however the parent exits.
// On the pipe at statusPipeFD it writes the child's pid and a space, and then an outcome once the tree has exited.
const (
	watchdogName  = "goal-sidecar-watchdog"
	controlPipeFD = 3
	statusPipeFD  = 4

	outcomeExited  = "exited"
	outcomeExpired = "expired"
)

// The watchdog runs from init, not main, so that it works in every program that imports the package.
func init() {
	if len(os.Args) > 2 && os.Args[0] == watchdogName {
		// syscall.Exit skips the hooks of the race detector, which would delay the exit by a second.
		syscall.Exit(runWatchdog(os.Args[1], os.Args[2:]))
	}
}

// runWatchdog runs the program at path until it exits, the control pipe closes or a keepalive is missed. It returns the program's exit status.
func runWatchdog(path string, args []string) int {
	const exitCannotStart, exitSignalBase = 127, 128
	syscall.CloseOnExec(controlPipeFD)
	syscall.CloseOnExec(statusPipeFD)
	statusPipe := os.NewFile(statusPipeFD, "status-pipe") // Writes fail only if the parent has exited.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	pid, err := syscall.ForkExec(path, args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: prepareProcessTree()})
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot start %s: %v\n", path, err)
		_, _ = statusPipe.WriteString(" " + outcomeExited)
		return exitCannotStart
	}
	_, _ = fmt.Fprintf(statusPipe, "%d ", pid)
	var isExpired atomic.Bool
	go func() {
		isExpired.Store(waitForStopCondition(signals))
		_ = syscall.Kill(-pid, syscall.SIGTERM) // This and the next fail only if the processes have already exited.
		time.Sleep(stopTimeout)
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}()
	status := reapUntil(pid)
	outcome := outcomeExited
	if isExpired.Load() {
		outcome = outcomeExpired
	}
	_ = syscall.Kill(-pid, syscall.SIGKILL)
	killOrphans()
	_, _ = statusPipe.WriteString(outcome)
	if status.Signaled() {
		return exitSignalBase + int(status.Signal())
	}
	return status.ExitStatus()
}

// waitForStopCondition returns true if the parent misses its keepalive, and false if the control pipe closes or a signal arrives.
func waitForStopCondition(signals <-chan os.Signal) (isExpired bool) {
	messages := make(chan byte)
	go func() {
		defer close(messages)
		reader := bufio.NewReader(os.NewFile(controlPipeFD, "control-pipe"))
		for message, err := reader.ReadByte(); err == nil; message, err = reader.ReadByte() {
			messages <- message
		}
	}()
	// The timeout is counted in ticks, so that time in which the watchdog was frozen too, as in a paused container, does not count.
	var remainingTicks byte
	for {
		var tick <-chan time.Time
		if remainingTicks > 0 {
			tick = time.After(keepaliveUnit)
		}
		select {
		case <-signals:
			return false
		case message, isOpen := <-messages:
			if !isOpen {
				return false
			}
			remainingTicks = message
		case <-tick:
			remainingTicks--
			if remainingTicks == 0 {
				return true
			}
		}
	}
}

// reapUntil reaps every child that exits, including adopted orphans, until pid exits.
func reapUntil(pid int) syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		reapedPID, err := syscall.Wait4(-1, &status, 0, nil)
		if reapedPID == pid || err == syscall.ECHILD {
			return status
		}
	}
}
