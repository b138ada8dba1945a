//go:build unix

package cli

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// isForegroundProcess reports whether this process can read terminal without getting SIGTTIN.
func isForegroundProcess(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err != nil || group == syscall.Getpgrp() // Job control applies only to the controlling terminal.
}
