//go:build linux

package sqlite_test

import (
	"path/filepath"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestTranscript_IsInBackupAndInNoFileAfterDelete(t *testing.T) {
	t.Parallel()
	db, backup := testkit.NewDB(t), filepath.Join(t.TempDir(), "backup.db")
	c := testkit.Spawn(t, db)
	c.Create("s")
	c.StartRound("s")
	// A short text is stored uncompressed within its zstd frame, so a search of the files finds it.
	c.Call("goals.appendTranscript", testkit.M{"session": "s", "entries": []testkit.M{{"kind": "reply", "text": secret}}})
	if findFilesContaining(t, db, secret) == "" {
		t.Fatal("the text is in no file before the delete")
	}
	testkit.Run(db, "backup", backup).RequireExit(t, 0)
	testkit.Run(db, "delete", "s", "--yes").RequireExit(t, 0)
	if files := findFilesContaining(t, db, secret); files != "" {
		t.Errorf("the text remains in %s", files)
	}
	testkit.Run(db, "restore", backup, "--yes").RequireExit(t, 0)
	testkit.Run(db, "transcript", "s").RequireExit(t, 0, secret)
}

func TestTranscript_IsEmptyInUnmigratedDatabase(t *testing.T) {
	t.Parallel()
	testkit.Run(copyFormat1Fixture(t), "transcript", "release").RequireExit(t, 0, "No transcript is stored.")
}
