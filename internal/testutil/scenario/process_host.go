//go:build unix

package scenario

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	process "github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// RunWithProcesses runs a scenario on the real clock. Each host is a process running command, with a built sidecar as its child.
func RunWithProcesses(t *testing.T, scenario *Scenario, command ...string) {
	runScenario(t, scenario, environment{
		clock: Real, startHost: func(db string) host { return startProcessHost(t, command, db) }, waitForIdle: func() {},
		eventTimeout: 2 * testkit.Timeout, storeTimeout: testkit.Timeout,
	})
}

// processHost is a host in another process.
type processHost struct {
	t       *testing.T
	process *process.Process
	// responses is closed when the process's output ends.
	responses chan any
	events    chan event
	// sidecar is nil until the first kill.
	sidecar *os.Process
	dead    bool
}

func startProcessHost(t *testing.T, command []string, db string) *processHost {
	argv := slices.Concat(command, []string{testkit.PlainBinary(), db})
	p := &processHost{t: t, process: testkit.Start(t, exec.Command(argv[0], argv[1:]...)), responses: make(chan any, 1), events: make(chan event, 100)}
	go p.readOutput()
	t.Cleanup(func() {
		if !p.dead {
			p.killProcesses(true, true)
		} else if p.sidecar != nil {
			_ = p.sidecar.Kill() // It has usually exited already.
		}
		if stderr := p.process.Stderr.String(); stderr != "" {
			t.Errorf("a host wrote to stderr: %.3000s", stderr)
		}
	})
	return p
}

func (p *processHost) readOutput() {
	defer close(p.responses)
	for {
		line, err := p.process.Receive()
		if err != nil {
			return
		}
		var message event
		if json.Unmarshal(line, &[]any{&message.name, &message.value}) != nil {
			message = event{"an unparsable line", string(line)}
		}
		if message.name == "response" {
			p.responses <- message.value
		} else {
			p.events <- message
		}
	}
}

func (p *processHost) getEvents() <-chan event { return p.events }

func (p *processHost) getPID() int { return p.process.Cmd.Process.Pid }

func (p *processHost) executeCommand(command string, arguments object) (any, error) {
	p.process.Send(encodeJSON([]any{command, arguments}))
	if err := p.process.Flush(); err != nil {
		return nil, err
	}
	select {
	case response, alive := <-p.responses:
		if !alive {
			return nil, fmt.Errorf("the host exited before it responded to %s", command)
		}
		return response, nil
	case <-time.After(testkit.Timeout):
		return nil, fmt.Errorf("timeout waiting for the host's response to %s", command)
	}
}

func (p *processHost) killProcesses(harness, sidecar bool) {
	response, err := p.executeCommand("sidecar", object{})
	if pid, ok := response.(float64); ok && pid > 0 {
		p.sidecar = testkit.Must(os.FindProcess(int(pid)))
	} else {
		p.t.Errorf("the host returned no sidecar pid: %v %v", response, err)
	}
	if harness {
		// A stopped harness can neither start another sidecar nor close this one's input.
		_ = p.process.Cmd.Process.Signal(syscall.SIGSTOP)
	}
	if sidecar && p.sidecar != nil {
		_ = p.sidecar.Kill() // If it has exited, the scenario's next step will detect that.
	}
	if harness {
		p.process.Kill()
		p.dead = true
	}
}
