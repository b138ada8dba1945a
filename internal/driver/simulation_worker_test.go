package driver_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// attemptKey identifies one attempt of one round. number is 0 for a verification.
type attemptKey struct {
	goalID        string
	round, number core.Int
}

// callRecord is the host's own record of one turn or verification.
type callRecord struct {
	attemptKey
	run    *simulatedRun
	conn   *methods.Conn
	ticket string
	// interrupted is set if this was the host's latest call when its sidecar was killed.
	interrupted bool

	// The remaining fields are owned by the call's goroutine until done is closed.
	done               chan struct{}
	startTime, endTime time.Time
	// timeUntilStop is how long the call ran before it was signalled to stop.
	timeUntilStop time.Duration
	// sent is the highest total that the turn reported, and confirmed is the highest that must be stored.
	sent, confirmed core.Spend
	charges         []*chargeRecord
	reply           []byte
	// isFailed is set if a supervised agent failed in this turn.
	isFailed bool
}

// chargeRecord is the sender's record of a charge. cost is unique within a simulation, and so identifies it.
type chargeRecord struct {
	goalID       string
	tokens, cost core.Int
	// confirmed is false if the sender died before it got an acknowledgement or forwarded the charge in its reply.
	confirmed bool
}

func (sim *simulation) newCharge(goalID string, tokens core.Int) *chargeRecord {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	charge := &chargeRecord{goalID: goalID, tokens: tokens, cost: core.Int(len(sim.charges) + 1)}
	sim.charges = append(sim.charges, charge)
	return charge
}

// beginCall returns nil if the request could not have reached the host.
func (r *simulatedRun) beginCall(request *schema.Callback, attempt attemptKey) *callRecord {
	r.sim.mu.Lock()
	defer r.sim.mu.Unlock()
	if r.store.isKilled() {
		return nil
	}
	r.latestCall = &callRecord{
		attemptKey: attempt, run: r, conn: r.conn.ConnectSibling(nil), ticket: request.Ticket, done: make(chan struct{}), startTime: time.Now(),
	}
	r.sim.calls = append(r.sim.calls, r.latestCall)
	return r.latestCall
}

// simulateWork sleeps for up to maxMs, and returns false if ctx is cancelled first. It sometimes ignores the cancellation for a while.
func (c *callRecord) simulateWork(ctx context.Context, maxMs core.Int) bool {
	r := c.run
	finished := sleepContext(ctx, r.random.durationBetween(1, maxMs))
	c.timeUntilStop = time.Since(c.startTime)
	if finished {
		return true
	}
	reason := driver.StopReason(ctx)
	if reason == "" {
		r.sim.reportFailuref("%v was stopped with no reason", c.attemptKey)
	}
	r.sim.recordCoverage("stop: " + string(reason))
	if r.random.oneIn(3) {
		r.sim.recordCoverage("worker: ignores its signal")
		sleepContext(r.hostCtx, r.random.durationBetween(1, 40_000))
	}
	return false
}

// finishCall records reply, and reports whether the host was still alive to send it.
func (c *callRecord) finishCall(reply any) bool {
	defer close(c.done)
	c.endTime = time.Now()
	if c.run.hostCtx.Err() != nil {
		return false
	}
	c.reply, c.confirmed = testkit.Must(json.Marshal(reply)), c.sent
	for _, charge := range c.charges {
		charge.confirmed = true
	}
	return true
}

// simulatedTurn is a turn in progress.
type simulatedTurn struct {
	*callRecord
	goal   *schema.GoalView
	result *schema.TurnReply
}

// runTurn spends, and then ends the turn with one of behaviors.
func (r *simulatedRun) runTurn(ctx context.Context, request *schema.TurnRequest, behaviors []func(simulatedTurn)) *schema.TurnReply {
	call := r.beginCall(&request.Callback, attemptKey{request.Goal.ID, request.Round, request.Attempt})
	if call == nil {
		return nil
	}
	turn := simulatedTurn{call, request.Goal, new(schema.TurnReply)}
	running := true
	for steps := r.random.intBetween(1, 3); running && steps > 0; steps-- {
		running = call.simulateWork(ctx, r.sim.maxStepMs)
		if !r.sim.unmetered {
			turn.addSpend()
		}
	}
	behaviorIndex := r.sim.behaviorIndex
	if r.random.IntN(100) < r.sim.deviationPercent {
		behaviorIndex = r.random.IntN(len(turnBehaviors))
	}
	if running || r.random.oneIn(2) {
		behaviors[behaviorIndex%len(behaviors)](turn)
	}
	if !call.finishCall(turn.result) {
		return nil
	}
	return turn.result
}

// addSpend increases the turn's total, and may report it or add a subagent charge.
func (t simulatedTurn) addSpend() {
	rng := t.run.random
	t.sent.Tokens += rng.intBetween(0, 200)
	t.sent.CostMicros += rng.intBetween(0, 20)
	t.result.Measurements = core.Measurements{Tokens: new(t.sent.Tokens), CostMicros: new(t.sent.CostMicros)}
	switch rng.IntN(4) {
	case 0:
		report := &schema.ReportRoundParams{Write: sessionWrite, GoalID: t.goalID, Round: &t.round, Attempt: t.number, Spend: t.sent}
		if _, err := methods.Invoke(t.conn, methods.ReportRound, report); err == nil {
			t.confirmed = t.sent
		}
	case 1:
		t.chargeForSubagent()
	}
}

