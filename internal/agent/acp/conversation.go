package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/internal/transcript"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	defaultCancelTimeout = 5 * time.Second
	// cancelResendInterval is the interval between session/cancel notifications. An agent misses one that races with the start of its prompt.
	cancelResendInterval = 400 * time.Millisecond
	maxSummaryBytes      = 1000
)

var errCancelTimeout = errors.New("the agent ignored session/cancel")

// Options configure both a Conversation and a Worker.
type Options struct {
	Agent *Agent
	// Conn is the connection that drives the goal. Turns use sibling connections, so the caller may keep using it.
	Conn *methods.Conn
	// Allow lists the tool kinds that are approved automatically.
	Allow []string
	// PromptUser, if set, prompts the user to approve a tool call. Calls are serialized. It must return when ctx is done.
	PromptUser func(ctx context.Context, tool Tool) bool
	// OnText and OnTool, if set, are called during a turn, on the goroutine that reads from the agent.
	// OnText receives each chunk of the agent's messages, and OnTool each change of a tool call's title or status.
	OnText func(text string)
	OnTool func(tool Tool)
	// OnUpdate, if set, receives the params of each session/update during a Worker's turn.
	OnUpdate func(updateType string, params json.RawMessage)
	// Redactor removes secrets from the agent's text before it is displayed or stored.
	Redactor *redact.Redactor
	// Transcript, if set, records each turn.
	Transcript *transcript.Recorder
	// OnNotice, if set, receives one-sentence status messages about a turn or the agent's conversation.
	OnNotice func(text string)
	// CancelTimeout is the timeout for the agent's response to a cancelled prompt. The default is 5 seconds.
	CancelTimeout time.Duration
	// SilenceTimeout is the time without activity after which a prompt is cancelled. The default is DefaultSilenceTimeout.
	SilenceTimeout time.Duration
	// HasFallback is true if another agent could take over, so that this one gets no extra time to wait for a retry of its own.
	HasFallback bool
	Quota       QuotaPolicy
	// Meter belongs to the agent's process. Without one, the conversation is metered by turn.
	Meter *Meter
	// CustomTools, if set, replace the goal tools of a Worker.
	CustomTools *CustomTools
	// ChargeSource, if set, replaces the agent's name as the source of its charges.
	ChargeSource string
}

// CustomTools are tools that the caller serves. Only the names in listGoalTools are approved without a prompt.
type CustomTools struct {
	Definitions *schema.ToolsResult
	Call        func(params *schema.CallToolParams) (*schema.TextResult, error)
}

func (o *Options) sendNotice(text string) {
	if o.OnNotice != nil {
		o.OnNotice(o.Redactor.Redact(text))
	}
}

// Conversation runs turns in one ACP session. The agent's reader must pass each of the session's
// updates to Observe, in order and before any later response, including between turns.
type Conversation struct {
	// OnCancelTimeout, if set, is called when a cancelled prompt gets no response within CancelTimeout. It should terminate the agent process.
	OnCancelTimeout func()

	agent   jsonrpc2.JSONRPC2
	id      string
	options Options
	ledger  *ledger
	// userPromptMu serializes calls of Options.PromptUser.
	userPromptMu sync.Mutex
	// access is nil until Attach, and mode until the agent has stated its mode.
	access atomic.Pointer[access]
	mode   atomic.Pointer[string]
	// textStream redacts the text for Options.OnText.
	textStream *redact.Stream
	transcript turnTranscript

	mu sync.Mutex
	// tools is nil between turns.
	tools      toolLog
	repetition *repetitionDetector
	denials    turnDenials
	// lastMessage is the agent's message text since its latest tool call.
	lastMessage string
	// promptCtx is the context of the prompt in progress, or nil. cancelPrompt cancels it.
	promptCtx    context.Context
	cancelPrompt context.CancelFunc

	// evidence belongs to the latest prompt, and lastReading is the latest that the agent has sent.
	evidence    promptEvidence
	lastReading usageReading
	// hasHistory is true if the conversation was loaded, or a model has written to it.
	hasHistory bool
	// lastActivityTime is the time of the latest update. userWaitCount counts the agent's requests that await the user.
	lastActivityTime time.Time
	userWaitCount    int
}

// NewConversation returns a Conversation for the agent's ACP session id.
func NewConversation(agent jsonrpc2.JSONRPC2, id string, options Options) *Conversation {
	if options.Meter == nil {
		options.Meter = newMeter(options.Agent)
	}
	return &Conversation{
		textStream: options.Redactor.NewStream(options.OnText), agent: agent, id: id, options: options, ledger: options.Meter.openLedger(id, options),
		transcript: turnTranscript{recorder: options.Transcript, redactor: options.Redactor},
	}
}

// Observe processes one update. Between turns, only a usage update has an effect.
func (c *Conversation) Observe(update *Update) {
	c.ledger.observeUpdate(update)
	c.transcript.observeUpdate(update)
	text, tool := c.recordUpdate(update)
	c.recordStatedMode(&update.statedMode)
	if text != "" && c.options.OnText != nil {
		c.textStream.Append(text)
	}
	if tool != nil && c.options.OnTool != nil {
		c.textStream.Flush()
		tool.Title = c.options.Redactor.Redact(tool.Title)
		c.options.OnTool(*tool)
	}
}

// recordUpdate applies update, and returns the text or tool call to display, if any.
func (c *Conversation) recordUpdate(update *Update) (text string, tool *Tool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tools == nil {
		return "", nil
	}
	switch update.Type {
	case "agent_message_chunk":
		text = update.getText()
		if len(c.lastMessage) < core.MaxTextBytes {
			c.lastMessage += text
		}
	case "tool_call", "tool_call_update":
		tool = c.recordTool(&update.ToolCall)
	}
	c.recordEvidence(update, text)
	return text, tool
}

