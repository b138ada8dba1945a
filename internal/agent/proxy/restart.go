package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

// restart is one attempt to replace the agent's process.
type restart struct {
	// done is closed when the attempt has ended. failure is then nil if the agent is ready.
	done    chan struct{}
	failure *acp.Failure
}

// agentWriter is the output of proxy.agent. It writes each line to the current process, or holds it until a restart has finished.
type agentWriter struct{ *proxy }

// Write runs with p.agent.mu held, which also guards p.heldMessages.
func (p agentWriter) Write(line []byte) (int, error) {
	process := p.process.Load()
	switch m := parseMessage(line); {
	case m.isResponse():
		process.sendResponse(m)
	case process.isReady.Load():
		process.input.sendLine(line)
	case m.isRequest() || len(p.heldMessages) > 0:
		p.heldMessages = append(p.heldMessages, m)
		p.beginRestart()
	}
	return len(line), nil
}

// waitUntilAgentReady returns the current process, after restarting the agent if necessary.
func (p *proxy) waitUntilAgentReady(ctx context.Context) (*agentProcess, *acp.Failure) {
	if process := p.process.Load(); process.isReady.Load() {
		return process, nil
	}
	attempt := p.beginRestart()
	select {
	case <-attempt.done:
		return p.process.Load(), attempt.failure
	case <-ctx.Done():
		return nil, &acp.Failure{Kind: acp.Crash}
	}
}

// runWhenAgentReady calls handle for a request that depends on the agent's process, after restarting that if necessary.
func (p *proxy) runWhenAgentReady(request *message, handle func()) {
	if p.process.Load().isReady.Load() {
		handle()
		return
	}
	p.tasks.startTask(func() {
		if _, failure := p.waitUntilAgentReady(context.WithoutCancel(p.ctx)); failure != nil {
			p.editor.sendError(request.ID, internalError, restartFailedPrefix+failure.Message)
			return
		}
		handle()
	})
}

const restartFailedPrefix = "The agent could not be restarted: "

// beginRestart returns the restart in progress, which it starts if there is none.
func (p *proxy) beginRestart() *restart {
	attempt := &restart{done: make(chan struct{})}
	for !p.activeRestart.CompareAndSwap(nil, attempt) {
		if active := p.activeRestart.Load(); active != nil {
			return active
		}
	}
	p.tasks.startTask(func() {
		defer close(attempt.done)
		if p.process.Load().isReady.Load() { // Another attempt has just succeeded.
			p.finishRestart(nil)
			return
		}
		process, failure := p.restartAgent()
		attempt.failure = failure
		p.finishRestart(process)
		if failure != nil {
			p.failForwardedRequests(restartFailedPrefix + failure.Message)
		}
	})
	return attempt
}

// finishRestart sends the held messages to process, which is nil if there is no new one.
func (p *proxy) finishRestart(process *agentProcess) {
	p.agent.mu.Lock()
	defer p.agent.mu.Unlock()
	held := p.heldMessages
	p.heldMessages = nil
	p.activeRestart.Store(nil)
	if process == nil && p.process.Load().isReady.Load() {
		process = p.process.Load()
	}
	if process == nil {
		return
	}
	process.markReady()
	for _, m := range held {
		p.mu.Lock()
		_, isPending := p.forwarded[m.getCanonicalID()]
		p.mu.Unlock()
		// A request that was held while the earlier process exited has already failed.
		if isPending || !m.isRequest() {
			process.input.sendLine(m.line)
		}
	}
}

// restartAgent starts a new process, and replays the editor's initialization and open conversations.
func (p *proxy) restartAgent() (*agentProcess, *acp.Failure) {
	<-p.process.Load().exited
	p.restartMu.Lock()
	var process *agentProcess
	err := p.ctx.Err()
	if err == nil {
		process, err = p.startAgentProcess()
	}
	p.restartMu.Unlock()
	if err != nil {
		return nil, &acp.Failure{Kind: acp.Misconfiguration, Message: err.Error()}
	}
	ctx, cancel := context.WithTimeout(p.ctx, acp.StartTimeout)
	defer cancel()
	failure := p.Agent.DescribeStartError(p.replayEditorState(ctx, process))
	if failure == nil {
		return process, nil
	}
	process.stopAndWait()
	p.describeCrash(process, failure)
	return nil, failure
}

// describeCrash gives failure the exit status of process, which has exited, if it has no message.
func (p *proxy) describeCrash(process *agentProcess, failure *acp.Failure) {
	if failure.Message == "" {
		failure.Message = fmt.Sprintf("%s ended unexpectedly (%s).", p.Agent.Name, process.exitStatus)
	}
}

func (p *proxy) replayEditorState(ctx context.Context, process *agentProcess) error {
	var initialized json.RawMessage
	p.mu.Lock()
	initializeParams, requests := p.initializeParams, slices.Clone(p.connectionRequests)
	p.mu.Unlock()
	if err := process.client.Call(ctx, "initialize", json.RawMessage(initializeParams), &initialized); err != nil {
		return err
	}
	if err := acp.ReplayRequests(ctx, process.client, requests, ""); err != nil {
		return err
	}
	method := ""
	if capabilities := getMember(jsontext.Value(initialized), "agentCapabilities"); decodeOrZero[bool](getMember(capabilities, "loadSession")) {
		method = "session/load"
	} else if getMember(capabilities, "sessionCapabilities", "resume").Kind() == '{' {
		method = "session/resume"
	}
	for _, c := range p.listChats() {
		if c.getEditorSetup().OpenParams == nil { // The editor's own request to open it is being held.
			c.attachConversation(process)
			continue
		}
		err := c.reopenConversation(ctx, process, method)
		if failure := p.Agent.DescribeStartError(err); failure != nil && failure.Kind == acp.Crash && !errors.Is(err, errCannotReopen) {
			return err
		}
		if wasLost := c.isLost.Swap(err != nil); err != nil && !wasLost {
			c.showMessage("The agent was restarted, and could not load this conversation. " +
				"A goal continues here from its notes. For other messages, open a new conversation.")
		}
	}
	return nil
}

var errCannotReopen = errors.New("the agent supports neither session/load nor session/resume")

// reopenConversation opens the chat's conversation in process with method, and restores its settings.
func (c *chat) reopenConversation(ctx context.Context, process *agentProcess, method string) error {
	c.attachConversation(process)
	if method == "" {
		return errCannotReopen
	}
	setup := c.getEditorSetup()
	params, err := process.BuildSessionParams(json.RawMessage(setMember(jsontext.Value(setup.OpenParams), c.id, "sessionId")), c.endpoint)
	if err != nil {
		return err
	}
	var opened json.RawMessage
	if err := process.client.Call(ctx, method, params, &opened); err != nil {
		return err
	}
	c.getConversation().RestoreBaseline(c.session)
	c.applySelection(ctx, process, opened)
	c.getConversation().RecordSetup(opened, setup.SessionRequests)
	return acp.ReplayRequests(ctx, process.client, setup.SessionRequests, c.id)
}
