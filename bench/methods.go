//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

const (
	token = "bench"
	// methodDuration is how long each method is timed through each interface.
	methodDuration = 150 * time.Millisecond
)

var objectives = []struct{ name, text string }{
	{"100-byte", shortObjective},
	{"100 KB", strings.Repeat(shortObjective+" Done.", 1000)},
	{"100 KB non-ASCII", strings.Repeat("发布新版本，完成 é😀 ", 3125)},
}

// method is a row of the table. Its calls are repeated in order.
type method struct {
	name  string
	calls []callGenerator
}

// listMethods returns the rows, which must run in this order. The client scripts make the same calls.
func listMethods(g *goal) []method {
	fixed := func(method, members, expected string) callGenerator {
		return func([]byte) call { return call{method, members + "}", expected} }
	}
	mutate := func(operation, members string) callGenerator {
		return func([]byte) call { return g.mutateGoal(operation, members) }
	}
	children := 0
	child := func() string { return `"child-` + strconv.Itoa(children) + `"` }
	fork := func([]byte) call {
		children++
		return call{"goals.fork", g.paramsPrefix + `,"child":` + child() + "}", `"seq":1`}
	}
	deleteChild := func([]byte) call { return call{"goals.delete", `{"session":` + child() + "}", `"goal":null`} }
	return []method{
		{"get", []callGenerator{g.getGoal}},
		{"history", []callGenerator{fixed("goals.history", g.paramsPrefix, `"next":null`)}},
		{"list", []callGenerator{fixed("goals.list", "{", `"next":null`)}},
		{"tools", []callGenerator{fixed("goals.tools", "{", "update_goal")}},
		{"callTool", []callGenerator{fixed("goals.callTool", g.paramsPrefix+`,"name":"get_goal"`, `"isError":false`)}},
		{"command", []callGenerator{fixed("goals.command", g.paramsPrefix+`,"line":""`, `"isError":false`)}},
		{"watch, unwatch", []callGenerator{fixed("goals.watch", g.paramsPrefix, `"seq"`), fixed("goals.unwatch", g.paramsPrefix, "{}")}},
		{"reportDriver", []callGenerator{fixed("goals.reportDriver", g.paramsPrefix+`,"driver":{"state":"idle","since":1}`, "{}")}},
		{"driver", []callGenerator{fixed("goals.driver", g.paramsPrefix, `"idle"`)}},
		{"fork, delete", []callGenerator{fork, deleteChild}},
		{"fork", []callGenerator{fork}},
		{"startRound", []callGenerator{g.startRound}},
		{"reportRound", []callGenerator{g.newReportGenerator()}},
		{"charge", []callGenerator{fixed("goals.charge", g.paramsPrefix+`,"inputTokens":400,"outputTokens":50`, `"usage"`)}},
		{"tell, startRound, endRound", []callGenerator{g.sendFeedback, g.startRound, g.endRound}},
		{"edit", []callGenerator{g.editObjective}},
		{"pause, resume", []callGenerator{mutate("pause", ""), mutate("resume", "")}},
		{"edit, claim, rejectClaim", []callGenerator{mutate("edit", `,"completion":"verified"`), g.claimCompletion, g.rejectClaim}},
		{"disarm", []callGenerator{fixed("goals.disarm", g.paramsPrefix, `"disarmed"`)}},
		{"complete, reopen", []callGenerator{mutate("complete", ""), g.reopenGoal}},
		{"clear, create", []callGenerator{mutate("clear", ""), func([]byte) call { return g.createGoal() }}},
	}
}

// runRow names the row for goals.run, which is timed over loopRounds rounds of a no-op turn.
const (
	runRow     = "run, for each round"
	loopRounds = 200
)

// timings are microseconds per call, by method.
type timings map[string]float64

func timeMethods(transport testserver.Transport, objective string) timings {
	result := timings{}
	g := newGoal(transport, "s", objective)
	for _, m := range listMethods(g) {
		calls, startTime := 0, time.Now()
		for time.Since(startTime) < methodDuration {
			for _, next := range m.calls {
				if reply := callServer(transport, next(nil)); g.id == "" {
					g.id = extractGoalID(reply)
				}
				calls++
			}
		}
		result[m.name] = 1000 * millisecondsSince(startTime) / float64(calls)
	}
	result[runRow] = timeRun(transport, objective)
	return result
}

func timeRun(transport testserver.Transport, objective string) float64 {
	g := newGoal(transport, "loop", objective)
	callServer(transport, g.mutateGoal("edit", `,"maxGoalRounds":`+strconv.Itoa(loopRounds)))
	startTime := time.Now()
	transport.Send([]byte(`{"jsonrpc":"2.0","id":0,"method":"goals.run","params":` + g.paramsPrefix + "}}"))
	for turns := 0; ; {
		panicOnError(transport.Flush())
		message := must(transport.Receive())
		if _, id, isTurn := bytes.Cut(message, []byte(`"id":"goal-sidecar/`)); isTurn {
			turns++
			transport.Send([]byte(`{"jsonrpc":"2.0","id":"goal-sidecar/` + extractTextAfter(id, "") + `","result":{"progressed":true}}`))
		} else if _, isReply := parseReplyID(message); isReply {
			return 1000 * millisecondsSince(startTime) / float64(turns)
		}
	}
}

func startListeningServer(db, address string) (*testserver.Process, string) {
	cmd := exec.Command(sidecarBinary, "--db", db, "--listen", address)
	cmd.Env = append(os.Environ(), "GOAL_SIDECAR_TOKEN="+token)
	p := startCommand(cmd)
	return p, must(p.Address())
}

