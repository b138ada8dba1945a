package proxy

import (
	"context"
	"encoding/json"

	"github.com/goccy/go-json/jsontext"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// chatBackend is the supervisor.Backend of the editor's agent. It runs turns in the editor's
// conversation until that is discarded or lost, and from then on in a worker of its own.
type chatBackend struct {
	*acp.Worker
	run         *goalRun
	isDiscarded bool
	// process ran the latest turn in the editor's conversation, or is nil.
	process *agentProcess
}

// newBackend returns the backend that runs agent's turns for this run. A worker's output and permission requests go to the chat.
func (r *goalRun) newBackend(agent *acp.Agent) supervisor.Backend {
	options := r.run.NewWorkerOptions(agent, r.run.NewAgentOptions())
	options.OnUpdate, options.PromptUser = r.showWorkerUpdate, r.requestEditorPermission
	setup := r.getEditorSetup()
	if agent != r.proxy.Agent {
		options.Editor.OpenParams = setup.OpenParams
		return acp.NewWorker(options)
	}
	options.Editor = setup
	return &chatBackend{Worker: acp.NewWorker(options), run: r}
}

func (b *chatBackend) RunTurn(ctx context.Context, request *schema.TurnRequest) *acp.TurnResult {
	p := b.run.proxy
	if !b.isDiscarded {
		process, failure := p.waitUntilAgentReady(ctx)
		if failure != nil {
			return &acp.TurnResult{Reply: new(schema.TurnReply), Failure: failure}
		}
		if !b.run.isLost.Load() {
			return b.runInEditorConversation(ctx, process, request)
		}
	}
	b.process = nil
	return b.Worker.RunTurn(ctx, request)
}

func (b *chatBackend) runInEditorConversation(ctx context.Context, process *agentProcess, request *schema.TurnRequest) *acp.TurnResult {
	b.process = process
	if failure := b.run.selectionFailure.Load(); failure != nil {
		return &acp.TurnResult{Reply: new(schema.TurnReply), Failure: failure}
	}
	result := b.run.getConversation().RunTurn(ctx, request)
	if failure := result.Failure; failure != nil && failure.Kind != acp.ReportedError {
		process.stopAndWait()
		b.run.proxy.describeCrash(process, failure)
	}
	return result
}

// Restart leaves a newer process running, which another conversation's restart has already started.
func (b *chatBackend) Restart() {
	if b.process != nil {
		b.process.stopAndWait()
	}
	b.Worker.Restart()
}

func (b *chatBackend) DiscardConversation() {
	b.isDiscarded = true
	b.Worker.DiscardConversation()
}

// showWorkerUpdate shows a worker's update in the chat. Updates of modes, commands and titles do not apply to the editor's conversation.
func (c *chat) showWorkerUpdate(updateType string, params json.RawMessage) {
	switch updateType {
	case "agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update", "plan":
		c.sendUpdate(getMember(jsontext.Value(params), "update"))
	}
}

// requestEditorPermission prompts the editor's user to approve one tool call of a worker.
func (c *chat) requestEditorPermission(ctx context.Context, tool acp.Tool) bool {
	const allowOnce, rejectOnce = "allow_once", "reject_once"
	params := object{
		"sessionId": c.id, "toolCall": object{"toolCallId": tool.ID, "title": tool.Title, "kind": tool.Kind},
		"options": []object{{"optionId": allowOnce, "kind": allowOnce, "name": "Allow"}, {"optionId": rejectOnce, "kind": rejectOnce, "name": "Reject"}},
	}
	client := c.proxy.editorClient
	id := client.NewID()
	var response acp.PermissionResponse
	err := client.Conn.Call(ctx, "session/request_permission", params, &response, jsonrpc2.PickID(id))
	if err != nil && ctx.Err() != nil {
		c.proxy.editor.sendNotification(cancelRequestMethod, object{"requestId": id.Str})
	}
	return err == nil && response.Outcome.OptionID == allowOnce
}
