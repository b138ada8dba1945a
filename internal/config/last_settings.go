package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// LastSettings stores the settings of each session's latest run, in one file for each session that only the user can access.
type LastSettings struct {
	// Directory holds the files of one database.
	Directory string
}

type lastSettingsFile struct {
	// Session identifies the file for a user who reads it.
	Session  string    `json:"session"`
	Settings []Setting `json:"settings"`
}

// GetPath returns the path of session's file. The name is a hash, because a session can be any text.
func (s LastSettings) GetPath(session string) string {
	return filepath.Join(s.Directory, fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(session))))
}

// Load returns nil if session has no file. It rejects a file that another user can write, because settings contain commands.
func (s LastSettings) Load(session string) ([]Setting, error) {
	path := s.GetPath(session)
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil //nolint:nilerr // As for the configuration file, an inaccessible directory counts as absence.
	}
	if runtime.GOOS != "windows" && info.Mode().Perm()&0o022 != 0 {
		return nil, fmt.Errorf("%s has mode %04o, so other users can write it", path, info.Mode().Perm())
	}
	content, err := readFile(path, info)
	if err != nil {
		return nil, err
	}
	var file lastSettingsFile
	if err := json.Unmarshal(content, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file.Settings, nil
}

// Save atomically replaces session's settings.
func (s LastSettings) Save(session string, settings []Setting) error {
	content, err := json.MarshalIndent(lastSettingsFile{session, settings}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Directory, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.Directory, "*.tmp") // Its mode is 0600.
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(append(content, '\n'))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), s.GetPath(session))
}

// Delete removes session's settings, if it has any.
func (s LastSettings) Delete(session string) error {
	if err := os.Remove(s.GetPath(session)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
