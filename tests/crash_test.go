//go:build unix

package tests

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// forkRevision is the revision at which editUntilKilled forks its session. A fork is one write of many rows.
const forkRevision = 40

// editUntilKilled sets each revision's objective to its number. Revisions are predictable, so requests are pipelined.
func editUntilKilled(input io.Writer, session string, goalID any) {
	for revision := 1; ; revision++ {
		var lines []byte
		if revision == forkRevision {
			lines = fmt.Appendf(lines, "%s\n", testkit.EncodeRequest("goals.fork", M{"session": session, "child": session + "-fork"}))
		}
		edit := M{"session": session, "operation": "edit", "ref": M{"id": goalID, "revision": revision}, "objective": fmt.Sprint(revision + 1)}
		lines = fmt.Appendf(lines, "%s\n", testkit.EncodeRequest("goals.mutate", edit))
		if _, err := input.Write(lines); err != nil {
			return
		}
	}
}

// readUntilKilled returns the number of replies and the highest seq received. A seq in a notification must be durable too.
func readUntilKilled(c *testkit.RawClient) (replies, highestSeq int) {
	highestSeq = 1
	for {
		message, err := c.Receive()
		if err != nil {
			return replies, highestSeq
		}
		if message.RequireFields("error", nil).At("result") != nil {
			replies++
			highestSeq = max(highestSeq, message.Number("result.seq"))
		} else {
			highestSeq = max(highestSeq, message.Number("params.seq"))
		}
	}
}

func TestKill_PreservesAcknowledgedWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	db := testkit.NewDB(t)
	acknowledged := 0
	for attempt := range testkit.SelectSize(40, 1000) {
		session := fmt.Sprint("attempt-", attempt)
		c := testkit.SpawnRaw(t, testkit.PlainCommand(db))
		id := c.Create(session, M{"objective": "1"}).At("goal.id")
		go editUntilKilled(c.Process.Stdin, session, id)
		time.AfterFunc(time.Duration(random.IntN(15_000))*time.Microsecond, func() { _ = c.Process.Cmd.Process.Kill() })
		replies, highestSeq := readUntilKilled(c)
		c.Process.Kill()
		acknowledged += replies

		restarted := testkit.Connect(t, testkit.Start(t, testkit.PlainCommand(db)))
		stored := restarted.Get(session)
		seq := stored.Number("seq")
		stored.RequireFields("goal.objective", seq, "goal.revision", seq)
		if seq < highestSeq {
			t.Fatalf("%s: seq %d was acknowledged, but the stored seq is %d", session, highestSeq, seq)
		}
		// The fork is atomic, and may be absent only if it was not acknowledged and no later edit is stored.
		forkSeq := restarted.Get(session + "-fork").Number("seq")
		mayBeAbsent := replies < forkRevision && seq <= forkRevision
		if forkSeq != forkRevision && (forkSeq != 0 || !mayBeAbsent) {
			t.Fatalf("%s: the fork has %d events", session, forkSeq)
		}
		restarted.Process.Kill()
	}
	verified := testkit.Run(db, "verify").RequireExit(t, 0)
	t.Logf("%d acknowledged writes; %s", acknowledged, verified.Stdout)
}

func TestKill_DuringFirstStartLeavesUsableDatabase(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range testkit.SelectSize(40, 400) {
		db := testkit.NewDB(t)
		first := testkit.Start(t, testkit.PlainCommand(db))
		// The delay only picks a random moment for the kill.
		time.Sleep(time.Duration(random.IntN(6000)) * time.Microsecond)
		first.Kill()
		c := testkit.Connect(t, testkit.Start(t, testkit.PlainCommand(db)))
		c.Create("s")
		c.Close()
	}
}

func TestFirstStart_SimultaneousProcessesSucceed(t *testing.T) {
	for range testkit.SelectSize(2, 20) {
		testkit.OnBothStores(t, func(t *testing.T, db string) {
			// Each process blocks in a shell until this pipe closes, so that all start simultaneously.
			barrierReader, barrierWriter, err := os.Pipe()
			testkit.RequireNoError(t, err)
			defer barrierReader.Close()
			var clients sync.WaitGroup
			for i := range 32 {
				cmd := exec.Command("sh", "-c", `read line <&3; exec "$@"`, "sh", testkit.PlainBinary(), "--db", db)
				cmd.ExtraFiles = []*os.File{barrierReader}
				process := testkit.Start(t, cmd)
				clients.Go(func() {
					c := testkit.Connect(t, process)
					c.Create(fmt.Sprint(i)).RequireFields("seq", 1)
					c.Close()
				})
			}
			testkit.RequireNoError(t, barrierWriter.Close())
			clients.Wait()
			testkit.Run(db, "verify").RequireExit(t, 0, "32 events")
		})
	}
}
