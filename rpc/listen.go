package rpc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

// DefaultMaxConnections is the default limit on open connections.
const DefaultMaxConnections = 2048

// ListenOptions configure a Server.
type ListenOptions struct {
	// Address is unix:PATH, ws://HOST:PORT or wss://HOST:PORT.
	Address string
	// Token is the bearer token for WebSocket authentication.
	Token string
	// Origins lists the allowed browser origins, as scheme://host[:port].
	Origins           []string
	CertFile, KeyFile string
	MaxConnections    int
	// OnDrop, if set, is called with the reason when a peer is dropped.
	OnDrop func(peer string, reason error)
}

// Server serves many connections from one service.
type Server struct {
	options  ListenOptions
	listener net.Listener
	// auth is nil on a Unix socket.
	auth *authPolicy
	// slots is a semaphore with one value for each open connection.
	slots       chan struct{}
	limiter     *memoryLimiter
	connections sync.WaitGroup
}

// ConfigError reports invalid ListenOptions.
type ConfigError string

func (e ConfigError) Error() string { return string(e) }

// Listen binds the address. It rejects any configuration that would expose the service to other users.
func Listen(options ListenOptions) (*Server, error) {
	if options.MaxConnections < 1 {
		return nil, ConfigError(fmt.Sprintf("--max-connections is %d; it must be at least 1", options.MaxConnections))
	}
	s := &Server{options: options, slots: make(chan struct{}, options.MaxConnections), limiter: newMemoryLimiter(memoryLimitBytes)}
	var err error
	if path, isUnix := strings.CutPrefix(options.Address, "unix:"); isUnix {
		s.listener, err = listenUnix(strings.TrimPrefix(path, "//"))
		return s, err
	}
	// These messages omit the address, because it may contain a secret.
	address, err := url.Parse(options.Address)
	if err != nil || address.Scheme != "ws" && address.Scheme != "wss" || address.Port() == "" {
		return nil, ConfigError("the address must be unix:PATH, ws://HOST:PORT or wss://HOST:PORT")
	}
	if err := checkBareAddress(address); err != nil {
		return nil, err
	}
	s.auth, err = newAuthPolicy(&options)
	if err != nil {
		return nil, err
	}
	endpoint, err := listenTCP(address, "wss", &options)
	s.listener = endpoint.addTLS(socketListener{endpoint.listener})
	return s, err
}

func checkBareAddress(address *url.URL) error {
	if address.User != nil || address.RawQuery != "" || address.Fragment != "" || strings.Trim(address.Path, "/") != "" {
		return ConfigError("the address must have no user info, path, query or fragment; a token is not accepted in a URL")
	}
	return nil
}

// Address returns the bound address, with the assigned port if port 0 was requested.
func (s *Server) Address() string {
	scheme, _, _ := strings.Cut(s.options.Address, ":")
	if s.auth == nil {
		return scheme + ":" + s.listener.Addr().String()
	}
	return scheme + "://" + s.listener.Addr().String()
}

// Close stops listening, and removes a Unix socket file. Serve does the same before it returns.
func (s *Server) Close() { _ = s.listener.Close() }

func listenUnix(path string) (net.Listener, error) {
	if path == "" || path[0] == '@' {
		return nil, ConfigError("unix: requires a file path, because the file mode is the only access control")
	}
	// A socket that refuses connections is stale, from a crash. Any other file at path must not be removed.
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket", path)
		}
		probe, err := net.DialTimeout("unix", path, time.Second)
		if err == nil {
			return nil, errors.Join(fmt.Errorf("%s is in use by another server", path), probe.Close())
		}
		if !isConnectionRefused(err) {
			return nil, err
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return listenOwnerOnly(path)
}

// Serve accepts connections until ctx is cancelled, then drains them and returns.
func (s *Server) Serve(ctx context.Context, service *methods.Service) error {
	defer s.connections.Wait()
	if s.auth != nil {
		return s.serveHTTP(ctx, service)
	}
	defer context.AfterFunc(ctx, s.Close)()
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // Backoff after a transient error, most likely file descriptor exhaustion.
			continue
		}
		s.connections.Go(func() { s.serveSocket(ctx, service, &socket{Conn: conn}) })
	}
}

func (s *Server) serveSocket(ctx context.Context, service *methods.Service, client *socket) {
	if err := s.acquireSlot(); err != nil {
		newOutbox(newSocketStream(client), client).flushAndClose(err)
		client.drainAndClose(ctx)
		return
	}
	s.serveAdmitted(ctx, "a local client", client, func() error { return serveConnection(ctx, service, newSocketStream(client), client) })
}

func (s *Server) acquireSlot() error {
	select {
	case s.slots <- struct{}{}:
		return nil
	default:
		return fmt.Errorf("the server is at its limit of %d connections", cap(s.slots))
	}
}

// serveAdmitted keeps a memory account open for the peer while run serves it, and then releases its connection slot.
func (s *Server) serveAdmitted(ctx context.Context, name string, client *socket, run func() (dropReason error)) {
	client.account = s.limiter.openAccount(client)
	logging.Logger().Debug("client connected", "peer", name)
	dropReason := run()
	logging.Logger().Debug("client disconnected", "peer", name, "dropped", dropReason != nil)
	s.limiter.closeAccount(client.account)
	if dropReason != nil && s.options.OnDrop != nil {
		s.options.OnDrop(name, dropReason)
	}
	// A peer may reconnect as soon as its connection closes, so the slot is released first.
	// An evicted peer's socket may linger, and keeps its slot until it is closed.
	if client.wasEvicted() {
		client.drainAndClose(ctx)
		<-s.slots
		return
	}
	<-s.slots
	client.drainAndClose(ctx)
}
