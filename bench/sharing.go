//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

func runSharingSuite() {
	printHeader("calls a second, in all", "1 in flight each", "64 in flight each")
	for _, write := range []bool{true, false} {
		name := "reads"
		if write {
			name = "edits"
		}
		for _, processes := range []int{1, 8} {
			r := measureInterleaved(*sampleCount, func() float64 { return measureSharedFileRate(processes, 1, write) }, func() float64 { return measureSharedFileRate(processes, 64, write) })
			printRow(fmt.Sprintf("%s, %d on one file", name, processes), r[0], r[1])
		}
		overSocket := func(inFlight int) func() float64 {
			return func() float64 {
				p, address := startListeningServer(newDB(), "ws://127.0.0.1:0")
				defer p.Kill()
				transport := must(testserver.Dial(address, token))
				return measureSteadyRate(transport, newGenerators(currentBuild, transport, inFlight, write)...)
			}
		}
		r := measureInterleaved(*sampleCount, overSocket(1), overSocket(64))
		printRow(name+", 1 over WebSocket", r[0], r[1])
	}
	printHeader("watching", "figure")
	latencies := measureWatchLatencies()
	printRow("ms from another process's reply to the notification, median", latencies.median())
	printRow("the same, the longest of "+strconv.Itoa(len(latencies)), slices.Max(latencies))
	printRow("% of a core while idle and watching", measureIdleCPU(true))
	printRow("% of a core while idle and not watching", measureIdleCPU(false))
	printRow("peak MB with 1,000 WebSocket watchers, one never reading, 2,000 edits", measureWatcherMemory())
}

func measureSharedFileRate(processes, inFlight int, write bool) float64 {
	db := newDB()
	var work []func() float64
	for i := range processes {
		p := startProcess(sidecarBinary, "--db", db)
		defer p.Kill()
		generators := make([]callGenerator, inFlight)
		for j := range generators {
			g := newGoal(p, fmt.Sprint(i, "-", j), shortObjective)
			if write {
				generators[j] = g.editObjective
			} else {
				generators[j] = g.getGoal
			}
		}
		work = append(work, func() float64 { return measureSteadyRate(p, generators...) })
	}
	rates := make(chan float64)
	for _, run := range work {
		go func() { rates <- run() }()
	}
	total := 0.0
	for range work {
		total += <-rates
	}
	return total
}

var watchAll = call{"goals.watch", "{}", ""}

func measureWatchLatencies() (latencies samples) {
	db := newDB()
	writer, watcher := startProcess(sidecarBinary, "--db", db), startProcess(sidecarBinary, "--db", db)
	defer writer.Kill()
	defer watcher.Kill()
	g := newGoal(writer, "s", shortObjective)
	callServer(watcher, watchAll)
	for i := range 200 {
		// A varying sleep spreads the edits across the watcher's polling interval.
		time.Sleep(time.Duration(i%46) * time.Millisecond)
		callServer(writer, g.editObjective(nil))
		startTime := time.Now()
		must(watcher.Receive())
		latencies = append(latencies, millisecondsSince(startTime))
	}
	return latencies
}

func measureIdleCPU(watching bool) float64 {
	const window = 10 * time.Second
	p := startProcess(sidecarBinary, "--db", newDB())
	defer p.Kill()
	newGoal(p, "s", shortObjective)
	if watching {
		callServer(p, watchAll)
	}
	running := func() (total time.Duration) {
		for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Cmd.Process.Pid))) {
			var spent time.Duration
			must(fmt.Sscan(string(must(os.ReadFile(thread))), &spent))
			total += spent
		}
		return total
	}
	time.Sleep(time.Second)
	before := running()
	time.Sleep(window)
	return 100 * float64(running()-before) / float64(window)
}

func measureWatcherMemory() float64 {
	const edits = 2000
	p, address := startListeningServer(newDB(), "ws://127.0.0.1:0")
	defer p.Kill()
	writer := must(testserver.Dial(address, token))
	g := newGoal(writer, "s", shortObjective)
	var reading sync.WaitGroup
	for i := range 1000 {
		watcher := must(testserver.Dial(address, token))
		defer watcher.Close()
		callServer(watcher, watchAll)
		if i > 0 { // The first watcher never reads.
			reading.Go(func() {
				for range edits {
					must(watcher.Receive())
				}
			})
		}
	}
	runLoad(writer, []callGenerator{g.editObjective}, edits, time.Hour)
	reading.Wait()
	return p.PeakMB()
}
