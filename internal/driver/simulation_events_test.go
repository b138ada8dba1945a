package driver_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// mutateAsUser acts like the CLI: as the user, from another process, and without becoming the driver.
func (sim *simulation) mutateAsUser(params schema.MutateParams) {
	params.Actor = new(core.User)
	starts := params.Operation == core.Create || params.Operation == core.Resume
	if starts {
		params.Drive = new(false)
	}
	var serving []*simulatedRun
	sim.withLock(func() {
		serving = slices.DeleteFunc(sim.listLiveRuns(), func(r *simulatedRun) bool { return !r.params.Serve || !r.watching })
	})
	if sim.user.applyMutation(params) != nil {
		return
	}
	sim.withLock(func() {
		sim.coverage["user: "+string(params.Operation)]++
		if starts {
			sim.mustBeDriven = slices.ContainsFunc(serving, func(r *simulatedRun) bool { return r.ctx.Err() == nil })
		}
	})
}

func (sim *simulation) newRandomLimits() schema.GoalLimits {
	rng := sim.random
	randomLimit := func(minValue, maxValue core.Int) *core.Int {
		if rng.oneIn(3) {
			return new(rng.intBetween(minValue, maxValue))
		}
		return new(core.Int(0))
	}
	budget := core.BudgetPatch{Tokens: randomLimit(100, 5000), CostMicros: randomLimit(10, 500), ElapsedMs: randomLimit(1000, 120_000)}
	if rng.oneIn(4) {
		budget.IdleRounds = new(rng.intBetween(0, 5))
	}
	return schema.GoalLimits{MaxGoalRounds: core.NewInput(rng.intBetween(1, 20)), Budget: core.NewInput(budget)}
}

func (sim *simulation) createGoal() {
	limits := sim.newRandomLimits()
	// A create rejects a spend limit of 0.
	for _, kind := range core.SpendKinds {
		if limit := kind.Patch(&limits.Budget.Value); **limit == 0 {
			*limit = nil
		}
	}
	if sim.steady {
		limits = schema.GoalLimits{MaxGoalRounds: core.NewInput(core.Int(12))}
	}
	limits.Completion = &core.Completions[min(1, sim.random.IntN(3))]
	sim.mutateAsUser(schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Ship it"), GoalLimits: limits})
}

func (sim *simulation) resumeGoal() { sim.mutateAsUser(schema.MutateParams{Operation: core.Resume}) }

func (sim *simulation) sendFeedback() {
	if _, err := methods.Invoke(sim.user.conn, methods.Tell, &schema.TellParams{Write: sessionWrite, Text: "Go on.", Drive: new(false)}); err == nil {
		sim.recordCoverage("user: tell")
	}
}

// chargeFromOtherProcess sets no goalId, so the charge goes to the current goal, if there is one.
func (sim *simulation) chargeFromOtherProcess() {
	charge := sim.newCharge("", sim.random.intBetween(0, 500))
	params := &schema.ChargeParams{Write: sessionWrite}
	params.Measurements = core.Measurements{Tokens: &charge.tokens, CostMicros: &charge.cost}
	_, err := methods.Invoke(sim.user.conn, methods.Charge, params)
	charge.confirmed = err == nil
}

var userActions = []func(*simulation){
	(*simulation).resumeGoal, (*simulation).resumeGoal, (*simulation).resumeGoal, (*simulation).sendFeedback, (*simulation).sendFeedback, (*simulation).createGoal, (*simulation).chargeFromOtherProcess,
	func(sim *simulation) { sim.mutateAsUser(schema.MutateParams{Operation: core.Pause}) },
	func(sim *simulation) { sim.mutateAsUser(schema.MutateParams{Operation: core.Finish}) },
	func(sim *simulation) {
		sim.mutateAsUser(schema.MutateParams{Operation: core.Block, Reason: core.NewInput(core.BlockedReason{Code: "by-hand", Message: "Not now."})})
	},
	func(sim *simulation) {
		sim.mutateAsUser(schema.MutateParams{Operation: core.Edit, GoalLimits: sim.newRandomLimits()})
	},
	func(sim *simulation) {
		sim.mutateAsUser(schema.MutateParams{Operation: core.Edit, Objective: core.NewInput(fmt.Sprint("Ship part ", sim.random.IntN(100)))})
	},
	func(sim *simulation) {
		sim.mutateAsUser(schema.MutateParams{Operation: core.Clear})
		if !sim.random.oneIn(5) {
			sim.createGoal()
		}
	},
}

// listLiveRuns requires simulation.mu to be held.
func (sim *simulation) listLiveRuns() []*simulatedRun {
	return slices.DeleteFunc(slices.Clone(sim.runs), func(r *simulatedRun) bool { return r.ended || r.ctx.Err() != nil })
}

// simulatedFault is injected into one run, with simulation.mu held.
type simulatedFault struct {
	name   string
	inject func(*simulatedRun)
}

func (r *simulatedRun) pickOutageEnd() time.Time {
	return time.Now().Add(r.sim.random.durationBetween(100, 60_000))
}

var simulatedFaults = []simulatedFault{
	{"store unavailable", func(r *simulatedRun) { r.store.unavailableUntil = r.pickOutageEnd() }},
	{"store busy", func(r *simulatedRun) { r.store.busyUntil = r.pickOutageEnd() }},
	{"store unavailable to all", func(r *simulatedRun) {
		until := r.pickOutageEnd()
		for _, other := range r.sim.listLiveRuns() {
			other.store.unavailableUntil = until
		}
	}},
	{"store flaky", func(r *simulatedRun) { r.store.flakyUntil = r.pickOutageEnd() }},
	{"sidecar killed", (*simulatedRun).killSidecar},
	{"sidecar kill scheduled", func(r *simulatedRun) { r.store.killInCommit = r.killSidecar }},
	{"run cancelled", func(r *simulatedRun) { r.cancelRun(nil) }},
	{"host killed", func(r *simulatedRun) {
		r.killHost()
		r.cancelRun(driver.ErrWorkerDisconnected)
	}},
}

// applyRandomEvent performs a user action, starts a host or injects a fault.
func (sim *simulation) applyRandomEvent() {
	rng := sim.random
	if rng.oneIn(2) {
		userActions[rng.IntN(len(userActions))](sim)
		return
	}
	sim.mu.Lock()
	defer sim.mu.Unlock()
	live := sim.listLiveRuns()
	switch {
	case rng.oneIn(6):
		sim.startRun(sim.newRandomRunParams(rng.oneIn(2)), (*simulatedRun).takeOver)
	case len(live) == 0 || rng.oneIn(12):
		sim.startRun(sim.newRandomRunParams(true), nil)
	default:
		target := live[rng.IntN(len(live))]
		// Prefer the run that received the latest callback.
		if len(sim.calls) > 0 && slices.Contains(live, sim.calls[len(sim.calls)-1].run) && !rng.oneIn(4) {
			target = sim.calls[len(sim.calls)-1].run
		}
		fault := simulatedFaults[rng.IntN(len(simulatedFaults))]
		sim.coverage["fault: "+fault.name]++
		fault.inject(target)
	}
}
