package rpc

import (
	"context"
	"crypto/rand"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Site is an HTTP listener for browsers, with the token, origin and TLS rules of a WebSocket listener.
type Site struct {
	endpoint tcpEndpoint
	auth     *authPolicy
	scheme   string
	// hostname is the host in the configured address, which may be "".
	hostname string
	// generatedToken is "" if the caller provided the token.
	generatedToken string
}

// ListenSite binds options.Address, which is http://HOST:PORT or https://HOST:PORT. The default scheme is http.
// On loopback, an empty options.Token is replaced with a random one.
func ListenSite(options ListenOptions) (*Site, error) {
	if !strings.Contains(options.Address, "://") {
		options.Address = "http://" + options.Address
	}
	address, err := url.Parse(options.Address)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Port() == "" {
		return nil, ConfigError("the address must be http://HOST:PORT or https://HOST:PORT")
	}
	if err := checkBareAddress(address); err != nil {
		return nil, err
	}
	site := &Site{scheme: address.Scheme, hostname: strings.ToLower(address.Hostname())}
	if options.Token == "" {
		site.generatedToken = rand.Text()
		options.Token = site.generatedToken
	}
	if site.auth, err = newAuthPolicy(&options); err != nil {
		return nil, err
	}
	if site.endpoint, err = listenTCP(address, "https", &options); err != nil {
		return nil, err
	}
	if site.generatedToken != "" && !site.getBoundAddress().IP.IsLoopback() {
		site.Close()
		return nil, ConfigError("a non-loopback address requires a token: set GOAL_SIDECAR_TOKEN or pass --token-file")
	}
	return site, nil
}

func (s *Site) getBoundAddress() *net.TCPAddr { return s.endpoint.listener.Addr().(*net.TCPAddr) }

// URL returns the address to open. A generated token is in its fragment, which browsers do not send.
func (s *Site) URL() string {
	host, port, _ := net.SplitHostPort(s.getBoundAddress().String())
	if s.hostname != "" {
		host = s.hostname
	}
	address := s.scheme + "://" + net.JoinHostPort(host, port) + "/"
	if s.generatedToken != "" {
		address += "#token=" + s.generatedToken
	}
	return address
}

// Close stops listening.
func (s *Site) Close() { _ = s.endpoint.listener.Close() }

// Serve serves handler until ctx is cancelled. A path that starts with protectedPrefix requires the token.
func (s *Site) Serve(ctx context.Context, handler http.Handler, protectedPrefix string) error {
	server := &http.Server{
		ReadTimeout: handshakeTimeout, WriteTimeout: time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: log.New(io.Discard, "", 0), ConnState: newHandshakeLimiter(DefaultMaxConnections).trackConnState,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			status, reason := s.checkHostAndOrigin(r)
			if status == 0 && strings.HasPrefix(r.URL.Path, protectedPrefix) {
				status, reason = s.auth.checkToken(r)
			}
			if status != 0 {
				rejectRequest(w, r, status, reason)
				return
			}
			handler.ServeHTTP(w, r)
		}),
	}
	return serveUntilDone(ctx, server, s.endpoint.addTLS(s.endpoint.listener))
}

// checkHostAndOrigin returns the HTTP status and reason with which to reject r, or 0 to accept it.
func (s *Site) checkHostAndOrigin(r *http.Request) (int, string) {
	host := strings.ToLower(r.Host)
	if !s.isOwnHost(host) {
		return http.StatusForbidden, "this host is not the server's, and is not listed in --allow-origin"
	}
	if values, present := r.Header["Origin"]; present {
		if origin := strings.ToLower(values[0]); origin != s.scheme+"://"+host && !slices.Contains(s.auth.origins, origin) {
			return http.StatusForbidden, unlistedOriginReason
		}
	}
	return 0, ""
}

// isOwnHost rejects a name that DNS rebinding has pointed at the server. It ignores the port, which a tunnel may change.
func (s *Site) isOwnHost(host string) bool {
	hostname := (&url.URL{Host: host}).Hostname()
	switch config := s.endpoint.tlsConfig; {
	case hostname == "":
		return false
	case hostname == s.hostname, hostname == "localhost", net.ParseIP(hostname).IsLoopback():
		return true
	case config != nil && config.Certificates[0].Leaf != nil && config.Certificates[0].Leaf.VerifyHostname(hostname) == nil:
		return true
	}
	return slices.ContainsFunc(s.auth.origins, func(origin string) bool { return strings.HasSuffix(origin, "://"+host) })
}
