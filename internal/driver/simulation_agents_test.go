package driver_test

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// firstSupervisedSeed is the first seed whose turns go through the real supervisor, to one or more simulated agents.
const firstSupervisedSeed = 1_000_000

// simulatedAgent is a supervisor.Backend. Its failures persist as a real agent's do, until the supervisor applies the right recovery.
type simulatedAgent struct {
	run   *simulatedRun
	index int
	// isRunning is set from a turn until Close, and hasHistory from a turn until the conversation is discarded.
	isRunning, hasHistory bool
	turnCount             int
	// isHung lasts until a restart, isOverflowed until a new conversation, and isRejected for ever.
	isHung, isOverflowed, isRejected bool
	resetTime                        time.Time
}

// Turn implements driver.Worker.
func (r *simulatedRun) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	if r.sim.seed < firstSupervisedSeed {
		return r.runTurn(ctx, request, turnBehaviors)
	}
	if r.supervisor == nil {
		r.startSupervisor()
	}
	reply := r.supervisor.Turn(ctx, request)
	if r.isReplyLost {
		return nil
	}
	return reply
}

func (r *simulatedRun) startSupervisor() {
	r.agents = nil
	options := supervisor.Options{Conn: r.conn, FreshContext: r.random.oneIn(4), OnNotice: func(string) {}}
	for i := range 1 + r.random.IntN(3) {
		options.Agents = append(options.Agents, &acp.Agent{Name: fmt.Sprint("agent", i)})
	}
	options.NewBackend = func(*acp.Agent) supervisor.Backend {
		agent := &simulatedAgent{run: r, index: len(r.agents)}
		r.agents = append(r.agents, agent)
		return agent
	}
	r.supervisor = supervisor.New(options)
}

// closeSupervisor ends the supervision of one goal, as the end of a run does.
func (r *simulatedRun) closeSupervisor() {
	if r.supervisor == nil {
		return
	}
	r.supervisor.Close()
	r.supervisor = nil
	for _, agent := range r.agents {
		if agent.isRunning {
			r.sim.reportFailuref("agent %d outlived its supervisor", agent.index)
		}
	}
}

func (a *simulatedAgent) Restart() { a.isHung = false }

func (a *simulatedAgent) Close() { a.isRunning, a.isHung = false, false }

func (a *simulatedAgent) DiscardConversation() {
	a.hasHistory, a.isOverflowed, a.isHung = false, false, false
}

func (a *simulatedAgent) RunTurn(ctx context.Context, request *schema.TurnRequest) *acp.TurnResult {
	sim := a.run.sim
	a.checkTurnAllowed()
	a.isRunning = true
	a.turnCount++
	if a.index > 0 {
		sim.recordCoverage("agent: fallback takes over")
	}
	var failure *acp.Failure
	behaviors := agentBehaviors
	if a.run.random.IntN(100) < sim.agentFailurePercent {
		behaviors = []func(simulatedTurn){func(turn simulatedTurn) { failure = a.failTurn(ctx, turn) }}
	}
	reply := a.run.runTurn(ctx, request, behaviors)
	a.hasHistory = true
	a.run.isReplyLost = reply == nil
	return &acp.TurnResult{Reply: cmp.Or(reply, new(schema.TurnReply)), Failure: failure}
}

// checkTurnAllowed reports a turn that the supervisor should have known to be unsafe or futile.
func (a *simulatedAgent) checkTurnAllowed() {
	sim, now := a.run.sim, time.Now()
	if a.isHung || a.isOverflowed {
		sim.reportFailuref("agent %d got a turn without a recovery: hung %t, overflowed %t", a.index, a.isHung, a.isOverflowed)
	}
	for _, other := range a.run.agents {
		if other != a && other.isRunning {
			sim.reportFailuref("agent %d got a turn while agent %d was running", a.index, other.index)
		}
		if (a.isRejected || a.resetTime.After(now)) && other.turnCount == 0 {
			sim.reportFailuref("agent %d is unavailable, and got a turn instead of the unused agent %d", a.index, other.index)
		}
	}
	if !a.resetTime.IsZero() && !a.resetTime.After(now) && len(a.run.agents) > 1 {
		sim.recordCoverage("agent: returns after its reset")
	}
	a.resetTime = time.Time{}
}

// failTurn ends turn with a random failure.
func (a *simulatedAgent) failTurn(ctx context.Context, turn simulatedTurn) *acp.Failure {
	const silenceTimeout = 40 * time.Second
	rng, sim := a.run.random, a.run.sim
	failure := &acp.Failure{Message: "The turn failed.", HasHistory: a.hasHistory}
	name := []string{"hang", "hang after a claim", "overflow", "quota", "quota", "outage", "crash", "refusal"}[rng.IntN(8)]
	if name == "hang after a claim" {
		turn.callUpdateGoal(`"action":"complete","evidence":"It passes."`)
	}
	switch name {
	case "hang", "hang after a claim":
		failure.Kind = acp.Silence
		sleepContext(ctx, silenceTimeout)
	case "crash":
		failure.Kind = acp.Crash
	case "overflow":
		failure.Class = errorclass.ContextOverflow
	case "outage":
		failure.Class = errorclass.Transient
	case "quota":
		failure.Class, failure.RetryAfter = errorclass.RateLimited, rng.durationBetween(61_000, 100_000)
	case "refusal":
		failure.Class = errorclass.Permanent
	}
	sim.recordCoverage("agent: " + name)
	// The supervisor ignores the failure of a turn that was stopped, or that the model had finished.
	current, err := methods.Invoke(turn.conn, methods.Get, &schema.GetParams{Target: sessionWrite.Target})
	if ctx.Err() == nil && err == nil && current.Goal.WhyNotArmed() == "" && current.Goal.Claim == nil {
		turn.isFailed = true
		a.isHung, a.isOverflowed, a.isRejected = failure.Kind == acp.Silence, name == "overflow", a.isRejected || name == "refusal"
		if name == "quota" {
			a.resetTime = time.Now().Add(failure.RetryAfter)
		}
	}
	return failure
}

// agentBehaviors lists the ways in which a supervised turn succeeds.
var agentBehaviors = []func(simulatedTurn){
	func(t simulatedTurn) { t.result.Fingerprint = t.ticket },
	func(t simulatedTurn) { t.callUpdateGoal(`"action":"complete","evidence":"It passes."`) },
	func(t simulatedTurn) {
		t.run.sim.recordCoverage("agent: permission denied")
		t.result.Fingerprint, t.result.Denials = "the same denied command", []core.Denial{{Kind: "execute", Title: "make deploy", Count: 1}}
	},
}
