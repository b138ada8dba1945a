//go:build unix

package rpc_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

var (
	pageCall  = testkit.EncodeRequest("goals.history", M{"session": "s"})
	largeCall = []byte(`{"jsonrpc":"2.0","id":1,"method":"goals.get","params":{"session":"absent"}` + strings.Repeat(" ", schema.MaxMessageBytes-100) + "}")
)

// listenWithLargeHistory starts a server whose session s has a first history page of 1 MB.
func listenWithLargeHistory(t *testing.T, cmd *exec.Cmd, address string) (*testserver.Process, string) {
	server, address := testkit.Listen(t, cmd, address)
	writer := testkit.DialRaw(t, address)
	writer.Create("s", M{"objective": strings.Repeat("x", 250_000)})
	for _, line := range []string{"pause", "resume", "pause"} {
		writer.Call("goals.command", M{"session": "s", "line": line})
	}
	return server, address
}

// requireServedWithinMemoryLimit checks that a well-behaved peer gets responses to a history call and a large message, and checks peak memory.
func requireServedWithinMemoryLimit(t *testing.T, server *testserver.Process, address string) {
	t.Helper()
	client := testkit.DialRaw(t, address)
	client.Call("initialize", nil)
	client.History("s").RequireFields("events.#", 4)
	client.Send(largeCall)
	client.ReadReply().RequireFields("result.seq", 0)
	if peak := server.PeakMB(); peak > 256 {
		t.Errorf("%.0f MB", peak)
	}
}

// readEvictionNotice reads until goal/dropped or an error, and reports whether the reason was the memory limit.
func readEvictionNotice(transport testserver.Transport) bool {
	_ = transport.SetReadDeadline(time.Now().Add(testkit.Timeout))
	for {
		message, err := transport.Receive()
		if err != nil {
			return false
		}
		if bytes.Contains(message, []byte("goal/dropped")) {
			return bytes.Contains(message, []byte("memory limit"))
		}
	}
}

func TestMemoryLimit_EvictsNonReadingPeersWithReason(t *testing.T) {
	pages := slices.Repeat([][]byte{pageCall}, 20)
	for name, messages := range map[string][][]byte{"calls": pages, "batches": {fmt.Appendf(nil, "[%s]", bytes.Join(pages, []byte(",")))}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachSocketType(t, func(t *testing.T, address string) {
				t.Parallel()
				// A peer that reads is no longer stalled, so the eviction must be detected in the server's log.
				log := testkit.WriteFile(t, "")
				cmd := exec.Command("sh", "-c", `exec "$@" 2>"$0"`, log, testkit.PlainBinary(), "--verbose", "--db", testkit.NewDB(t))
				server, address := listenWithLargeHistory(t, cmd, address)
				var stalledPeers []testserver.Transport
				for range 30 {
					peer := testkit.DialRaw(t, address)
					peer.Send(messages...)
					stalledPeers = append(stalledPeers, peer.Wire)
				}
				testkit.WaitUntil(t, "a peer was dropped", func() bool {
					return bytes.Contains(testkit.Must(os.ReadFile(log)), []byte("memory limit"))
				})
				requireServedWithinMemoryLimit(t, server, address)
				notices := make(chan bool, len(stalledPeers))
				for _, transport := range stalledPeers {
					go func() { notices <- readEvictionNotice(transport) }()
				}
				// Peers that were not evicted block on their next read, so the first result is from an evicted peer.
				if !<-notices {
					t.Error("a peer was dropped without the reason")
				}
			})
		})
	}
}

