package engine

import (
	"context"
	"errors"
	"log/slog"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// maxAttempts bounds the consecutive attempts of a transaction while the engine is locked.
const maxAttempts = 3

// errorsByAccess holds, for each access level, the error of the transaction with that level.
type errorsByAccess [Writes + 1]error

// runJobs completes as many calls of jobs as it can without waiting for a lock.
func (e *Engine) runJobs(jobs []*job) {
	requiredAccess := NoStore
	for _, j := range jobs {
		for _, call := range j.pendingCalls() {
			if e.needsIsolation(call) {
				break
			}
			requiredAccess = max(requiredAccess, call.Access)
		}
	}
	// Reads must still succeed when writing fails, so each failure is followed by an attempt at the next lower access level.
	var accessErrors errorsByAccess
	for allowed := requiredAccess; allowed > NoStore; allowed-- {
		accessErrors[allowed] = e.transactWithRetry(jobs, allowed, &accessErrors)
		if accessErrors[allowed] == nil {
			return
		}
		logTransactionFailure(accessErrors[allowed], allowed)
	}
	b := batch{engine: e}
	_ = b.stageJobs(jobs, NoStore, &accessErrors) // Only store errors are returned, and the store is not used.
	b.publishResults(jobs)
}

// transactWithRetry returns ErrTooManyRetries after maxAttempts. The caller then backs off outside the engine's lock, as for StoreBusy.
func (e *Engine) transactWithRetry(jobs []*job, allowed Access, accessErrors *errorsByAccess) error {
	if e.closed {
		return core.Errorf(core.StoreFailed, "the store is closed")
	}
	for range maxAttempts {
		if err := e.transactOnce(jobs, allowed, accessErrors); !errors.Is(err, core.ErrRetry) {
			e.pollIfLagging(err)
			return err
		}
	}
	e.pollIfLagging(store.ErrTooManyRetries)
	return store.ErrTooManyRetries
}

func (e *Engine) transactOnce(jobs []*job, allowed Access, accessErrors *errorsByAccess) error {
	tx, err := e.store.Begin(allowed == Writes)
	if err != nil {
		return err
	}
	e.batchCount++
	b := batch{engine: e, tx: tx, number: e.batchCount}
	defer b.trimCache()
	err = b.catchUp(jobs)
	if err == nil {
		err = b.stageJobs(jobs, allowed, accessErrors)
	}
	if err == nil {
		err = tx.Commit()
	}
	if err != nil {
		tx.Rollback()
		b.rollBackMemory()
		return err
	}
	e.head = tx.Head()
	for _, savepoint := range b.savepoints {
		savepoint.Release()
	}
	b.publishResults(jobs)
	return nil
}

// IsStoreError reports whether err aborts the transaction. Any other error affects only its own call.
func IsStoreError(err error) bool {
	if err == nil {
		return false
	}
	code := core.CodeOf(err)
	return code == core.StoreBusy || code == core.StoreFailed || code == core.StoreTooNew || errors.Is(err, core.ErrRetry)
}

// logTransactionFailure omits the error's message, which a database server may fill with row data.
func logTransactionFailure(err error, access Access) {
	code, level := core.CodeOf(err), slog.LevelWarn
	if code == core.StoreBusy {
		level = slog.LevelDebug // Lock contention is routine, and the caller retries.
	}
	logging.Logger().Log(context.Background(), level, "transaction failed", "code", code, "write", access == Writes)
}
