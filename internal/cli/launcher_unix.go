//go:build unix

package cli

import (
	"io"
	"os"
	"syscall"
)

// launcherEnv is set by the npm package's launcher, which keeps the write end of launcherPipe open until it exits.
const (
	launcherEnv  = "GOAL_SIDECAR_LAUNCHER"
	launcherPipe = 3
)

// exitWithLauncher sends SIGKILL to this process when the launcher exits, because the launcher cannot forward SIGKILL.
func exitWithLauncher() {
	if os.Getenv(launcherEnv) == "" {
		return
	}
	// Child processes must inherit neither the variable nor the pipe.
	_ = os.Unsetenv(launcherEnv)
	syscall.CloseOnExec(launcherPipe)
	go func() {
		if _, err := io.Copy(io.Discard, os.NewFile(launcherPipe, "launcher")); err == nil {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}()
}
