//go:build linux

package sqlite_test

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// readOnlyCommands maps each read-only command to its expected output for the session that createClosedDatabases creates.
var readOnlyCommands = map[string]string{
	"list --all": "look", "show look": "Look at me", "history look": "Look at me", "export": "Look at me",
	"verify": "OK", "__complete show loo": "look",
}

// createClosedDatabases returns databases that no process has open, in each state that a command may encounter.
func createClosedDatabases(t *testing.T) map[string]string {
	closed, killed, backup, old := testkit.NewDB(t), testkit.NewDB(t), testkit.NewDB(t), copyFormat1Fixture(t)
	testkit.Run(closed, "create", "look", "Look at me").RequireExit(t, 0)
	testkit.Run(closed, "backup", backup).RequireExit(t, 0)
	c := testkit.Spawn(t, killed)
	c.Create("look", M{"objective": "Look at me"})
	c.Process.Kill()
	testkit.ExecSQL(t, old, `ATTACH '`+backup+`' AS backup; INSERT INTO main.events (session, seq, phase, time, actor, type, meta, data)
		SELECT session, seq, phase, time, actor, type, meta, data FROM backup.events`)
	return map[string]string{"closed": closed, "killed": killed, "backup": backup, "format 1": old}
}

// snapshotDirectory returns the file names in the directory of db, and the contents of all files except the -shm file, which is only an index.
func snapshotDirectory(db string) []byte {
	var all []byte
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(filepath.Dir(db), "*"))) {
		all = append(all, path...)
		if !strings.HasSuffix(path, "-shm") {
			all = append(all, testkit.Must(os.ReadFile(path))...)
		}
	}
	return all
}

func assertPrints(t *testing.T, cmd *exec.Cmd, text string) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), text) {
		t.Errorf("%v: %v: %s", cmd.Args, err, output)
	}
}

func TestReadOnlyCommands_DoNotModifyDatabase(t *testing.T) {
	t.Parallel()
	for name, db := range createClosedDatabases(t) {
		before := snapshotDirectory(db)
		for command, text := range readOnlyCommands {
			cmd := exec.Command(testkit.PlainBinary(), strings.Fields(command)...)
			cmd.Env = append(cmd.Environ(), "GOAL_SIDECAR_DB="+db)
			assertPrints(t, cmd, text)
		}
		copied := testkit.NewDB(t)
		testkit.Run(db, "backup", copied).RequireExit(t, 0)
		testkit.Run(testkit.NewDB(t), "restore", db, "--yes").RequireExit(t, 0)
		testkit.Run(copied, "show", "look").RequireExit(t, 0, "Look at me")
		if !bytes.Equal(before, snapshotDirectory(db)) {
			t.Errorf("%s: the files changed", name)
		}
	}
}

func TestReadOnlyCommands_NeedNoWritePermission(t *testing.T) {
	t.Parallel()
	binary := testkit.PublicBinary(t)
	for name, original := range createClosedDatabases(t) {
		for _, modes := range []struct{ file, directory os.FileMode }{{0o444, 0o777}, {0o666, 0o555}} {
			dir := testkit.PublicDir(t)
			db := filepath.Join(dir, "goals.db")
			for _, suffix := range []string{"", "-wal"} {
				if _, err := os.Stat(original + suffix); err == nil {
					copyFile(t, original+suffix, db+suffix)
					testkit.RequireNoError(t, os.Chmod(db+suffix, modes.file))
				}
			}
			testkit.RequireNoError(t, os.Chmod(dir, modes.directory))
			before := snapshotDirectory(db)
			for _, command := range []string{"show look", "verify"} {
				cmd := exec.Command(binary, append(strings.Fields(command), "--db", db)...)
				if os.Geteuid() == 0 { // Root bypasses file permissions.
					cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
				}
				assertPrints(t, cmd, readOnlyCommands[command])
			}
			if !bytes.Equal(before, snapshotDirectory(db)) {
				t.Errorf("%s, %o: the files changed", name, modes)
			}
			testkit.RequireNoError(t, os.Chmod(dir, 0o777))
		}
	}
}

func TestReadOnlyCommands_NeedNoFreeSpace(t *testing.T) {
	t.Parallel()
	const script = `cp "$1" "$0/db"; [ ! -e "$1-wal" ] || cp "$1-wal" "$0/db-wal"; cat /dev/zero > "$0/filler" 2> /dev/null
		export GOAL_SIDECAR_DB="$0/db"; "$2" verify && "$2" show look && "$2" backup "$3" && cmp "$1" "$0/db"`
	buildTmpfsCommand := func(script string, args ...string) *exec.Cmd {
		mount := []string{"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=4m tmpfs "$0" || exit; ` + script, t.TempDir()}
		return exec.Command("unshare", append(mount, args...)...)
	}
	if output, err := buildTmpfsCommand("true").CombinedOutput(); err != nil {
		t.Skipf("unprivileged tmpfs mounts are unavailable: %s", output)
	}
	for _, db := range createClosedDatabases(t) {
		assertPrints(t, buildTmpfsCommand(script, db, testkit.PlainBinary(), testkit.NewDB(t)), "Look at me")
	}
}

func TestWatch_ContinuesAcrossMigration(t *testing.T) {
	t.Parallel()
	db := createClosedDatabases(t)["format 1"]
	before := testkit.Must(os.ReadFile(db))
	watch := testkit.Command(db, "watch", "look", "--json")
	lines := bufio.NewScanner(testkit.Must(watch.StdoutPipe()))
	testkit.RequireNoError(t, watch.Start())
	stop := time.AfterFunc(testkit.Timeout, func() { _ = watch.Process.Kill() })
	defer func() {
		stop.Reset(0)
		_ = watch.Wait()
	}()
	waitForOutput := func(text string) {
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("the watch ended without %q", text)
	}
	waitForOutput("Look at me")
	if !bytes.Equal(before, testkit.Must(os.ReadFile(db))) {
		t.Error("the watch changed the file")
	}
	testkit.Spawn(t, db).Mutate("look", "edit", M{"objective": "Migrated"})
	waitForOutput("Migrated")
}
