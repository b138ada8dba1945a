package acp

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// lateCallMargin is how long after a turn's end a call must end to show that the agent is still working.
const lateCallMargin = 50 * time.Millisecond

// chargeTarget identifies what a prompt is charged to. GoalID is "" if there is no such goal, and Round is 0 outside a round.
type chargeTarget struct {
	session, goalID string
	round           core.Int
}

// ledger accounts for the spend of one ACP session, with its subagents. Meter.mu guards it.
type ledger struct {
	meter   *Meter
	id      string
	options Options
	// prompt is the latest prompt, and previous the one before it. A call between prompts belongs to the earlier one.
	prompt, previous *meteredPrompt
	// charged sums the calls and the reconciled differences, and reported sums the usage in prompt results.
	charged, reported otlp.Tokens
	// credit is the part of the reconciled differences that no call has yet explained, up to creditTime.
	credit     otlp.Tokens
	creditTime time.Time
	// isLoaded is true if the session has a history from another process.
	isLoaded bool
	// hasTitle is true once the session's title has been set or its generation has been requested.
	hasTitle bool
	// model is that of the latest call of the main loop.
	model        string
	lastCallTime time.Time
	lastFailure  *FailedCall

	cost   costCounter
	tokens tokenCounter
	// storedBaseline is the latest baseline that was loaded or stored, or nil.
	storedBaseline *core.UsageBaseline
	// contextPrice is the cost of a context token in the latest prompt that had a cost, in micros, or 0.
	contextPrice float64
}

// openLedger returns the ledger of an ACP session. A session that is closed and reopened keeps its ledger.
func (m *Meter) openLedger(id string, options Options) *ledger {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ledgers[id] == nil {
		m.ledgers[id] = &ledger{meter: m, id: id}
	}
	m.ledgers[id].options = options
	return m.ledgers[id]
}

// GetLastCallTime returns when telemetry last reported a call or a failed call of the conversation or its subagents, or the zero time.
func (c *Conversation) GetLastCallTime() time.Time {
	c.ledger.meter.mu.Lock()
	defer c.ledger.meter.mu.Unlock()
	return c.ledger.lastCallTime
}

// GetLastFailedCall returns the latest failed model call of the latest prompt, or nil if there is none or the main loop has since had a response.
// After a prompt that reported no usage, the turn has already waited for the agent's export.
func (c *Conversation) GetLastFailedCall() *FailedCall {
	c.ledger.meter.mu.Lock()
	defer c.ledger.meter.mu.Unlock()
	return c.ledger.lastFailure
}

func (l *ledger) recordFailure(record *otlp.Record) {
	l.lastCallTime = time.Now()
	// A utility call can fail, as for a title on a model that the account lacks, without affecting the turn.
	isUtility := record.Caller == otlp.Utility
	if l.prompt != nil && !record.Time.Before(l.prompt.startTime) && !isUtility {
		l.lastFailure = &FailedCall{CallError: record.Error, Time: record.Time}
		l.prompt.retainFailure(l.lastFailure)
	}
}

// recordCall charges one model call.
func (l *ledger) recordCall(call *otlp.Record) {
	l.lastCallTime = time.Now()
	if call.Caller == otlp.MainLoop {
		l.model = call.Model
		if l.lastFailure != nil && !call.Time.Before(l.lastFailure.Time) {
			l.lastFailure = nil
		}
	}
	prompt := l.prompt
	if l.previous != nil && call.Time.Before(prompt.startTime) {
		prompt = l.previous
	}
	if prompt == nil {
		return
	}
	prompt.calls.addCall(call)
	tokens := call.Tokens
	if call.Time.Before(l.creditTime) {
		// The call arrived after its turn was reconciled, so it has been charged in whole or in part.
		tokens, l.credit = subtractTokens(tokens, l.credit), subtractTokens(l.credit, tokens)
		if tokens == (otlp.Tokens{}) {
			return
		}
	}
	l.charged = addTokens(l.charged, tokens)
	charge := core.Charge{TokenParts: toTokenParts(tokens), Model: call.Model, PriceVariant: call.PriceVariant, Source: l.meter.agent.Name}
	if oneHour := min(call.CacheWrite1h, tokens.CacheWrite); oneHour > 0 {
		charge.CacheWrite1hTokens = new(core.Int(oneHour))
	}
	// The agent's own price includes fees that the counts do not show, such as for web searches.
	if call.CostMicros != nil && tokens == call.Tokens && !l.options.Conn.HasConfiguredPrice(call.Model) {
		charge.CostMicros = new(core.Int(*call.CostMicros))
	}
	if call.Caller == otlp.Subagent {
		charge.Source += " subagent"
	}
	queued := l.newQueuedCharge(prompt.target, charge, fmt.Sprintf("call-%.16x", sha256.Sum256([]byte(call.ID))))
	if queued == nil {
		return
	}
	if prompt.isLateCall(call) {
		queued.onStored = func(goal *schema.GoalView) { l.stopIfGoalStopped(prompt, goal) }
	}
	l.meter.queue.enqueue(queued)
}

