package acp

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
)

// Process is a running agent. Both a Worker and the editor proxy start theirs with StartProcess.
type Process struct {
	// Stdin and Stdout are the agent's. Stdout ends soon after the process exits, and the caller closes both.
	Stdin  io.WriteCloser
	Stdout io.ReadCloser
	// Meter charges the process's model calls. The caller must call Stop, even after an exit, to close it.
	Meter *Meter

	launch *Launch
	child  *subprocess.Process
}

// StartProcess starts an agent, and copies its standard error to stderr.
func StartProcess(launch *Launch, stderr io.Writer) (*Process, error) {
	if err := launch.Agent.CheckInstalled(); err != nil {
		return nil, err
	}
	// exec would close its own pipes at exit, possibly before the agent's last messages were read.
	childStdin, stdin, stdinErr := os.Pipe()
	stdout, childStdout, stdoutErr := os.Pipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return nil, err
	}
	defer childStdin.Close()
	defer childStdout.Close()
	meter := startMeter(launch)
	cmd := exec.Command(launch.Command[0], launch.Command[1:]...)
	cmd.Dir, cmd.Env = launch.Directory, launch.Env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childStdin, childStdout, stderr
	child, err := subprocess.Start(cmd)
	if err != nil {
		meter.close()
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	go func() {
		_ = child.Wait()
		// An orphaned descendant of the agent may hold the pipe open.
		_ = stdout.SetReadDeadline(time.Now().Add(time.Second))
	}()
	process := &Process{Stdin: stdin, Stdout: stdout, Meter: meter, launch: launch, child: child}
	meter.SetStopFunc(process.Stop)
	return process, nil
}

// WaitForExit waits until the process has exited, and returns its status as text.
func (p *Process) WaitForExit() string {
	if err := p.child.Wait(); err != nil {
		return err.Error()
	}
	return "exit status 0"
}

// Stop terminates the process and its descendants, and waits for them and for its last charges. It is idempotent.
func (p *Process) Stop() {
	p.Meter.Flush()
	p.child.Stop()
	p.Meter.close()
}

// BuildSessionParams returns the params of session/new or session/load with endpoint's MCP server, unless it is nil, and the launch's session params added.
func (p *Process) BuildSessionParams(params json.RawMessage, endpoint *mcp.Endpoint) (json.RawMessage, error) {
	servers := []any{}
	for _, existing := range decodeLenient[struct{ MCPServers []json.RawMessage }](params).MCPServers {
		servers = append(servers, existing)
	}
	if endpoint != nil {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		servers = append(servers, map[string]any{"name": mcp.Name, "command": self, "args": endpoint.GetRelayArgs(), "env": []any{}})
	}
	params, err := mergeJSON(params, map[string]any{"mcpServers": servers})
	if err != nil {
		return nil, err
	}
	return mergeJSON(params, p.launch.sessionParams)
}
