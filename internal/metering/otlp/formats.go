package otlp

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// Format identifies the agent whose records an export contains.
type Format string

// The formats.
const (
	Codex    Format = "codex"
	Claude   Format = "claude"
	Gemini   Format = "gemini"
	Opencode Format = "opencode"
)

// formatSpec describes where a Format has its records.
type formatSpec struct {
	signal Signal
	// marker occurs in every export that has a record. Other exports are not decoded.
	marker string
	// processKey is the resource attribute for Record.Process, or "".
	processKey string
	// parseEntry returns false for an entry that is not a Record.
	parseEntry func(*entry) (Record, bool)
}

func (f Format) getSpec() formatSpec {
	switch f {
	case Codex:
		return formatSpec{Logs, `"codex.`, "", parseCodexEntry}
	case Claude:
		return formatSpec{Logs, `"claude_code.`, "", parseClaudeEntry}
	case Gemini:
		return formatSpec{Logs, `"gemini_cli.api_`, "process.pid", parseGeminiEntry}
	case Opencode:
		return formatSpec{Traces, `Text.do`, "service.instance.id", parseOpencodeEntry}
	}
	panic("unknown telemetry format " + f)
}

// Parse returns the records in body, which is the JSON of an export request, in order.
func (f Format) Parse(body []byte) ([]Record, error) {
	spec := f.getSpec()
	if !bytes.Contains(body, []byte(spec.marker)) {
		return nil, nil
	}
	var request exportRequest
	if err := json.Unmarshal(body, &request, core.LenientJSON); err != nil {
		return nil, fmt.Errorf("decode the export request: %w", err)
	}
	var records []Record
	for _, resource := range slices.Concat(request.ResourceLogs, request.ResourceSpans) {
		process := resource.Resource.Attributes.getIdentifier(spec.processKey)
		if spec.processKey != "" {
			process = cmp.Or(process, "unknown")
		}
		for _, scope := range slices.Concat(resource.ScopeLogs, resource.ScopeSpans) {
			records = spec.appendRecords(records, scope.LogRecords, process)
			records = spec.appendRecords(records, scope.Spans, process)
		}
	}
	return records, nil
}

func (s *formatSpec) appendRecords(records []Record, entries []entry, process string) []Record {
	for index := range entries {
		if record, ok := s.parseEntry(&entries[index]); ok && record.Conversation != "" {
			record.Process = process
			record.Error.Message = core.TruncateMiddle(record.Error.Message, maxMessageBytes)
			records = append(records, record)
		}
	}
	return records
}

// readCounts sets the input and output counts of a call. It returns false unless both are valid.
func (r *Record) readCounts(values attributes, inputKey, outputKey string) bool {
	input, hasInput := values.lookupCount(inputKey)
	output, hasOutput := values.lookupCount(outputKey)
	r.Tokens.Input, r.Tokens.Output = input, output
	return hasInput && hasOutput
}

// separateCache sets the cache counts of a call whose input count includes them.
func (r *Record) separateCache(read, write int64) {
	r.Tokens.CacheRead, r.Tokens.CacheWrite = read, write
	r.Tokens.Input = max(0, r.Tokens.Input-read-write)
}

func parseCodexEntry(e *entry) (Record, bool) {
	values := e.Attributes
	record := Record{Conversation: values.getIdentifier("conversation.id"), Time: parseTime(e.ObservedTime)}
	switch values.getText("event.name") {
	case "codex.conversation_starts":
		record.Kind = Start
		return record, true
	case "codex.user_prompt":
		record.Kind = Prompt
		return record, true
	case "codex.agent_communication":
		record.Kind = Link
		record.Conversation, record.Parent = values.getIdentifier("receiver_thread_id"), values.getIdentifier("sender_thread_id")
		return record, values.getText("kind") == "spawn"
	case "codex.api_request", "codex.websocket_request":
		return parseCodexFailure(record, values)
	case "codex.sse_event":
		// Each call has a second response.completed event, with no counts.
		if values.getText("event.kind") != "response.completed" || !record.readCounts(values, "input_token_count", "output_token_count") {
			return parseCodexFailure(record, values)
		}
		record.separateCache(values.getCount("cached_token_count"), values.getCount("cache_write_token_count"))
		record.ID = record.Conversation + "/" + decodeScalar(e.ObservedTime)
		record.Model = values.getIdentifier("model")
		record.PriceVariant = normalizeVariant(values.getIdentifier("service_tier"))
		return record, true
	}
	return record, false
}

func parseCodexFailure(record Record, values attributes) (Record, bool) {
	record.Kind = Failure
	record.Error = CallError{Status: int(values.getCount("http.response.status_code")), Message: values.getText("error.message")}
	return record, record.Error.Status >= 400 || record.Error.Message != ""
}

