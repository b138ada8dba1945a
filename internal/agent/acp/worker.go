package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// StartTimeout is the timeout for the agent to start and open its conversation.
const StartTimeout = 2 * time.Minute

// WorkerOptions configure a Worker.
type WorkerOptions struct {
	Options
	// Dir is the agent's working directory. The default is this process's.
	Dir string
	// IsTemporary is true if the worker neither loads the goal's conversation nor stores its own, and has no goal tools.
	IsTemporary bool
	// Editor is empty unless the worker stands in for an editor's conversation.
	Editor EditorSetup
}

// Worker runs turns on an agent process that it manages. A turn starts the process if none is running.
type Worker struct {
	options WorkerOptions
	// process is nil unless an agent is running, and goalID is the goal of its conversation.
	process *connection
	goalID  string
	// needsNewConversation is true from DiscardConversation until a conversation has been created.
	needsNewConversation bool
}

// NewWorker returns a worker, which must be closed once its run has returned.
func NewWorker(options WorkerOptions) *Worker { return &Worker{options: options} }

// Close stops the agent. A later turn starts it again, and loads its conversation.
func (w *Worker) Close() {
	if w.process != nil {
		w.process.stopAndWait()
		w.process = nil
	}
}

// Restart makes the next turn continue the conversation in a new process.
func (w *Worker) Restart() { w.Close() }

// DiscardConversation stops the agent, and makes the next turn start a new conversation.
func (w *Worker) DiscardConversation() {
	w.Close()
	w.needsNewConversation = true
}

// RunTurn runs one attempt at a round. After any failure but a ReportedError, the agent has been stopped.
func (w *Worker) RunTurn(ctx context.Context, request *schema.TurnRequest) *TurnResult {
	account := openTurnAccount(w.options.Conn, request)
	defer account.conn.Close()
	if w.process != nil && (w.process.isDisconnected() || w.goalID != request.Goal.ID) {
		w.Close()
	}
	if w.process == nil {
		if failure := w.startAgent(ctx, account); failure != nil {
			w.stopFailedAgent(failure)
			return &TurnResult{Reply: account.reply, Failure: failure}
		}
	}
	result := w.process.conversation.Load().runTurn(ctx, account)
	if result.Failure != nil && result.Failure.Kind != ReportedError {
		w.stopFailedAgent(result.Failure)
	}
	return result
}

// startAgent returns nil if the agent is ready for a prompt.
func (w *Worker) startAgent(ctx context.Context, account *turnAccount) *Failure {
	dir, err := filepath.Abs(w.options.Dir)
	if err == nil {
		err = w.startProcess(w.options.Agent.NewLaunch(account.request.Session, dir))
	}
	if err != nil {
		return &Failure{Kind: Misconfiguration, Message: err.Error()}
	}
	w.goalID = account.goal.ID
	startCtx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	return w.options.Agent.DescribeStartError(w.openConversation(startCtx, account, dir))
}

func (w *Worker) startProcess(launch *Launch) error {
	err := launch.ConfigurePermissions(w.options.Allow, false)
	if err == nil {
		w.process, err = startConnection(launch)
	}
	if err == nil && w.options.CustomTools != nil {
		w.process.endpoint, err = mcp.ListenWithTools(w.options.CustomTools.Definitions)
	} else if err == nil && !w.options.IsTemporary {
		w.process.endpoint, err = mcp.Listen()
	}
	return err
}

// DescribeStartError converts an error in opening a conversation to a failure, or nil to nil.
func (a *Agent) DescribeStartError(err error) *Failure {
	_, isSelectionError := errors.AsType[*SelectionError](err)
	reported := parseAgentError(err)
	switch {
	case err == nil:
		return nil
	case reported != nil:
		return classifyError(reported)
	case isSelectionError || errors.Is(err, errUnsupportedVersion):
		return &Failure{Kind: Misconfiguration, Message: err.Error()}
	case errors.Is(err, context.DeadlineExceeded):
		return &Failure{Kind: Crash, Message: fmt.Sprintf("%s did not start within %s.", a.Name, StartTimeout)}
	}
	return &Failure{Kind: Crash}
}

// stopFailedAgent stops the agent, and gives failure the exit status if it has no message.
func (w *Worker) stopFailedAgent(failure *Failure) {
	stopped := w.process
	w.Close()
	if failure.Message == "" && stopped != nil {
		failure.Message = fmt.Sprintf("%s ended unexpectedly (%s).", w.options.Agent.Name, stopped.describeExit())
	}
}

var errUnsupportedVersion = fmt.Errorf("the agent does not support version %d of the Agent Client Protocol", ProtocolVersion)

