package driver_test

import (
	"context"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// simulatedSidecar is one process on the simulation's database, with one connection.
type simulatedSidecar struct {
	store   *faultyStore
	service *methods.Service
	conn    *methods.Conn
}

// newSidecar requires simulation.mu to be held.
func (sim *simulation) newSidecar() *simulatedSidecar {
	database := testkit.Must(sqlite.New(sim.path, sqlite.Options{Mode: store.MayCreate}))
	store := &faultyStore{Store: database, sim: sim, random: sim.random.splitGenerator()}
	service := methods.New(store, methods.Options{})
	sidecar := &simulatedSidecar{store, service, service.Connect(nil)}
	sim.sidecars = append(sim.sidecars, sidecar)
	return sidecar
}

func (s *simulatedSidecar) getGoal() (*schema.GoalView, error) {
	result, err := methods.Invoke(s.conn, methods.Get, &schema.GetParams{Target: sessionWrite.Target})
	if err != nil {
		return nil, err
	}
	return result.Goal, nil
}

// applyMutation applies an operation to the current revision.
func (s *simulatedSidecar) applyMutation(params schema.MutateParams) error {
	goal, err := s.getGoal()
	if err != nil {
		return err
	}
	params.Write = sessionWrite
	if goal != nil && params.Operation != core.Create {
		params.Ref = new(schema.GoalRef(goal.Ref()))
	}
	_, err = methods.Invoke(s.conn, methods.Mutate, &params)
	return err
}

// simulatedRun is one run of one host, on its own sidecar. simulation.mu guards the mutable fields.
type simulatedRun struct {
	*simulatedSidecar
	sim    *simulation
	random randomGenerator
	params schema.RunParams
	ctx    context.Context
	cancel context.CancelCauseFunc
	// hostCtx is cancelled when the host is killed.
	hostCtx  context.Context
	killHost context.CancelFunc
	// latestCall is the host's latest callback, which may belong to an earlier run.
	latestCall      *callRecord
	watching, ended bool
	// supervisor and agents are set while a supervised run works on a goal. Only the loop and its turns access them.
	supervisor *supervisor.Supervisor
	agents     []*simulatedAgent
	// isReplyLost is set if the process was killed during the latest supervised turn.
	isReplyLost bool
}

func (sim *simulation) newRandomRunParams(serve bool) schema.RunParams {
	rng := sim.random
	params := schema.RunParams{
		Target: sessionWrite.Target, Serve: serve, WaitForResume: rng.oneIn(2), Verify: !rng.oneIn(8), BeforeRound: rng.oneIn(5),
		MaxResetMs: new(core.Int(150_000)), VerifyTimeoutMs: new(rng.intBetween(5000, 30_000)),
	}
	if !rng.oneIn(30) {
		params.RetryForMs = new(rng.intBetween(0, 3) * 10_000)
	}
	return params
}

// startRun requires simulation.mu to be held. The run starts after setup returns.
func (sim *simulation) startRun(params schema.RunParams, setup func(*simulatedRun)) *simulatedRun {
	r := &simulatedRun{simulatedSidecar: sim.newSidecar(), sim: sim, random: sim.random.splitGenerator(), params: params}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.hostCtx, r.killHost = context.WithCancel(context.Background())
	sim.runs = append(sim.runs, r)
	sim.starting.Add(1)
	sim.running.Go(func() {
		if setup != nil {
			setup(r)
		}
		sim.starting.Done()
		r.runDriver()
	})
	return r
}

func (r *simulatedRun) runDriver() {
	sim := r.sim
	onState := func(schema.DriverReport) { sim.withLock(func() { r.watching = true }) }
	onEnded := func(*schema.RunResult) { r.closeSupervisor() }
	result, err := driver.Run(r.ctx, r.conn, r, driver.Options{RunParams: r.params, OnState: onState, OnEnded: onEnded})
	r.closeSupervisor()
	sim.mu.Lock()
	defer sim.mu.Unlock()
	r.ended, sim.mustBeDriven = true, false
	switch {
	case r.store.isKilled():
	case core.CodeOf(err) == core.NeedsVerifier && !r.params.Verify:
	case err != nil:
		sim.reportFailuref("a run failed: %v", err)
	case r.params.Serve && r.ctx.Err() == nil:
		sim.reportFailuref("a serving run ended without being cancelled: %+v", result)
	default:
		sim.coverage["run: "+string(result.Reason)]++
	}
}

// takeOver makes the host the goal's driver, if the goal can be resumed.
func (r *simulatedRun) takeOver() {
	for r.ctx.Err() == nil {
		err := r.applyMutation(schema.MutateParams{Operation: core.Resume})
		if err == nil {
			r.sim.recordCoverage("fault: takeover")
		}
		if !methods.IsStoreError(err) && core.CodeOf(err) != core.StaleRevision {
			return
		}
		time.Sleep(time.Second)
	}
}

// cancelRun requires simulation.mu to be held. A cancelled loop retries its store for only 30 seconds, so any outage is shortened.
func (r *simulatedRun) cancelRun(cause error) {
	r.cancel(cause)
	r.sim.mustBeDriven = false
	r.store.killInCommit = nil
	maxOutageEnd := time.Now().Add(15 * time.Second)
	for _, until := range []*time.Time{&r.store.unavailableUntil, &r.store.busyUntil} {
		if until.After(maxOutageEnd) {
			*until = maxOutageEnd
		}
	}
}

// killSidecar requires simulation.mu to be held. Like a client, the host waits for its callback and passes the reply to a new run.
func (r *simulatedRun) killSidecar() {
	sim, latest := r.sim, r.latestCall
	r.store.killedAt = time.Now()
	r.cancelRun(driver.ErrWorkerDisconnected)
	params := r.params
	params.Interrupted = nil
	next := sim.startRun(params, func(next *simulatedRun) {
		if latest != nil {
			<-latest.done
			next.params.Interrupted = &schema.Interrupted{Ticket: latest.ticket, Reply: latest.reply}
		}
	})
	next.latestCall = latest
	if latest != nil {
		latest.interrupted = true
	}
}

// sleepContext reports whether the full duration d elapsed before ctx was done.
func sleepContext(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
