package rpc

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

const (
	subprotocol = "goal-sidecar"
	// tokenSubprotocol carries the token, in base64url, for browsers, which cannot set headers.
	tokenSubprotocol = "goal-sidecar.bearer."
	handshakeTimeout = 10 * time.Second
	maxHeaderBytes   = 16 << 10

	unlistedOriginReason = "this origin is not listed in --allow-origin"
)

// authPolicy implements WebSocket authentication: a bearer token and an origin allowlist.
type authPolicy struct {
	// tokenHash makes the comparison constant-time for a token of any length.
	tokenHash [sha256.Size]byte
	origins   []string
}

func newAuthPolicy(options *ListenOptions) (*authPolicy, error) {
	if options.Token == "" {
		return nil, ConfigError("WebSocket requires a token: set GOAL_SIDECAR_TOKEN or pass --token-file")
	}
	if strings.ContainsFunc(options.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, ConfigError("the token must be printable ASCII without whitespace")
	}
	policy := &authPolicy{tokenHash: sha256.Sum256([]byte(options.Token))}
	for _, rawOrigin := range options.Origins {
		origin, err := url.Parse(strings.ToLower(rawOrigin))
		if err != nil || origin.Scheme == "" || origin.Host == "" || strings.Trim(origin.Path, "/") != "" || strings.Contains(rawOrigin, "*") {
			return nil, ConfigError(fmt.Sprintf("origin %q must be exactly scheme://host[:port]", rawOrigin))
		}
		// Browsers omit the default port.
		host := strings.TrimSuffix(origin.Host, map[string]string{"http": ":80", "https": ":443"}[origin.Scheme])
		policy.origins = append(policy.origins, origin.Scheme+"://"+host)
	}
	return policy, nil
}

// authenticateRequest returns the HTTP status and reason with which to reject a handshake, or 0 to accept it.
func (p *authPolicy) authenticateRequest(r *http.Request) (int, string) {
	if origin, present := r.Header["Origin"]; present && !slices.Contains(p.origins, strings.ToLower(origin[0])) {
		return http.StatusForbidden, unlistedOriginReason
	}
	return p.checkToken(r)
}

// checkToken is like authenticateRequest, but ignores the origin.
func (p *authPolicy) checkToken(r *http.Request) (int, string) {
	if tokenHash := sha256.Sum256([]byte(extractToken(r))); subtle.ConstantTimeCompare(tokenHash[:], p.tokenHash[:]) != 1 {
		return http.StatusUnauthorized, "the token is missing or invalid"
	}
	return 0, ""
}

func extractToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	for protocol := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if encoded, found := strings.CutPrefix(strings.TrimSpace(protocol), tokenSubprotocol); found {
			if token, err := base64.RawURLEncoding.DecodeString(encoded); err == nil {
				return string(token)
			}
		}
	}
	return ""
}

// tcpEndpoint is a bound address. tlsConfig is nil without TLS.
type tcpEndpoint struct {
	listener  *net.TCPListener
	tlsConfig *tls.Config
}

// listenTCP binds address, with TLS if its scheme is secureScheme.
func listenTCP(address *url.URL, secureScheme string, options *ListenOptions) (endpoint tcpEndpoint, err error) {
	// The host is resolved once, so that the validated address is the one that is bound.
	resolved, err := net.ResolveTCPAddr("tcp", address.Host)
	if err != nil {
		return endpoint, err
	}
	secure, hasCertificate := address.Scheme == secureScheme, options.CertFile != "" || options.KeyFile != ""
	switch {
	case !secure && !resolved.IP.IsLoopback():
		return endpoint, ConfigError("a non-loopback address requires TLS to protect the token: use " + secureScheme + ":// with --tls-cert and --tls-key")
	case secure && (options.CertFile == "" || options.KeyFile == "") || !secure && hasCertificate:
		return endpoint, ConfigError(secureScheme + "://, --tls-cert and --tls-key must be used together")
	case secure:
		certificate, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
		if err != nil {
			return endpoint, fmt.Errorf("loading the TLS certificate: %w", err)
		}
		endpoint.tlsConfig = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	endpoint.listener, err = net.ListenTCP("tcp", resolved)
	return endpoint, err
}

// addTLS returns listener with the endpoint's TLS configuration, if it has one.
func (e tcpEndpoint) addTLS(listener net.Listener) net.Listener {
	if e.tlsConfig == nil {
		return listener
	}
	return tls.NewListener(listener, e.tlsConfig)
}

// socketKey is the context key of a request's socket.
type socketKey struct{}

func withSocket(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, socketKey{}, conn)
}

// serveWebSocket upgrades an admitted request and serves the connection.
func (s *Server) serveWebSocket(ctx context.Context, service *methods.Service, w http.ResponseWriter, r *http.Request) {
	t, err := acceptWebSocket(w, r)
	if err != nil {
		<-s.slots // acceptWebSocket has already sent the error response.
		return
	}
	client := r.Context().Value(socketKey{}).(*socket)
	s.serveAdmitted(ctx, r.RemoteAddr, client, func() error {
		t.allocator = newInputAllocator(client)
		return serveConnection(ctx, service, t, client)
	})
}

func (s *Server) serveHTTP(ctx context.Context, service *methods.Service) error {
	server := &http.Server{
		ReadTimeout: handshakeTimeout, WriteTimeout: handshakeTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: log.New(io.Discard, "", 0), ConnState: newHandshakeLimiter(s.options.MaxConnections).trackConnState, ConnContext: withSocket,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if status, reason := s.auth.authenticateRequest(r); status != 0 {
				rejectRequest(w, r, status, reason)
			} else if err := s.acquireSlot(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			} else {
				s.connections.Add(1)
				defer s.connections.Done()
				s.serveWebSocket(ctx, service, w, r)
			}
		}),
	}
	return serveUntilDone(ctx, server, s.listener)
}

func rejectRequest(w http.ResponseWriter, r *http.Request, status int, reason string) {
	logging.Logger().Info("authentication failed", "peer", r.RemoteAddr, "status", status)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Connection", "close")
	http.Error(w, reason, status)
}

// serveUntilDone runs server until ctx is cancelled, and then gives its requests one second to finish.
func serveUntilDone(ctx context.Context, server *http.Server, listener net.Listener) error {
	closed := make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		defer close(closed)
		shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(shutdownCtx) // Close ends the connections that remain.
		_ = server.Close()
	})()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	<-closed
	return nil
}
