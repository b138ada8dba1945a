package rpc_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestInvalidInput_WritesNothingAndKeepsConnectionOpen(t *testing.T) {
	c := testkit.SpawnRaw(t, testkit.Command(testkit.NewDB(t)))
	ref := `"ref":{"id":"` + c.Create("s").Text("goal.id") + `","revision":1}`
	call := func(method, params string) string {
		return `{"jsonrpc":"2.0","id":7,"method":"goals.` + method + `","params":{` + params + `}}`
	}
	create := func(members string) string { return call("mutate", `"session":"new","operation":"create",`+members) }
	mutate := func(operation, members string) string {
		return call("mutate", `"session":"s","operation":"`+operation+`",`+ref+members)
	}
	stringOfLength := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	for _, testCase := range []struct {
		message      string
		code         any
		expectedText string
	}{
		{call("get", ``), -32602, "session"},
		{call("get", `"session":""`), -32602, "session"},
		{call("get", `"session":7`), -32602, "session"},
		{call("get", `"Session":"s"`), -32602, "Session"},
		{call("get", `"session":"s","session":"t"`), -32602, "session"},
		{call("watch", `"session":""`), -32602, "session"},
		{call("get", `"session":`+stringOfLength(513)), "GOAL_TOO_LARGE", "session"},
		{call("mutate", `"session":"s","operation":"Pause",`+ref), -32602, "operation"},
		{call("mutate", `"session":"s","operation":"pause"`), -32602, "ref"},
		{call("mutate", `"session":"s","operation":"pause","ref":{"id":"x"}`), -32602, "ref"},
		{call("mutate", `"session":"s","operation":"pause","ref":{"id":"x","id":"y","revision":1}`), -32602, "ref.id"},
		{create(`"objective":"x","maxRounds":4`), -32602, "maxRounds"},
		{create(`"objective":"x","maxgoalrounds":4`), -32602, "maxgoalrounds"},
		{create(`"objective":"x",` + ref), -32602, "ref"},
		{create(`"objective":"x","feedback":"y"`), -32602, "feedback"},
		{create(`"objective":"x","actor":"model"`), -32602, "actor"},
		{create(`"objective":"x","completion":"auto"`), -32602, "completion"},
		{create(`"objective":"x","budget":{"token":1}`), -32602, "budget.token"},
		{create(`"objective":"x","drive":"false"`), -32602, "drive"},
		{create(`"objective":"\udc00"`), -32602, "objective"},
		{create(`"objective":"` + "\xff" + `"`), -32700, "UTF-8"},
		{create(`"objective":7`), "GOAL_INVALID_OBJECTIVE", "objective"},
		{create(`"objective":null`), "GOAL_INVALID_OBJECTIVE", "objective"},
		{create(`"objective":"\ufeff\n"`), "GOAL_INVALID_OBJECTIVE", "objective"},
		{create(`"objective":` + stringOfLength(256<<10+1)), "GOAL_TOO_LARGE", "objective"},
		{create(`"objective":"x","note":` + stringOfLength(64<<10+1)), "GOAL_TOO_LARGE", "note"},
		{create(`"objective":"x","requestId":` + stringOfLength(513)), "GOAL_TOO_LARGE", "requestId"},
		{create(`"objective":"x","maxGoalRounds":"3"`), "GOAL_INVALID_MAX_ROUNDS", "maxGoalRounds"},
		{create(`"objective":"x","maxGoalRounds":9007199254740992`), "GOAL_INVALID_MAX_ROUNDS", "maxGoalRounds"},
		{create(`"objective":"x","maxGoalRounds":18446744073709551620`), "GOAL_INVALID_MAX_ROUNDS", "maxGoalRounds"},
		{create(`"objective":"x","maxGoalRounds":1e999`), "GOAL_INVALID_MAX_ROUNDS", "maxGoalRounds"},
		{create(`"objective":"x","budget":{"tokens":-1}`), "GOAL_INVALID_BUDGET", "budget"},
		{create(`"objective":"x","budget":{"tokens":"5"}`), "GOAL_INVALID_BUDGET", "budget"},
		{create(`"objective":"x","budget":5`), "GOAL_INVALID_BUDGET", "budget"},
		{create(`"objective":` + stringOfLength(8<<20)), "GOAL_TOO_LARGE", "message"},
		{create(`"objective":` + strings.Repeat("[", 63) + strings.Repeat("]", 63)), "GOAL_TOO_LARGE", "nesting"},
		{create(`"objective":` + strings.Repeat("[", 1<<20)), "GOAL_TOO_LARGE", "nesting"},
		{"[" + strings.Repeat(create(`"objective":"x"`)+",", 1000) + "1]", "GOAL_TOO_LARGE", "batch"},
		{mutate("pause", `,"objective":"x"`), -32602, "objective"},
		{mutate("edit", `,"drive":false`), -32602, "drive"},
		{mutate("edit", `,"objective":null`), "GOAL_INVALID_EDIT", "edit"},
		{mutate("edit", `,"feedback":" "`), "GOAL_INVALID_EDIT", "feedback"},
		{mutate("block", ``), "GOAL_INVALID_BLOCK_REASON", "reason"},
		{mutate("block", `,"reason":{"code":"Not Kebab","message":"x"}`), "GOAL_INVALID_BLOCK_REASON", "reason"},
		{mutate("block", `,"reason":{"code":"a","message":`+stringOfLength(64<<10+1)+`}`), "GOAL_TOO_LARGE", "reason.message"},
		{call("reportRound", `"session":"s","goalId":"x","round":1,"tokens":-1`), -32602, "tokens"},
		{call("fork", `"session":"s","child":"new","throughSeq":2`), -32602, "throughSeq"},
		{call("fork", `"session":"s","child":"s"`), "GOAL_SESSION_EXISTS", "events"},
		{call("history", `"session":"s","limit":0`), -32602, "limit"},
		{call("list", `"cursor":"nonsense"`), -32602, "cursor"},
		{call("list", `"phase":"done"`), -32602, "phase"},
		{call("command", `"session":"new","line":"x","limits":{"maxGoalRounds":0}`), "GOAL_INVALID_MAX_ROUNDS", "maxGoalRounds"},
	} {
		c.Send([]byte(testCase.message))
		reply := c.ReadReply()
		if _, standard := testCase.code.(int); standard {
			reply.RequireFields("error.code", testCase.code)
		} else {
			reply.RequireFields("error.data.code", testCase.code)
		}
		testkit.RequireContains(t, reply.Text("error.message"), testCase.expectedText)
		// The response to an unparsable message or a rejected batch has a null id.
		if testCase.code != -32700 && testCase.expectedText != "batch" {
			reply.RequireFields("id", 7)
		}
		c.Call("goals.list", nil).RequireFields("sessions.#", 1, "sessions.0.seq", 1)
	}
}

