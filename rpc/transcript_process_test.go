package rpc_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

var update = flag.Bool("update", false, "rewrite the responses in the transcripts")

// A transcript has comments, "--> " lines to send and "<-- " lines to expect. Goal ids
// are written goal-1, goal-2, … and times are written 0. The -update flag rewrites the responses.
func TestServe_MatchesTranscripts(t *testing.T) {
	for _, path := range testkit.Must(filepath.Glob("testdata/transcripts/*.txt")) {
		for _, headers := range []bool{false, true} {
			t.Run(fmt.Sprint(filepath.Base(path), " headers=", headers), func(t *testing.T) {
				expected := string(testkit.Must(os.ReadFile(path)))
				c := testkit.SpawnRaw(t, testkit.Command(testkit.NewDB(t)))
				c.Process.Headers = headers
				actual := playTranscript(t, c, expected)
				if *update {
					testkit.RequireNoError(t, os.WriteFile(path, []byte(actual), 0o644))
				} else if actual != expected {
					t.Errorf("got:\n%s", actual)
				}
			})
		}
	}
}

var (
	goalIDPattern    = regexp.MustCompile(`goal-[0-9a-f-]{36}`)
	timestampPattern = regexp.MustCompile(`(At|"time)":\d+`)
)

func playTranscript(t *testing.T, c *testkit.RawClient, transcript string) string {
	var out strings.Builder
	var ids []string
	for line := range strings.Lines(transcript) {
		if !strings.HasPrefix(line, "<-- ") {
			out.WriteString(line)
		}
		message, isInput := strings.CutPrefix(strings.TrimSpace(line), "--> ")
		if !isInput {
			continue
		}
		for i, id := range ids {
			message = strings.ReplaceAll(message, fmt.Sprintf(`"goal-%d"`, i+1), `"`+id+`"`)
		}
		c.Send([]byte(message), []byte(`{"jsonrpc":"2.0","id":"sentinel","method":"initialized"}`))
		testkit.RequireNoError(t, c.Wire.SetReadDeadline(time.Now().Add(testkit.Timeout)))
		for {
			response := strings.TrimSpace(string(testkit.Must(c.Wire.Receive())))
			if strings.Contains(response, `"id":"sentinel"`) {
				break
			}
			response = goalIDPattern.ReplaceAllStringFunc(response, func(id string) string {
				if !slices.Contains(ids, id) {
					ids = append(ids, id)
				}
				return fmt.Sprint("goal-", slices.Index(ids, id)+1)
			})
			out.WriteString("<-- " + timestampPattern.ReplaceAllString(response, `$1":0`) + "\n")
		}
	}
	return out.String()
}
