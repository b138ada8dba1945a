package proxy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// chat is one conversation of the editor, and its goal. Each has its own activation, meter and cancellation.
type chat struct {
	proxy *proxy
	// id is the ACP session id, and session is the name of the goal's session.
	id, session string
	// directory is the conversation's working directory, without symbolic links.
	directory string
	endpoint  *mcp.Endpoint
	// conversation belongs to the agent's latest process.
	conversation atomic.Pointer[acp.Conversation]
	// isLost is true if that process could not load the conversation, and selectionFailure is set if it rejected --model or --effort.
	isLost           atomic.Bool
	selectionFailure atomic.Pointer[acp.Failure]
	run              *runner.Run
	// conn holds the activation and the watch. Calls use sibling connections, since they come from many goroutines.
	conn  *methods.Conn
	watch *goalWatch
	// close ends the chat's watch.
	close func()

	// controlMu is held while a command decides whether to start a run, and while a run decides whether to finish.
	controlMu sync.Mutex

	// publishMu guards published, the goal snapshot last sent to the editor.
	publishMu sync.Mutex
	published jsontext.Value

	// mu guards the remaining fields, and is never held during a call or a write.
	mu sync.Mutex
	// ctx is the context of all user requests. The editor's stop button cancels and replaces it.
	ctx    context.Context
	cancel context.CancelFunc
	// lastStep is closed when all steps passed to enqueueStep have finished, and pendingSteps counts the unfinished ones.
	lastStep     chan struct{}
	pendingSteps int
	// openParams and sessionRequests are from the editor, and are replayed after a restart.
	openParams      jsontext.Value
	sessionRequests []acp.Request
	// activeRun is nil while no run is in progress.
	activeRun *goalRun
	// userTurnCount counts the user's prompts that await the agent's response, and agentIdle is closed while there are none.
	userTurnCount int
	agentIdle     chan struct{}
}

func (p *proxy) newChat(id, workDir string, endpoint *mcp.Endpoint) *chat {
	done := make(chan struct{})
	close(done)
	c := &chat{proxy: p, id: id, session: deriveSessionName(p.Agent.Name, id), endpoint: endpoint, lastStep: done, agentIdle: done}
	c.directory = workDir
	if resolved, err := filepath.EvalSymlinks(workDir); err == nil && workDir != "" {
		c.directory = resolved
	}
	c.published = encodeJSON(nil)
	c.ctx, c.cancel = context.WithCancel(p.ctx)
	c.watch = &goalWatch{changed: make(chan struct{}, 1)}
	c.conn = p.Service.Connect(c.watch)
	c.run = &runner.Run{Settings: p.Settings, Conn: c.conn, Session: c.session, Directory: workDir, Observer: chatObserver{c}}
	c.attachConversation(p.process.Load())
	watchCtx, cancelWatch := context.WithCancel(p.ctx)
	c.close = func() {
		cancelWatch()
		c.conn.Close()
		p.releaseEndpoint(endpoint)
	}
	go c.publishChanges(watchCtx)
	return c
}

// attachConversation makes the chat's turns use process.
func (c *chat) attachConversation(process *agentProcess) {
	options := c.run.NewAgentOptions()
	options.Meter = process.Meter
	conversation := acp.NewConversation(process.client, c.id, options)
	// An agent that ignores a cancellation would continue to spend until it is terminated.
	conversation.OnCancelTimeout = process.stopAndWait
	conversation.MarkHistory()
	conversation.Attach(process.launch, c.endpoint, c.directory)
	c.conversation.Store(conversation)
}

func (c *chat) getConversation() *acp.Conversation { return c.conversation.Load() }

// deriveSessionName derives the goal's session name from the agent's name and the ACP session id, so no mapping needs to be stored.
func deriveSessionName(agent, id string) string {
	name := agent + ":" + id
	if core.CheckSession("session", name) != nil {
		return fmt.Sprintf("acp:%x", sha256.Sum256([]byte(name)))
	}
	return name
}

// enqueueStep runs step after all earlier steps, off the reader goroutines, which must never block on the store.
func (c *chat) enqueueStep(step func(ctx context.Context)) {
	c.mu.Lock()
	ctx, previous, done := c.ctx, c.lastStep, make(chan struct{})
	c.lastStep = done
	c.pendingSteps++
	c.mu.Unlock()
	c.proxy.tasks.startTask(func() {
		defer close(done)
		<-previous
		step(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pendingSteps--
	})
}

// cancelRun cancels the current run, and any that a queued command would start.
func (c *chat) cancelRun() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel()
	c.ctx, c.cancel = context.WithCancel(c.proxy.ctx)
}

func (c *chat) getActiveRun() *goalRun {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.activeRun
}

func callService[P schema.Params, R any](c *chat, method methods.Method[P, R], params P) (*R, error) {
	conn := c.conn.ConnectSibling(nil)
	defer conn.Close()
	return methods.InvokeAsAcquirer(conn, c.newAcquirer(), method, params)
}

// newAcquirer describes the chat to a call that may make it the goal's driver.
func (c *chat) newAcquirer() *methods.Acquirer {
	return &methods.Acquirer{Directory: c.directory, Provider: c.proxy.GetProvider()}
}

func (c *chat) getTarget() schema.Target { return schema.Target{Session: c.session} }

func (c *chat) newWrite() schema.Write { return schema.Write{Target: c.getTarget()} }

// loadGoal reads the goal, and starts the watch if necessary. It may be called only from a step of enqueueStep.
func (c *chat) loadGoal() (*schema.GoalView, error) {
	_, err := methods.Invoke(c.conn, methods.Watch, &schema.WatchParams{Session: &c.session})
	return c.watch.goal.Load(), err
}

// mutateGoal applies an operation to goal, which is nil for a create.
func (c *chat) mutateGoal(params *schema.MutateParams, goal *schema.GoalView, actor core.Actor) (*schema.GoalView, error) {
	params.Write, params.Actor = c.newWrite(), &actor
	if goal != nil {
		params.Ref = new(schema.GoalRef(goal.Ref()))
	}
	result, err := callService(c, methods.Mutate, params)
	if err != nil {
		return nil, err
	}
	return result.Goal, nil
}

func (c *chat) sendUpdate(update any) {
	c.proxy.editor.sendNotification(updateMethod, object{"sessionId": c.id, "update": update})
}

// showMessage shows text in the chat. Editors render messages as Markdown, so text is wrapped in a code
// fence that it cannot close, and no objective or error can inject a link or an image.
func (c *chat) showMessage(text string) {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	block := "\n\n" + fence + "text\n" + format.EscapeControls(text) + "\n" + fence + "\n\n"
	c.sendUpdate(object{"sessionUpdate": "agent_message_chunk", "content": object{"type": "text", "text": block}})
}

func (c *chat) showError(err error) { c.showMessage("Not done: " + err.Error()) }