func parseClaudeEntry(e *entry) (Record, bool) {
	values := e.Attributes
	record := Record{Conversation: values.getIdentifier("session.id"), Time: parseTime(e.ObservedTime)}
	switch source := values.getText("query_source"); {
	case strings.HasPrefix(source, "agent:"):
		record.Caller = Subagent
	case source != "sdk" && !strings.HasPrefix(source, "repl_main_thread"):
		record.Caller = Utility
	}
	switch values.getText("event.name") {
	case "user_prompt":
		record.Kind = Prompt
		return record, true
	case "api_error":
		record.Kind = Failure
		record.Error = CallError{Status: int(values.getCount("status_code")), Message: values.getText("error")}
		return record, true
	case "api_request":
		// request_id is absent behind some gateways, and event.sequence restarts with each process.
		record.ID = record.Conversation + "/" + decodeScalar(e.ObservedTime) + "/" + values.getIdentifier("event.sequence")
		record.Model = values.getIdentifier("model")
		record.Tokens.CacheRead, record.Tokens.CacheWrite = values.getCount("cache_read_tokens"), values.getCount("cache_creation_tokens")
		record.CacheWrite1h = min(record.Tokens.CacheWrite, values.getCount("cache_creation_1h_tokens"))
		record.PriceVariant = normalizeVariant(values.getIdentifier("speed"))
		if cost, ok := values.lookupCount("cost_usd_micros"); ok {
			record.CostMicros = &cost
		}
		ok := record.readCounts(values, "input_tokens", "output_tokens")
		return record, ok
	}
	return record, false
}

func parseGeminiEntry(e *entry) (Record, bool) {
	values := e.Attributes
	record := Record{Conversation: values.getIdentifier("session.id"), Time: parseTime(e.ObservedTime)}
	switch role := values.getText("role"); {
	case role == "subagent":
		record.Caller = Subagent
	case role != "main":
		record.Caller = Utility
	}
	switch values.getText("event.name") {
	case "gemini_cli.api_error":
		record.Kind = Failure
		record.Error = CallError{int(values.getCount("status_code")), values.getIdentifier("error.type"), values.getText("error.message")}
		return record, record.Error.Type != "AbortError"
	case "gemini_cli.api_response":
		if !record.readCounts(values, "input_token_count", "output_token_count") {
			return record, false
		}
		record.separateCache(values.getCount("cached_content_token_count"), 0)
		record.Tokens.Input += values.getCount("tool_token_count") // The results of built-in tools are billed as input.
		record.Tokens.Output += values.getCount("thoughts_token_count")
		record.Model = values.getIdentifier("model")
		// There is no call id, and parallel subagents can finish in the same millisecond.
		record.ID = fmt.Sprint(record.Conversation, "/", values.getIdentifier("prompt_id"), "/", values.getIdentifier("event.timestamp"),
			"/", values.getIdentifier("duration_ms"), "/", record.Tokens)
		return record, true
	}
	return record, false
}

func parseOpencodeEntry(e *entry) (Record, bool) {
	// The parent span, ai.streamText or ai.generateText, repeats the counts.
	if e.Name != "ai.streamText.doStream" && e.Name != "ai.generateText.doGenerate" {
		return Record{}, false
	}
	values := e.Attributes
	record := Record{
		Conversation: values.getIdentifier("session.id"), Parent: values.getIdentifier("ai.request.headers.x-opencode-parent-session-id"),
		Time: parseTime(e.StartTime),
	}
	switch {
	case values.find("ai.prompt.tools") == nil:
		record.Caller = Utility
	case record.Parent != "":
		record.Caller = Subagent
	}
	if !record.readCounts(values, "ai.usage.inputTokens", "ai.usage.outputTokens") {
		return parseOpencodeFailure(record, e)
	}
	record.separateCache(values.getCount("ai.usage.inputTokenDetails.cacheReadTokens"), values.getCount("ai.usage.inputTokenDetails.cacheWriteTokens"))
	record.ID = core.TruncateMiddle(e.TraceID+"/"+e.SpanID, maxIdentifierBytes)
	record.Model = values.getIdentifier("ai.model.id")
	if record.Tokens.CacheWrite > 0 {
		record.CacheWrite1h = min(record.Tokens.CacheWrite, parseOneHourCacheWrites(values.getText("ai.response.providerMetadata")))
	}
	return record, true
}

func parseOpencodeFailure(record Record, e *entry) (Record, bool) {
	record.Kind = Failure
	record.Error.Message = e.Status.Message
	for _, event := range e.Events {
		record.Error.Type = cmp.Or(event.Attributes.getIdentifier("exception.type"), record.Error.Type)
	}
	const statusCodeError = "2"
	isAborted := record.Error.Type == "AbortError" || strings.Contains(record.Error.Message, "AbortError")
	return record, decodeScalar(e.Status.Code) == statusCodeError && !isAborted
}

// parseOneHourCacheWrites reads the count from the provider's own usage object, which only Anthropic itemizes.
func parseOneHourCacheWrites(providerMetadata string) int64 {
	var metadata struct {
		Anthropic struct {
			Usage struct {
				CacheCreation struct {
					OneHour int64 `json:"ephemeral_1h_input_tokens"`
				} `json:"cache_creation"`
			} `json:"usage"`
		} `json:"anthropic"`
	}
	_ = json.Unmarshal([]byte(providerMetadata), &metadata, core.LenientJSON) // Other providers have no such count.
	return max(0, metadata.Anthropic.Usage.CacheCreation.OneHour)
}

func normalizeVariant(name string) string {
	switch name {
	case "normal", "standard", "default", "auto":
		return ""
	}
	return name
}
