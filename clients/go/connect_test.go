//go:build unix

package goalsidecar_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	gs "github.com/goal-sidecar/goal-sidecar/clients/go"
)

const token = "0123456789abcdef0123456789abcdef"

// startServer starts a listening sidecar, and returns its address and a function that kills it.
func startServer(t *testing.T, db, address string, flags ...string) (string, func()) {
	server := exec.Command(binary, append([]string{"--db", db, "--listen", address}, flags...)...)
	server.Env = append(os.Environ(), "GOAL_SIDECAR_TOKEN="+token)
	output := must(server.StdoutPipe())
	server.Stderr = server.Stdout
	panicOnError(server.Start())
	kill := sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	t.Cleanup(kill)
	line := must(bufio.NewReader(output).ReadString('\n'))
	_, address, ok := strings.Cut(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatal(line)
	}
	return address, kill
}

// createCertificate returns a server's flags for httptest's loopback certificate, and a configuration that trusts it.
func createCertificate(t *testing.T) ([]string, *tls.Config) {
	source := httptest.NewTLSServer(nil)
	defer source.Close()
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	private := must(x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey))
	panicOnError(os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}), 0o600))
	panicOnError(os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(source.Certificate())
	return []string{"--tls-cert", cert, "--tls-key", key}, &tls.Config{RootCAs: roots}
}

func TestConnect_ReconnectsAfterServerRestart(t *testing.T) {
	tlsFlags, tlsConfig := createCertificate(t)
	for address, flags := range map[string][]string{"unix:goals.sock": nil, "ws://127.0.0.1:0": nil, "wss://127.0.0.1:0": tlsFlags} {
		t.Run(address, func(t *testing.T) {
			ctx, db := t.Context(), newDB(t)
			address, kill := startServer(t, db, address, flags...)
			client := must(gs.Connect(ctx, address, gs.ConnectOptions{Token: token, TLS: tlsConfig}))
			defer client.Close()
			s := client.Session("s")
			goal := must(s.Create(ctx, strings.Repeat("é", 100_000)))
			watch := must(s.Watch(ctx))

			kill()
			requireEqual(t, readNextChange(t, watch).Goal.Activation, gs.Disarmed)
			startServer(t, db, address, flags...)
			requireEqual(t, readNextChange(t, watch).Goal.Ref(), goal.Ref())
			requireEqual(t, must(s.Resume(ctx, goal.Ref())).Activation, gs.Armed)
			requireEqual(t, readNextChange(t, watch).Operation, "resume")
			requireEqual(t, client.Close(), nil)
		})
	}
}

func TestConnect_VerifiesCertificateAndToken(t *testing.T) {
	flags, tlsConfig := createCertificate(t)
	address, _ := startServer(t, newDB(t), "wss://127.0.0.1:0", flags...)
	t.Setenv("GOAL_SIDECAR_TOKEN", token)
	panicOnError(must(gs.Connect(t.Context(), address, gs.ConnectOptions{TLS: tlsConfig})).Close())
	_, err := gs.Connect(t.Context(), address, gs.ConnectOptions{})
	requireErrorType[*gs.ConnectionError](t, err, "certificate")
	_, err = gs.Connect(t.Context(), address, gs.ConnectOptions{TLS: tlsConfig, Token: "wrong"})
	requireErrorType[*gs.ConnectionError](t, err, "401")
}

func TestConnect_DoesNotFollowRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the client followed the redirect")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer server.Close()
	_, err := gs.Connect(t.Context(), strings.Replace(server.URL, "http", "ws", 1), gs.ConnectOptions{Token: token})
	requireErrorType[*gs.ConnectionError](t, err, "302")
}
