package mcp_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

const getGoal = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_goal"}}`

func TestServe_RespondsToEveryLineInOrder(t *testing.T) {
	db := testkit.NewDB(t)
	testkit.Run(db, "create", "s", "Ship it").RequireExit(t, 0)
	exchanges := [][2]string{
		{`{"jsonrpc":"2.0","id":"a","method":"initialize","params":{"protocolVersion":"2025-03-26"}}`, `"protocolVersion":"2025-03-26"`},
		{`{"jsonrpc":"2.0","id":"b","method":"initialize","params":{"protocolVersion":"1"}}`, `"protocolVersion":"2025-11-25"`},
		{`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n\r\n" + `{"jsonrpc":`, `"id":null,"error":{"code":-32700`},
		{"\xff\x00", "-32700"},
		{`7`, "-32600"},
		{`[]`, "-32600"},
		{strings.Repeat("x", 5<<20), "exceeds the maximum of 4 MiB"},
		{`{"jsonrpc":"2.0","id":2,"method":"resources/list"}`, `"id":2,"error":{"code":-32601`},
		{`[{"jsonrpc":"2.0","id":3,"method":"ping"},{"jsonrpc":"2.0","method":"ping"}]`, `[{"jsonrpc":"2.0","id":3,"result":{}}]`},
		{`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"create_goal"}}`, "-32602"},
		{`{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"update_goal","arguments":{"note":"\ud800","note":1}}}`, `"isError":true`},
		{`{"jsonrpc":"2.0","id":6,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2099-01-01"}}}`,
			`"code":-32022,"message":"unsupported protocol version \"2099-01-01\"","data":{"requested":"2099-01-01","supported":["2026-07-28","2025-11-25"`},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`, "-32602"},
		{`{"jsonrpc":"2.0","id":8,"method":"server/discover"}`, "-32602"},
		{getGoal, "Ship it"},
	}
	var input []string
	for _, exchange := range exchanges {
		input = append(input, exchange[0])
	}
	output := testkit.RunWithInput(strings.Join(input, "\n"), "mcp", "--db", db, "--session", "s").RequireExit(t, 0).Stdout
	replies := strings.Split(strings.TrimSpace(output), "\n")
	if len(replies) != len(exchanges) {
		t.Fatal(output)
	}
	for i, reply := range replies {
		testkit.RequireContains(t, reply, exchanges[i][1])
	}
}

func TestServe_ResolvesDatabaseAndSessionOnEachCall(t *testing.T) {
	dir := t.TempDir()
	db, file := filepath.Join(dir, "goals.db"), filepath.Join(dir, "session")
	server := testkit.Start(t, testkit.Command(db, "mcp", "--session-file", file))
	expect := func(texts ...string) {
		t.Helper()
		testkit.Must(fmt.Fprintln(server.Stdin, getGoal))
		testkit.RequireContains(t, string(testkit.Must(server.Receive())), texts...)
	}
	expect(`"isError":true`, "--db", db)
	if created := testkit.Must(os.ReadDir(dir)); len(created) > 0 {
		t.Fatalf("the server created %v", created)
	}
	for _, session := range []string{"one", "two"} {
		testkit.Run(db, "create", session, "Ship "+session).RequireExit(t, 0)
	}
	expect(`"isError":true`, "no round of a goal is running")
	for _, session := range []string{"one", "two"} {
		testkit.RequireNoError(t, os.WriteFile(file, []byte(session+"\n"), 0o600))
		expect("Ship " + session)
	}
}
