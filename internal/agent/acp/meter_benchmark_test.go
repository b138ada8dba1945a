//go:build unix

package acp_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // This fails only for invalid arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkMeter reports the CPU time to receive, price and store one call in SQLite, including that of the HTTP client.
// Each request has a trimmed real export. opencode's spans also carry the prompt, so it is measured with two sizes of that.
func BenchmarkMeter(b *testing.B) {
	for _, test := range []struct {
		agent, signal         string
		callCount, promptSize int
	}{
		{"codex", "logs", 3, 0}, {"claude", "logs", 4, 0}, {"gemini", "logs", 2, 0}, {"opencode", "traces", 3, 20_000}, {"opencode", "traces", 3, 200_000},
	} {
		b.Run(fmt.Sprint(test.agent, "/prompt=", test.promptSize), func(b *testing.B) {
			service := methods.New(testkit.Must(sqlite.New(testkit.NewDB(b), sqlite.Options{Mode: store.MayCreate})), methods.Options{})
			defer service.Close()
			conn := service.Connect(nil)
			create := &schema.MutateParams{Write: schema.Write{Target: schema.Target{Session: "s"}}, Operation: core.Create, Objective: core.NewInput("Ship it")}
			goal := testkit.Must(methods.Invoke(conn, methods.Mutate, create)).Goal
			export := string(testkit.Must(os.ReadFile("../../metering/otlp/testdata/" + test.agent + ".json")))
			export = strings.ReplaceAll(export, "A private prompt", strings.Repeat(`A line of a file.\\n`, test.promptSize/20))
			ids := regexp.MustCompile(`"(?:session|conversation)\.id","value":\{"stringValue":"([^"]+)`).FindAllStringSubmatch(export, -1)
			// Each request needs new call ids.
			parts := regexp.MustCompile(`(?:observedTimeUnixNano":"\d|spanId":"|prompt_id","value":\{"stringValue":")`).ReplaceAllString(export, "${0}\x00")

			e := startExporter(b, test.agent)
			options := acp.Options{Meter: e.meter, Conn: conn, Agent: testkit.Must(acp.FindAgent(test.agent))}
			acp.NewConversation(nil, ids[len(ids)-1][1], options).BeginUserTurn("s", goal)
			e.post(test.signal, export) // The first charge loads the price table.
			start, requestCount := getCPUTime(), 0
			for b.Loop() {
				requestCount++
				e.post(test.signal, strings.ReplaceAll(parts, "\x00", strconv.Itoa(requestCount)))
			}
			e.closeMeter()
			b.ReportMetric(float64((getCPUTime()-start).Microseconds())/float64(requestCount*test.callCount), "cpu-µs/call")
			usage := testkit.Must(methods.Invoke(conn, methods.Get, &schema.GetParams{Target: create.Target})).Goal.Usage
			if expected := (requestCount + 1) * (50*test.callCount + 10); int(usage.OutputTokens) != expected {
				b.Fatalf("%d output tokens were charged, expected %d", usage.OutputTokens, expected)
			}
		})
	}
}
