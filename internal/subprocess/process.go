// Package subprocess starts a process that cannot outlive this one, even if this one is killed.
//
// On Linux and Windows that also holds for all of its descendants. On other systems it holds for those
// that stay in its process group. When the process exits, its remaining descendants are killed.
// It is detached from the terminal, so Ctrl-C reaches only this process, which controls the child's shutdown.
package subprocess

import (
	"errors"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// AgentSessionEnv is the environment variable that holds the session name for agents and verifiers. When it is
// set, the CLI assumes that a model may be the caller, and rejects commands that change a goal.
const AgentSessionEnv = "GOAL_SIDECAR_AGENT"

// AgentDatabaseEnv is the environment variable that identifies the database to which the AgentSessionEnv restriction
// applies. Other databases are unrestricted, since the program that an agent works on may itself use goal-sidecar.
const AgentDatabaseEnv = "GOAL_SIDECAR_AGENT_DB"

// stopTimeout is the time between SIGTERM and SIGKILL.
const stopTimeout = time.Second

// ErrInterrupted is wrapped by the error of a process that was terminated because its supervision failed. Its exit status means nothing.
var ErrInterrupted = errors.New("the process was stopped")

// processTree is the platform's handle on a started process and its descendants.
type processTree struct {
	// release closes the watchdog's pipe or the job object, which terminates the processes.
	release func()
	// finish is called once cmd.Wait has returned. It returns nil, or an error that wraps ErrInterrupted.
	finish func() error
}

// Process is a running child process and its descendants.
type Process struct {
	release func()
	wait    func() error
}

// Start starts cmd, which it may modify. A relative cmd.Path is relative to this process's directory, not to cmd.Dir.
// Use the returned Process, not cmd, to wait for it or to stop it.
func Start(cmd *exec.Cmd) (*Process, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	path, err := exec.LookPath(cmd.Path)
	if err != nil {
		return nil, err
	}
	cmd.Path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Without this, Wait would block while any orphan still holds the output pipe.
	cmd.WaitDelay = stopTimeout
	cmd.Env = RemoveWithheldEnv(cmd.Environ())
	tree, err := startProcessTree(cmd)
	if err != nil {
		return nil, err
	}
	p := &Process{release: sync.OnceFunc(tree.release)}
	p.wait = sync.OnceValue(func() error {
		defer p.release()
		waitErr := cmd.Wait()
		if err := tree.finish(); err != nil {
			return err
		}
		return waitErr
	})
	return p, nil
}

// Wait waits for the process to exit, like exec.Cmd.Wait. A process terminated by a signal has
// the exit status 128 plus the signal number. It is safe for concurrent use.
func (p *Process) Wait() error { return p.wait() }

// Stop terminates the process and its descendants, and waits for them to exit. It is idempotent.
func (p *Process) Stop() {
	p.release()
	_ = p.wait() // The exit status of a stopped process is irrelevant.
}
