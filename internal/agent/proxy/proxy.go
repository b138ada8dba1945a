// Package proxy is an Agent Client Protocol proxy between an editor and a coding agent, which adds the /goal command.
//
// A line that is unrelated to goals is forwarded byte for byte and in order, even if it is not JSON.
// A line that is modified keeps the encoding of every other value. Each conversation has its own goal,
// which only a user's command arms. However the editor or the agent disconnects, the turn is charged, the
// goal is retried or stopped with a reason, and an editor that is still connected gets a response to every request.
package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/rpcstream"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Options configure a proxy.
type Options struct {
	*runner.Settings
	Service *methods.Service
	// Limits apply to each goal that is created.
	Limits schema.GoalLimits
}

type proxy struct {
	Options
	// ctx is cancelled when the editor disconnects, or the agent exits while no run needs it.
	ctx           context.Context
	cancel        context.CancelCauseFunc
	editor, agent *peer
	editorClient  *rpcstream.Caller

	// process is the agent's latest process. restartMu is held while one starts, and guards startCount.
	process    atomic.Pointer[agentProcess]
	restartMu  sync.Mutex
	startCount int
	// activeRestart is nil unless a restart is in progress, for which heldMessages wait.
	activeRestart atomic.Pointer[restart]
	heldMessages  []*message

	endpoints        endpointSet
	extensionEnabled atomic.Bool
	// agentExit is the message that describes the agent's final exit. It is nil until then.
	agentExit atomic.Pointer[string]
	// tasks tracks the goroutines that may still write to the store or the editor.
	tasks taskGroup

	mu    sync.Mutex
	chats map[string]*chat
	// forwarded holds the editor's requests that await the agent's response.
	forwarded map[string]forwardedRequest
	// pendingPermissions holds the agent's permission requests that await the editor's response.
	pendingPermissions map[string]*pendingPermission
	// listedCommands holds the conversations for which the agent has sent available_commands_update.
	listedCommands map[string]bool
	// initializeParams and connectionRequests are from the editor, and are replayed after a restart.
	initializeParams   jsontext.Value
	connectionRequests []acp.Request
}

type forwardedRequest struct {
	id jsontext.Value
	// onResponse, if set, receives the response and must forward it.
	onResponse func(*message)
}

// Serve starts the agent and serves one editor until its input ends, ctx is cancelled or the agent exits while no goal runs. The last is an error.
func Serve(ctx context.Context, fromEditor io.Reader, toEditor io.Writer, options Options) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	output := newEditorOutput(toEditor, func() { cancel(nil) })
	defer output.flushBacklog()
	p := &proxy{
		Options: options, ctx: ctx, cancel: cancel, editor: &peer{output: output},
		chats: map[string]*chat{}, forwarded: map[string]forwardedRequest{}, pendingPermissions: map[string]*pendingPermission{}, listedCommands: map[string]bool{},
	}
	defer p.endpoints.closeAll()
	p.agent = &peer{output: agentWriter{p}}
	p.editorClient = newClient(p.editor)
	defer p.editorClient.EndResponses()
	if _, err := p.startAgentProcess(); err != nil {
		return err
	}
	go func() {
		readMessages(fromEditor, p.handleEditorMessage)
		cancel(nil)
	}()

	<-ctx.Done()
	p.tasks.waitAll() // Runs need the agent, to cancel their turns and receive their usage.
	p.stopAgent()
	p.tasks.waitAll()
	if errors.Is(context.Cause(ctx), driver.ErrWorkerDisconnected) {
		return errors.New(p.getExitMessage())
	}
	return nil
}

func (p *proxy) hasAgentExited() bool { return p.agentExit.Load() != nil }

// getExitMessage may be called only after the agent has exited.
func (p *proxy) getExitMessage() string { return *p.agentExit.Load() }

// failForwardedRequests sends an error response to each pending forwarded request, after the agent has exited.
func (p *proxy) failForwardedRequests(text string) {
	p.mu.Lock()
	pending := slices.Collect(maps.Values(p.forwarded))
	p.mu.Unlock()
	for _, request := range pending {
		failure := object{"jsonrpc": "2.0", "id": request.id, "error": object{"code": internalError, "message": text}}
		p.handleAgentResponse(&message{ID: request.id, line: append(encodeJSON(failure), '\n')})
	}
}

// taskGroup is like a sync.WaitGroup, but a task may start during waitAll, as for a line that the editor sends during shutdown.
type taskGroup struct{ running sync.Map }

func (t *taskGroup) startTask(task func()) {
	done := make(chan struct{})
	t.running.Store(done, nil)
	go func() {
		defer close(done)
		defer t.running.Delete(done)
		task()
	}()
}

func (t *taskGroup) waitAll() {
	for waited := true; waited; {
		waited = false
		for done := range t.running.Range {
			<-done.(chan struct{})
			waited = true
		}
	}
}
