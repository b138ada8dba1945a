//go:build unix

package goalsidecar_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
)

// sourceDir is this package's directory. The tests run in a temporary directory, where the examples create their databases.
var binary, sourceDir string

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "goal-go-"))
	binary = filepath.Join(dir, "goal-sidecar")
	sourceDir = must(os.Getwd())
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/goal-sidecar").CombinedOutput(); err != nil {
		log.Fatalf("%v: %s", err, output)
	}
	panicOnError(os.Chdir(dir))
	panicOnError(os.Setenv("GOAL_SIDECAR_BIN", binary))
	panicOnError(os.Setenv("GOAL_SIDECAR_DB", filepath.Join(dir, "default.db")))
	panicOnError(os.Unsetenv("GOAL_SIDECAR_TOKEN"))
	status := m.Run()
	panicOnError(os.RemoveAll(dir))
	os.Exit(status)
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func requireEqual[T any](t *testing.T, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Fatalf("got %+v, expected %+v", got, expected)
	}
}

// requireErrorAs returns err as an E, and requires its message to contain each of substrings.
func requireErrorAs[E error](t *testing.T, err error, substrings ...string) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %T (%v), expected %T", err, err, typed)
	}
	for _, substring := range substrings {
		if !strings.Contains(err.Error(), substring) {
			t.Fatalf("%q does not contain %q", err, substring)
		}
	}
	return typed
}

// requireErrorType is requireErrorAs for a test that needs none of the error's fields.
func requireErrorType[E error](t *testing.T, err error, substrings ...string) {
	t.Helper()
	_ = requireErrorAs[E](t, err, substrings...)
}

func requireErrorIs(t *testing.T, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("got %v, expected %v", err, expected)
	}
}

func newDB(t *testing.T) string { return filepath.Join(t.TempDir(), "goals.db") }

// spawnClient starts a client that closes with the test, on a new database unless options.DB is set.
func spawnClient(t *testing.T, options goalsidecar.SpawnOptions) *goalsidecar.Client {
	if options.DB == "" {
		options.DB = newDB(t)
	}
	client := must(goalsidecar.Spawn(t.Context(), options))
	t.Cleanup(func() { client.Close() })
	return client
}

// newShellCommand returns a command that runs script instead of the binary. In script, "$0" "$@" runs the sidecar.
func newShellCommand(script string) []string { return []string{"sh", "-c", script, binary} }

func readNextChange(t *testing.T, watch *goalsidecar.Watch) goalsidecar.Change {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	change, err := watch.Next(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return change
}

// drainChanges returns the changes queued on watch, without blocking.
func drainChanges(watch *goalsidecar.Watch) (changes []goalsidecar.Change) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		change, err := watch.Next(ended)
		if err != nil {
			return changes
		}
		changes = append(changes, change)
	}
}