// clientScripts run a client. The mode and a database path are appended to argv, and the objective is sent on standard input.
var clientScripts = []struct {
	name string
	argv []string
}{
	{"TypeScript", []string{"node", "bench/clients/client.mjs"}},
	{"Python", []string{"python3", "bench/clients/client.py", "sync"}},
	{"asyncio", []string{"python3", "bench/clients/client.py", "async"}},
}

func runClient(argv []string, mode, objective string) (result timings) {
	cmd := exec.Command(argv[0], append(argv[1:], mode, newDB())...)
	cmd.Env = append(os.Environ(), "GOAL_SIDECAR_BIN="+sidecarBinary, "PYTHONPATH=clients/python/src")
	cmd.Stdin, cmd.Stderr = strings.NewReader(objective), os.Stderr
	panicOnError(json.Unmarshal(must(cmd.Output()), &result))
	return result
}

func runMethodsSuite() {
	overStdio := func(headers bool) func(string) timings {
		return func(objective string) timings {
			p := startProcess(sidecarBinary, "--db", newDB())
			defer p.Kill()
			p.Headers = headers
			return timeMethods(p, objective)
		}
	}
	names := []string{"lines", "headers", "WebSocket"}
	interfaces := []func(string) timings{overStdio(false), overStdio(true), func(objective string) timings {
		p, address := startListeningServer(newDB(), "ws://127.0.0.1:0")
		defer p.Kill()
		return timeMethods(must(testserver.Dial(address, token)), objective)
	}}
	for _, script := range clientScripts {
		names = append(names, script.name)
		interfaces = append(interfaces, func(objective string) timings { return runClient(script.argv, "methods", objective) })
	}
	for _, objective := range objectives {
		results := make([][]timings, len(interfaces))
		for range min(*sampleCount, 3) {
			for i, measure := range interfaces {
				results[i] = append(results[i], measure(objective.text))
			}
		}
		printHeader(append([]string{"µs a call, " + objective.name + " objective"}, names...)...)
		printMethodRow := func(name string) {
			cells := []any{name}
			for _, result := range results {
				cells = append(cells, collectSamples(result, name).median())
			}
			printRow(cells...)
		}
		for _, m := range listMethods(new(goal)) {
			printMethodRow(m.name)
		}
		printMethodRow(runRow)
	}
}

func collectSamples(results []timings, name string) (collected samples) {
	for _, result := range results {
		collected = append(collected, result[name])
	}
	return collected
}

func runClientsSuite() {
	printHeader("calls a second", "bare loop", "client", "client / bare", "client, 64 at once")
	for _, script := range clientScripts {
		var results []timings
		for range *sampleCount {
			results = append(results, runClient(script.argv, "overhead", shortObjective))
		}
		for _, name := range []string{"get", "edit"} {
			bare, client := collectSamples(results, "bare "+name), collectSamples(results, name)
			printRow(script.name+", "+name, bare, client, formatRatio(client, bare), collectSamples(results, "64 "+name))
		}
	}
}

// runRoundsSuite checks that the cost of a round is independent of the number of earlier rounds.
func runRoundsSuite() {
	const calls = 1500
	printHeader("calls a second", "edit", "startRound", "reportRound", "startRound / edit", "reportRound / edit")
	for _, round := range []int{10, 10_000} {
		p := startProcess(sidecarBinary, "--db", newDB())
		runLoad(p, []callGenerator{newGoal(p, "warm", shortObjective).editObjective}, 3000, time.Hour)
		goalCount := 0
		// Only a few calls keep a goal near round 10, so each sample is spread over many goals.
		perGoal := min(calls, round)
		measure := func(newGenerator func(*goal) callGenerator) func() float64 {
			return func() float64 {
				var seconds float64
				for range calls / perGoal {
					goalCount++
					g := newGoal(p, strconv.Itoa(goalCount), shortObjective)
					runLoad(p, []callGenerator{g.startRound}, round, time.Hour)
					seconds += float64(perGoal) / runLoad(p, []callGenerator{newGenerator(g)}, perGoal, time.Hour)
				}
				return calls / seconds
			}
		}
		r := measureInterleaved(*sampleCount, measure(func(g *goal) callGenerator { return g.editObjective }), measure(func(g *goal) callGenerator { return g.startRound }), measure((*goal).newReportGenerator))
		printRow("from round "+strconv.Itoa(round), r[0], r[1], r[2], formatRatio(r[1], r[0]), formatRatio(r[2], r[0]))
		p.Kill()
	}
	measureRoundsCommand()
}

// measureRoundsCommand times the rounds subcommand end to end, on a goal of 256 rounds.
func measureRoundsCommand() {
	printHeader("rounds, on 256 rounds", "ms")
	for _, charges := range []int{1, 20, 200} {
		db := newDB()
		p := startProcess(sidecarBinary, "--db", db)
		g := newGoal(p, "s", shortObjective)
		charge := func([]byte) call {
			return call{"goals.charge", g.paramsPrefix + `,"tokens":1200,"costMicros":4000}`, `"seq"`}
		}
		for range 256 {
			callServer(p, g.startRound(nil))
			runLoad(p, slices.Repeat([]callGenerator{charge}, charges), charges, time.Hour)
		}
		p.Kill()
		timed := measureInterleaved(*sampleCount, func() float64 {
			startTime := time.Now()
			panicOnError(exec.Command(sidecarBinary, "rounds", "s", "--db", db).Run())
			return millisecondsSince(startTime)
		})
		printRow("charges in each: "+strconv.Itoa(charges), timed[0])
	}
}
