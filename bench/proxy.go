//go:build linux

package main

import (
	"bytes"
	"fmt"
	"log"
	"os/exec"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// runProxySuite measures the latency that `goal-sidecar acp` adds to a message. The agent is cat,
// so each message is echoed, and crosses the proxy once in each direction.
func runProxySuite() {
	direct, idle, inRound := startProcess("cat"), startProxyOnCat(), startProxyOnCat()
	defer direct.Kill()
	defer idle.Kill()
	defer inRound.Kill()
	// cat echoes the round's prompt and never responds to it, so the round stays in progress.
	returned := echoMessage(inRound, []byte(`{"jsonrpc":"2.0","id":2,"method":"session/prompt","params":{"sessionId":"s","prompt":[{"type":"text","text":"/goal Ship it"}]}}`))
	for !bytes.Contains(returned, []byte("session/prompt")) {
		returned = must(inRound.Receive())
	}

	printHeader("text in an update", "there and back with no proxy (µs)", "added to a message (µs)", "added during a round (µs)")
	for _, size := range []int{100, 10_000, 100_000} {
		const update = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":` +
			`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%q}}}}`
		message := fmt.Appendf(nil, update, strings.Repeat("some text\n", size/10))
		through := func(p *testserver.Process) func() float64 {
			return func() float64 { return measureEchoMicros(p, message) }
		}
		times := measureInterleaved(*sampleCount, through(direct), through(idle), through(inRound))
		added := func(s samples) float64 { return (s.median() - times[0].median()) / 2 }
		printRow(fmt.Sprintf("%d bytes", size), times[0], added(times[1]), added(times[2]))
	}
}

// startProxyOnCat returns a proxy with one open conversation. cat echoes the session/load request, and then its response.
func startProxyOnCat() *testserver.Process {
	cmd := exec.Command(sidecarBinary, "acp", "--db", newDB(), "--", "cat")
	cmd.Env = append(cmd.Environ(), "TMPDIR="+newDir()) // A proxy that is killed does not remove its temporary directory.
	p := startCommand(cmd)
	echoMessage(p, []byte(`{"jsonrpc":"2.0","id":1,"method":"session/load","params":{"sessionId":"s","cwd":"/","mcpServers":[]}}`))
	echoMessage(p, []byte(`{"jsonrpc":"2.0","id":1,"result":{}}`))
	must(p.Receive()) // This is the list of commands.
	return p
}

// measureEchoMicros returns the median round-trip time of message, which must be echoed unchanged.
func measureEchoMicros(p *testserver.Process, message []byte) float64 {
	var times samples
	for range 300 {
		startTime := time.Now()
		returned := echoMessage(p, message)
		times = append(times, float64(time.Since(startTime).Nanoseconds())/1000)
		if !bytes.Equal(bytes.TrimSpace(returned), message) {
			log.Panicf("the echoed message was modified: %.200s", returned)
		}
	}
	return times.median()
}

func echoMessage(p *testserver.Process, message []byte) []byte {
	p.Send(message)
	panicOnError(p.Flush())
	return must(p.Receive())
}
