package acp_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

const (
	alwaysOptions = `{"optionId":"always","kind":"allow_always"},{"optionId":"never","kind":"reject_always"}`
	allOptions    = alwaysOptions + `,{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}`
)

// requestPermission announces a tool call with the members tool, and returns the id of the option that is selected for it.
func (fake *fakeAgent) requestPermission(id, tool, options string) string {
	fake.sendUpdate(`{"sessionUpdate":"tool_call","toolCallId":%q,%s}`, id, tool)
	// The request itself may contain only the id.
	request := fmt.Appendf(nil, `{"toolCall":{"toolCallId":%q},"options":[%s]}`, id, options)
	return fake.conversation.DecidePermission(acp.ParsePermissionRequest(request)).Outcome.OptionID
}

func TestDecidePermission_SelectsOptionAndRecordsDenial(t *testing.T) {
	const command = `"kind":"execute","title":"make"`
	withUserResponse := func(approve bool) acp.Options {
		return acp.Options{PromptUser: func(context.Context, acp.Tool) bool { return approve }}
	}
	for name, c := range map[string]struct {
		tool, offered              string
		options                    acp.Options
		expectedOption, deniedKind string
	}{
		"goal tool, Claude":        {tool: `"_meta":{"claudeCode":{"toolName":"mcp__goal-sidecar__get_goal"}}`, expectedOption: "yes"},
		"goal tool, Gemini":        {tool: `"_meta":{"gemini-cli":{"mcp":{"server_name":"goal-sidecar","tool_name":"update_goal"}}}`, expectedOption: "yes"},
		"goal tool, Codex":         {tool: `"rawInput":{"server":"goal-sidecar","tool":"get_goal"},"_meta":{"is_mcp_tool_call":true}`, expectedOption: "yes"},
		"goal tool title":          {tool: `"kind":"execute","title":"mcp__goal-sidecar__get_goal"`, expectedOption: "no", deniedKind: "execute"},
		"goal tool title, no kind": {tool: `"title":"get_goal (goal-sidecar MCP Server)"`, expectedOption: "no", deniedKind: "other"},
		"goal tool input":          {tool: command + `,"rawInput":{"server":"goal-sidecar","tool":"get_goal"}`, expectedOption: "no", deniedKind: "execute"},
		"another server's tool":    {tool: `"name":"mcp__goal-sidecar__x__get_goal"`, expectedOption: "no", deniedKind: "other"},
		"an allowed kind":          {tool: command, options: acp.Options{Allow: []string{"execute"}}, expectedOption: "yes"},
		"another kind":             {tool: command, options: acp.Options{Allow: []string{"edit"}}, expectedOption: "no", deniedKind: "execute"},
		"only always":              {tool: command, offered: alwaysOptions, options: acp.Options{Allow: []string{acp.AllowAll}}},
		"user approves":            {tool: command, options: withUserResponse(true), expectedOption: "yes"},
		"user rejects":             {tool: command, options: withUserResponse(false), expectedOption: "no", deniedKind: "execute"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, core.BudgetPatch{})
			var selected string
			reply := f.newFakeAgent("mine", c.options, func(fake *fakeAgent) (string, error) {
				selected = fake.requestPermission("a", c.tool, cmp.Or(c.offered, allOptions))
				return endTurn, nil
			}).runSingleTurn(f)
			if selected != c.expectedOption {
				t.Fatalf("selected option %q, expected %q", selected, c.expectedOption)
			}
			isDenied := len(reply.Denials) == 1 && reply.Denials[0].Kind == c.deniedKind && reply.Fingerprint == ""
			if isDenied != (c.expectedOption != "yes") {
				t.Fatalf("the denials are %+v, and the fingerprint is %q", reply.Denials, reply.Fingerprint)
			}
		})
	}
}

func TestDecidePermission_WaitsOncePerKindForAbsentUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 1, core.BudgetPatch{})
		options := acp.Options{SilenceTimeout: time.Second, PromptUser: func(ctx context.Context, _ acp.Tool) bool {
			<-ctx.Done()
			return false
		}}
		var waits []time.Duration
		fake := f.newFakeAgent("mine", options, func(fake *fakeAgent) (string, error) {
			for i, kind := range []string{"fetch", "fetch", "delete"} {
				startTime := time.Now()
				if fake.promptCount == 1 && fake.requestPermission(fmt.Sprint(i), `"kind":"`+kind+`"`, allOptions) == "no" {
					waits = append(waits, time.Since(startTime))
				}
			}
			fake.sendUpdate(`{"sessionUpdate":"agent_message_chunk","content":{"text":"Done."}}`)
			return endTurn, nil
		})
		reply := fake.runSingleTurn(f)
		if !slices.Equal(waits, []time.Duration{2 * time.Minute, 0, 2 * time.Minute}) || fake.promptCount != 2 || reply.Error != nil {
			t.Fatalf("waited %v in %d prompts, with the error %+v", waits, fake.promptCount, reply.Error)
		}
	})
}

func TestRunTurn_BoundsPromptsThatExplainDenials(t *testing.T) {
	for name, c := range map[string]struct {
		titleFormat     string
		expectedPrompts int
	}{"the same call": {"make%.0s", 2}, "a new call each time": {"make %s", 6}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, core.BudgetPatch{})
			fake := f.newFakeAgent("mine", acp.Options{}, func(fake *fakeAgent) (string, error) {
				id := fmt.Sprint(fake.promptCount)
				fake.requestPermission(id, `"title":"`+fmt.Sprintf(c.titleFormat, id)+`"`, allOptions)
				return `{"stopReason":"cancelled"}`, nil
			})
			if fake.runSingleTurn(f); fake.promptCount != c.expectedPrompts {
				t.Fatalf("sent %d prompts, expected %d", fake.promptCount, c.expectedPrompts)
			}
		})
	}
}
