//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// contentionDuration is how long a well-behaved peer is timed while other peers are stalled.
const contentionDuration = 4 * time.Second

var (
	longObjective = strings.Repeat("x", 250_000)
	largePage     = call{"goals.history", `{"session":"large"}`, `"next":4`}
	largeMessage  = call{"goals.get", `{"session":"small"` + strings.Repeat(" ", schema.MaxMessageBytes-100) + "}", `"seq":1`}
	smallGet      = call{"goals.get", `{"session":"small"}`, `"seq":1`}
)

// stallScenario is a group of peers that all stall in the same way.
type stallScenario struct {
	name  string
	peers int
	// connect connects one peer, which stays connected until ctx is cancelled.
	connect func(ctx context.Context, address string)
}

func runContentionSuite() {
	db := createStoreWithEdits(8)
	printHeader("crowd", "socket", "peak MB", "longest small get, ms", "longest 1 MB page, ms", "longest 8 MiB message, ms")
	for _, c := range []stallScenario{
		{"100 ask for 40 pages and never read", 100, sendWithoutReading},
		{"100 leave 8 MiB unfinished", 100, sendPartialMessage},
		{"2,000 ask for 40 pages and never read", 2000, sendWithoutReading},
		{"2,000 leave 8 MiB unfinished", 2000, sendPartialMessage},
	} {
		for _, address := range []string{"unix:" + newSocketPath(), "ws://127.0.0.1:0"} {
			measureWithStalledPeers(db, address, c)
		}
	}
	measureWithLargeSession()
}

// newSocketPath returns a relative path, because the path of a Unix socket must be short.
func newSocketPath() string {
	return filepath.Join(must(filepath.Rel(must(os.Getwd()), newDir())), "socket")
}

// createStoreWithEdits returns a database with a small session, and a large one of eventCount events of 250 KB.
func createStoreWithEdits(eventCount int) string {
	db := newDB()
	p := startProcess(sidecarBinary, "--db", db)
	defer p.Kill()
	newGoal(p, "small", shortObjective)
	large := newGoal(p, "large", longObjective)
	runLoad(p, []callGenerator{large.editObjective}, eventCount-1, time.Hour)
	panicOnError(p.Close())
	panicOnError(p.Wait())
	return db
}

func measureWithStalledPeers(db, address string, c stallScenario) {
	p, address := startListeningServer(db, address)
	defer p.Kill()
	calls := []call{smallGet, largePage, largeMessage}
	var transports []testserver.Transport
	for range calls {
		transport := must(testserver.Dial(address, token))
		callServer(transport, call{"initialize", "{}", ""}) // The clients also call this first.
		transports = append(transports, transport)
	}
	ctx, disconnectPeers := context.WithCancel(context.Background())
	defer disconnectPeers()
	for range c.peers {
		c.connect(ctx, address)
	}
	timing, stop := context.WithTimeout(ctx, contentionDuration)
	defer stop()
	maxLatencies := make([]float64, len(calls))
	var timers sync.WaitGroup
	for i, transport := range transports {
		defer transport.Close()
		timers.Go(func() { maxLatencies[i] = measureMaxLatency(timing, transport, calls[i]) })
	}
	timers.Wait()
	kind, _, _ := strings.Cut(address, ":")
	printRow(c.name, kind, p.PeakMB(), maxLatencies[0], maxLatencies[1], maxLatencies[2])
}

// measureMaxLatency repeats a call until ctx is cancelled, and returns its maximum latency in milliseconds.
func measureMaxLatency(ctx context.Context, transport testserver.Transport, c call) (maxLatency float64) {
	for {
		startTime := time.Now()
		callServer(transport, c)
		elapsed := time.Since(startTime)
		maxLatency = max(maxLatency, float64(elapsed)/float64(time.Millisecond))
		// The sleep leaves CPU time for the work being measured.
		select {
		case <-ctx.Done():
			return maxLatency
		case <-time.After(min(elapsed, 100*time.Millisecond) + time.Millisecond):
		}
	}
}

func sendWithoutReading(ctx context.Context, address string) {
	transport := must(testserver.Dial(address, token))
	context.AfterFunc(ctx, func() { _ = transport.Close() })
	for id := range 40 {
		transport.Send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, largePage.method, largePage.params))
	}
	panicOnError(transport.Flush())
}

var partialMessage = sync.OnceValue(func() []byte { return bytes.Repeat([]byte("x"), schema.MaxMessageBytes-100) })

// sendPartialMessage writes in the background and ignores errors, since the server may apply backpressure or evict the peer.
func sendPartialMessage(ctx context.Context, address string) {
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		socket := must(net.Dial("unix", path))
		context.AfterFunc(ctx, func() { _ = socket.Close() })
		go func() { _, _ = socket.Write(partialMessage()) }()
		return
	}
	conn, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}})
	panicOnError(err)
	context.AfterFunc(ctx, func() { _ = conn.CloseNow() })
	message := must(conn.Writer(ctx, websocket.MessageText))
	go func() { _, _ = message.Write(partialMessage()) }()
}

func measureWithLargeSession() {
	const events = 1152
	db := createStoreWithEdits(events)
	latest := fmt.Sprint(`"seq":`, events)
	printHeader("beside a session of 288 MB", "its own ms", "longest get on another connection, ms")
	forks := 0
	fork := func() call {
		forks++
		return call{"goals.fork", fmt.Sprintf(`{"session":"large","child":"child-%d"}`, forks), latest}
	}
	for _, work := range []struct {
		name    string
		watched bool
		call    func() call
	}{
		{"cold replay", false, func() call { return call{"goals.get", `{"session":"large"}`, latest} }},
		{"fork", false, fork},
		{"fork, with a watcher on all sessions", true, fork},
	} {
		var durations, maxLatencies samples
		for range min(*sampleCount, 3) {
			elapsed, maxLatency := measureGetsDuringCall(db, work.call(), work.watched)
			durations, maxLatencies = append(durations, elapsed), append(maxLatencies, maxLatency)
		}
		printRow(work.name, durations, slices.Max(maxLatencies))
	}
}

// measureGetsDuringCall makes a call on a new server, and returns its duration and the maximum latency of concurrent gets, in milliseconds.
func measureGetsDuringCall(db string, c call, watched bool) (elapsed, maxLatency float64) {
	p, address := startListeningServer(db, "unix:"+newSocketPath())
	defer p.Kill()
	caller, other := must(testserver.Dial(address, token)), must(testserver.Dial(address, token))
	defer caller.Close()
	defer other.Close()
	callServer(other, smallGet)
	if watched {
		callServer(caller, watchAll)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var timer sync.WaitGroup
	timer.Go(func() { maxLatency = measureMaxLatency(ctx, other, smallGet) })
	startTime := time.Now()
	callServer(caller, c)
	elapsed = millisecondsSince(startTime)
	cancel()
	timer.Wait()
	return elapsed, maxLatency
}
