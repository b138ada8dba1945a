//go:build linux

package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// dataset is a database whose sessions have equal length: a create followed by edits.
type dataset struct {
	sessions, events int
	db, export       string
}

var datasets = map[[2]int]*dataset{}

func formatSessionName(i int) string { return fmt.Sprintf("chat-%08x", uint32(i)*2654435761) }

func getDataset(sessions, events int) *dataset {
	if cached := datasets[[2]int{sessions, events}]; cached != nil {
		return cached
	}
	s := &dataset{sessions, events, newDB(), filepath.Join(newDir(), "export.jsonl")}
	file := must(os.Create(s.export))
	out := bufio.NewWriter(file)
	for i := range sessions {
		for seq, operation := 1, "create"; seq <= events; seq, operation = seq+1, "edit" {
			must(fmt.Fprintf(out, `{"session":%q,"seq":%d,"time":1798000000000,"actor":"host","type":"goal/change","data":{"kind":"goal/change",`+
				`"version":1,"operation":%q,"goal":{"id":"goal-00000000-0000-4000-8000-%012d","revision":%[2]d,"objective":"%06[2]d%[5]s",`+
				`"phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1798000000000,"updatedAt":1798000000000}}`+"\n",
				formatSessionName(i), seq, operation, i, shortObjective))
		}
	}
	panicOnError(out.Flush())
	panicOnError(file.Close())
	timeCommand(s.db, "import", s.export)
	datasets[[2]int{sessions, events}] = s
	return s
}

func (d *dataset) String() string { return fmt.Sprintf("%d × %d", d.sessions, d.events) }

func (d *dataset) buildGetCall(i int) call {
	return call{"goals.get", `{"session":"` + formatSessionName(i) + `"}`, `"seq":` + strconv.Itoa(d.events)}
}

