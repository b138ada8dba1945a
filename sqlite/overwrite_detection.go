package sqlite

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

// In WAL mode, only checkpoints write to the main database file. A change without a checkpoint may be
// a cp or a truncation, which SQLite does not detect. It may also be a harmless touch, so it is treated
// as an anomaly, and SQLite's integrity check determines whether the database is corrupt.

// baseline is the state of the database file when it was last known to be intact.
type baseline struct {
	fileState
	header   fileHeader
	progress checkpointProgress
}

// checkpointProgress is the checkpoint state in the -shm file. Every checkpoint that writes changes it.
type checkpointProgress struct {
	known bool
	// salt changes each time the -wal file is reset.
	salt              uint64
	copied, attempted uint32
}

// readCheckpointProgress parses the layout in https://sqlite.org/walformat.html.
func readCheckpointProgress(shm *os.File) checkpointProgress {
	const saltOffset, copiedOffset, attemptedOffset = 32, 96, 128
	var index [attemptedOffset + 4]byte
	if _, err := shm.ReadAt(index[:], 0); err != nil { // A nil file also returns an error.
		return checkpointProgress{}
	}
	order := binary.NativeEndian
	return checkpointProgress{true, order.Uint64(index[saltOffset:]), order.Uint32(index[copiedOffset:]), order.Uint32(index[attemptedOffset:])}
}

// noCheckpointSince reports whether p proves that no checkpoint has written since earlier was read.
func (p checkpointProgress) noCheckpointSince(earlier checkpointProgress) bool {
	return p.known && p == earlier && p.copied == p.attempted
}

// readBaseline reads the checkpoint progress first, so that the next call detects a concurrent checkpoint.
func (s *Store) readBaseline() (baseline, error) {
	current := baseline{progress: readCheckpointProgress(s.shmFile)}
	var err error
	current.fileState, err = statWithTime(s.path)
	if err != nil {
		return current, err
	}
	current.header, err = readHeader(s.databaseFile)
	return current, err
}

// describeAnomaly describes a change to the database file that no checkpoint explains. If there is none, it updates the baseline and returns "".
func (s *Store) describeAnomaly(state fileState) (string, error) {
	old := s.baseline
	if state == old.fileState {
		return "", nil
	}
	current, err := s.readBaseline()
	switch {
	case err != nil:
		return "", err
	case current.size < old.size && current.size != current.header.fileSize(): // After a VACUUM, the size matches the header.
		return fmt.Sprintf("the file was truncated from %d to %d bytes while in use", old.size, current.size), nil
	case old.header.usesWAL() && !current.header.usesWAL(),
		current.header.changeCounter() < old.header.changeCounter(),
		current.progress.noCheckpointSince(old.progress):
		return "the file was overwritten while in use", nil
	}
	s.baseline = current
	return "", nil
}

// resolveAnomaly returns anomaly as an error, unless the database passes the integrity check.
func (s *Store) resolveAnomaly(anomaly string) error {
	current, err := s.readBaseline()
	if err != nil {
		return err
	}
	// This connection cannot continue if the journal mode changed, as it does when a backup is copied over the file.
	if current.header.usesWAL() == s.baseline.header.usesWAL() {
		err := s.checkIntegrity()
		if isBusy(err) {
			return err
		}
		if err == nil {
			s.baseline = current
			s.dataVersion = 0 // An intact file may still contain a different log.
			return nil
		}
	}
	s.needsIntegrityCheck = true
	return fmt.Errorf("%s; %s", anomaly, restoreHint)
}

// checkIntegrity drops SQLite's page cache first, so that it checks the pages on disk.
func (s *Store) checkIntegrity() error {
	if err := s.conn.execScript("PRAGMA shrink_memory"); err != nil {
		return err
	}
	result, err := s.conn.queryValue("PRAGMA integrity_check(1)")
	if err == nil && asString(result) != "ok" {
		return errors.New("the database is damaged; " + restoreHint)
	}
	return err
}
