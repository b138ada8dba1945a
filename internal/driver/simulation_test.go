package driver_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// simulation runs one session with the real loop, service and SQLite on a simulated clock. seed selects the goal, the worker,
// the user actions and the faults. It does not order goroutines that wake together, so reproducing a failure may need -count.
type simulation struct {
	t      *testing.T
	seed   uint64
	path   string
	random randomGenerator
	// These configure the worker. deviationPercent is the share of turns and verdicts that are random instead of the default.
	behaviorIndex, verdictIndex, deviationPercent int
	maxStepMs                                     core.Int
	unmetered                                     bool
	// agentFailurePercent is the share of turns in which a supervised agent fails.
	agentFailurePercent int
	// steady selects a constant worker, generous limits and few events, so that long streaks reach their thresholds.
	steady bool
	// user is a sidecar with no fault injection.
	user *simulatedSidecar
	// running counts the runs, and starting counts those that are still in their setup.
	running, starting sync.WaitGroup

	mu       sync.Mutex
	sidecars []*simulatedSidecar
	runs     []*simulatedRun
	calls    []*callRecord
	charges  []*chargeRecord
	// writers maps each event position to the store that wrote it.
	writers map[int64]*faultyStore
	// mustBeDriven is set if a host was serving at the user's latest create or resume, and no run has ended since.
	mustBeDriven bool
	// transactionCount is the number of transactions begun at instant.
	instant          time.Time
	transactionCount int
	coverage         map[string]int
}

var (
	seedFlag     = flag.Int64("seed", -1, "run only the simulation with this `seed`")
	sessionWrite = schema.Write{Target: schema.Target{Session: "simulation"}}
)

// requiredCoverage lists the cases that at least one simulation must reach, so that the test cannot pass vacuously.
var requiredCoverage = map[string]string{
	"blocked": "round-limit, token-budget, cost-budget, time-budget, no-progress, needs-input, model-reported, wait-limit, unmetered, " +
		"provider-unavailable, turn-failed, claims-rejected, verifier-blocked, verifier-failed, needs-verifier",
	"agent":       "hang, hang after a claim, overflow, quota, outage, crash, refusal, permission denied, fallback takes over, returns after its reset",
	"wait":        "for a reset, continues after a resume",
	"final state": "complete, blocked, paused, with no goal",
	"round":       "done, failed, stopped, lost, retried, waits, of a cleared goal",
	"stop":        "paused, blocked, completed, cleared, edited, disarmed, exhausted, cancelled, store-away, timeout",
	"user":        "create, edit, pause, resume, complete, block, clear, tell",
	"worker":      "ignores its signal, long Retry-After",
	"host":        "acquires a goal, forwards an interrupted reply",
	"fault": "store unavailable, store busy, store unavailable to all, commit reported as failed, charge not acknowledged, " +
		"takeover, run cancelled, host killed, sidecar killed, sidecar killed in a commit",
}

