package workspace

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// configureProcess gives git its own process group, so that Ctrl-C does not interrupt the checkpoint of the round that it cancels.
// The lock is not inherited: on Windows, the index.lock of a running git cannot be removed.
func configureProcess(cmd *exec.Cmd, _ *os.File) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

// tryLockFile takes an exclusive lock on file without blocking, and reports whether it succeeded.
// The locked byte is past the content, which other processes must be able to read.
func tryLockFile(file *os.File) (bool, error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, &windows.Overlapped{OffsetHigh: 1})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func unlockFile(file *os.File) { _ = file.Close() }
