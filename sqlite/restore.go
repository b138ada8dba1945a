package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// Restore replaces the database, which may be in use, corrupt or missing, with a copy of backup.
// The copy is a new file, so every store that has the old file open detects the replacement before its next
// read or acknowledgement. An existing file that is not a database is preserved at preservedPath.
func (s *Store) Restore(backup *Store) (preservedPath string, err error) {
	if s.options.Mode != store.MayCreate {
		return "", errors.New("a restore requires Options.Mode to be MayCreate")
	}
	if err := s.Close(); err != nil {
		return "", err
	}
	target := resolveSymlinks(s.path)
	if err := createDirectory(filepath.Dir(target)); err != nil {
		return "", err
	}
	notDatabase, err := s.checkReplaceable(backup.path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", s.path, err)
	}
	tempPath, err := backup.copyToTempFile(target)
	if err != nil {
		return "", err
	}
	defer os.Remove(tempPath)
	if err := inheritOwner(tempPath, target); err != nil {
		return "", err
	}
	if notDatabase {
		preservedPath = target + ".replaced"
		if err := os.Link(target, preservedPath); err != nil {
			return "", fmt.Errorf("%s is not a database, and could not be preserved; move it to another path first: %w", s.path, err)
		}
	}
	if err := replaceDatabase(tempPath, target); err != nil {
		return preservedPath, fmt.Errorf("the restore did not finish; run it again, if necessary with the sidecars stopped: %w", err)
	}
	// Begin switches the file to WAL mode. If it fails, the next sidecar makes the switch.
	if tx, err := s.Begin(false); err == nil {
		tx.Rollback()
	}
	return preservedPath, nil
}

// checkReplaceable returns an error if a restore must not overwrite the file. It reports whether the file is not a database.
func (s *Store) checkReplaceable(backupPath string) (notDatabase bool, err error) {
	if err := s.checkPath(); err != nil {
		return false, err
	}
	openFiles.Lock()
	defer openFiles.Unlock()
	defer openFiles.closeUnused()
	file, err := openFiles.openDescriptor(s.path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if os.SameFile(statFileSet(s.path)[0], statFileSet(backupPath)[0]) {
		return false, errors.New("the backup is the database itself")
	}
	header, err := readHeader(file)
	if err != nil || len(header) == 0 {
		return false, err
	}
	err = header.checkApplicationID()
	if errors.Is(err, errNotADatabase) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return false, core.CheckFormat(s.path, header.formatVersion())
}

// replaceDatabase renames tempPath to target, and removes the old auxiliary files. The new file is locked until they are removed, so
// that no process opens it with them. It is not in WAL mode, so after a crash between the steps inspectFiles rejects the old -wal file.
func replaceDatabase(tempPath, target string) error {
	openFiles.Lock()
	defer openFiles.Unlock()
	unlock, err := lockExclusive(tempPath)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Rename(tempPath, target); err != nil {
		return err
	}
	// The rename must be durable first, or a power failure could leave the old database without its -wal file.
	syncDirectory(filepath.Dir(target))
	for _, suffix := range []string{walSuffix, shmSuffix, journalSuffix} {
		if err := os.Remove(target + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	syncDirectory(filepath.Dir(target))
	return nil
}
