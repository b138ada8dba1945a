package sqlite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Backup writes a consistent copy of the database to a new file without blocking writers.
// The copy is renamed to path only after it is complete and synced.
func (s *Store) Backup(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	for _, existingPath := range []string{path, path + walSuffix} {
		if _, err := os.Lstat(existingPath); err == nil {
			return fmt.Errorf("%s already exists; a backup never overwrites", existingPath)
		}
	}
	tempPath, err := s.copyToTempFile(path)
	if err != nil {
		return err
	}
	defer os.Remove(tempPath)
	if err := os.Rename(tempPath, path); err != nil {
		return err
	}
	syncDirectory(filepath.Dir(path))
	return nil
}

// copyToTempFile writes a synced copy of the database to a temporary file in the directory of path, and returns that file's path.
func (s *Store) copyToTempFile(path string) (string, error) {
	s.acquireConn()
	defer s.releaseConn()
	if err := s.ensureConnected(); err != nil {
		return "", err
	}
	tempFile, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return "", err
	}
	copyErr := s.finishRead(retryWhileBusy(s.conn, func() error { return s.conn.execPrepared("VACUUM INTO ?", tempFile.Name()) }))
	if err := errors.Join(copyErr, tempFile.Sync(), tempFile.Close()); err != nil {
		return "", errors.Join(err, os.Remove(tempFile.Name()))
	}
	return tempFile.Name(), nil
}
