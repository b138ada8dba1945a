package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	sqlite3 "github.com/mattn/go-sqlite3"
)

// conn is one SQLite connection. It uses the driver directly, because it has a single
// owner and database/sql's connection pool would add overhead to every call.
type conn struct {
	*sqlite3.SQLiteConn
	accessMode accessMode
	statements map[string]*sqlite3.SQLiteStmt
	args       []driver.NamedValue
	// hasWriterCache is set by the first write transaction.
	hasWriterCache bool
	// hasLargeWAL is set by the first commit of at least bulkCommitEvents events.
	hasLargeWAL bool
}

type row = []driver.Value

func openConn(path string, mode accessMode) (*conn, error) {
	// The path is escaped, because a ?, # or % in it would make the URI refer to a different file.
	uri := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: string(mode) + "&_busy_timeout=0&_mutex=no&_sync=FULL",
	}
	opened, err := new(sqlite3.SQLiteDriver).Open(uri.String())
	if err != nil {
		return nil, err
	}
	return &conn{SQLiteConn: opened.(*sqlite3.SQLiteConn), accessMode: mode, statements: map[string]*sqlite3.SQLiteStmt{}}, nil
}

func (c *conn) prepareCached(sql string, args []driver.Value) (*sqlite3.SQLiteStmt, error) {
	c.args = c.args[:0]
	for i, arg := range args {
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	if statement := c.statements[sql]; statement != nil {
		return statement, nil
	}
	statement, err := c.Prepare(sql)
	if err != nil {
		return nil, err
	}
	c.statements[sql] = statement.(*sqlite3.SQLiteStmt)
	return c.statements[sql], nil
}

// execScript executes one or more statements without caching them.
func (c *conn) execScript(sql string) error {
	_, err := c.Exec(sql, nil)
	return err
}

func (c *conn) execPrepared(sql string, args ...driver.Value) error {
	statement, err := c.prepareCached(sql, args)
	if err != nil {
		return err
	}
	_, err = statement.ExecContext(context.Background(), c.args)
	return err
}

// forEachRow scans each result row into dest and calls visit, until visit returns false.
func (c *conn) forEachRow(sql string, dest row, visit func() bool, args ...driver.Value) error {
	statement, err := c.prepareCached(sql, args)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(context.Background(), c.args)
	if err != nil {
		return err
	}
	for {
		err = rows.Next(dest)
		if err != nil || !visit() {
			break
		}
	}
	closeErr := rows.Close()
	if err == nil || errors.Is(err, io.EOF) {
		return closeErr
	}
	return err
}

// queryValue returns the first column of the first row.
func (c *conn) queryValue(sql string) (driver.Value, error) {
	dest := make(row, 1)
	err := c.forEachRow(sql, dest, func() bool { return false })
	return dest[0], err
}

func (c *conn) queryInt(sql string) (int64, error) {
	value, err := c.queryValue(sql)
	return asInt(value), err
}

// runCheckpoint copies the commits in the -wal file into the database. It returns SQLITE_BUSY unless it copied every frame.
func (c *conn) runCheckpoint(mode string) error {
	r := make(row, 3)
	if err := c.forEachRow("PRAGMA wal_checkpoint("+mode+")", r, func() bool { return false }); err != nil {
		return err
	}
	blocked, frames, copied := asInt(r[0]) != 0, asInt(r[1]), asInt(r[2])
	if blocked || copied < frames {
		return sqlite3.Error{Code: sqlite3.ErrBusy}
	}
	return nil
}

func (c *conn) rollbackIfOpen() {
	if !c.AutoCommit() {
		_ = c.execPrepared("ROLLBACK") // SQLite ends the transaction even if ROLLBACK returns an error.
	}
}

// persistAuxFiles prevents the connection from deleting the -wal and -shm files if it is the last to close.
func (c *conn) persistAuxFiles() error {
	if c.accessMode == unlockedWithoutWAL {
		return nil
	}
	return c.SetFileControlInt("main", sqlite3.SQLITE_FCNTL_PERSIST_WAL, 1)
}

func (c *conn) close() error {
	for _, statement := range c.statements {
		_ = statement.Close() // Close only returns the statement's last error again.
	}
	return c.Close()
}

// Only a corrupt database contains a value of the wrong type. These functions convert it to the zero value, which replay rejects.

func asInt(value driver.Value) int64 {
	number, _ := value.(int64)
	return number
}

func asString(value driver.Value) string {
	text, _ := value.(string)
	return text
}

func asBytes(value driver.Value) []byte {
	data, _ := value.([]byte)
	return data
}
