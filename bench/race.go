//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

const (
	// warmUpDuration gives Node time to JIT-compile the peer.
	warmUpDuration  = time.Second
	measureDuration = time.Second
)

// workload is a row of the race.
type workload struct {
	name string
	// target is the project's target speedup over the better peer.
	target        float64
	lowerIsBetter bool
	measure       func(goalServer) float64
	// measureLimit measures the best result that any server could reach on this machine. It may be nil.
	measureLimit func() float64
	// needsReplay excludes the servers that keep no history.
	needsReplay bool
}

var workloads = []workload{
	{name: "durable edits a second, 1 in flight", target: 3, measure: measureCallRate(1, true, unpinned), measureLimit: measureSyncLimit},
	{name: "durable edits a second, 1 in flight, new store", target: 3, measure: measureFirstEdits},
	{name: "durable edits a second, 64 sessions in flight", target: 8, measure: measureCallRate(64, true, unpinned)},
	{name: "reads a second, 1 in flight", target: 2, measure: measureCallRate(1, false, unpinned), measureLimit: measureEchoLimit(unpinned)},
	{name: "reads a second, 1 in flight, pinned to one core", target: 2, measure: measureCallRate(1, false, oneCore), measureLimit: measureEchoLimit(oneCore)},
	{name: "reads a second, 1 in flight, pinned to a core each", target: 2, measure: measureCallRate(1, false, twoCores), measureLimit: measureEchoLimit(twoCores)},
	{name: "reads a second, 64 in flight", target: 5, measure: measureCallRate(64, false, unpinned)},
	{name: "spawn to first stored goal, new store, ms", target: 10, lowerIsBetter: true, measure: measureFirstGoal(false)},
	{name: "spawn to first stored goal, existing store, ms", target: 10, lowerIsBetter: true, measure: measureFirstGoal(true)},
	{name: "spawn to reading a stored goal, ms", target: 10, lowerIsBetter: true, measure: measureReadAfterRestart(1)},
	{name: "spawn to goal after replaying 5,000 events, ms", target: 20, lowerIsBetter: true, measure: measureReadAfterRestart(5000), needsReplay: true},
	{name: "peak memory with one goal, MB", target: 5, lowerIsBetter: true, measure: measurePeakMemory},
}

// selectWorkloads returns the rows that -row selects.
func selectWorkloads() []workload {
	var selected []workload
	for _, w := range workloads {
		if strings.Contains(w.name, *rowFilter) {
			selected = append(selected, w)
		}
	}
	return selected
}

// getSampleCount returns how often the row is measured. Startup time and memory are cheap to measure, so they get more samples.
func (w workload) getSampleCount() int {
	if w.lowerIsBetter {
		return 2*(*sampleCount) + 1
	}
	return *sampleCount
}

// newMeasurement returns a function that measures c once, or nil if c cannot run this row.
func (w workload) newMeasurement(c goalServer) func() float64 {
	if w.needsReplay && !c.keepsHistory {
		return nil
	}
	return func() float64 { return w.measure(c) }
}

// computeSpeedup returns the factor by which value is better than reference.
func (w workload) computeSpeedup(value, reference float64) float64 {
	if w.lowerIsBetter {
		return reference / value
	}
	return value / reference
}

func runRaceSuite() {
	printHeader("workload", "goal-sidecar", "dsh-goal", "Codex", "floor", "lead", "goal")
	var bars []bar
	for _, w := range selectWorkloads() {
		results := measureInterleaved(w.getSampleCount(), w.newMeasurement(currentBuild), w.newMeasurement(dshGoal), w.newMeasurement(codex), w.measureLimit)
		own, peers, machineLimit := results[0], results[1:3], results[3]
		speedup := math.Inf(1)
		for _, peer := range peers {
			if len(peer) > 0 {
				speedup = min(speedup, w.computeSpeedup(own.median(), peer.median()))
			}
		}
		printRow(w.name, own, peers[0], peers[1], machineLimit, "**"+formatNumber(speedup)+"x**", fmt.Sprintf("%gx", w.target))
		bars = append(bars, bar{w.name, speedup, w.target})
	}
	if *chartPath != "" {
		panicOnError(os.WriteFile(*chartPath, drawChart(bars), 0o644))
	}
}

// cpuAffinity holds the cores of the server and of the load generator. -1 leaves the choice to the scheduler.
type cpuAffinity struct{ server, load int }

var unpinned, oneCore, twoCores = cpuAffinity{-1, -1}, cpuAffinity{0, 0}, cpuAffinity{0, 1}

