package otlp_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

// readExport returns a trimmed export of the real agent. It covers a turn of two calls, a title call, and a turn that fails with status 400.
func readExport(t testing.TB, format otlp.Format) []byte {
	t.Helper()
	export, err := os.ReadFile("testdata/" + string(format) + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return export
}

func parseExport(t *testing.T, format otlp.Format, export string) []otlp.Record {
	t.Helper()
	records, err := format.Parse([]byte(export))
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func describeRecords(records []otlp.Record) string {
	var lines []string
	for _, record := range records {
		switch record.Kind {
		case otlp.Call:
			line := fmt.Sprint([]string{"main", "subagent", "utility"}[record.Caller], " ", record.Model, " ", record.Tokens)
			if record.CostMicros != nil {
				line += fmt.Sprint(" cost=", *record.CostMicros)
			}
			if record.CacheWrite1h > 0 || record.PriceVariant != "" {
				line += fmt.Sprint(" 1h=", record.CacheWrite1h, " variant=", record.PriceVariant)
			}
			lines = append(lines, line)
		case otlp.Failure:
			lines = append(lines, fmt.Sprintf("failure %d %s", record.Error.Status, record.Error.Type))
		case otlp.Link:
			lines = append(lines, record.Parent+" spawned "+record.Conversation)
		case otlp.Start, otlp.Prompt:
		}
	}
	return strings.Join(lines, "; ")
}

func TestParse_ReadsRealExports(t *testing.T) {
	for format, expected := range map[otlp.Format]string{
		otlp.Codex: "main scripted-model {400 600 0 50}; main gpt-5.6-luna {400 600 0 50}; main scripted-model {410 700 0 60}; failure 400 ",
		otlp.Claude: "utility claude-opus-5-5 {400 600 0 50} cost=2720; main claude-opus-5-5 {400 600 0 50} cost=2720; " +
			"main claude-opus-5-5 {410 700 0 60} cost=2980; utility claude-opus-5-5 {400 600 0 50} cost=2720; failure 400 ",
		otlp.Gemini: "main gemini-2.5-pro {400 600 0 50}; main gemini-2.5-pro {410 700 0 60}; failure 400 ApiError",
		otlp.Opencode: "utility claude-haiku-5-5 {400 600 0 50}; main claude-sonnet-4-5 {400 600 0 50}; " +
			"main claude-sonnet-4-5 {410 700 0 60}; failure 0 AI_APICallError",
	} {
		records := parseExport(t, format, string(readExport(t, format)))
		if actual := describeRecords(records); actual != expected {
			t.Errorf("%s:\n  actual   %s\n  expected %s", format, actual, expected)
		}
		callIDs := map[string]bool{}
		for _, record := range records {
			if record.Kind == otlp.Call && callIDs[record.ID] {
				t.Errorf("%s: two calls have the ID %q", format, record.ID)
			}
			callIDs[record.ID] = true
			if record.Kind == otlp.Failure && !strings.Contains(record.Error.Message, "The scripted model says no.") && record.Error.Message != "http 400" {
				t.Errorf("%s: the failure has the message %q", format, record.Error.Message)
			}
		}
	}
}

// buildExport returns an export with one entry. Each attribute is a key=value pair, and members are added to the entry.
func buildExport(format otlp.Format, members string, attributes ...string) string {
	var encoded []string
	for _, attribute := range append(attributes, "session.id=s", "conversation.id=s") {
		key, value, _ := strings.Cut(attribute, "=")
		encoded = append(encoded, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, key, value))
	}
	entry := fmt.Sprintf(`{%s"attributes":[%s]}`, members, strings.Join(encoded, ","))
	if format == otlp.Opencode {
		return `{"resourceSpans":[{"scopeSpans":[{"spans":[` + entry + `]}]}]}`
	}
	return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[` + entry + `]}]}]}`
}

func TestParse_NormalizesEntries(t *testing.T) {
	const claudeBody, span = `"body":{"stringValue":"claude_code.api_request"},`, `"name":"ai.streamText.doStream",`
	for name, test := range map[string]struct {
		format                        otlp.Format
		members, attributes, expected string
	}{
		"Codex's input includes cache writes": {
			otlp.Codex, "", "event.name=codex.sse_event event.kind=response.completed model=m input_token_count=1000 " +
				"cached_token_count=600 cache_write_token_count=300 output_token_count=50 reasoning_token_count=20", "main m {100 600 300 50}",
		},
		"Codex spawns a subagent": {
			otlp.Codex, "", "event.name=codex.agent_communication kind=spawn sender_thread_id=a receiver_thread_id=b", "a spawned b",
		},
		"Codex messages its parent": {otlp.Codex, "", "event.name=codex.agent_communication kind=result sender_thread_id=b receiver_thread_id=a", ""},
		"Claude's subagent in fast mode": {
			otlp.Claude, claudeBody, "event.name=api_request model=m query_source=agent:builtin:Explore speed=fast input_tokens=1 output_tokens=2 " +
				"cache_creation_tokens=30 cache_creation_1h_tokens=10", "subagent m {1 0 30 2} 1h=10 variant=fast",
		},
		"Gemini's output excludes reasoning": {
			otlp.Gemini, "", "event.name=gemini_cli.api_response model=m role=subagent input_token_count=1000 " +
				"cached_content_token_count=600 output_token_count=50 thoughts_token_count=20", "subagent m {400 600 0 70}",
		},
		"Gemini aborts a call": {otlp.Gemini, "", "event.name=gemini_cli.api_error error.type=AbortError", ""},
		"opencode's one-hour cache": {
			otlp.Opencode, span, "ai.model.id=m ai.prompt.tools=x ai.request.headers.x-opencode-parent-session-id=p ai.usage.inputTokens=100 " +
				"ai.usage.outputTokens=5 ai.usage.inputTokenDetails.cacheWriteTokens=40 " +
				`ai.response.providerMetadata={"anthropic":{"usage":{"cache_creation":{"ephemeral_1h_input_tokens":15}}}}`,
			"subagent m {60 0 40 5} 1h=15 variant=",
		},
		"opencode aborts a call": {
			otlp.Opencode, span + `"status":{"code":2},"events":[{"attributes":[{"key":"exception.type","value":{"stringValue":"AbortError"}}]}],`, "", "",
		},
		"a negative count":    {otlp.Gemini, "", "event.name=gemini_cli.api_response input_token_count=-1 output_token_count=5", ""},
		"a count that is NaN": {otlp.Gemini, "", "event.name=gemini_cli.api_response input_token_count=NaN output_token_count=5", ""},
		"an absurd count":     {otlp.Gemini, "", "event.name=gemini_cli.api_response input_token_count=1e30 output_token_count=5", ""},
	} {
		export := buildExport(test.format, test.members, strings.Fields(test.attributes)...)
		if actual := describeRecords(parseExport(t, test.format, export)); actual != test.expected {
			t.Errorf("%s: %q, expected %q", name, actual, test.expected)
		}
	}
}

func TestParse_IgnoresAnotherAgentsExport(t *testing.T) {
	formats := []otlp.Format{otlp.Codex, otlp.Claude, otlp.Gemini, otlp.Opencode}
	for _, format := range formats {
		for _, other := range formats {
			if records := parseExport(t, format, string(readExport(t, other))); format != other && len(records) > 0 {
				t.Errorf("%s parsed %d records of %s", format, len(records), other)
			}
		}
	}
}
