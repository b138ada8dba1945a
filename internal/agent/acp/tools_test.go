package acp_test

import (
	"fmt"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

func TestFingerprint_IgnoresOnlyVolatileDifferences(t *testing.T) {
	shell := func(command, output string) string {
		return fmt.Sprintf(`"kind":"execute","status":"failed","rawInput":{"command":%q},"rawOutput":{"output":%q}`, command, output)
	}
	printed := func(text string) string {
		return fmt.Sprintf(`"title":"make","status":"failed","_meta":{"terminal_output_delta":{"data":%q}}`, text)
	}
	edit := func(text string) string {
		return fmt.Sprintf(`"title":"Edit","content":[{"type":"diff","path":"a","newText":%q}]`, text)
	}
	type calls = []string
	for name, c := range map[string]struct {
		first, second calls
		same          bool
	}{
		"timings":         {calls{shell("make", "FAIL 0.31s at 10:00:01")}, calls{shell("make", "FAIL 1m2.5s at 10:07:44")}, true},
		"ids in a result": {calls{`"rawOutput":{"call_id":"a","durationMs":1,"exit":1}`}, calls{`"rawOutput":{"call_id":"b","durationMs":2,"exit":1}`}, true},
		"reworded reason": {calls{`"rawInput":{"command":"ls","description":"Look"}`}, calls{`"rawInput":{"description":"See","command":"ls"}`}, true},
		"order, repeats":  {calls{shell("a", ""), shell("b", "")}, calls{shell("b", ""), shell("a", ""), shell("a", "")}, true},
		"goal tools": {nil, calls{
			`"title":"goal-sidecar_update_goal","kind":"other","rawInput":{"note":"x"}`,
			`"title":"get_goal (goal-sidecar MCP Server)","kind":"other"`,
			`"kind":"execute","rawInput":{"server":"goal-sidecar","tool":"get_goal"},"_meta":{"is_mcp_tool_call":true}`,
			`"_meta":{"claudeCode":{"toolName":"mcp__goal-sidecar__update_goal"}}`,
		}, true},
		"a command naming goal tools": {nil, calls{`"title":"grep get_goal goal-sidecar","kind":"execute"`}, false},
		"fewer failures":              {calls{shell("make", "3 failed")}, calls{shell("make", "2 failed")}, false},
		"fewer failures, in chunks":   {calls{printed("3 failed")}, calls{printed("2 failed")}, false},
		"another command":             {calls{shell("sleep 1s", "")}, calls{shell("sleep 2s", "")}, false},
		"an id in the input":          {calls{`"rawInput":{"issue_id":1}`}, calls{`"rawInput":{"issue_id":2}`}, false},
		"seeds, paths and ids in a failure": {
			calls{shell("make", "seed=1 /tmp/tmpa8x/db: no order 0b1f6c3e-8d4a-4f7b-9c21-5e6a7b8c9d0e")},
			calls{shell("make", "seed=2 /tmp/tmpq_z/db: no order 7c9e6679-7425-40de-944b-e07fc1f90ae7")}, true,
		},
		"ids that are processed": {
			calls{`"status":"completed","rawOutput":"migrated 0b1f6c3e-8d4a-4f7b-9c21-5e6a7b8c9d0e"`},
			calls{`"status":"completed","rawOutput":"migrated 7c9e6679-7425-40de-944b-e07fc1f90ae7"`}, false,
		},
		"ids of tickets":      {calls{`"rawOutput":{"closed":{"ticket_id":1}}`}, calls{`"rawOutput":{"closed":{"ticket_id":2}}`}, false},
		"a timeout in a file": {calls{edit("timeout: 5s")}, calls{edit("timeout: 9s")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 5, core.BudgetPatch{})
			fake := f.newFakeAgent("mine", acp.Options{}, func(fake *fakeAgent) (string, error) {
				for i, call := range []calls{c.first, c.second}[fake.promptCount-1] {
					fake.sendUpdate(`{"sessionUpdate":"tool_call","toolCallId":"%d-%d",%s}`, fake.promptCount, i, call)
				}
				return endTurn, nil
			})
			first, second := fake.runSingleTurn(f).Fingerprint, fake.runSingleTurn(f).Fingerprint
			if (first == second) != c.same {
				t.Fatalf("%q and %q", first, second)
			}
		})
	}
}

func TestTurn_SummaryIsTextAfterLastToolCall(t *testing.T) {
	f := newFixture(t, 5, core.BudgetPatch{})
	const chunk = `{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%q}}`
	shown := ""
	fake := f.newFakeAgent("mine", acp.Options{OnText: func(text string) { shown += text }}, func(fake *fakeAgent) (string, error) {
		fake.sendUpdate(chunk, "Let me look. ")
		fake.sendUpdate(`{"sessionUpdate":"tool_call","toolCallId":"a"}`)
		fake.sendUpdate(chunk, "Two are ")
		fake.sendUpdate(chunk, "left.")
		return endTurn, nil
	})
	fake.sendUpdate(chunk, "This is replayed from an earlier turn.")
	if summary := fake.runSingleTurn(f).Summary; summary != "Two are left." || shown != "Let me look. Two are left." {
		t.Fatalf("summary %q, shown %q", summary, shown)
	}
}
