//go:build unix

package keepawake

import (
	"os/exec"
	"runtime"
	"sync"

	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
)

// listInhibitors returns the commands that prevent idle sleep for as long as they run. cat runs until its input is closed.
func listInhibitors() [][]string {
	const reason = "An agent is working on a goal"
	if runtime.GOOS == "darwin" {
		return [][]string{{"caffeinate", "-i", "cat"}}
	}
	return [][]string{
		{"systemd-inhibit", "--what=idle", "--mode=block", "--who=goal-sidecar", "--why=" + reason, "cat"},
		// GNOME suspends an idle machine by its own timer, which has its own inhibitors.
		{"gnome-session-inhibit", "--inhibit", "suspend", "--app-id", "goal-sidecar", "--reason", reason, "cat"},
	}
}

func holdUntil(released <-chan struct{}) {
	var inhibitors sync.WaitGroup
	for _, command := range listInhibitors() {
		inhibitors.Go(func() {
			if err := runInhibitor(command, released); err != nil {
				logging.Logger().Debug("cannot prevent idle sleep", "command", command[0], "error", err)
			}
		})
	}
	inhibitors.Wait()
}

func runInhibitor(command []string, released <-chan struct{}) error {
	cmd := exec.Command(command[0], command[1:]...)
	if cmd.Err != nil {
		return cmd.Err
	}
	cmd.Dir = "/"
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer input.Close()
	process, err := subprocess.Start(cmd)
	if err != nil {
		return err
	}
	defer process.Stop()
	exited := make(chan error, 1)
	go func() { exited <- process.Wait() }()
	select {
	case err := <-exited:
		return err
	case <-released:
		return nil
	}
}
