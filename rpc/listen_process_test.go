//go:build unix

package rpc_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func forEachSocketType(t *testing.T, test func(t *testing.T, address string)) {
	t.Run("unix", func(t *testing.T) { test(t, "unix:"+testkit.SocketPath(t)) })
	t.Run("ws", func(t *testing.T) { test(t, "ws://127.0.0.1:0") })
}

func TestListen_ActivationIsPerConnection(t *testing.T) {
	forEachSocketType(t, func(t *testing.T, address string) {
		_, address = testkit.Listen(t, testkit.Command(testkit.NewDB(t)), address)
		a, b := testkit.DialRaw(t, address), testkit.Dial(t, address)
		b.Call("goals.watch", nil)
		a.Create("s").RequireFields("goal.activation", "armed")
		b.RequireNotification("goal/changed").RequireFields("goal.activation", "disarmed")
		b.StartRound("s").RequireFields("reason", "disarmed")

		a.Send([]byte("not JSON"), bytes.Repeat([]byte("x"), 9<<20))
		a.ReadReply().RequireFields("error.code", -32700)
		a.ReadReply().RequireFields("error.data.code", "GOAL_TOO_LARGE")
		a.StartRound("s").RequireFields("admitted", true)
		_ = a.Wire.Close()
		b.Mutate("s", "resume", M{"drive": false})
		testkit.Dial(t, address).StartRound("s").RequireFields("reason", "disarmed")
	})
}

func TestListen_ServesConcurrentWriters(t *testing.T) {
	forEachSocketType(t, func(t *testing.T, address string) {
		_, address = testkit.Listen(t, testkit.Command(testkit.NewDB(t)), address)
		var writers sync.WaitGroup
		for i := range 16 {
			c, session := testkit.Dial(t, address), fmt.Sprint(i)
			writers.Go(func() {
				c.Call("goals.watch", M{"session": fmt.Sprint((i + 1) % 16)})
				c.Create(session)
				for round := range 30 {
					c.StartRound(session).RequireFields("round", round+1)
				}
			})
		}
		writers.Wait()
	})
}

func TestListen_DrainsOnSIGTERM(t *testing.T) {
	forEachSocketType(t, func(t *testing.T, address string) {
		db := testkit.NewDB(t)
		server, address := testkit.Listen(t, testkit.Command(db), address)
		c, idle := testkit.DialRaw(t, address), testkit.DialRaw(t, address)
		idle.Get("s")
		// A WebSocket client completes the close handshake only while it is reading.
		go func() { _, _ = idle.Wire.Receive() }()
		for i := range 100 {
			c.Wire.Send(testkit.EncodeRequest("goals.mutate", testkit.CreateParams(fmt.Sprint(i))))
		}
		c.Send()
		c.ReadReply()
		testkit.RequireNoError(t, server.Cmd.Process.Signal(syscall.SIGTERM))
		remainingCount, _ := c.CountReplies() // The final error depends on the socket type.
		testkit.RequireNoError(t, server.Wait())
		testkit.Spawn(t, db).Call("goals.list", nil).RequireFields("sessions.#", 1+remainingCount)
	})
}

func TestListen_UnixSocketIsOwnerOnlyAndExclusive(t *testing.T) {
	db, path := testkit.NewDB(t), testkit.SocketPath(t)
	server, address := testkit.Listen(t, testkit.Command(db, "--max-connections", "1"), "unix:"+path)
	if mode := testkit.Must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode %o", mode)
	}
	testkit.Run(db, "--listen", address).RequireExit(t, 1, "in use")
	testkit.Run(db, "--listen", "unix:"+db).RequireExit(t, 1, "not a socket")
	testkit.Dial(t, address).Get("s")
	testkit.RequireContains(t, testkit.DialRaw(t, address).RequireNotification("goal/dropped").Text("reason"), "limit of 1")
	server.Kill()
	testkit.Listen(t, testkit.Command(db), address)
	testkit.Dial(t, address).Get("s")
}

