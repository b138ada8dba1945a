package testkit

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

var (
	plainBinary = sync.OnceValues(func() (string, error) { return buildBinary("plain") })
	raceBinary  = sync.OnceValues(func() (string, error) { return buildBinary("race", "-race") })
)

// Binary returns the path of goal-sidecar. It has the race detector if the tests do.
func Binary() string {
	if raceDetector {
		return Must(raceBinary())
	}
	return PlainBinary()
}

// PlainBinary never has the race detector. It is for tests that measure memory or start many processes.
func PlainBinary() string { return Must(plainBinary()) }

// PublicBinary returns a copy of Binary that any user may run, since the checkout may be in a private directory.
func PublicBinary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(PublicDir(t), "goal-sidecar")
	// Another process writes the copy. If this one did, a child forked meanwhile would
	// inherit the open file, and running the copy would fail with "text file busy".
	RequireNoError(t, exec.Command("install", "-m", "755", Binary(), path).Run())
	return path
}

// PublicDir returns a temporary directory that any user may write to.
func PublicDir(t testing.TB) string {
	t.Helper()
	dir := Must(os.MkdirTemp("", "goal-public-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	RequireNoError(t, os.Chmod(dir, 0o777))
	return dir
}

// buildBinary updates a binary under the checkout's .cache. Each package's tests run in a separate process,
// so builds are serialized by a file lock. The first process builds, and the others find the binary up to date.
func buildBinary(variant string, flags ...string) (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".cache", "test-binaries", variant)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(dir, "goal-sidecar")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	args := append([]string{"build", "-o", path}, flags...)
	cmd := exec.Command("go", append(args, "./cmd/goal-sidecar")...)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w: %s", err, output)
	}
	return path, nil
}

// dependOnSources reads every directory of the checkout, to invalidate the go test cache. The cache tracks only what
// a test imports or reads, and would otherwise miss a change to a package that only the binary imports.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root || !entry.IsDir() {
			return err
		}
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" {
			return filepath.SkipDir
		}
		return nil
	})
}
