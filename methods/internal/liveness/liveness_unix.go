//go:build unix

package liveness

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"
)

func readNamespace() string {
	namespace, _ := os.Readlink("/proc/self/ns/pid") // Only Linux has this link.
	return namespace
}

func hasLocalProcessExited(pid int) bool {
	if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		return true
	}
	// A zombie still accepts signals. Its state follows the command name, which is in parentheses.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // Without /proc, a zombie counts as running.
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z "))
}
