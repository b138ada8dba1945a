package goalsidecar

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

const stderrTailBytes = 4096

// childProcess is a transport over the standard input and output of a process.
type childProcess struct {
	*lineTransport
	cmd    *exec.Cmd
	stderr tailBuffer
	exited chan struct{}
}

// stdioPipes combines a child's stdin and stdout into one stream.
type stdioPipes struct {
	output io.ReadCloser
	input  io.WriteCloser
}

func (p stdioPipes) Read(into []byte) (int, error)  { return p.output.Read(into) }
func (p stdioPipes) Write(text []byte) (int, error) { return p.input.Write(text) }
func (p stdioPipes) CloseWrite() error              { return p.input.Close() }
func (p stdioPipes) Close() error                   { return errors.Join(p.input.Close(), p.output.Close()) }

func startChild(cmd *exec.Cmd) (*childProcess, error) {
	// cmd.Wait closes a pipe from StdoutPipe when the child exits, which would lose its last responses.
	output, childOutput, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childOutput.Close()
	c := &childProcess{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = childOutput, &c.stderr
	cmd.SysProcAttr = newProcessGroupAttr()
	cmd.WaitDelay = gracePeriod
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = output.Close()
		return nil, err
	}
	c.lineTransport = newLineTransport(stdioPipes{output, input})

	go func() {
		_ = cmd.Wait() // The exit status is read from cmd.ProcessState.
		close(c.exited)
		// A grandchild may keep the pipe open, in which case the reader would never get EOF.
		time.AfterFunc(gracePeriod, func() { _ = output.Close() })
	}()
	return c, nil
}

func (c *childProcess) readMessage() ([]byte, error) {
	line, err := c.lineTransport.readMessage()
	if err == nil {
		return line, nil
	}
	select {
	case <-c.exited:
		if state := c.cmd.ProcessState; state != nil && state.Exited() {
			return nil, fmt.Errorf("goal-sidecar exited with status %d", state.ExitCode())
		}
		return nil, fmt.Errorf("goal-sidecar was killed by a %v", c.cmd.ProcessState)
	case <-time.After(gracePeriod):
		return nil, errors.New("goal-sidecar closed its output")
	}
}

// sendSIGTERM sends SIGTERM to the child. It is a no-op on Windows, which has no such signal.
func (c *childProcess) sendSIGTERM() { _ = c.cmd.Process.Signal(syscall.SIGTERM) }

func (c *childProcess) close() {
	_ = c.cmd.Process.Kill() // It fails if the child has exited already.
	c.lineTransport.close()
	<-c.exited
}

// tailBuffer retains the last stderrTailBytes bytes written to it.
type tailBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (t *tailBuffer) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, text...)
	t.text = t.text[max(0, len(t.text)-stderrTailBytes):]
	return len(text), nil
}

func (t *tailBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.text), ""))
}
