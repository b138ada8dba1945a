package cli_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestLogging_IsOffByDefaultAndOmitsUserText(t *testing.T) {
	t.Parallel()
	const create = `{"jsonrpc":"2.0","id":1,"method":"goals.mutate","params":{"session":"s","operation":"create","objective":"PRIVATE","note":"PRIVATE"}}` + "\n"
	if log := testkit.RunWithInput(create, "--db", testkit.NewDB(t)).RequireExit(t, 0, "PRIVATE").Stderr; log != "" {
		t.Errorf("default log = %q", log)
	}

	log := testkit.RunWithInput(create, "--db", testkit.NewDB(t), "--log-level", "debug", "--log-format", "json").RequireExit(t, 0).Stderr
	var messages []string
	for line := range strings.Lines(log) {
		var record struct{ Msg string }
		testkit.RequireNoError(t, json.Unmarshal([]byte(line), &record))
		messages = append(messages, record.Msg)
	}
	if !slices.Contains(messages, "process started") || strings.Contains(log, "PRIVATE") {
		t.Errorf("log = %s", log)
	}
	testkit.Run(testkit.NewDB(t), "list", "--log-level", "loud").RequireExit(t, 2, `--log-level is "loud"`)
}
