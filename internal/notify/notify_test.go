//go:build unix

package notify

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
)

func readText(path string) string { return string(testkit.Must(os.ReadFile(path))) }

// sendEvent sends event, waits for the command, and returns its failure or "".
func sendEvent(notifier *Notifier, event *Event) (failure string) {
	notifier.Send(event, func(text string) { failure = text })
	notifier.Flush()
	return failure
}

// loadRecipes returns the profiles in the guide's section on notifications.
func loadRecipes(t *testing.T) map[string][]config.Setting {
	_, section, _ := strings.Cut(readText("../../docs/guides/run-overnight.md"), "## Notifications")
	_, block, _ := strings.Cut(section, "```toml\n")
	block, _, _ = strings.Cut(block, "```")
	loader := &config.Loader{Path: filepath.Join(t.TempDir(), "config.toml")}
	testkit.RequireNoError(t, os.WriteFile(loader.Path, []byte(strings.ReplaceAll(block, "\n", "\r\n")), 0o600))
	return testkit.Must(loader.Load()).Profiles
}

func TestRecipes_DeliverShellSyntaxAsText(t *testing.T) {
	recipes, directory := loadRecipes(t), t.TempDir()
	t.Chdir(directory)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_ = os.WriteFile("received", testkit.Must(io.ReadAll(request.Body)), 0o600) // Each subtest reads the file.
	}))
	defer server.Close()
	testkit.RequireNoError(t, os.WriteFile("notify-send", []byte("#!/bin/sh\nprintf '%s|' \"$@\" > received\n"), 0o700))
	t.Setenv("PATH", directory+":"+os.Getenv("PATH"))
	t.Setenv("no_proxy", "*")
	t.Setenv("NTFY_URL", server.URL)
	t.Setenv("SLACK_WEBHOOK_URL", server.URL)
	const detail = "@notify-send \"a\" 'b' $(touch injected) `touch injected`\r\n-d \\ <!channel> & 漢"
	const message = "Goal -s asks: @notify-send \"a\" 'b' $(touch injected) `touch injected` -d \\ <!channel> & 漢"
	for name, c := range map[string]struct{ programs, expected string }{
		"desktop": {"", "--|" + message + "|"},
		"ntfy":    {"curl", message},
		"slack":   {"curl jq", strings.Replace(message, "<!channel> &", "&lt;!channel&gt; &amp;", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			for program := range strings.FieldsSeq(c.programs) {
				if _, err := exec.LookPath(program); err != nil {
					t.Skip(err)
				}
			}
			if failure := sendEvent(New(recipes[name][0].Values[0], nil), &Event{Type: Question, Session: "-s", Detail: detail}); failure != "" {
				t.Fatal(failure)
			}
			received := readText("received")
			if name == "slack" {
				var body struct{ Text string }
				testkit.RequireNoError(t, json.Unmarshal([]byte(received), &body))
				received = body.Text
			}
			if _, err := os.Stat("injected"); err == nil || received != c.expected {
				t.Errorf("received %q, expected %q; stat of the injected file: %v", received, c.expected, err)
			}
		})
	}
}

func TestSend_RedactsAndBoundsEvent(t *testing.T) {
	t.Chdir(t.TempDir())
	notifier := New(`cat > event; printf %s "$GOAL_SIDECAR_MESSAGE" > message`, redact.New([]string{"API_KEY=key-from-env-1"}))
	text := strings.Repeat("key-from-env-1 \x00\x1b\n", 20_000)
	if failure := sendEvent(notifier, &Event{Type: Blocked, Session: "s", Code: "turn-failed", Detail: text, Objective: text}); failure != "" {
		t.Fatal(failure)
	}
	event, message := readText("event"), readText("message")
	testkit.RequireContains(t, message, "Goal s is blocked (turn-failed): [redacted]")
	if strings.Contains(event, "key-fr") || len(event) > 64<<10 || len(message) > maxMessageBytes || strings.ContainsAny(message, "\n\x1b") {
		t.Errorf("the event has %d bytes, and the message is %q", len(event), message)
	}
}

func TestSend_ReportsFailureAndTimeout(t *testing.T) {
	notifier := New("echo no route >&2; exit 7", nil)
	testkit.RequireContains(t, sendEvent(notifier, &Event{}), "exit status 7: no route")
	notifier = New("sleep 600 & yes", nil)
	notifier.timeout = 50 * time.Millisecond
	testkit.RequireContains(t, sendEvent(notifier, &Event{}), "timed out after 50ms")
}

func TestSend_DoesNotWaitForHangingCommand(t *testing.T) {
	t.Chdir(t.TempDir())
	notifier := New(`if grep -q '"waiting"'; then until test -e second; do sleep 0.1; done; else touch second; fi`, nil)
	for _, eventType := range []Type{Waiting, Complete} {
		notifier.Send(&Event{Type: eventType}, func(text string) { t.Error(text) })
	}
	notifier.Flush()
}
