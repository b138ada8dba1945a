package postgres

import (
	"context"
	"net"
	"time"
)

// SetTimeout sets the round-trip timeout, for tests in which the server never responds.
func (s *Store) SetTimeout(timeout time.Duration) { s.timeout = timeout }

// WrapSockets applies wrap to the socket of each subsequent connection.
func (s *Store) WrapSockets(wrap func(net.Conn) net.Conn) {
	dial := s.config.DialFunc
	s.config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return wrap(socket), nil
	}
}
