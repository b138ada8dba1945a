//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestUsageError_ExitsWithStatus2(t *testing.T) {
	db := testkit.NewDB(t)
	for _, args := range [][]string{
		{"--default-max-goal-rounds", "0"}, {"--default-max-goal-rounds", "1.5"}, {"--nonsense"}, {"lst"}, {"show"}, {"show", ""},
		{"create", "s", "two", "words"}, {"list", "--phase", "done"}, {"pause", "s", "--revision", "x"}, {"mcp"}, {"export", "--format", "dsh"},
		{"--tls-key", "x"}, {"--stdio", "--listen", "unix:x"},
	} {
		testkit.Run(db, args...).RequireExit(t, 2, "--help")
	}
	testkit.Run("", "list").RequireExit(t, 2)
	testkit.Run(db, "--version").RequireExit(t, 0, "goal-sidecar version 0.")
	testkit.Run(db, "--help").RequireExit(t, 0, "history", "--db")
	if _, err := os.Stat(db); err == nil {
		t.Error("a database was created")
	}
}

func TestCommands_DoNotCreateMissingDatabase(t *testing.T) {
	dir := t.TempDir()
	for _, args := range [][]string{{"list"}, {"show", "s"}, {"history", "s"}, {"export"}, {"verify"}, {"pause", "s"}, {"backup", dir + "/b"}} {
		testkit.Run(dir+"/sub/goals.db", args...).RequireExit(t, 1, "does not exist")
	}
	if entries := testkit.Must(os.ReadDir(dir)); len(entries) > 0 {
		t.Error(entries)
	}
}

func TestDefaultDatabase_FollowsEnvironment(t *testing.T) {
	state, selected := t.TempDir(), testkit.NewDB(t)
	t.Setenv("XDG_STATE_HOME", state)
	testkit.RunWithInput("", "create", "a", "x").RequireExit(t, 0)
	t.Setenv("GOAL_SIDECAR_DB", selected)
	testkit.RunWithInput("", "create", "b", "x").RequireExit(t, 0)
	testkit.Run(filepath.Join(state, "goal-sidecar", "goals.db"), "history", "a").RequireExit(t, 0, "created")
	testkit.Run(selected, "history", "b").RequireExit(t, 0, "created")
}
