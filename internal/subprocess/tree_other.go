//go:build unix && !linux

package subprocess

import (
	"os"
	"syscall"
)

func getExecutablePath() (string, error) { return os.Executable() }

func prepareProcessTree() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// killOrphans is a no-op, since on these systems an orphan that has left the process group is reparented to init.
func killOrphans() {}

// killMarkedProcesses is a no-op, since these systems have no /proc in which to find the processes.
func killMarkedProcesses(int, string) {}
