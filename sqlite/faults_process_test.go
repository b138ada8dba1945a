//go:build linux

package sqlite_test

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestWriteLock_BlocksOnlyWrites(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	testkit.Run(db, "create", "s", "x").RequireExit(t, 0)
	holder := testkit.Must(sql.Open("sqlite3", db+"?_txlock=immediate"))
	defer holder.Close()
	held := testkit.Must(holder.Begin())

	_, address := testkit.Listen(t, testkit.Command(db), "unix:"+testkit.SocketPath(t))
	writer, reader := testkit.DialRaw(t, address), testkit.Dial(t, address)
	get, create := testkit.EncodeRequest("goals.get", M{"session": "s"}), testkit.EncodeRequest("goals.mutate", testkit.CreateParams("t"))
	writer.Send(get, create, create, get)
	writer.ReadReply().RequireFields("result.seq", 1)
	reader.Get("s").RequireFields("seq", 1)
	late := M{"requestId": "late"}
	writer.Send(testkit.EncodeRequest("goals.mutate", testkit.CreateParams("t", late)))
	testkit.Run(db, "show", "s").RequireExit(t, 0)
	writer.ReadReply().RequireFields("error.data.code", "GOAL_STORE_BUSY")
	writer.ReadReply().RequireFields("error.data.code", "GOAL_STORE_BUSY")
	writer.ReadReply().RequireFields("result.seq", 1)

	// The late write either acquires the lock or times out. After an idempotent retry, it is stored exactly once.
	testkit.RequireNoError(t, held.Rollback())
	if reply := writer.ReadReply(); reply.At("error") != nil {
		reply.RequireFields("error.data.code", "GOAL_STORE_BUSY")
	}
	writer.Create("t", late).RequireFields("seq", 1)
}

// assertFailsThenRecovers tests a fault that fails writes from injectFault until clearFault. A read in the same group commit as a failed write must not see that write.
func assertFailsThenRecovers(t *testing.T, c *testkit.RawClient, db, cause string, injectFault, clearFault func()) {
	c.Create("s")
	injectFault()
	admitted := 0
	for {
		reply := c.RequireResponse("goals.startRound", M{"session": "s", "note": strings.Repeat("x", 8000)})
		if reply.At("error") != nil {
			testkit.RequireContains(t, reply.RequireFields("error.data.code", "GOAL_STORE_FAILED").Text("error.message"), db, cause)
			break
		}
		admitted = reply.RequireFields("result.admitted", true).Number("result.round")
	}
	c.DropNotifications()
	large := M{"note": strings.Repeat("x", 60_000)}
	c.Send(testkit.EncodeRequest("goals.mutate", c.MutateParams("s", "complete", large)), testkit.EncodeRequest("goals.get", M{"session": "s"}))
	c.ReadReply().RequireFields("error.data.code", "GOAL_STORE_FAILED")
	c.ReadReply().RequireFields("result.goal.roundsStarted", admitted, "result.goal.activation", "armed")
	c.RequireNoNotifications()
	clearFault()
	c.StartRound("s").RequireFields("round", admitted+1)
}

func TestWrite_RecoversFromFileSizeLimit(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.SpawnRaw(t, testkit.Command(db))
	newLimitSetter := func(bytes uint64) func() {
		return func() {
			testkit.RequireNoError(t, unix.Prlimit(c.Process.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
		}
	}
	assertFailsThenRecovers(t, c, db, "file too large", newLimitSetter(200_000), newLimitSetter(unix.RLIM_INFINITY))
	testkit.Run(db, "verify").RequireExit(t, 0)
}

func TestWrite_RecoversFromFullDisk(t *testing.T) {
	dir := t.TempDir()
	unshareArgs := []string{"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"`, dir}
	if output, err := exec.Command("unshare", append(unshareArgs, "true")...).CombinedOutput(); err != nil {
		t.Skipf("unprivileged tmpfs mounts are unavailable: %s", output)
	}
	db := filepath.Join(dir, "goals.db")
	c := testkit.SpawnRaw(t, exec.Command("unshare", append(unshareArgs, testkit.Binary(), "--db", db)...))
	filler := fmt.Sprintf("/proc/%d/root%s/filler", c.Process.Cmd.Process.Pid, dir)
	assertFailsThenRecovers(t, c, db, "disk is full",
		func() { testkit.RequireNoError(t, os.WriteFile(filler, make([]byte, 700_000), 0o600)) }, func() { testkit.RequireNoError(t, os.Remove(filler)) })
}

func TestWrite_RecoversFromReadOnlyFile(t *testing.T) {
	binary := testkit.PublicBinary(t)
	db := filepath.Join(testkit.PublicDir(t), "goals.db")
	startSidecar := func() *testkit.Client {
		cmd := exec.Command(binary, "--db", db)
		if os.Geteuid() == 0 { // Root bypasses file permissions.
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return testkit.Connect(t, testkit.Start(t, cmd))
	}
	c := startSidecar()
	c.Create("s")
	c.Close()
	testkit.RequireNoError(t, os.Chmod(db, 0o400))
	c = startSidecar()
	testkit.RequireContains(t, c.RequireRejected("GOAL_STORE_FAILED", "goals.mutate", c.MutateParams("s", "resume")).Text("message"), db, "readonly")
	c.Get("s").RequireFields("seq", 1, "goal.activation", "disarmed")
	testkit.RequireNoError(t, os.Chmod(db, 0o600))
	c.Mutate("s", "resume").RequireFields("seq", 2)
}
