//go:build unix

package rpc_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func TestDiscover_ReturnsOpenRPCSchema(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	printed := testkit.RunWithInput("", "schema").RequireExit(t, 0).Stdout
	if printed != schema.OpenRPC || c.Call("rpc.discover", nil).String() != testkit.Parse(t, printed).String() {
		t.Error("the documents differ")
	}
	c.Call("initialize", nil).RequireFields("protocolVersion", 1, "serverInfo.name", "goal-sidecar")
	c.Call("goals.tools", nil).RequireFields("tools.#", 3)
}

func TestServe_RespondsToReceivedCallsBeforeExit(t *testing.T) {
	for name, terminate := range map[string]func(*testkit.RawClient){
		"EOF":     func(c *testkit.RawClient) { _ = c.Wire.Close() },
		"SIGTERM": func(c *testkit.RawClient) { _ = c.Process.Cmd.Process.Signal(syscall.SIGTERM) },
		"SIGINT":  func(c *testkit.RawClient) { _ = c.Process.Cmd.Process.Signal(syscall.SIGINT) },
		"exit":    func(c *testkit.RawClient) { c.Send([]byte(`{"jsonrpc":"2.0","method":"exit"}`)) },
		"shutdown and exit": func(c *testkit.RawClient) {
			c.Send([]byte(`{"jsonrpc":"2.0","method":"shutdown"}`), []byte(`{"jsonrpc":"2.0","method":"exit"}`))
		},
	} {
		db := testkit.NewDB(t)
		c := testkit.SpawnRaw(t, testkit.Command(db))
		var creates [][]byte
		for i := range 200 {
			creates = append(creates, testkit.EncodeRequest("goals.mutate", testkit.CreateParams(fmt.Sprint(i))))
		}
		c.Send(creates...)
		c.ReadReply()
		terminate(c)
		remainingCount, err := c.CountReplies()
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		responseCount := 1 + remainingCount
		expectedStatus := 0
		if name == "exit" {
			expectedStatus = 1
		}
		if err := c.Process.Wait(); c.Process.Cmd.ProcessState.ExitCode() != expectedStatus {
			t.Errorf("%s: exited with %v, expected status %d", name, err, expectedStatus)
		}
		if !strings.HasPrefix(name, "SIG") && responseCount != 200 {
			t.Errorf("%s: %d responses", name, responseCount)
		}
		testkit.Spawn(t, db).Call("goals.list", M{"limit": 1000}).RequireFields("sessions.#", responseCount)
	}
}

func TestServe_ExitsWhenOutputCloses(t *testing.T) {
	c := testkit.SpawnRaw(t, testkit.Command(testkit.NewDB(t)))
	testkit.RequireNoError(t, c.Process.Stdout.Close())
	c.Send(testkit.EncodeRequest("goals.list", nil))
	testkit.RequireNoError(t, c.Process.Wait())
}
