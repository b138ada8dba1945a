package postgres

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// The SQLSTATE codes that the store handles.
const (
	uniqueViolation      = "23505"
	readOnlyTransaction  = "25006"
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	undefinedColumn      = "42703"
	undefinedFunction    = "42883"
	undefinedTable       = "42P01"
	lockNotAvailable     = "55P03"
	raisedByTrigger      = "P0001"
)

// maxReconnects bounds the retries when every new connection fails immediately.
const maxReconnects = 3

var errIdentityChanged = errors.New("the server or its tables have changed")

// getRollbackCode returns the SQLSTATE of an error after which the server has rolled back, or "".
// Severity FATAL returns "", because it may be sent just after a commit.
func getRollbackCode(err error) string {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && cause.SeverityUnlocalized == "ERROR" {
		return cause.Code
	}
	return ""
}

// isConflict reports whether err is a write conflict with a concurrent transaction.
func isConflict(err error) bool {
	return getRollbackCode(err) == uniqueViolation || getRollbackCode(err) == serializationFailure
}

// isStaleConnection reports whether the server or the schema has changed since the connection was opened.
func isStaleConnection(err error) bool {
	switch getRollbackCode(err) {
	case readOnlyTransaction, undefinedColumn, undefinedFunction, undefinedTable:
		return true
	}
	return errors.Is(err, errIdentityChanged)
}

// handleError rolls back after an error that committed nothing, and maps err to a coded error or core.ErrRetry.
func (s *Store) handleError(err error) error {
	if err == nil {
		return nil
	}
	s.rollbackIfOpen()
	if isConflict(err) || getRollbackCode(err) == deadlockDetected {
		s.lookUpRequests = true
		return core.ErrRetry
	}
	if isStaleConnection(err) {
		s.disconnect()
	}
	if s.conn == nil && s.reconnects < maxReconnects {
		s.reconnects++
		return core.ErrRetry
	}
	return s.wrapError(err)
}

// wrapError maps err to a coded error, and redacts the password.
func (s *Store) wrapError(err error) error {
	if core.CodeOf(err) != "" || errors.Is(err, core.ErrRetry) {
		return err
	}
	if getRollbackCode(err) == lockNotAvailable || getRollbackCode(err) == deadlockDetected {
		return core.NewBusyError(s.name)
	}
	message := strings.Join(strings.Fields(err.Error()), " ")
	if s.config.Password != "" {
		message = strings.ReplaceAll(message, s.config.Password, "***")
	}
	failure := &core.Error{Code: core.StoreFailed, Message: s.name + ": " + message}
	// Other causes are not wrapped, because their text can contain the password.
	if notCreated, ok := errors.AsType[store.NotCreatedError](err); ok {
		failure.Cause = notCreated
	}
	return failure
}