func (t simulatedTurn) chargeForSubagent() {
	sim, rng := t.run.sim, t.run.random
	charge := sim.newCharge(t.goalID, rng.intBetween(10, 300))
	t.charges = append(t.charges, charge)
	params := schema.ChargeParams{Write: sessionWrite, Charge: core.Charge{GoalID: t.goalID, Round: t.round, Source: "subagent"}}
	params.RequestID, params.CostMicros = new(fmt.Sprint("charge-", charge.cost)), &charge.cost
	if rng.oneIn(2) {
		params.Tokens = &charge.tokens
	} else {
		params.TokenParts = core.TokenParts{InputTokens: new(charge.tokens - 5), CachedInputTokens: new(core.Int(999)), OutputTokens: new(core.Int(5))}
	}
	_, err := methods.Invoke(t.conn, methods.Charge, &params)
	charge.confirmed = err == nil && !rng.oneIn(3)
	if !charge.confirmed {
		sim.recordCoverage("fault: charge not acknowledged")
		t.result.Charges = append(t.result.Charges, params)
	}
}

// callUpdateGoal calls update_goal and ignores the response, as a model continues regardless.
func (t simulatedTurn) callUpdateGoal(members string) {
	arguments := fmt.Appendf(nil, `{"goal_id":%q,"revision":%d,%s}`, t.goalID, t.goal.Revision, members)
	params := &schema.CallToolParams{Write: sessionWrite, Name: "update_goal", Arguments: arguments, Round: &t.round}
	_, _ = methods.Invoke(t.conn, methods.CallTool, params)
}

// turnBehaviors lists the ways in which a turn ends. Each simulation picks one as its default.
var turnBehaviors = []func(simulatedTurn){
	func(t simulatedTurn) { t.result.Progressed = new(true) },
	func(t simulatedTurn) { t.result.Fingerprint, t.result.Summary = t.ticket, "Did a step." },
	func(t simulatedTurn) {
		t.callUpdateGoal(fmt.Sprintf(`"action":"progress","note":"Fixed test %d."`, t.round))
	},
	func(t simulatedTurn) {
		t.result.Fingerprint, t.result.Progressed = "the same failing command", new(true)
	},
	func(simulatedTurn) {},
	func(t simulatedTurn) {
		t.result.Wait = &core.WaitRequest{Ms: t.run.random.intBetween(1, 50), Reason: "CI"}
	},
	func(t simulatedTurn) { t.result.Wait = &core.WaitRequest{Ms: 1} },
	func(t simulatedTurn) {
		if t.round < 4 {
			t.callUpdateGoal(`"action":"wait","seconds":10,"note":"CI"`)
		}
	},
	func(t simulatedTurn) { t.callUpdateGoal(`"action":"ask","note":"Which tables?"`) },
	func(t simulatedTurn) { t.callUpdateGoal(`"action":"blocked","blocked_reason":"No access."`) },
	func(t simulatedTurn) { t.callUpdateGoal(`"action":"complete","evidence":"It passes."`) },
	func(t simulatedTurn) { t.callUpdateGoal(`"action":"complete"`) },
	func(t simulatedTurn) {
		t.callUpdateGoal(`"action":"complete"`)
		t.result.Error = &schema.HostError{Names: []string{"ECONNRESET"}}
	},
	func(t simulatedTurn) { t.result.Error = &schema.HostError{Message: "Overloaded.", Status: 529} },
	func(t simulatedTurn) { t.result.Retry = &schema.RetryRequest{Ms: t.run.random.intBetween(0, 5000)} },
	func(t simulatedTurn) {
		t.run.sim.recordCoverage("worker: long Retry-After")
		t.result.Error = &schema.HostError{Status: 429, RetryAfter: fmt.Sprint(t.run.random.intBetween(61, 200))}
	},
	func(t simulatedTurn) { t.result.Error = &schema.HostError{Message: "Bad key.", Status: 401} },
}

// verifierReplies lists the possible verdicts. Each simulation picks one as its default.
var verifierReplies = []schema.VerifyReply{
	{Complete: true},
	{Feedback: "Two tests fail."},
	{},
	{Feedback: strings.Repeat("FAIL ", 14_000)},
	{Block: "CI is down."},
	{Error: &schema.HostError{Message: "The verifier crashed."}},
}

func (r *simulatedRun) Verify(ctx context.Context, request *schema.Callback) *schema.VerifyReply {
	call := r.beginCall(request, attemptKey{goalID: request.Goal.ID, round: request.Goal.RoundsStarted})
	if call == nil {
		return nil
	}
	call.simulateWork(ctx, 2*r.sim.maxStepMs)
	verdict := verifierReplies[r.sim.verdictIndex]
	if r.random.IntN(100) < r.sim.deviationPercent {
		verdict = verifierReplies[r.random.IntN(len(verifierReplies))]
	}
	charge := r.sim.newCharge(call.goalID, r.random.intBetween(0, 100))
	call.charges = append(call.charges, charge)
	verdict.Measurements = core.Measurements{Tokens: &charge.tokens, CostMicros: &charge.cost}
	if !call.finishCall(&verdict) {
		return nil
	}
	return &verdict
}

func (r *simulatedRun) BeforeRound(ctx context.Context, _ *schema.Callback) *schema.HostError {
	if sleepContext(ctx, r.random.durationBetween(0, 5000)) && r.random.oneIn(40) {
		return &schema.HostError{Message: "The host is not ready."}
	}
	return nil
}
