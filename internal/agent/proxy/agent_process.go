package proxy

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/internal/rpcstream"
)

// exitTimeout is the timeout for the agent to exit after its stdin is closed.
const exitTimeout = 2 * time.Second

// agentProcess is one process of the editor's agent. It serves all the conversations, until a restart replaces it.
type agentProcess struct {
	*acp.Process
	launch *acp.Launch
	// input writes to this process, even while the editor's messages are held back.
	input  *peer
	client *rpcstream.Caller
	// idPrefix is added to the ids of a restarted agent's requests. Without it, the editor's
	// late response to an earlier process, such as an approval, could match a different request.
	idPrefix string
	// isReady is true while the process has the editor's conversations open, and accepts the editor's messages.
	isReady                         atomic.Bool
	isStopRequested, hasOutputEnded atomic.Bool
	// userRequests maps the canonical id of each request that awaits the user to the function that resumes the silence timeout.
	userRequests sync.Map
	// exited is closed after the process has exited and its pending requests have failed. exitStatus is set by then.
	exited     chan struct{}
	exitStatus string
}

// startAgentProcess starts the agent and makes it the current process. The caller holds p.restartMu.
func (p *proxy) startAgentProcess() (*agentProcess, error) {
	launch := p.Agent.NewLaunch(deriveSessionName(p.Agent.Name, "*"), "")
	if err := launch.ConfigurePermissions(p.Allow, true); err != nil {
		return nil, err
	}
	started, err := acp.StartProcess(launch, os.Stderr)
	if err != nil {
		return nil, err
	}
	process := &agentProcess{Process: started, launch: launch, input: &peer{output: started.Stdin}, exited: make(chan struct{})}
	process.client = newClient(process.input)
	process.Meter.SetStopFunc(process.stopAndWait)
	if p.startCount > 0 {
		process.idPrefix = restartIDPrefix + strconv.Itoa(p.startCount) + "/"
	}
	process.isReady.Store(p.startCount == 0)
	p.startCount++
	p.process.Store(process)
	go func() {
		defer close(process.exited)
		p.handleAgentExit(process, p.readAgentOutput(process))
	}()
	return process, nil
}

const restartIDPrefix = "goal-sidecar/restart-"

// markReady sets isReady, unless the process has already exited.
func (a *agentProcess) markReady() {
	a.isReady.Store(true)
	if a.hasOutputEnded.Load() {
		a.isReady.Store(false)
	}
}

// stopAndWait terminates the process on purpose, so that the proxy outlives it.
func (a *agentProcess) stopAndWait() {
	a.isStopRequested.Store(true)
	a.isReady.Store(false)
	a.Stop()
	<-a.exited
}

// readAgentOutput routes the process's messages until its output ends.
func (p *proxy) readAgentOutput(process *agentProcess) error {
	lines := acp.NewLineReader(process.Stdout, acp.MaxLineBytes)
	for {
		line, err := lines.ReadLine()
		if err != nil {
			return err
		}
		m := parseMessage(line)
		process.addIDPrefix(m)
		switch {
		case m.isResponse() && deliverOwnResponse(process.client, m):
			continue
		case m.Method == updateMethod && !process.isReady.Load() && !process.isStopRequested.Load():
			continue // The editor already shows the history that session/load replays.
		case m.Method == "" && m.ID == nil:
			logging.Logger().Warn("forwarded a line of the agent's output that is not JSON-RPC", "bytes", len(line))
		case m.Method == acp.QuotaUpdateMethod:
			process.Meter.ObserveQuota([]byte(m.Params))
		case m.isRequest() && (m.Method == "session/request_permission" || m.Method == "elicitation/create"):
			if c := p.findChatForMessage(m); c != nil {
				process.userRequests.Store(m.getCanonicalID(), c.getConversation().SuspendSilenceTimeout())
			}
		}
		p.handleAgentMessage(m)
	}
}

// addIDPrefix replaces the id of the agent's own request in m with a string that holds idPrefix and that id.
func (a *agentProcess) addIDPrefix(m *message) {
	switch {
	case a.idPrefix == "":
	case m.isRequest():
		*m = *parseMessage(m.withMember(a.idPrefix+string(m.ID), "id"))
	case m.Method == cancelRequestMethod:
		*m = *parseMessage(m.withMember(a.idPrefix+string(getMember(m.Params, "requestId")), "params", "requestId"))
	}
}

// sendResponse sends the response to one of this process's requests, and drops one that is meant for an earlier process.
func (a *agentProcess) sendResponse(m *message) {
	if resume, found := a.userRequests.LoadAndDelete(m.getCanonicalID()); found {
		resume.(func())()
	}
	if a.idPrefix == "" {
		a.input.sendLine(m.line)
	} else if id, found := strings.CutPrefix(decodeOrZero[string](m.ID), a.idPrefix); found {
		a.input.sendLine(m.withMember(jsontext.Value(id), "id"))
	}
}

// handleAgentExit fails what was pending on the process. The proxy ends too, unless a run needs the agent or had it stopped.
func (p *proxy) handleAgentExit(process *agentProcess, readErr error) {
	process.hasOutputEnded.Store(true)
	process.isReady.Store(false)
	hasEndlessLine := errors.Is(readErr, acp.ErrEndlessLine)
	if hasEndlessLine {
		process.Stop()
	}
	// An agent that closes its stdout without exiting is terminated.
	timer := time.AfterFunc(exitTimeout, process.Stop)
	process.exitStatus = process.WaitForExit()
	timer.Stop()
	if hasEndlessLine {
		process.exitStatus = acp.ErrEndlessLine.Error()
	}
	process.Stop()
	_ = errors.Join(process.Stdin.Close(), process.Stdout.Close())

	chats := p.listChats()
	message := "The agent has exited (" + process.exitStatus + ")."
	isNeeded := process.isStopRequested.Load() || slices.ContainsFunc(chats, func(c *chat) bool { return c.getActiveRun() != nil })
	if isNeeded && p.ctx.Err() == nil {
		message += " It is restarted for your next message."
		for _, c := range chats {
			c.cancelPendingPermissions()
		}
	} else {
		message += " Restart it in the editor, and reopen the conversation."
		p.agentExit.Store(&message)
		p.cancel(driver.ErrWorkerDisconnected)
	}
	process.client.EndResponses()
	p.failForwardedRequests(message)
}

// stopAgent ends the agent once p.ctx is done: it closes its stdin, and terminates it after exitTimeout.
func (p *proxy) stopAgent() {
	p.restartMu.Lock()
	process := p.process.Load()
	p.restartMu.Unlock()
	process.Meter.Flush()
	_ = process.Stdin.Close()
	defer time.AfterFunc(exitTimeout, process.Stop).Stop()
	<-process.exited
}