// newQueuedCharge returns nil if target has no goal. The default requestID is random.
func (l *ledger) newQueuedCharge(target chargeTarget, charge core.Charge, requestID string) *queuedCharge {
	charge.Source = cmp.Or(l.options.ChargeSource, charge.Source)
	if target.goalID == "" || !charge.HasMeasurement() {
		return nil
	}
	charge.GoalID, charge.Round = target.goalID, target.round
	write := schema.Write{Target: schema.Target{Session: target.session}, RequestID: new(cmp.Or(requestID, rand.Text()))}
	return &queuedCharge{options: new(l.options), session: target.session, params: &schema.ChargeParams{Write: write, Charge: charge}}
}

// stopIfGoalStopped ends the agent's process if goal, which was charged a call after the end of prompt, may spend no more.
func (l *ledger) stopIfGoalStopped(prompt *meteredPrompt, goal *schema.GoalView) {
	if goal != nil && goal.ID == prompt.target.goalID && goal.Exhausted == "" {
		awaitsInput := goal.BlockedReason != nil && goal.BlockedReason.Code == core.NeedsInput
		if goal.Phase == core.Active || goal.Phase == core.Complete || awaitsInput {
			return
		}
	}
	m := l.meter
	m.mu.Lock()
	stop, options := m.stopProcess, l.options
	shouldStop := l.prompt == prompt && stop != nil
	if shouldStop {
		m.stopProcess = nil
	}
	m.mu.Unlock()
	if shouldStop {
		options.sendNotice(m.agent.Name + " kept calling the model after the goal stopped, so its process is being stopped.")
		go stop() // Stopping waits for the charge queue, which is the caller.
	}
}

// sendNoticeOnce sends text unless the process has had a notice with the same key. The caller must not hold Meter.mu.
func (l *ledger) sendNoticeOnce(key, text string) {
	l.meter.mu.Lock()
	wasSent, options := l.meter.sentNotices[key], l.options
	l.meter.sentNotices[key] = true
	l.meter.mu.Unlock()
	if !wasSent {
		options.sendNotice(text)
	}
}

// observeUpdate processes any update of the session.
func (l *ledger) observeUpdate(update *Update) {
	if update.Type != "usage_update" {
		return
	}
	micros, currency, isValid := parseCost(update.Cost)
	if isValid && currency != "USD" {
		isValid = false
		l.sendNoticeOnce("currency", fmt.Sprintf("%s reports its cost in %s. Only USD is charged, so its cost is not recorded.", l.meter.agent.Name, core.Excerpt(currency)))
	}
	m := l.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.notifyChange()
	m.quota.observeRateLimit(update.Meta)
	prompt := l.prompt
	if prompt == nil {
		if isValid {
			l.cost.setBaseline(micros)
		}
		return
	}
	if !prompt.hasEnded() {
		prompt.contexts.addUpdate(update, &m.agent.quirks)
	}
	if !isValid {
		return
	}
	increase, isKnown := l.cost.computeIncrease(micros)
	prompt.hasCost = prompt.hasCost || isKnown
	prompt.cost += increase
	// A custom agent's cost is charged as it grows, so that a budget stops the turn. An update can also follow the prompt's result.
	if increase > 0 && (m.agent.telemetry == "" || m.receiver == nil && prompt.isReconciled) {
		prompt.chargedCost += increase
		l.enqueueWithBaseline(prompt.target, core.Charge{Measurements: core.Measurements{CostMicros: &increase}, Source: m.agent.Name})
	}
}

// enqueueWithBaseline queues charge, which may be empty, with the cumulative counters that it was computed from.
func (l *ledger) enqueueWithBaseline(target chargeTarget, charge core.Charge) {
	queued := cmp.Or(l.newQueuedCharge(target, charge, ""), &queuedCharge{options: new(l.options), session: target.session})
	queued.conversationID = l.id
	baseline := l.tokens.getBaseline()
	baseline.CostMicros = l.cost.total
	// While every call is metered the counters are unused, but a stored baseline must not become stale.
	isNeeded := l.storedBaseline != nil || baseline != core.UsageBaseline{} && !l.meter.hasTelemetry()
	if isNeeded && (l.storedBaseline == nil || *l.storedBaseline != baseline || l.prompt.hasNewGoal) {
		l.storedBaseline, l.prompt.hasNewGoal = &baseline, false
		queued.baseline = &baseline
	}
	if queued.params != nil || queued.baseline != nil {
		l.meter.queue.enqueue(queued)
	}
}

// RestoreBaseline must precede the first prompt of a conversation that was loaded. An agent may continue its
// cumulative counters without reporting where they stand, and the first turn would then be charged the whole history.
func (c *Conversation) RestoreBaseline(session string) {
	l := c.ledger
	conn := c.options.Conn.ConnectSibling(nil)
	defer conn.Close()
	stored, _ := conn.GetConversation(session) // If the store is unavailable, the baseline is unknown.
	l.meter.mu.Lock()
	defer l.meter.mu.Unlock()
	l.isLoaded = true
	switch {
	case l.prompt != nil:
		l.cost.mayRestart, l.tokens.mayRestart = true, true
	case stored != nil && stored.ID == l.id && stored.Baseline != nil:
		l.storedBaseline = stored.Baseline
		l.cost.restoreBaseline(stored.Baseline.CostMicros)
		l.tokens.restoreBaseline(stored.Baseline)
	default:
		l.cost.isUnknown = !l.cost.isReported
	}
}