// sendPartialMessage sends most of a large message, and returns a function that waits for the server's next message.
func sendPartialMessage(t *testing.T, address string) (receive func() []byte) {
	text := largeCall[:len(largeCall)-1]
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		socket := testkit.Must(net.Dial("unix", path))
		t.Cleanup(func() { _ = socket.Close() })
		go func() { _, _ = socket.Write(text) }()
		return func() []byte {
			message, _ := testserver.NewStream(socket, socket).Receive()
			return message
		}
	}
	conn, _, err := websocket.Dial(t.Context(), address, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testkit.Token}}})
	testkit.RequireNoError(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	message := testkit.Must(conn.Writer(t.Context(), websocket.MessageText))
	go func() { _, _ = message.Write(text) }()
	return func() []byte {
		_, message, _ := conn.Read(t.Context())
		return message
	}
}

func TestMemoryLimit_EvictsPeersWithPartialMessages(t *testing.T) {
	t.Parallel()
	forEachSocketType(t, func(t *testing.T, address string) {
		t.Parallel()
		server, address := listenWithLargeHistory(t, testkit.PlainCommand(testkit.NewDB(t)), address)
		const peers = 40
		notices := make(chan []byte, peers)
		for range peers {
			receive := sendPartialMessage(t, address)
			go func() { notices <- receive() }()
		}
		select {
		case message := <-notices:
			testkit.RequireContains(t, string(message), "goal/dropped", "memory limit")
		case <-time.After(testkit.Timeout):
			t.Fatal("no peer was evicted")
		}
		requireServedWithinMemoryLimit(t, server, address)
	})
}

// The peers' total demand is several times the memory limit, so some must wait.
func TestMemoryLimit_ServesAllResponsivePeersUnderPressure(t *testing.T) {
	forEachSocketType(t, func(t *testing.T, address string) {
		server, address := listenWithLargeHistory(t, testkit.PlainCommand(testkit.NewDB(t)), address)
		var peers sync.WaitGroup
		for range 16 {
			c := testkit.DialRaw(t, address)
			peers.Go(func() {
				c.Send(largeCall)
				c.ReadReply().RequireFields("result.seq", 0)
				c.Send(fmt.Appendf(nil, "[%s,%[1]s,%[1]s]", pageCall))
				if reply, err := c.Wire.Receive(); bytes.Count(reply, []byte(`"next":null`)) != 3 {
					t.Errorf("%v: %.200s", err, reply)
				}
			})
		}
		peers.Wait()
		requireServedWithinMemoryLimit(t, server, address)
	})
}

// The sleep limits the read rate to about 300 KB/s. It is not used for synchronization.
func TestMemoryLimit_DoesNotEvictSlowReader(t *testing.T) {
	t.Parallel()
	_, address := listenWithLargeHistory(t, testkit.PlainCommand(testkit.NewDB(t)), "unix:"+testkit.SocketPath(t))
	slow := testkit.Must(net.Dial("unix", strings.TrimPrefix(address, "unix:")))
	defer slow.Close()
	testkit.RequireNoError(t, slow.SetDeadline(time.Now().Add(testkit.Timeout)))
	testkit.Must(slow.Write(append(slices.Clone(pageCall), '\n')))
	chunk := make([]byte, 8<<10)
	reply := slices.Clone(chunk[:testkit.Must(slow.Read(chunk))])
	for range 120 {
		testkit.DialRaw(t, address).Send(pageCall)
	}
	for !bytes.HasSuffix(reply, []byte("\n")) {
		time.Sleep(25 * time.Millisecond)
		reply = append(reply, chunk[:testkit.Must(slow.Read(chunk))]...)
	}
	testkit.Parse(t, string(reply)).RequireFields("result.events.#", 4)
}

// On a socket, a large message is sent in chunks that are escaped separately.
func TestSocket_PreservesUnicodeAcrossChunks(t *testing.T) {
	forEachSocketType(t, func(t *testing.T, address string) {
		_, address = testkit.Listen(t, testkit.Command(testkit.NewDB(t)), address)
		objective := strings.Repeat("é漢😀x\x7f", 20_000)
		testkit.DialRaw(t, address).Create("s", M{"objective": objective}).RequireFields("goal.objective", objective)
	})
}
