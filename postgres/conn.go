package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// conn is one connection, using the low-level pgconn package. The type system of pgx
// would increase the memory use of every process, including those that use only SQLite.
type conn struct {
	*pgconn.PgConn
	lastUsed time.Time
	// unreplicated is set when the server stops waiting for a synchronous standby.
	unreplicated bool
}

var errUnreplicated = errors.New("no synchronous standby has confirmed the commit")

func dialConn(ctx context.Context, config *pgconn.Config) (*conn, error) {
	c := &conn{lastUsed: time.Now()}
	config = config.Copy()
	// If the wait for a standby is cancelled, the server sends a warning and then reports success. The warning's text is localized.
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.Routine == "SyncRepWaitForLSN" {
			c.unreplicated = true
		}
	}
	var err error
	c.PgConn, err = pgconn.ConnectConfig(ctx, config)
	return c, err
}

// row contains column values in text format. They are valid only until the next row is read.
type row [][]byte

func (r row) getInt(column int) int64 {
	number, _ := strconv.ParseInt(string(r[column]), 10, 64) // NULL reads as 0.
	return number
}

func (r row) getBool(column int) bool { return string(r[column]) == "t" }

func (r row) getSession(column int) string { return sessionUnescaper.Replace(string(r[column])) }

type statement struct {
	sql string
	// args are bind parameters: nil is sent as NULL, strings and integers as text, and any other value as JSON.
	args []any
	// visit, if not nil, is called for each result row.
	visit func(row)
}

func newStatement(sql string, args ...any) statement { return statement{sql: sql, args: args} }

// withVisitor returns a copy of s that calls visit for each result row.
func (s statement) withVisitor(visit func(row)) statement {
	s.visit = visit
	return s
}

func encodeParameter(arg any) ([]byte, error) {
	switch arg.(type) {
	case nil:
		return nil, nil
	case string, int, int64:
		return fmt.Append([]byte{}, arg), nil
	}
	return json.Marshal(arg)
}

// execBatch sends statements in one round trip. Outside BEGIN, they form one implicit transaction.
// None is prepared, because a connection pooler may route the next transaction to another backend.
func (c *conn) execBatch(ctx context.Context, statements ...statement) error {
	var batch pgconn.Batch
	for _, s := range statements {
		var values [][]byte
		for _, arg := range s.args {
			value, err := encodeParameter(arg)
			if err != nil {
				return err
			}
			values = append(values, value)
		}
		batch.ExecParams(s.sql, values, nil, nil, nil)
	}
	c.unreplicated = false
	results := c.ExecBatch(ctx, &batch)
	for i := 0; results.NextResult(); i++ {
		rows := results.ResultReader()
		for statements[i].visit != nil && rows.NextRow() {
			statements[i].visit(rows.Values())
		}
		_, _ = rows.Close() // results.Close returns the same error.
	}
	err := results.Close()
	c.lastUsed = time.Now()
	if err == nil && c.unreplicated {
		return errUnreplicated
	}
	return err
}

// isClosedWhileIdle reports whether the peer has closed the connection. The check takes 1 ms, so it is skipped within 1 s of the last use.
func (c *conn) isClosedWhileIdle() bool {
	return time.Since(c.lastUsed) > time.Second && c.CheckConn() != nil //nolint:staticcheck // Ping would cost a round trip.
}

func (c *conn) inTransaction() bool { return c.TxStatus() != 'I' }

func (c *conn) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return c.Close(ctx)
}
