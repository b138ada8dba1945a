package sqlite

import (
	"errors"
	"os"

	"github.com/goal-sidecar/goal-sidecar/core"
)

var errNoTables = errors.New("the database has no tables: its first start did not finish, or it was copied without its -wal file; " +
	"start a sidecar on it, or copy the original with goal-sidecar backup")

// accessMode is the query string of the SQLite URI that opens a database.
type accessMode string

const (
	readWrite accessMode = "mode=rw"
	readOnly  accessMode = "mode=ro"
	// These two modes need no -shm file and take no locks. The first ignores the -wal file, and the second indexes it in memory.
	unlockedWithoutWAL accessMode = "mode=ro&immutable=1"
	unlockedWithWAL    accessMode = "mode=ro&_locking_mode=EXCLUSIVE&vfs=" + unlockedVFS
)

func (a accessMode) isUnlocked() bool { return a == unlockedWithoutWAL || a == unlockedWithWAL }

// listReadOnlyModes returns the access modes that read a database without modifying it, in order of preference.
func (s *Store) listReadOnlyModes(found inspection) []accessMode {
	if !found.usesWAL {
		return []accessMode{readOnly}
	}
	// Only a read-write connection removes the auxiliary files on close. It also
	// checkpoints into the database, so it is used only if the -wal file is empty.
	locked, unlocked := readOnly, unlockedWithoutWAL
	mayWrite := isWritable(s.path)
	if found.walHasData {
		unlocked = unlockedWithWAL
	} else if mayWrite {
		locked = readWrite
	}
	_, shmErr := os.Stat(found.resolved + shmSuffix)
	switch {
	case found.shared:
		return []accessMode{locked}
	case shmErr != nil && !mayWrite:
		// Auxiliary files created now could not be removed, and the database's owner might be unable to write to them.
		return []accessMode{unlocked}
	}
	return []accessMode{locked, unlocked}
}

// finishRead maps the error of a read as handleError does. A read without locks is valid only if the file was not modified during it.
func (s *Store) finishRead(err error) error {
	if s.conn != nil && s.conn.accessMode.isUnlocked() {
		now, statErr := statWithTime(s.path)
		if statErr != nil || now != s.baseline.fileState {
			return core.Errorf(core.StoreBusy, "%s was changed by another process while it was being read; try again", s.path)
		}
	}
	return s.handleError(err)
}
