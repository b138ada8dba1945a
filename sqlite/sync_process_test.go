//go:build linux

package sqlite_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// traceSyscalls returns one letter per relevant system call: w for a write to the -wal file, s for its sync, and r for a reply.
func traceSyscalls(t *testing.T, work func(*testkit.RawClient)) string {
	trace := filepath.Join(t.TempDir(), "trace")
	c := testkit.SpawnRaw(t, exec.Command("strace", "-f", "-y", "-o", trace, "-e", "trace=write,pwrite64,fsync,fdatasync", testkit.PlainBinary(), "--db", testkit.NewDB(t)))
	work(c)
	c.Close()
	var letters strings.Builder
	for _, call := range regexp.MustCompile(`pwrite64\(\d+<[^>]*-wal>|sync\(\d+<[^>]*-wal>|write\(1<`).FindAll(testkit.Must(os.ReadFile(trace)), -1) {
		letters.WriteString(map[byte]string{'p': "w", 's': "s", 'w': "r"}[call[0]])
	}
	return letters.String()
}

func TestCommit_SyncsBeforeReply(t *testing.T) {
	calls := traceSyscalls(t, func(c *testkit.RawClient) {
		c.Create("s")
		for range 20 {
			c.StartRound("s")
		}
	})
	if !regexp.MustCompile(`^[ws]*(w+sr){21}s*$`).MatchString(calls) {
		t.Error(calls)
	}
}

func TestGroupCommit_PipelinedCallsShareSync(t *testing.T) {
	calls := traceSyscalls(t, func(c *testkit.RawClient) {
		c.Get("ready")
		var burst [][]byte
		for i := range 64 {
			burst = append(burst, testkit.EncodeRequest("goals.mutate", testkit.CreateParams(fmt.Sprint(i))))
		}
		c.Send(burst...)
		for range burst {
			c.ReadReply().RequireFields("result.seq", 1)
		}
	})
	if _, burst, _ := strings.Cut(calls, "r"); strings.Count(burst, "ws") > 2 {
		t.Error(calls)
	}
}

func TestCommit_ReportsUnknownOutcomeOnSyncError(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	// This leaves commits in the -wal file, so the next write's first sync is that of its commit.
	first := testkit.Spawn(t, db)
	first.Create("s")
	first.Process.Kill()
	c := testkit.SpawnRaw(t, exec.Command("strace", "-f", "-o", os.DevNull, "-P", db+"-wal",
		"-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:error=EIO", testkit.PlainBinary(), "--db", db))
	once := M{"requestId": "once"}
	message := c.RequireRejected("GOAL_STORE_FAILED", "goals.mutate", testkit.CreateParams("t", once)).Text("message")
	testkit.RequireContains(t, message, "the outcome is unknown", "requestId")
	c.Close()
	testkit.Spawn(t, db).Create("t", once).RequireFields("seq", 1)
}