func TestListen_RejectsInsecureConfiguration(t *testing.T) {
	db, file := testkit.NewDB(t), testkit.WriteFile(t, testkit.Token)
	testkit.Run(db, "--listen", "ws://127.0.0.1:0").RequireExit(t, 2, "requires a token")
	testkit.Run(db, "--listen", "ws://127.0.0.1:0", "--token-file", testkit.WriteFile(t, "\n")).RequireExit(t, 2, "requires a token")
	for address, expected := range map[string]string{
		"ws://0.0.0.0:0": "TLS", "ws://:0": "TLS", "wss://127.0.0.1:0": "--tls-cert", "http://127.0.0.1:0": "must be", "unix:@abstract": "path",
		"ws://127.0.0.1:0/?token=hidden": "not accepted in a URL",
	} {
		out := testkit.Run(db, "--listen", address, "--token-file", file).RequireExit(t, 2, expected)
		if strings.Contains(out.Stderr, "hidden") {
			t.Error(out.Stderr)
		}
	}
	testkit.Run(db, "--listen", "ws://127.0.0.1:0", "--token-file", file, "--allow-origin", "*").RequireExit(t, 2, "origin")
}

func TestWebSocket_AuthenticatesHandshake(t *testing.T) {
	// The test server's certificate is for 127.0.0.1.
	tlsServer := httptest.NewTLSServer(nil)
	defer tlsServer.Close()
	certificate := tlsServer.TLS.Certificates[0]
	asPEM := func(kind string, der []byte) string {
		return testkit.WriteFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	cmd := testkit.Command(testkit.NewDB(t), "--allow-origin", "https://App.example:443/", "--max-connections", "3",
		"--tls-cert", asPEM("CERTIFICATE", certificate.Certificate[0]), "--tls-key", asPEM("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))),
		"--token-file", testkit.WriteFile(t, "\ufefffrom-file\r\n"))
	_, address := testkit.Listen(t, cmd, "wss://127.0.0.1:0")
	trusted := x509.NewCertPool()
	trusted.AddCert(tlsServer.Certificate())
	httpClient := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
	formatSubprotocols := func(token string) string {
		return "goal-sidecar, goal-sidecar.bearer." + base64.RawURLEncoding.EncodeToString([]byte(token))
	}
	const bearer = "Bearer from-file"
	for _, c := range []struct {
		status                                  int
		query, authorization, protocols, origin string
	}{
		{status: 401},
		{status: 401, authorization: "Bearer "},
		{status: 401, authorization: bearer + "x"},
		{status: 401, query: "/?token=from-file"},
		{status: 401, protocols: formatSubprotocols("from-fil"), origin: "https://app.example"},
		{status: 403, authorization: bearer, origin: "https://app.example.evil.example"},
		{status: 403, authorization: bearer, origin: "http://app.example"},
		{status: 403, authorization: bearer, origin: "null"},
		{status: 403, authorization: bearer, origin: strings.Replace(address, "wss", "https", 1)},
		{status: 101, authorization: bearer},
		{status: 101, authorization: "bearer from-file"},
		{status: 101, protocols: formatSubprotocols("from-file"), origin: "https://app.example"},
		{status: 503, authorization: bearer},
	} {
		options := &websocket.DialOptions{HTTPClient: httpClient, HTTPHeader: http.Header{"Authorization": {c.authorization}}}
		if c.protocols != "" {
			options.Subprotocols = strings.Split(c.protocols, ", ")
		}
		if c.origin != "" {
			options.HTTPHeader.Set("Origin", c.origin)
		}
		conn, response, err := websocket.Dial(t.Context(), address+c.query, options)
		if response == nil || response.StatusCode != c.status {
			t.Errorf("%+v: %v", c, err)
		} else if conn != nil {
			t.Cleanup(func() { _ = conn.CloseNow() })
		}
	}
}

func TestWebSocket_ReadsFrameSentWithHandshake(t *testing.T) {
	_, address := testkit.Listen(t, testkit.Command(testkit.NewDB(t)), "ws://127.0.0.1:0")
	socket := testkit.Must(net.Dial("tcp", strings.TrimPrefix(address, "ws://")))
	defer socket.Close()
	const request = `{"jsonrpc":"2.0","id":1,"method":"initialized"}`
	handshake := "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nAuthorization: Bearer " + testkit.Token + "\r\n\r\n"
	// A final text frame, whose masking key of zero leaves the payload unchanged.
	frameHeader := []byte{0x81, 0x80 | byte(len(request)), 0, 0, 0, 0}
	testkit.Must(fmt.Fprintf(socket, "%s%s%s", handshake, frameHeader, request))
	testkit.RequireNoError(t, socket.SetReadDeadline(newDeadline()))
	testkit.RequireContains(t, testkit.Must(bufio.NewReader(socket).ReadString('}')), `"id":1,"result":null}`)
}
