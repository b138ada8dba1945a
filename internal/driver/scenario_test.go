//go:build unix

package driver_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/scenario"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func loadScenarios(t *testing.T, clock scenario.Clock) []*scenario.Scenario {
	all, err := scenario.Parse(string(testkit.Must(os.ReadFile("testdata/scenarios.txt"))))
	testkit.RequireNoError(t, err)
	var selected []*scenario.Scenario
	for _, s := range all {
		if s.RunsOn(clock) {
			selected = append(selected, s)
		}
	}
	return selected
}

func TestScenarios_SimulatedClock(t *testing.T) {
	for _, s := range loadScenarios(t, scenario.Simulated) {
		t.Run(s.Name, func(t *testing.T) { scenario.RunSimulated(t, s) })
	}
}

// buildHostCommands returns the command line of the test host for each client.
func buildHostCommands(t *testing.T) map[string][]string {
	if _, err := os.Stat("../../clients/ts/dist/index.js"); err != nil {
		t.Fatalf("build the TypeScript client first, with npm run prepare: %v", err)
	}
	t.Setenv("PYTHONPATH", testkit.Must(filepath.Abs("../../clients/python/src")))
	goHost := filepath.Join(t.TempDir(), "host")
	if output, err := exec.Command("go", "build", "-o", goHost, "./testdata/hosts").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return map[string][]string{
		"typescript": {"node", "testdata/hosts/host.mjs"},
		"python":     {"python3", "testdata/hosts/sync_host.py"},
		"asyncio":    {"python3", "testdata/hosts/asyncio_host.py"},
		"go":         {goHost},
	}
}

// Slow scenarios mostly sleep, so they all run concurrently, which t.Parallel would not allow. A semaphore limits the others.
func TestScenarios_EachClient(t *testing.T) {
	var running sync.WaitGroup
	semaphore := make(chan struct{}, 4)
	for client, command := range buildHostCommands(t) {
		for _, s := range loadScenarios(t, scenario.Real) {
			running.Go(func() {
				if !s.IsSlow() {
					semaphore <- struct{}{}
					defer func() { <-semaphore }()
				}
				t.Run(client+"/"+s.Name, func(t *testing.T) { scenario.RunWithProcesses(t, s, command...) })
			})
		}
	}
	running.Wait()
}
