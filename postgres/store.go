// Package postgres stores the log in PostgreSQL, for workers on many machines.
//
// Writers to different sessions never block each other. Concurrency control is optimistic: a transaction
// buffers its writes, and Commit sends them in one round trip together with their preconditions.
// UNIQUE (session, seq) resolves a conflict: the losing transaction writes nothing and is retried.
//
// No lock, setting or prepared statement outlives a transaction, so a connection pooler may run in
// transaction mode. An in-doubt commit, which received no response, is resolved before Commit returns.
package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// defaultTimeout is the timeout of one round trip to the server.
const defaultTimeout = 10 * time.Second

// Store implements core.Store.
type Store struct {
	config *pgconn.Config
	// name is the database's URL without credentials.
	name    string
	mode    store.Mode
	timeout time.Duration
	guard   store.Guard

	// conn is nil while disconnected. The next Begin reconnects.
	conn *conn
	// reconnects counts the connections lost since the last successful Commit.
	reconnects int

	// identity is read on connect. Every round trip verifies that it is unchanged.
	identity   logIdentity
	generation int64
	// lastWritten and lastSeen are events that must still exist after a reconnect.
	lastWritten, lastSeen eventRef

	// Commit ids increment from a random start. The caller knows the outcome of those from firstKnownID to lastID.
	firstKnownID, lastID int64
	// lookUpRequests is set after a conflict, which may be caused by an idempotency key that was wrongly assumed to be unused.
	lookUpRequests bool
}

// IsURL reports whether location, a --db value, is a PostgreSQL URL.
func IsURL(location string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(location), "://")
	return found && (scheme == "postgres" || scheme == "postgresql")
}

// New returns the store at url. The first Begin connects, and creates or migrates the tables if mode allows.
func New(url string, mode store.Mode) (*Store, error) {
	_, rest, _ := strings.Cut(url, "://")
	config, err := pgconn.ParseConfig("postgres://" + rest)
	// An unescaped character in a password makes the rest of it parse as the host or the database name, which errors include.
	if err != nil || strings.Contains(config.Host+config.Database, "@") {
		return nil, core.Errorf(core.StoreFailed, "the PostgreSQL URL or a file that it names is not valid; "+
			"it is not shown because it may contain a password, in which special characters must be percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = defaultTimeout / 2
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "goal-sidecar"
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	// Reads from a standby are stale. Only a ReadOnly store may select a standby, with target_session_attrs.
	if mode != store.ReadOnly {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	} else if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	name := "postgres://" + net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database
	start := rand.Int64N(1 << 62)
	return &Store{config: config, name: name, mode: mode, timeout: defaultTimeout, firstKnownID: start + 1, lastID: start}, nil
}

// Begin implements core.Store. It makes no round trip unless it has to connect.
func (s *Store) Begin(write bool) (core.Tx, error) {
	s.guard.EndOpenTx()
	if write && s.mode == store.ReadOnly {
		return nil, core.Errorf(core.StoreFailed, "%s was opened only for reading; nothing was written", s.name)
	}
	if s.conn != nil && s.conn.isClosedWhileIdle() {
		s.disconnect()
	}
	if s.conn == nil {
		if err := s.connect(); err != nil {
			return nil, s.wrapError(err)
		}
	}
	s.lastID++
	return s.guard.Wrap(&tx{store: s, write: write, id: s.lastID, generation: s.generation}, write, s.identity.format), nil
}

func newTimeoutContext(timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), timeout)
}

// rollbackIfOpen rolls back any open transaction on the server, and closes the connection if that fails.
func (s *Store) rollbackIfOpen() {
	if s.conn == nil {
		return
	}
	if !s.conn.IsClosed() && s.conn.inTransaction() {
		ctx, cancel := newTimeoutContext(s.timeout)
		defer cancel()
		_ = s.conn.execBatch(ctx, newStatement("ROLLBACK")) // The transaction status, checked below, reveals a failure.
	}
	if s.conn.IsClosed() || s.conn.inTransaction() {
		s.disconnect()
	}
}

// CheckIntegrity implements core.Store. PostgreSQL validates pages as it reads them, so this checks only the derived goal_heads table.
func (s *Store) CheckIntegrity() ([]string, error) {
	const sql = "SELECT count(*) FROM (" + latestEventsQuery + " EXCEPT SELECT session, position, phase FROM goal_heads) wrong"
	if _, err := s.Begin(false); err != nil || !s.identity.hasCurrentHeads {
		return nil, err
	}
	var wrong int64
	err := s.conn.execBatch(context.Background(), newStatement(sql).withVisitor(func(r row) { wrong = r.getInt(0) }))
	if err != nil || wrong == 0 {
		return nil, s.handleError(err)
	}
	return []string{fmt.Sprintf("the derived goal_heads table is wrong for %d sessions; SELECT goal_rebuild_heads() rebuilds it", wrong)}, nil
}

// Close implements core.Store.
func (s *Store) Close() error {
	s.guard.EndOpenTx()
	s.disconnect()
	return nil
}

// disconnect closes the connection, if there is one. The next Begin reconnects.
func (s *Store) disconnect() {
	if s.conn != nil {
		_ = s.conn.close() // The server rolls back any open transaction.
		s.conn = nil
	}
}