// initializeAgent performs the handshake, and reports whether the agent can load a conversation.
func (c *connection) initializeAgent(ctx context.Context) (canLoad bool, err error) {
	var raw json.RawMessage
	params := map[string]any{
		"protocolVersion": ProtocolVersion, "clientCapabilities": map[string]any{},
		"clientInfo": map[string]string{"name": schema.Name, "version": schema.Version},
	}
	if err := c.conn.Call(ctx, "initialize", params, &raw); err != nil {
		return false, err
	}
	result := decodeLenient[struct {
		ProtocolVersion   int
		AgentCapabilities struct{ LoadSession bool }
		AgentInfo         agentInfo
	}](raw)
	c.info = result.AgentInfo
	if result.ProtocolVersion != ProtocolVersion {
		return false, errUnsupportedVersion
	}
	return result.AgentCapabilities.LoadSession, nil
}

// openConversation performs the handshake, and loads the goal's conversation or creates one.
func (w *Worker) openConversation(ctx context.Context, account *turnAccount, dir string) error {
	canLoad, err := w.process.initializeAgent(ctx)
	if err == nil {
		err = ReplayRequests(ctx, w.process.conn, w.options.Editor.ConnectionRequests, "")
	}
	if err != nil {
		return err
	}
	current := core.Conversation{GoalID: account.goal.ID, Session: account.request.Session, Agent: w.options.Agent.KeyWithModel(), Directory: dir}
	// Without the stored conversation the agent still has the goal's notes, so an unavailable store is not fatal.
	stored, _ := account.conn.GetConversation(current.Session)
	if stored != nil && canLoad && !w.needsNewConversation && !w.options.IsTemporary && stored.HasSameScope(&current) {
		err := w.loadConversation(ctx, stored)
		if reported := parseAgentError(err); reported == nil || classifyError(reported).Class == errorclass.Authentication {
			return err
		}
		w.options.sendNotice(w.options.Agent.Name + " could not load its conversation, and starts from the goal's notes.")
	}
	return w.createConversation(ctx, account, &current)
}

func (w *Worker) loadConversation(ctx context.Context, stored *core.Conversation) error {
	conversation := w.process.newConversation(stored.ID, w.options.Options)
	conversation.MarkHistory()
	conversation.RestoreBaseline(stored.Session)
	w.process.conversation.Store(conversation)
	var raw json.RawMessage
	if err := w.callWithToolServer(ctx, "session/load", map[string]string{"sessionId": stored.ID, "cwd": stored.Directory}, &raw); err != nil {
		return err
	}
	return w.configureConversation(ctx, stored.ID, raw)
}

// configureConversation applies the user's settings to a conversation. opened is the result of the request that opened it.
func (w *Worker) configureConversation(ctx context.Context, id string, opened json.RawMessage) error {
	w.process.conversation.Load().OnCancelTimeout = w.process.stopAndWait
	if _, err := w.options.Agent.ApplySelection(ctx, w.process.conn, id, opened); err != nil {
		return err
	}
	w.process.conversation.Load().RecordSetup(opened, w.options.Editor.SessionRequests)
	return ReplayRequests(ctx, w.process.conn, w.options.Editor.SessionRequests, id)
}

func (w *Worker) createConversation(ctx context.Context, account *turnAccount, conversation *core.Conversation) error {
	var raw json.RawMessage
	if err := w.callWithToolServer(ctx, "session/new", map[string]string{"cwd": conversation.Directory}, &raw); err != nil {
		return err
	}
	conversation.ID = decodeLenient[struct{ SessionID string }](raw).SessionID
	if conversation.ID == "" {
		return errUnsupportedVersion
	}
	w.process.conversation.Store(w.process.newConversation(conversation.ID, w.options.Options))
	if err := w.configureConversation(ctx, conversation.ID, raw); err != nil {
		return err
	}
	w.needsNewConversation = false
	if w.options.IsTemporary {
		return nil
	}
	if err := account.conn.SetConversation(conversation); err != nil {
		w.options.sendNotice("The conversation could not be stored, so a later run will start from the goal's notes: " + err.Error())
	}
	return nil
}

// callWithToolServer makes a call that opens a conversation, with the goal's MCP server added to params.
func (w *Worker) callWithToolServer(ctx context.Context, method string, params map[string]string, result any) error {
	encoded, err := w.options.Editor.buildOpenParams(params)
	if err == nil {
		encoded, err = w.process.BuildSessionParams(encoded, w.process.endpoint)
	}
	if err != nil {
		return err
	}
	return w.process.conn.Call(ctx, method, encoded, result)
}
