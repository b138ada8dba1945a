package postgres

import (
	"errors"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

const commitRetryInterval = 50 * time.Millisecond

var errErased = errors.New("the session has since been deleted")

// resolveCommit maps the result of a commit to the caller's error. If the commit is in doubt, it resends retry until the outcome is known or a timeout expires.
func (t *tx) resolveCommit(err error, retry changeSet) error {
	if err == nil || getRollbackCode(err) != "" || errors.Is(err, errIdentityChanged) {
		return t.handleError(err)
	}
	s := t.store
	// The timeout is long enough for a server restart.
	deadline := time.Now().Add(2 * s.timeout)
	for {
		committed, err := t.resendCommit(retry)
		switch {
		case err == nil && committed:
			return nil
		case err == nil:
			s.lookUpRequests = true
			return core.ErrRetry
		case errors.Is(err, errErased) || time.Now().After(deadline):
			s.disconnect()
			// If the rows were committed, watchers must be notified of them as of another store's rows.
			s.firstKnownID = t.id + 1
			return s.wrapError(fmt.Errorf("the commit was not confirmed by the server or its synchronous standby, and its outcome is unknown; "+
				"retry the call with the same requestId to resolve it: %s", err.Error()))
		}
		time.Sleep(commitRetryInterval)
	}
}

// resendCommit sends retry on a new connection. The first attempt may be committed, running or still in flight.
// Both attempts insert the same unique keys, so at most one commits, and a conflict means that the outcome is final.
func (t *tx) resendCommit(retry changeSet) (committed bool, err error) {
	s := t.store
	s.disconnect()
	if err := s.connect(); err != nil {
		return false, err
	}
	// The change set must not be applied to a replaced log, and the first attempt cannot commit in one.
	if s.generation == t.generation {
		err := t.sendChanges(retry)
		if !isConflict(err) && getRollbackCode(err) != raisedByTrigger {
			return err == nil, err
		}
	}
	if t.firstRow.Seq == 0 {
		return false, nil // A change set without rows is idempotent.
	}
	switch found, err := s.lookUpEvent(t.firstEvent()); {
	case err != nil || found == eventAbsent:
		return false, err
	case found == eventErased:
		return false, errErased
	}
	// Rows become visible before replication if the wait for a standby is cancelled, which a lost connection can cause.
	err = t.sendChanges(changeSet{Confirm: []string{t.firstRow.Session}})
	return err == nil, err
}
