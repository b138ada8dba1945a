package sqlite

import (
	"errors"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// maintenanceLockTimeout is how long a backup, or each step of purgeDeletedData, waits for other processes' locks.
const maintenanceLockTimeout = 5 * time.Second

// ListCopies finds first events by timestamp in the index events_first. Sessions that were pruned
// together begin with identical deletion events, so for those it compares the event after the deletion.
func (t *tx) ListCopies(session string) ([]string, error) {
	const sql = `WITH first AS (SELECT seq, time, type = 'goal/delete' AS skip FROM events WHERE session = ?1 ORDER BY seq LIMIT 1)
		SELECT other.session FROM first
		CROSS JOIN events AS mine ON mine.session = ?1 AND mine.seq = first.seq + first.skip
		CROSS JOIN events AS other ON other.time = first.time AND (other.seq = 1 OR other.type = 'goal/delete')
		CROSS JOIN events AS theirs ON theirs.session = other.session AND theirs.seq = mine.seq
		WHERE +other.seq = first.seq AND other.session <> ?1 AND +theirs.position <= ?2
			AND theirs.time = mine.time AND theirs.type = mine.type AND theirs.data = mine.data
		ORDER BY +other.session`
	var copies []string
	r := make(row, 1)
	err := t.store.conn.forEachRow(sql, r, func() bool {
		copies = append(copies, asString(r[0]))
		return true
	}, session, t.head.Position)
	return copies, t.store.handleError(err)
}

func (t *tx) Erase(session string, seq int64) error {
	if err := t.store.conn.execPrepared("DELETE FROM events WHERE session = ? AND seq < ?", session, seq); err != nil {
		return t.store.handleError(err)
	}
	if err := t.store.conn.execPrepared("DELETE FROM transcripts WHERE session = ? AND event_seq < ?", session, seq); err != nil {
		return t.store.handleError(err)
	}
	t.erased = true
	return t.SetDriver(core.DriverRecord{Session: session})
}

// findDeletionAfter returns the deletion event of session if it was written after position, or nil.
func (s *Store) findDeletionAfter(session string, position int64) (found *core.Record, err error) {
	const sql = "SELECT " + allColumns + " FROM (SELECT * FROM events WHERE session = ? ORDER BY seq LIMIT 1)" +
		" WHERE type = 'goal/delete' AND position > ?"
	err = s.queryRecords(sql, false, func(record *core.Record) bool {
		found = record
		return false
	}, session, position)
	return found, err
}

// purgeDeletedData removes deleted text from the files. SQLite's secure_delete is insufficient, because it
// misses the stale copies that remain when a row moves between pages. VACUUM rewrites every page,
// and the checkpoint then overwrites the old pages and truncates the -wal file.
func (s *Store) purgeDeletedData() error {
	err := retryWhileBusy(s.conn, func() error { return s.conn.execScript("VACUUM") })
	if err == nil {
		err = retryWhileBusy(s.conn, func() error { return s.conn.runCheckpoint("TRUNCATE") })
	}
	if err != nil {
		return core.Errorf(core.StoreFailed, "%s: the session is deleted, but its text may remain in the database's files, "+
			"because the purge failed (%v); run the delete again", s.path, err)
	}
	return nil
}

// retryWhileBusy retries step on a busy error until maintenanceLockTimeout. SQLite's
// busy_timeout does not cover every lock, such as the checkpoint lock of another process.
func retryWhileBusy(c *conn, step func() error) error {
	if err := c.execScript(fmt.Sprintf("PRAGMA busy_timeout = %d", maintenanceLockTimeout.Milliseconds())); err != nil {
		return err
	}
	deadline := time.Now().Add(maintenanceLockTimeout)
	err := step()
	for isBusy(err) && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
		err = step()
	}
	return errors.Join(err, c.execScript("PRAGMA busy_timeout = 0"))
}
