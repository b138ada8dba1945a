package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/internal/transcript"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// toolInputDelay is how long a tool call's entry waits for further updates, since an agent may send the input in parts.
const toolInputDelay = 300 * time.Millisecond

// turnTranscript converts a conversation's updates to transcript entries. It does nothing between turns, or without a recorder.
type turnTranscript struct {
	recorder *transcript.Recorder
	redactor *redact.Redactor

	mu sync.Mutex
	// calls is nil between turns. It maps the id of a finished call to nil.
	calls map[string]*transcribedCall
	// running lists the unfinished calls in the order in which they started.
	running []*transcribedCall
	timer   *time.Timer
}

// transcribedCall is the latest state of an unfinished tool call.
type transcribedCall struct {
	title, input, content, output string
	terminal                      *transcript.OutputBuffer
	// recordedInput is nil until the call's entry has been recorded.
	recordedInput *string
}

func (t *turnTranscript) startTurn(request *schema.TurnRequest) {
	if t.recorder == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recorder.SelectRound(request.Goal.ID, request.Round)
	t.calls = map[string]*transcribedCall{}
	if request.Attempt > 1 {
		t.recorder.Add(schema.TranscriptMessage{Kind: schema.TranscriptNotice, Text: fmt.Sprintf("Attempt %d.", request.Attempt)})
	}
}

// endTurn records the output of the calls that did not finish.
func (t *turnTranscript) endTurn() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordNewCalls()
	for _, call := range t.running {
		if call.terminal != nil {
			t.recorder.Add(schema.TranscriptMessage{Kind: schema.TranscriptOutput, Title: call.title, Text: call.terminal.GetText(), Failed: true})
		}
	}
	t.calls, t.running = nil, nil
	t.recorder.EndText()
}

// addMessage records a message after the tool calls that preceded it.
func (t *turnTranscript) addMessage(message schema.TranscriptMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls != nil {
		t.recordNewCalls()
		t.recorder.Add(message)
	}
}

func (t *turnTranscript) observeUpdate(update *Update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls == nil {
		return
	}
	switch update.Type {
	case "agent_message_chunk":
		t.recordNewCalls()
		t.recorder.AppendText(schema.TranscriptReply, "", update.getText())
	case "tool_call", "tool_call_update":
		t.mergeToolUpdate(&update.ToolCall, update.Type == "tool_call")
	}
}

// mergeToolUpdate applies update. isStart is true for the start of a call, which may reuse the id of a finished one.
func (t *turnTranscript) mergeToolUpdate(update *ToolCall, isStart bool) {
	call, isKnown := t.calls[update.ID]
	if call == nil {
		if isKnown && !isStart {
			return
		}
		call = new(transcribedCall)
		t.calls[update.ID], t.running = call, append(t.running, call)
	}
	call.title = cmp.Or(update.Title, call.title, update.Name)
	call.input = cmp.Or(formatValue(decodeLenient[any](update.RawInput)), call.input)
	call.content = cmp.Or(formatContent(update.Content), call.content)
	call.output = cmp.Or(formatValue(decodeLenient[any](update.RawOutput)), call.output)
	meta := decodeLenient[toolMeta](update.Meta)
	if chunk := meta.Output.Data + meta.OutputDelta.Data; chunk != "" {
		if call.terminal == nil {
			call.terminal = transcript.NewOutputBuffer(t.redactor)
		}
		call.terminal.Append(chunk)
	}
	switch {
	case update.Status == "completed" || update.Status == "failed":
		t.calls[update.ID] = nil
		t.finishCall(call, update)
	case call.recordedInput == nil && t.timer == nil:
		t.timer = time.AfterFunc(toolInputDelay, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.recordNewCalls()
		})
	}
}

func (t *turnTranscript) finishCall(call *transcribedCall, update *ToolCall) {
	t.recordNewCalls()
	if *call.recordedInput != call.input {
		t.recordCall(call)
	}
	// Content from before the last update may only describe the call.
	text := cmp.Or(formatContent(update.Content), call.output, call.content)
	if call.terminal != nil {
		text = call.terminal.GetText()
	}
	t.recorder.Add(schema.TranscriptMessage{Kind: schema.TranscriptOutput, Title: call.title, Text: text, Failed: update.Status == "failed"})
	t.running = slices.DeleteFunc(t.running, func(other *transcribedCall) bool { return other == call })
}

// recordNewCalls records the calls that have no entry yet, which are the last ones in t.running.
func (t *turnTranscript) recordNewCalls() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
	first := len(t.running)
	for first > 0 && t.running[first-1].recordedInput == nil {
		first--
	}
	for _, call := range t.running[first:] {
		t.recordCall(call)
	}
}

func (t *turnTranscript) recordCall(call *transcribedCall) {
	call.recordedInput = new(call.input)
	t.recorder.Add(schema.TranscriptMessage{Kind: schema.TranscriptTool, Title: call.title, Text: call.input})
}

// formatValue formats decoded JSON as lines of "key: value". Strings are not quoted, because escapes would hide a secret's context from redaction.
func formatValue(value any) string {
	var lines []string
	switch value := value.(type) {
	case nil:
	case string:
		return value
	case []any:
		for _, item := range value {
			lines = append(lines, formatValue(item))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			text := formatValue(value[key])
			if _, isString := value[key].(string); isString && redact.IsSecretName(key) {
				text = redact.Placeholder
			}
			if text != "" {
				lines = append(lines, key+": "+text)
			}
		}
	default:
		text, _ := json.Marshal(value) // The value is a decoded number or boolean.
		return string(text)
	}
	return strings.Join(lines, "\n")
}

// formatContent returns the text and the diffs in a tool call's content. Other blocks, such as images, are only named.
func formatContent(raw json.RawMessage) string {
	type block struct {
		Type, Path, OldText, NewText string
		Content                      struct{ Type, Text string }
	}
	var parts []string
	for _, item := range decodeLenient[[]block](raw) {
		switch {
		case item.Type == "diff":
			parts = append(parts, item.Path+"\n"+prefixLines("-", item.OldText)+prefixLines("+", item.NewText))
		case item.Content.Text != "":
			parts = append(parts, item.Content.Text)
		case item.Content.Type != "" && item.Content.Type != "text":
			parts = append(parts, "["+item.Content.Type+"]")
		}
	}
	return strings.Join(parts, "\n")
}

func prefixLines(prefix, text string) string {
	var result strings.Builder
	for line := range strings.Lines(text) {
		result.WriteString(prefix + strings.TrimSuffix(line, "\n") + "\n")
	}
	return result.String()
}