func TestFraming_HandlesVariantsAndMalformedInput(t *testing.T) {
	const ping, pong = `{"jsonrpc":"2.0","id":1,"method":"initialized"}`, `{"jsonrpc":"2.0","id":1,"result":null}`
	framed := func(header, end string) string { return fmt.Sprint(header, len(ping), end, end, ping) }
	good := framed("Content-Length: ", "\r\n")
	for name, c := range map[string]struct {
		input         string
		pongs, errors int
	}{
		"BOM, CRLF, blank lines and no final newline": {"\ufeff\r\n" + ping + "\r\n\r\n \t\n" + ping, 2, 0},
		"a short bad first line":                      {"c\n" + ping, 1, 1},
		"lower case and LF":                           {framed("content-length:", "\n") + good, 2, 0},
		"BOM and a type first":                        {"\ufeffCONTENT-TYPE: application/vscode-jsonrpc; charset=utf-8\r\n" + good + "\r\n" + good, 2, 0},
		"another charset":                             {"Content-Type: x; charset=latin1\r\n" + good + good, 1, 1},
		"no length":                                   {"Content-Type: x\r\n\r\n" + ping + good, 1, 1},
		"a non-numeric length":                        {"Content-Length: many\r\n\r\n" + ping + good, 1, 1},
		"a length too short":                          {"Content-Length: 5\r\n\r\n" + ping + good, 1, 1},
		"a line among headers":                        {good + ping + "\n" + good, 2, 1},
		"a truncated body":                            {good + good[:len(good)-3], 1, 1},
	} {
		out := testkit.RunWithInput(c.input, "--stdio", "--db", testkit.NewDB(t)).RequireExit(t, 0)
		if strings.Count(out.Stdout, pong) != c.pongs || strings.Count(out.Stdout, "-32700") != c.errors || out.Stderr != "" {
			t.Errorf("%s: %+v", name, out)
		}
	}
}

func TestFraming_RejectsOversizedMessageInBoundedMemory(t *testing.T) {
	for _, headers := range []bool{false, true} {
		c := testkit.SpawnRaw(t, testkit.PlainCommand(testkit.NewDB(t)))
		c.Process.Headers = headers
		c.Send(bytes.Repeat([]byte("x"), 64<<20))
		c.ReadReply().RequireFields("error.data.code", "GOAL_TOO_LARGE")
		c.Create("s")
		if c.Process.PeakMB() > 64 {
			t.Errorf("%.0f MB", c.Process.PeakMB())
		}
	}
}
