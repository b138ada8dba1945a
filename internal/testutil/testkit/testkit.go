// Package testkit provides the helpers shared by tests of the built binary. The tests run it against
// real SQLite and PostgreSQL, and every message that it sends is validated against the OpenRPC schema.
//
// A package that has such tests calls Main from its TestMain.
package testkit

import (
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Timeout keeps a failing test from hanging. A passing test never waits this long.
const Timeout = 30 * time.Second

var full = flag.Bool("full", false, "run the stress tests at full size")

// Main runs a package's tests isolated from the user's database, settings and token, and then cleans up.
func Main(m *testing.M) {
	stateDirectory, err := os.MkdirTemp("", "goal-tests-")
	if err != nil {
		log.Fatal(err)
	}
	err = errors.Join(
		os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0"),
		os.Setenv("XDG_STATE_HOME", stateDirectory),
		os.Setenv("GOAL_SIDECAR_CONFIG", os.DevNull),
		os.Unsetenv("GOAL_SIDECAR_DB"),
		os.Unsetenv("GOAL_SIDECAR_TOKEN"),
	)
	if err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if err := errors.Join(stopPostgres(), os.RemoveAll(stateDirectory)); err != nil {
		log.Print(err)
	}
	os.Exit(status)
}

// SelectSize returns a stress test's workload size: long with the -full flag, and short otherwise.
func SelectSize(short, long int) int {
	if *full {
		return long
	}
	return short
}

// RequireNoError fails the test immediately if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns value, and panics if err is not nil. It is for test setup only.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// RequireContains fails the test immediately unless text contains every one of substrings.
func RequireContains(t testing.TB, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Fatalf("expected %q in:\n%.3000s", substring, text)
		}
	}
}

// WaitUntil polls until condition is true, and fails the test after Timeout. It is for changes that send no notification.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatal("timeout waiting for condition: " + description)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// WriteFile writes content to a temporary file and returns its path.
func WriteFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	RequireNoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
