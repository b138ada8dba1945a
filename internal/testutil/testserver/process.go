package testserver

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// Process is a subprocess whose standard input and output are a Transport.
type Process struct {
	*Stream
	Cmd           *exec.Cmd
	Stdin, Stdout *os.File
	// Stderr may be read once Wait has returned.
	Stderr bytes.Buffer
	// Wait returns once the child has exited. It may be called many times.
	Wait func() error
}

// Start runs a command.
func Start(cmd *exec.Cmd) (*Process, error) {
	childIn, stdin, inErr := os.Pipe()
	stdout, childOut, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	defer childIn.Close()
	defer childOut.Close()
	p := &Process{Stream: NewStream(stdout, stdin), Cmd: cmd, Stdin: stdin, Stdout: stdout, Wait: sync.OnceValue(cmd.Wait)}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, &p.Stderr
	return p, cmd.Start()
}

// Kill sends SIGKILL to the subprocess, and closes the pipes.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // It may have exited.
	_ = p.Wait()
	_ = p.Stdin.Close()
	_ = p.Stdout.Close()
}

// Address reads the address that a server started with --listen prints.
func (p *Process) Address() (string, error) {
	line, err := p.Receive()
	if err != nil {
		return "", fmt.Errorf("%w: %s", p.Wait(), &p.Stderr)
	}
	return strings.TrimSpace(strings.TrimPrefix(string(line), "listening on ")), nil
}

// PeakMB returns the peak resident memory of the subprocess. It is 0 except on Linux, so memory bounds are checked only there.
func (p *Process) PeakMB() float64 {
	if runtime.GOOS != "linux" {
		return 0
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	var kilobytes float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &kilobytes); err != nil {
		panic("no peak memory for process " + strconv.Itoa(p.Cmd.Process.Pid))
	}
	return kilobytes * 1024 / 1e6
}