func TestSimulation_RandomFaults(t *testing.T) {
	// A database on tmpfs avoids the cost of an fsync for each commit.
	directory, err := os.MkdirTemp("/dev/shm", "goal-simulation-") //nolint:usetesting // t.TempDir cannot be put there.
	if err != nil {
		directory = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	coverage := map[string]int{}
	if *seedFlag >= 0 {
		runSimulation(t, uint64(*seedFlag), directory, coverage)
		return
	}
	simulationCount := testkit.SelectSize(300, 10_000)
	for seed := range uint64(simulationCount) {
		runSimulation(t, seed, directory, coverage)
	}
	for seed := range uint64(simulationCount / 3) {
		runSimulation(t, firstSupervisedSeed+seed, directory, coverage)
	}
	// Regression seed for a rare case: a serving host is blocked on its store while another host continues the goal.
	runSimulation(t, 3467, directory, map[string]int{})
	var counts strings.Builder
	for _, name := range slices.Sorted(maps.Keys(coverage)) {
		fmt.Fprintf(&counts, "\n%8d %s", coverage[name], name)
	}
	t.Logf("coverage of %d simulations:%s", simulationCount+simulationCount/3, &counts)
	for group, names := range requiredCoverage {
		for name := range strings.SplitSeq(names, ", ") {
			if coverage[group+": "+name] == 0 {
				t.Errorf("no simulation reached %s: %s", group, name)
			}
		}
	}
}

func runSimulation(t *testing.T, seed uint64, directory string, coverage map[string]int) {
	directory = filepath.Join(directory, fmt.Sprint(seed))
	defer func() {
		// synctest panics on a goroutine leak.
		if panicValue := recover(); panicValue != nil {
			t.Fatalf("-seed %d: %v", seed, panicValue)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		rng := newRandomGenerator(seed)
		sim := &simulation{
			t: t, seed: seed, path: filepath.Join(directory, "goals.db"), random: rng, writers: map[int64]*faultyStore{}, coverage: coverage,
			behaviorIndex: rng.IntN(len(turnBehaviors)), deviationPercent: 30 * rng.IntN(4), maxStepMs: []core.Int{500, 5000, 20_000}[rng.IntN(3)], unmetered: rng.oneIn(12),
		}
		sim.verdictIndex, sim.steady = rng.IntN(len(verifierReplies)), rng.oneIn(3)
		sim.agentFailurePercent = []int{20, 50, 95}[seed%3]
		eventCount := rng.IntN(20)
		if sim.steady {
			sim.deviationPercent, sim.maxStepMs, eventCount = 0, 500, eventCount/8
		}
		sim.setUp()
		for range eventCount {
			time.Sleep(rng.durationBetween(0, 2*sim.maxStepMs))
			sim.applyRandomEvent()
		}
		sim.tearDown()
		synctest.Wait() // An abandoned verifier's last writes must be ordered before the oracle's reads.
		sim.checkInvariants()
		for _, sidecar := range sim.sidecars {
			testkit.RequireNoError(t, sidecar.service.Close())
		}
	})
	testkit.RequireNoError(t, os.RemoveAll(directory))
}

// setUp starts the hosts and creates the goal.
func (sim *simulation) setUp() {
	sim.withLock(func() { sim.user = sim.newSidecar() })
	testkit.Must(sim.user.getGoal())
	serving := sim.random.IntN(3)
	for range serving {
		sim.withLock(func() {
			r := sim.startRun(sim.newRandomRunParams(true), nil)
			if sim.random.oneIn(4) {
				r.store.flakyUntil = r.pickOutageEnd()
			}
		})
	}
	time.Sleep(time.Second)
	sim.createGoal()
	if serving == 0 {
		sim.withLock(func() { sim.startRun(sim.newRandomRunParams(false), (*simulatedRun).takeOver) })
	}
}

// tearDown lets the work finish with no further faults, and then cancels every run.
func (sim *simulation) tearDown() {
	sim.withLock(func() {
		for _, sidecar := range sim.sidecars {
			sidecar.store.killInCommit = nil
		}
	})
	sim.starting.Wait()
	goal := sim.waitUntilIdle()
	if goal != nil && goal.Phase == core.Active {
		sim.resumeOrphanedGoal(goal)
		goal = sim.waitUntilIdle()
	}
	switch {
	case goal == nil:
		sim.recordCoverage("final state: with no goal")
	case goal.Phase == core.Active:
		sim.reportFailuref("the goal is active but has no driver: %+v", goal)
	default:
		sim.recordCoverage("final state: " + string(goal.Phase))
	}
	sim.withLock(func() {
		for _, r := range sim.runs {
			r.cancelRun(nil)
		}
	})
	sim.running.Wait()
	time.Sleep(10 * time.Minute) // An abandoned Verify call may still return and be charged.
}

// waitUntilIdle returns the goal once it is no longer active, or once it has had no driver for longer than any outage lasts.
func (sim *simulation) waitUntilIdle() *schema.GoalView {
	heldAt := time.Now()
	for deadline := heldAt.Add(24 * time.Hour); ; time.Sleep(5 * time.Second) {
		goal := testkit.Must(sim.user.getGoal())
		status := testkit.Must(methods.Invoke(sim.user.conn, methods.Driver, &schema.DriverParams{Target: sessionWrite.Target})).Driver
		if status != nil && status.Holds {
			heldAt = time.Now()
		}
		if goal == nil || goal.Phase != core.Active || time.Since(heldAt) > 90*time.Second {
			return goal
		}
		if time.Now().After(deadline) {
			sim.reportFailuref("the simulation did not end within 24 hours: %+v, %+v", goal, status)
			return goal
		}
	}
}

// resumeOrphanedGoal resumes a goal that has lost its driver, because only a user may arm it again.
func (sim *simulation) resumeOrphanedGoal(goal *schema.GoalView) {
	sim.withLock(func() {
		sim.coverage["goal: disarmed until a user resumed it"]++
		if sim.mustBeDriven && goal.Exhausted == "" && goal.RoundsStarted < goal.MaxGoalRounds {
			sim.reportFailuref("no serving host acquired the goal: %+v", goal)
		}
		sim.startRun(sim.newRandomRunParams(true), nil)
	})
	time.Sleep(time.Second)
	unlimited := new(core.Int(0))
	sim.mutateAsUser(schema.MutateParams{Operation: core.Edit, GoalLimits: schema.GoalLimits{
		MaxGoalRounds: core.NewInput(goal.RoundsStarted + 3), Budget: core.NewInput(core.BudgetPatch{Tokens: unlimited, CostMicros: unlimited, ElapsedMs: unlimited}),
	}})
	sim.resumeGoal()
}

func (sim *simulation) withLock(do func()) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	do()
}

func (sim *simulation) recordCoverage(name string) { sim.withLock(func() { sim.coverage[name]++ }) }

func (sim *simulation) reportFailuref(format string, args ...any) {
	sim.t.Helper()
	sim.t.Errorf("-seed %d: %.1000s", sim.seed, fmt.Sprintf(format, args...))
}

// randomGenerator is a seeded random generator that is safe for concurrent use.
type randomGenerator struct{ *rand.Rand }

type lockedSource struct {
	mu  sync.Mutex
	pcg *rand.PCG
}

func (s *lockedSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pcg.Uint64()
}

func newRandomGenerator(seed uint64) randomGenerator {
	return randomGenerator{rand.New(&lockedSource{pcg: rand.NewPCG(seed, 0)})}
}

// splitGenerator returns an independent generator, whose draws do not affect this one's sequence.
func (rng randomGenerator) splitGenerator() randomGenerator { return newRandomGenerator(rng.Uint64()) }

func (rng randomGenerator) oneIn(n int) bool { return rng.IntN(n) == 0 }

func (rng randomGenerator) intBetween(minValue, maxValue core.Int) core.Int {
	return minValue + core.Int(rng.Int64N(int64(maxValue-minValue+1)))
}

func (rng randomGenerator) durationBetween(minMs, maxMs core.Int) time.Duration {
	return time.Duration(rng.intBetween(minMs, maxMs)) * time.Millisecond
}
