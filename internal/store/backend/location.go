// Package backend selects the store for a --db value, so that the command and
// an in-process sidecar open the same database for the same value.
package backend

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/postgres"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// LocationError reports an invalid database location. The command reports it as a usage error.
type LocationError string

func (e LocationError) Error() string { return string(e) }

// Open returns the store at location, which it resolves with Resolve.
func Open(location string, mode store.Mode) (core.Store, error) {
	location, err := Resolve(location)
	if err != nil {
		return nil, err
	}
	if postgres.IsURL(location) {
		return postgres.New(location, mode)
	}
	return OpenFile(location, mode)
}

// OpenFile returns the SQLite store at path.
func OpenFile(path string, mode store.Mode) (*sqlite.Store, error) {
	return sqlite.New(path, sqlite.Options{Mode: mode, AllowNetwork: os.Getenv("GOAL_SIDECAR_ALLOW_NETWORK_FS") == "1"})
}

// Probe opens the files or the connection of store immediately. Otherwise they are opened lazily by the first call.
func Probe(store core.Store) error {
	tx, err := store.Begin(false)
	if err == nil {
		tx.Rollback()
	}
	return err
}

// Resolve returns the postgres:// URL or the absolute SQLite file path for location.
// An empty location defaults to $GOAL_SIDECAR_DB, and then to a file in the user's state directory.
func Resolve(location string) (string, error) {
	location = cmp.Or(location, os.Getenv("GOAL_SIDECAR_DB"))
	if postgres.IsURL(location) {
		return location, nil
	}
	return resolveFilePath(location)
}

func resolveFilePath(location string) (string, error) {
	// Any other connection string would otherwise become the name of a new file, including its password.
	if strings.Contains(location, "://") || strings.Contains(location, "password=") || location == ":memory:" {
		return "", LocationError("--db must be the path of a file or a postgres:// URL")
	}
	if location == "" {
		state, err := GetStateDirectory()
		if err != nil {
			return "", newNoHomeError(err)
		}
		return filepath.Join(state, "goal-sidecar", "goals.db"), nil
	}
	// A host spawns the sidecar without a shell, so the tilde is expanded here.
	if rest, ok := strings.CutPrefix(filepath.ToSlash(location), "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", newNoHomeError(err)
		}
		return filepath.Join(home, rest), nil
	}
	if filepath.IsAbs(location) {
		return location, nil
	}
	// On Windows, \goals.db and C:goals.db are not absolute, but are not relative to the working directory either.
	if runtime.GOOS == "windows" {
		return filepath.Abs(location)
	}
	// The path is not cleaned, because lexically removing ".." after a symbolic link changes the target.
	dir, err := os.Getwd()
	return dir + string(filepath.Separator) + location, err
}

func newNoHomeError(cause error) error {
	return LocationError("--db is required because the home directory is unknown: " + cause.Error())
}

// GetStateDirectory returns the directory in which the user's applications keep their state.
func GetStateDirectory() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return state, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // This is LocalAppData, which never roams.
	case "darwin":
		return os.UserConfigDir()
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
