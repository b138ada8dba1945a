package goalsidecar

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/coder/websocket"
)

// ConnectOptions configure the connection to a listening sidecar.
type ConnectOptions struct {
	// Token is the bearer token for WebSocket authentication. The default is $GOAL_SIDECAR_TOKEN.
	Token string
	// TLS configures wss://. Set its RootCAs to trust a private certificate.
	TLS *tls.Config
	Options
}

// Connect connects to a sidecar that listens at unix:PATH, ws://… or wss://…, and reconnects after a disconnect.
// It rejects ws:// for a non-loopback host, which would expose the token. The context applies only to startup.
func Connect(ctx context.Context, address string, options ConnectOptions) (*Client, error) {
	dial, err := options.newDialer(address)
	if err != nil {
		return nil, &ConnectionError{Err: err}
	}
	return startClient(ctx, &connection{dial: dial, options: options.Options, reconnects: true})
}

func (o *ConnectOptions) newDialer(address string) (dialer, error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return newUnixDialer(strings.TrimPrefix(path, "//"))
	}
	if err := checkWebSocketURL(address); err != nil {
		return nil, err
	}
	return newWebSocketDialer(address, cmp.Or(o.Token, os.Getenv("GOAL_SIDECAR_TOKEN")), o.TLS), nil
}

func newUnixDialer(path string) (dialer, error) {
	// The path is resolved now, so that a reconnect uses the same socket from any working directory.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (transport, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err != nil {
			return nil, newDialError(err)
		}
		return newLineTransport(socket), nil
	}, nil
}

// checkWebSocketURL rejects a URL that would expose the token. Its errors omit the URL, which may contain a secret.
func checkWebSocketURL(address string) error {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || parsed.Scheme != "ws" && parsed.Scheme != "wss" || parsed.Hostname() == "":
		return errors.New("the URL must be ws://, wss:// or unix:PATH")
	case parsed.User != nil || parsed.RawQuery != "":
		return errors.New("the URL must not contain credentials or a query: use the Token option")
	case parsed.Scheme == "ws" && !isLoopback(parsed.Hostname()):
		return errors.New("a non-loopback host requires TLS to protect the token: use wss://")
	}
	return nil
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func newWebSocketDialer(address, token string, config *tls.Config) dialer {
	options := &websocket.DialOptions{
		HTTPHeader: http.Header{},
		// Proxies and redirects are disabled, because either could send the token to another host.
		HTTPClient: &http.Client{
			Transport:     &http.Transport{TLSClientConfig: config.Clone(), IdleConnTimeout: gracePeriod},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if token != "" {
		options.HTTPHeader.Set("Authorization", "Bearer "+token)
	}
	return func(ctx context.Context) (transport, error) {
		socket, _, err := websocket.Dial(ctx, address, options)
		if err != nil {
			return nil, newDialError(err)
		}
		socket.SetReadLimit(-1) // After JSON escaping, a response can exceed the request size limit.
		return webSocketTransport{socket}, nil
	}
}

func newDialError(cause error) error {
	return fmt.Errorf("could not connect to goal-sidecar: %w", cause)
}

// webSocketTransport is a transport that sends each message as one WebSocket message.
type webSocketTransport struct{ socket *websocket.Conn }

func (w webSocketTransport) readMessage() ([]byte, error) {
	_, message, err := w.socket.Read(context.Background())
	if err != nil {
		return nil, newDisconnectError(err)
	}
	return message, nil
}

func (w webSocketTransport) writeMessages(messages [][]byte) error {
	for _, message := range messages {
		if err := w.socket.Write(context.Background(), websocket.MessageText, message); err != nil {
			return err
		}
	}
	return nil
}

func (w webSocketTransport) closeWrite() { _ = w.socket.Close(websocket.StatusNormalClosure, "") }

func (w webSocketTransport) close() { _ = w.socket.CloseNow() }