// timeCommand runs a subcommand, and returns its duration in milliseconds and its peak memory in MB.
func timeCommand(db string, args ...string) (elapsed, peak float64) {
	cmd := exec.Command(sidecarBinary, append(args, "--db", db)...)
	cmd.Stdout = must(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	defer cmd.Stdout.(*os.File).Close()
	startTime := time.Now()
	if err := cmd.Run(); err != nil {
		panic(fmt.Sprint(args, err))
	}
	// Maxrss includes the benchmark's own memory at the time of the fork, so it is an upper bound.
	return millisecondsSince(startTime), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6
}

func runScaleSuite() {
	sizes := []*dataset{getDataset(10, 10), getDataset(10_000, 10), getDataset(100_000, 10), getDataset(1, 100), getDataset(1, 100_000)}
	// timeFirstCall times the first such call of a new process, whose cache is cold.
	timeFirstCall := func(c func(*dataset) call) func(*dataset, *testserver.Process) float64 {
		return func(s *dataset, p *testserver.Process) float64 {
			callServer(p, call{"goals.get", `{"session":"absent"}`, "null"})
			startTime := time.Now()
			callServer(p, c(s))
			return millisecondsSince(startTime)
		}
	}
	list := func(params string) func(*dataset) call {
		return func(*dataset) call { return call{"goals.list", params, `"sessions"`} }
	}
	measures := []struct {
		name    string
		measure func(*dataset, *testserver.Process) float64
	}{
		{"spawn to first reply, ms", func(s *dataset, _ *testserver.Process) float64 {
			startTime := time.Now()
			p := startProcess(sidecarBinary, "--db", s.db)
			defer p.Kill()
			callServer(p, call{"goals.get", `{"session":"absent"}`, "null"})
			return millisecondsSince(startTime)
		}},
		{"first get, ms", timeFirstCall(func(s *dataset) call { return s.buildGetCall(rand.IntN(s.sessions)) })},
		{"first list page, ms", timeFirstCall(list("{}"))},
		{"first list page, recent, ms", timeFirstCall(list(`{"order":"recent"}`))},
		{"list of a phase no goal is in, ms", timeFirstCall(list(`{"phase":"blocked"}`))},
		{"get of one session, µs", func(s *dataset, p *testserver.Process) float64 {
			callServer(p, s.buildGetCall(0))
			return 1e6 / runLoad(p, []callGenerator{func([]byte) call { return s.buildGetCall(0) }}, unlimitedCalls, methodDuration)
		}},
		{"last history page, µs", func(s *dataset, p *testserver.Process) float64 {
			params := fmt.Sprintf(`{"session":%q,"after":%d}`, formatSessionName(0), s.events-10)
			callServer(p, s.buildGetCall(0))
			return 1e6 / runLoad(p, []callGenerator{func([]byte) call { return call{"goals.history", params, `"next":null`} }}, unlimitedCalls, methodDuration)
		}},
		{"peak MB after a get of every session", func(s *dataset, p *testserver.Process) float64 {
			callCount := 0
			eachSession := func([]byte) call {
				callCount++
				return s.buildGetCall(callCount - 1)
			}
			runLoad(p, []callGenerator{eachSession}, s.sessions, time.Hour)
			return p.PeakMB()
		}},
	}
	names := []string{"sessions × events in each"}
	for _, s := range sizes {
		names = append(names, s.String())
	}
	printHeader(names...)
	for _, m := range measures {
		var measurements []func() float64
		for _, s := range sizes {
			measurements = append(measurements, func() float64 {
				p := startProcess(sidecarBinary, "--db", s.db)
				defer p.Kill()
				callServer(p, call{"initialize", "{}", ""})
				return m.measure(s, p)
			})
		}
		cells := []any{m.name}
		for _, result := range measureInterleaved(*sampleCount, measurements...) {
			cells = append(cells, result.median())
		}
		printRow(cells...)
	}
}

func runCommandsSuite() {
	sizes := []*dataset{getDataset(10, 10), getDataset(100_000, 10), getDataset(1, 100_000)}
	printHeader("ms, sessions × events in each", sizes[0].String(), sizes[1].String(), sizes[2].String())
	session, mistyped := formatSessionName(0), formatSessionName(0)+"x"
	// Each step is a valid transition after the previous one, and the last leaves a goal for the next pass.
	// The first six are read-only. The rest run on a copy, since other suites use these datasets too.
	const readOnlySteps = 6
	steps := [][]string{
		{"show", session}, {"list"}, {"history", session}, {"rounds", session}, {"repair", session}, {"show", mistyped},
		{"fork", session}, {"edit", session, "New"}, {"tell", session, "Use staging"}, {"pause", session}, {"resume", session},
		{"block", session, "Stuck"}, {"complete", session}, {"wait", session}, {"reopen", session}, {"clear", session},
		{"create", session, "Again"}, {"prune", "--older-than", "10000d"},
	}
	results := make([][3]samples, len(steps))
	copies := make([]string, len(sizes))
	for i, s := range sizes {
		copies[i] = newDB()
		timeCommand(s.db, "backup", copies[i])
		timeCommand(copies[i], "list")
	}
	syscall.Sync()
	for pass := range 2*(*sampleCount) + 1 {
		for step, args := range steps {
			for i, s := range sizes {
				db, args := copies[i], args
				if step < readOnlySteps {
					db = s.db
				} else if args[0] == "fork" {
					args = []string{"fork", session, "child-" + strconv.Itoa(pass)}
				}
				elapsed, _ := timeCommand(db, args...)
				results[step][i] = append(results[step][i], elapsed)
			}
		}
	}
	for step, args := range steps {
		name := args[0]
		if slices.Contains(args, mistyped) {
			name += ", of a mistyped name"
		}
		printRow(name, results[step][0].median(), results[step][1].median(), results[step][2].median())
	}
	// These two rewrite the whole database, and so are timed once.
	deletes, restores := []any{"delete"}, []any{"restore"}
	for i := range sizes {
		deleted, _ := timeCommand(copies[i], "delete", "child-0", "--yes")
		restored, _ := timeCommand(newDB(), "restore", copies[i], "--yes")
		deletes, restores = append(deletes, deleted), append(restores, restored)
	}
	printRow(deletes...)
	printRow(restores...)
	measureBulkCommands(sizes[1])
}

// runListingSuite times order "attention" on 100,000 sessions, before and after it blocks thousands of them.
func runListingSuite() {
	db := newDB()
	timeCommand(getDataset(100_000, 10).db, "backup", db)
	printHeader("ms, 100,000 sessions", "list", "the board's first read", "its refresh")
	refresh := call{"goals.list", `{"order":"attention","detailed":true,"counted":true,"limit":50}`, `"changedAt"`}
	for _, blocked := range []int{0, 5000} {
		writer := startProcess(sidecarBinary, "--db", db)
		for i := 1; i <= blocked; i++ {
			callServer(writer, call{"goals.mutate", fmt.Sprintf(`{"session":%q,"operation":"block","reason":{"code":"stuck","message":"Stuck"},`+
				`"ref":{"id":"goal-00000000-0000-4000-8000-%012d","revision":10}}`, formatSessionName(i), i), `"blocked"`})
		}
		writer.Kill()
		list := func() float64 {
			elapsed, _ := timeCommand(db, "list")
			return elapsed
		}
		readAfter := func(earlier call) func() float64 {
			return func() float64 {
				p := startProcess(sidecarBinary, "--db", db)
				defer p.Kill()
				callServer(p, earlier)
				startTime := time.Now()
				callServer(p, refresh)
				return millisecondsSince(startTime)
			}
		}
		results := measureInterleaved(*sampleCount, list, readAfter(call{"initialize", "{}", ""}), readAfter(refresh))
		printRow(fmt.Sprint(blocked, " blocked"), results[0].median(), results[1].median(), results[2].median())
	}
}

func measureBulkCommands(s *dataset) {
	printHeader("a million events", "events a second", "peak MB")
	for _, name := range []string{"import", "export", "verify", "backup"} {
		var peak float64
		result := measureInterleaved(min(*sampleCount, 3), func() float64 {
			db, args, outputPath := s.db, []string{name}, newDB()
			defer os.RemoveAll(filepath.Dir(outputPath))
			switch name {
			case "import":
				db, args = outputPath, append(args, s.export)
			case "backup":
				args = append(args, outputPath)
			}
			elapsed, used := timeCommand(db, args...)
			peak = max(peak, used)
			return 1000 * float64(s.sessions*s.events) / elapsed
		})
		printRow(name, result[0], peak)
	}
	printRow("pipelined edits, for comparison", measureInterleaved(3, func() float64 { return measureCallRate(64, true, unpinned)(currentBuild) })[0], "")
}
