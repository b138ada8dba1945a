//go:build unix

package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestCommit_ResolvesInDoubtCommit(t *testing.T) {
	// A delayed request reaches the server only after the sidecar has resolved the commit without it.
	resolved := make(chan struct{}, 1)
	proxy := newFaultProxy(t, testkit.GetPostgres(t).Port, func() { <-resolved })
	c := testkit.Spawn(t, testkit.GetPostgres(t).ReplacePort(proxy.port, testkit.NewPostgresDB(t)))
	c.Create("s")
	round := 0
	for _, selected := range allFaults {
		faultsBefore := proxy.finishedFaults.Load()
		proxy.injectOnce("goal/round", selected)
		round++
		c.StartRound("s").RequireFields("admitted", true, "round", round)
		if selected == delayRequest {
			resolved <- struct{}{}
		}
		testkit.WaitUntil(t, "the server closed the interrupted connection", func() bool { return proxy.finishedFaults.Load() > faultsBefore })
		c.Get("s").RequireFields("goal.roundsStarted", round, "goal.activation", "armed")
	}
}

func TestCommit_ResolvesInDoubtChunkedCopy(t *testing.T) {
	source := testkit.NewDB(t)
	writer := testkit.Spawn(t, source)
	writer.Create("s")
	// These events exceed the size of one chunk.
	for i := range 20 {
		writer.Mutate("s", "edit", M{"objective": fmt.Sprint(i, strings.Repeat("x", 250_000))})
	}
	export := testkit.WriteFile(t, testkit.Run(source, "export").RequireExit(t, 0).Stdout)
	for selected, expectedSeq := range map[fault]int{dropReply: 21, dropRequest: 0} {
		direct := testkit.NewPostgresDB(t)
		reader := testkit.Spawn(t, direct)
		reader.Get("s")
		proxy := newFaultProxy(t, testkit.GetPostgres(t).Port, nil)
		proxy.injectOnce("COMMIT\x00", selected)
		outcome := testkit.Run(testkit.GetPostgres(t).ReplacePort(proxy.port, direct), "import", export)
		testkit.WaitUntil(t, "the server closed the interrupted connection", func() bool { return proxy.finishedFaults.Load() > 0 })
		if (outcome.Status == 0) != (expectedSeq > 0) {
			t.Errorf("with %d events stored: %+v", expectedSeq, outcome)
		}
		reader.Get("s").RequireFields("seq", expectedSeq)
	}
}

func TestStore_ReconnectsAfterIdleConnectionCloses(t *testing.T) {
	db := testkit.NewPostgresDB(t)
	c := testkit.Spawn(t, db)
	c.Create("s")
	terminateBackends := func() {
		const others = " FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'goal-sidecar'"
		testkit.ExecSQL(t, db, "SELECT pg_terminate_backend(pid)"+others)
		testkit.WaitUntil(t, "the connection ended", func() bool { return queryValue(t, db, "SELECT count(*)"+others) == "0" })
	}
	for round := 1; round <= 5; round++ {
		terminateBackends()
		goal := c.StartRound("s").RequireFields("admitted", true, "round", round).Object("goal")
		terminateBackends()
		c.Call("goals.reportRound", M{"session": "s", "goalId": goal.At("id"), "round": round, "tokens": 10})
		terminateBackends()
		c.Get("s").RequireFields("goal.usage.tokens", 10*round, "goal.activation", "armed")
	}
}

// workload is a set of workers that compete to drive one goal. Each write has a unique note.
type workload struct {
	// seqByNote contains the acknowledged writes, and writes counts them.
	seqByNote sync.Map
	writes    atomic.Int64
	stop      atomic.Bool
	workers   sync.WaitGroup
}

// runWorker starts rounds, and periodically takes over the goal from the worker that drives it.
func (w *workload) runWorker(c *testkit.Client, worker int) {
	for step := 0; !w.stop.Load(); step++ {
		note := fmt.Sprint(worker, " ", step)
		reply := c.RequireResponse("goals.startRound", M{"session": "s", "note": note})
		wrote := reply.At("result.admitted") == true
		if reply.At("result.reason") == "disarmed" && step%5 == 0 {
			reply = c.RequireResponse("goals.mutate", M{"session": "s", "operation": "resume", "ref": reply.At("result.goal"), "note": note})
			wrote = reply.At("result") != nil
		}
		c.DropNotifications()
		if wrote {
			w.seqByNote.Store(note, reply.Number("result.seq"))
			w.writes.Add(1)
		}
	}
}

func (w *workload) stopWorkers() {
	w.stop.Store(true)
	w.workers.Wait()
}

func TestStore_SurvivesRestartsAndDisconnectsUnderLoad(t *testing.T) {
	// This test restarts the package's server, so it must not run in parallel with another.
	server := testkit.GetPostgres(t)
	direct := testkit.NewPostgresDB(t)
	// The delay only randomizes the arrival time of a delayed request.
	proxy := newFaultProxy(t, server.Port, func() { time.Sleep(rand.N(300 * time.Millisecond)) })
	db := server.ReplacePort(proxy.port, direct)
	watcher := testkit.Spawn(t, db)
	watcher.Create("s", M{"maxGoalRounds": 1 << 40, "drive": false})
	watcher.Call("goals.watch", M{"session": "s"})
	watcher.DropNotifications()

	var load workload
	defer load.stopWorkers()
	for worker := range 4 {
		c := testkit.Spawn(t, db)
		c.Get("s")
		load.workers.Go(func() { load.runWorker(c, worker) })
	}
	var faultCount atomic.Int64
	proxy.onRequest.Store(new(func([]byte) fault {
		if rand.IntN(150) > 0 {
			return noFault
		}
		return allFaults[int(faultCount.Add(1))%len(allFaults)]
	}))
	waitForProgress := func() {
		minWrites, minFaults := load.writes.Load()+100, faultCount.Load()+int64(len(allFaults))
		testkit.WaitUntil(t, "more writes, and a fault of each kind", func() bool {
			return load.writes.Load() >= minWrites && faultCount.Load() >= minFaults
		})
	}
	restarts := testkit.SelectSize(2, 20)
	for i := range restarts {
		waitForProgress()
		testkit.RequireNoError(t, server.RunPgCtl("restart", []string{"immediate", "fast"}[i%2]))
	}
	waitForProgress()
	load.stopWorkers()
	proxy.onRequest.Store(nil)

	// The stored events equal the acknowledged events, because every outage here ends before the commit recovery timeout.
	lines := slices.Collect(strings.Lines(testkit.Run(direct, "export").RequireExit(t, 0).GetDataLines()))
	driver := ""
	for i, line := range lines[1:] { // The first event is the watcher's create.
		event := testkit.Parse(t, line)
		note := event.Text("meta.note")
		if seq, _ := load.seqByNote.LoadAndDelete(note); seq != event.Number("seq") {
			t.Fatalf("acknowledged as %v: %s", seq, line)
		}
		worker, _, _ := strings.Cut(note, " ")
		method := "goal/status"
		if event.At("type") == "goal/change" {
			driver, method = worker, "goal/changed"
		} else if worker != driver {
			t.Fatalf("worker %s started a round while %s drove", worker, driver)
		}
		watcher.RequireNotification(method).RequireFields("seq", i+2)
	}
	for note, seq := range load.seqByNote.Range {
		t.Errorf("lost: %v at seq %v", note, seq)
	}
	t.Logf("%d events through %d restarts and %d faults", len(lines), restarts, faultCount.Load())
}
