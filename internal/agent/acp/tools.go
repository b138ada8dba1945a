package acp

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Tool is a tool call as displayed to the user. Title is untrusted model output, and must be sanitized before printing.
type Tool struct {
	ID, Title, Kind, Status string
	// IsGoalTool is true for a call of get_goal or update_goal.
	IsGoalTool bool
}

// toolRecord is the per-turn state of one tool call. It stores hashes, as a turn may read many large files.
type toolRecord struct {
	Tool
	// isVerifiedGoalTool is true if metadata set by the agent, and not only the title, identifies a goal tool.
	isVerifiedGoalTool                 bool
	inputHash, contentHash, outputHash string
	// isDenied is true if the call was denied permission, so that it is no evidence of progress.
	isDenied bool
	// terminalOutput is the tail of a running command's output.
	terminalOutput string
	startTime      time.Time
}

func (r *toolRecord) isFinished() bool { return r.Status == "completed" || r.Status == "failed" }

// computeSignature returns a hash that is equal for calls with the same input and the same result.
func (r *toolRecord) computeSignature() string {
	return hashStrings(r.Kind, cmp.Or(r.inputHash, r.Title), r.Status, r.contentHash, r.outputHash)
}

// toolLog holds a turn's tool calls by id.
type toolLog map[string]*toolRecord

// mergeUpdate merges an update into the call's record, which it creates if necessary.
func (log toolLog) mergeUpdate(call *ToolCall) *toolRecord {
	record := log[call.ID]
	if record == nil {
		record = &toolRecord{Tool: Tool{ID: call.ID, Kind: "other", Status: "pending", IsGoalTool: hasGoalToolTitle(call)}, startTime: time.Now()}
		log[call.ID] = record
	}
	meta := decodeLenient[toolMeta](call.Meta)
	record.isVerifiedGoalTool = record.isVerifiedGoalTool || hasGoalToolMetadata(call, &meta)
	record.IsGoalTool = record.IsGoalTool || record.isVerifiedGoalTool
	record.Title = cmp.Or(call.Title, record.Title)
	record.Kind = cmp.Or(call.Kind, record.Kind)
	record.Status = cmp.Or(call.Status, record.Status)
	if record.IsGoalTool {
		return record
	}
	record.inputHash = cmp.Or(hashInput(call.RawInput), record.inputHash)
	hasFailed := record.Status == "failed"
	record.contentHash = cmp.Or(hashResult(call.Content, hasFailed), record.contentHash)
	record.outputHash = cmp.Or(hashResult(call.RawOutput, hasFailed), record.outputHash)

	const maxTerminalOutputBytes = 16 << 10
	record.terminalOutput += meta.Output.Data + meta.OutputDelta.Data
	record.terminalOutput = record.terminalOutput[max(0, len(record.terminalOutput)-maxTerminalOutputBytes):]
	if record.isFinished() {
		record.outputHash = hashStrings(record.outputHash, stripVolatileText(record.terminalOutput, hasFailed))
		record.terminalOutput = ""
	}
	return record
}

// computeFingerprint returns a hash of the set of tool calls, ignoring order, duplicates and goal tools. It is empty for the empty set.
func (log toolLog) computeFingerprint() string {
	var calls []string
	for _, call := range log {
		if !call.IsGoalTool && !call.isDenied {
			calls = append(calls, call.computeSignature())
		}
	}
	if calls == nil {
		return ""
	}
	slices.Sort(calls)
	return hashStrings(slices.Compact(calls)...)
}

func hashStrings(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:12])
}

// hashValue relies on encoding/json, which sorts the keys of a map.
func hashValue(value any) string {
	text, _ := json.Marshal(value) // The value was decoded from JSON.
	return hashStrings(string(text))
}

func hashInput(raw json.RawMessage) string {
	input := decodeLenient[any](raw)
	if members, ok := input.(map[string]any); ok {
		// A model phrases the description of the same command differently each time.
		if members["command"] != nil {
			delete(members, "description")
		}
		if len(members) == 0 {
			return ""
		}
	}
	if input == nil {
		return ""
	}
	return hashValue(input)
}

func hashResult(raw json.RawMessage, hasFailed bool) string {
	result := decodeLenient[any](raw)
	if result == nil {
		return ""
	}
	return hashValue(stripVolatileValues(result, hasFailed))
}

// The patterns are compiled on first use, so that a sidecar which runs no agent does not pay for them.
var (
	// getVolatileKeyPattern matches the members that describe one call. Any other id, such as a ticket's, may be the work itself.
	getVolatileKeyPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(_meta|pid)$|(At|_at|Ms|_ms)$|(?i:duration|elapsed|time|seed|` +
			`(call|tool_?use|turn|process|session|thread|request|trace|span|terminal|chunk|shell|agent|background_?task)_?id$)`)
	})
	getIDKeyPattern       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^id$|(Id|ID|_id)$`) })
	getFailureTextPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\b(FAIL|FAILED|ERROR|Traceback|panic:)|(?i:\b(error|exception):|exit (code|status):? [1-9])`)
	})
)

// stripVolatileText removes noise from a result. The ids in a failure are noise too: those in a success may be the items that were processed.
func stripVolatileText(text string, hasFailed bool) string {
	if text == "" {
		return ""
	}
	return core.StripNoise(text, hasFailed || getFailureTextPattern().MatchString(text))
}

// stripVolatileValues removes from a result the values that differ between otherwise identical calls.
func stripVolatileValues(value any, hasFailed bool) any {
	switch value := value.(type) {
	case string:
		return stripVolatileText(value, hasFailed)
	case []any:
		for i := range value {
			value[i] = stripVolatileValues(value[i], hasFailed)
		}
	case map[string]any:
		if value["type"] == "diff" {
			return value // An edit of a duration in a file is progress.
		}
		for key, member := range value {
			if getVolatileKeyPattern().MatchString(key) || hasFailed && getIDKeyPattern().MatchString(key) {
				delete(value, key)
			} else {
				value[key] = stripVolatileValues(member, hasFailed)
			}
		}
	}
	return value
}

func listGoalTools() []string {
	return []string{goaltools.GetGoalTool, goaltools.UpdateGoalTool, goaltools.SubmitVerdictTool}
}

// hasGoalToolMetadata reads only members that the agent sets. The title is untrusted, since a shell command's title is the command itself.
func hasGoalToolMetadata(call *ToolCall, meta *toolMeta) bool {
	server, tool := meta.Gemini.MCP.Server, meta.Gemini.MCP.Tool
	if meta.CodexMCP {
		input := decodeLenient[struct{ Server, Tool string }](call.RawInput)
		server, tool = input.Server, input.Tool
	}
	if name, ok := strings.CutPrefix(cmp.Or(meta.Claude.ToolName, call.Name), "mcp__"+schema.Name+"__"); ok {
		server, tool = schema.Name, name
	}
	return server == schema.Name && slices.Contains(listGoalTools(), tool)
}

// hasGoalToolTitle matches a call's initial title. That suffices to exclude the call from the fingerprint, but never to approve it.
func hasGoalToolTitle(call *ToolCall) bool {
	if call.Kind != "" && call.Kind != "other" {
		return false
	}
	return slices.Contains(listGoalTools(), call.Title) || strings.Contains(call.Title, schema.Name) && containsAny(call.Title, listGoalTools()...)
}