// recordTool returns the call if its title or status changed. It cancels the prompt if it detects repetition.
func (c *Conversation) recordTool(call *ToolCall) *Tool {
	var previous toolRecord
	if existing := c.tools[call.ID]; existing != nil {
		previous = *existing
	} else {
		c.lastMessage = ""
	}
	current := c.tools.mergeUpdate(call)
	justFinished := current.isFinished() && !previous.isFinished()
	if justFinished && c.promptCtx != nil && c.repetition.recordFinishedCall(current, time.Since(current.startTime)) {
		c.cancelPrompt()
	}
	if current.Tool == previous.Tool {
		return nil
	}
	return new(current.Tool)
}

// isRepeating reports whether the turn was cancelled for repetition.
func (c *Conversation) isRepeating() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.repetition.repeatedTitle != nil
}

// RunTurn runs one attempt at a round. A Crash has no Message if the connection to the agent was lost.
func (c *Conversation) RunTurn(ctx context.Context, request *schema.TurnRequest) *TurnResult {
	account := openTurnAccount(c.options.Conn, request)
	defer account.conn.Close()
	return c.runTurn(ctx, account)
}

func (c *Conversation) runTurn(ctx context.Context, account *turnAccount) *TurnResult {
	c.mu.Lock()
	c.tools, c.repetition, c.lastMessage = toolLog{}, newRepetitionDetector(), ""
	c.evidence = promptEvidence{}
	c.mu.Unlock()

	c.transcript.startTurn(account.request)
	err := c.runPromptsWithAccess(ctx, account)
	c.transcript.endTurn()

	c.mu.Lock()
	result := &TurnResult{Reply: account.reply, Message: c.lastMessage}
	account.reply.Fingerprint = c.tools.computeFingerprint()
	account.reply.Summary = core.TruncateMiddle(c.lastMessage, maxSummaryBytes)
	repeated := c.repetition.annotateReport(&account.reply.TurnReport)
	c.tools = nil
	c.mu.Unlock()

	if repeated {
		c.options.sendNotice(account.reply.Summary)
	}
	result.Failure = c.detectFailure(ctx, err)
	return result
}

// runPrompts sends the round's prompt unless ctx is done, and then one for each new set of denied permissions.
func (c *Conversation) runPrompts(ctx context.Context, account *turnAccount) error {
	result, err := c.sendMeteredPrompt(ctx, account, c.addToolName(account.request.Prompt))
	for err == nil && result != nil && ctx.Err() == nil && !c.isRepeating() {
		text := c.takeDenialPrompt(account, result.StopReason)
		if text == "" {
			break
		}
		result, err = c.sendMeteredPrompt(ctx, account, text)
	}
	if result != nil && result.StopReason == "refusal" {
		account.reply.Error = &schema.HostError{Message: c.options.Agent.Name + " refused to continue."}
	}
	return err
}

// sendPrompt sends one prompt and waits for the response. It cancels the prompt when ctx is done.
func (c *Conversation) sendPrompt(ctx context.Context, text string) (result *promptResult, err error) {
	c.transcript.addMessage(schema.TranscriptMessage{Kind: schema.TranscriptPrompt, Title: c.options.Agent.Name, Text: text})
	promptCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.mu.Lock()
	c.promptCtx, c.cancelPrompt = promptCtx, cancel
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.promptCtx = nil
	}()

	// The call outlives ctx, because the response to a cancelled prompt carries its usage.
	callCtx, cancelCall := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelCall()
	var raw json.RawMessage
	callResult := make(chan error, 1)
	stopMonitoring := c.monitorPrompt(promptCtx, cancel)
	go func() {
		params := map[string]any{"sessionId": c.id, "prompt": []any{map[string]string{"type": "text", "text": text}}}
		callResult <- c.agent.Call(callCtx, "session/prompt", params, &raw)
	}()

	select {
	case err = <-callResult:
	case <-promptCtx.Done():
		err = c.cancelAndWait(callCtx, callResult)
	}
	if err == nil {
		result = new(decodeLenient[promptResult](raw))
	}
	c.mu.Lock()
	c.evidence.result = result
	c.mu.Unlock()
	return result, cmp.Or(stopMonitoring(), err)
}

// cancelAndWait resends session/cancel until the prompt's response arrives, and returns errCancelTimeout after CancelTimeout.
func (c *Conversation) cancelAndWait(ctx context.Context, callResult <-chan error) error {
	timeout := time.After(cmp.Or(c.options.CancelTimeout, defaultCancelTimeout))
	// sent is non-nil while a notification is being written, which blocks if the agent has stopped reading.
	var sent chan struct{}
	resend := time.After(0)
	var callErr error
	// Wait for a notification that is still being written, or it could cancel the next prompt.
	for callResult != nil || sent != nil {
		select {
		case callErr = <-callResult:
			callResult, resend = nil, nil
		case <-resend:
			sent = make(chan struct{})
			go func(sent chan<- struct{}) {
				defer close(sent)
				// This fails only if the agent has disconnected, in which case the prompt fails too.
				_ = c.agent.Notify(ctx, "session/cancel", map[string]string{"sessionId": c.id})
			}(sent)
		case <-sent:
			sent, resend = nil, time.After(cancelResendInterval)
		case <-timeout:
			if c.OnCancelTimeout != nil {
				c.OnCancelTimeout()
			}
			return errCancelTimeout
		}
	}
	return callErr
}