// runPinned starts cmd and calls measure, each on its core. A subprocess inherits the affinity of the
// thread that starts it, so this thread is pinned to the server's core first.
func (a cpuAffinity) runPinned(cmd *exec.Cmd, measure func(*testserver.Process) float64) float64 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all unix.CPUSet
	panicOnError(unix.SchedGetaffinity(0, &all))
	defer func() { panicOnError(unix.SchedSetaffinity(0, &all)) }()
	pin := func(core int) {
		if core >= 0 {
			var one unix.CPUSet
			one.Set(core)
			panicOnError(unix.SchedSetaffinity(0, &one))
		}
	}
	pin(a.server)
	process := startCommand(cmd)
	defer process.Kill()
	pin(a.load)
	return measure(process)
}

func measureSteadyRate(transport testserver.Transport, generators ...callGenerator) float64 {
	runLoad(transport, generators, unlimitedCalls, warmUpDuration)
	return runLoad(transport, generators, unlimitedCalls, measureDuration)
}

func newGenerators(c goalServer, transport testserver.Transport, count int, write bool) []callGenerator {
	generators := make([]callGenerator, count)
	for i := range generators {
		edit, get := c.openGoal(transport, i)
		if write {
			generators[i] = edit
		} else {
			generators[i] = get
		}
	}
	return generators
}

func measureCallRate(inFlight int, write bool, affinity cpuAffinity) func(goalServer) float64 {
	return func(c goalServer) float64 {
		return affinity.runPinned(c.command(newDir()), func(p *testserver.Process) float64 {
			return measureSteadyRate(p, newGenerators(c, p, inFlight, write)...)
		})
	}
}

// measureFirstEdits has no warm-up, because a warm-up would grow SQLite's write-ahead log to its full size.
func measureFirstEdits(c goalServer) float64 {
	p := startCommand(c.command(newDir()))
	defer p.Kill()
	return runLoad(p, newGenerators(c, p, 1, true), 200, time.Hour)
}

func measureFirstGoal(existing bool) func(goalServer) float64 {
	return func(c goalServer) float64 {
		dir := newDir()
		if existing {
			p := startCommand(c.command(dir))
			c.openGoal(p, 0)
			stopServer(p)
		}
		cmd := c.command(dir)
		unix.Sync()
		startTime := time.Now()
		p := startCommand(cmd)
		defer p.Kill()
		c.openGoal(p, 0)
		return millisecondsSince(startTime)
	}
}

// stopServer shuts a server down by closing its input.
func stopServer(p *testserver.Process) {
	panicOnError(p.Close())
	panicOnError(p.Wait())
	p.Kill()
}

// measureReadAfterRestart times a new process up to its first read of a goal that has eventCount events.
func measureReadAfterRestart(eventCount int) func(goalServer) float64 {
	return func(c goalServer) float64 {
		dir := newDir()
		p := startCommand(c.command(dir))
		edit, get := c.openGoal(p, 0)
		if eventCount > 1 {
			runLoad(p, []callGenerator{edit}, eventCount-1, time.Hour)
		}
		stopServer(p)

		cmd := c.command(dir)
		startTime := time.Now()
		p = startCommand(cmd)
		defer p.Kill()
		if c.initialize != nil {
			c.initialize(p)
		}
		callServer(p, get(nil))
		return millisecondsSince(startTime)
	}
}

func measurePeakMemory(c goalServer) float64 {
	p := startCommand(c.command(newDir()))
	defer p.Kill()
	_, get := c.openGoal(p, 0)
	callServer(p, get(nil))
	return p.PeakMB()
}

// measureSyncLimit returns the rate of small in-place writes, each followed by fdatasync.
func measureSyncLimit() float64 {
	file := must(os.Create(filepath.Join(newDir(), "floor")))
	defer file.Close()
	block := make([]byte, 4096)
	count, startTime := 0, time.Now()
	for ; time.Since(startTime) < measureDuration/2; count++ {
		must(file.WriteAt(block, 0))
		panicOnError(unix.Fdatasync(int(file.Fd())))
	}
	return float64(count) / time.Since(startTime).Seconds()
}

// measureEchoLimit measures the round-trip rate of a line through cat.
func measureEchoLimit(affinity cpuAffinity) func() float64 {
	return func() float64 {
		return affinity.runPinned(exec.Command("cat"), func(p *testserver.Process) float64 {
			line := bytes.Repeat([]byte("x"), 100)
			count, startTime := 0, time.Now()
			for ; time.Since(startTime) < measureDuration/2; count++ {
				p.Send(line)
				panicOnError(p.Flush())
				must(p.Receive())
			}
			return float64(count) / time.Since(startTime).Seconds()
		})
	}
}
