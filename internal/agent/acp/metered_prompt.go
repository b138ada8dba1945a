package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// exportTimeout limits the wait for calls that a prompt's result reports and the telemetry does not yet have.
const exportTimeout = 5 * time.Second

// meteredPrompt is the spend of one session/prompt. Meter.mu guards it.
type meteredPrompt struct {
	ledger    *ledger
	target    chargeTarget
	startTime time.Time
	// endTime is when the result arrived, and isReconciled is set once the prompt has been reconciled.
	endTime      time.Time
	isReconciled bool
	// hasNewGoal is true if the previous prompt had another goal, so that this one has no stored baseline.
	hasNewGoal bool
	calls      callTotals
	contexts   contextTotals
	// cost is the increase of the agent's cumulative cost, of which chargedCost has been charged.
	cost, chargedCost core.Int
	hasCost           bool
	// usage is from the result, and reportedTotal is ledger.reported including it.
	usage         turnUsage
	reportedTotal otlp.Tokens
	// recentFailures holds the latest failed calls, including those that a successful one followed.
	recentFailures []*FailedCall
}

// callTotals sums the calls in a prompt's telemetry.
type callTotals struct {
	count               int
	all, mainLoop, last otlp.Tokens
}

func (t *callTotals) addCall(call *otlp.Record) {
	t.count++
	t.all = addTokens(t.all, call.Tokens)
	if call.Caller == otlp.MainLoop {
		t.mainLoop, t.last = addTokens(t.mainLoop, call.Tokens), call.Tokens
	}
}

func (p *meteredPrompt) hasEnded() bool { return !p.endTime.IsZero() }

// isLateCall reports whether call shows that the agent is still working on a round whose prompt has ended.
func (p *meteredPrompt) isLateCall(call *otlp.Record) bool {
	return p.target.round > 0 && p.hasEnded() && call.Caller != otlp.Utility && call.Time.After(p.endTime.Add(lateCallMargin))
}

// beginPrompt starts to charge the session's calls to target. goal is the target's goal, or nil.
func (l *ledger) beginPrompt(target chargeTarget, goal *schema.GoalView) *meteredPrompt {
	m := l.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	// Claude's usage names its models, so it can be priced instead. For another agent, the goal's cost is the best lower bound.
	if l.cost.isUnknown && goal != nil && !m.agent.quirks.usageByModel {
		l.cost.restoreBaseline(goal.Usage.CostMicros)
	}
	// Agents' timestamps are truncated to milliseconds.
	prompt := &meteredPrompt{ledger: l, target: target, startTime: time.Now().Truncate(time.Millisecond)}
	prompt.hasNewGoal = l.prompt == nil || l.prompt.target.goalID != target.goalID
	l.prompt, l.previous, l.lastFailure = prompt, l.prompt, nil
	m.activeLedger = l
	return prompt
}

// recordResult records the end of the prompt. result is nil if it failed.
func (p *meteredPrompt) recordResult(result *promptResult) {
	l, m := p.ledger, p.ledger.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	p.endTime = time.Now()
	p.usage = m.agent.parseTurnUsage(result)
	if m.agent.telemetry == "" && p.usage.isReadable {
		p.usage = l.tokens.computeIncrease(p.usage, p.contexts.largest, result.StopReason == "end_turn")
	}
	l.reported = addTokens(l.reported, p.usage.tokens)
	p.reportedTotal = l.reported
}

// waitForCalls waits until the telemetry has the prompt's calls, which can arrive after its result.
func (p *meteredPrompt) waitForCalls() {
	m := p.ledger.meter
	if m.receiver == nil {
		return
	}
	for {
		m.mu.Lock()
		remaining, changed := time.Until(p.endTime.Add(p.getExportWait())), m.changed
		m.mu.Unlock()
		if remaining <= 0 {
			return
		}
		select {
		case <-changed:
		case <-time.After(remaining):
		}
	}
}

// getExportWait returns how long after the result to wait for telemetry, given what has arrived. It requires Meter.mu.
func (p *meteredPrompt) getExportWait() time.Duration {
	m, reported := p.ledger.meter, p.usage.tokens
	isReported := reported != otlp.Tokens{}
	switch {
	case isReported && (reported == p.calls.all || reported == p.calls.mainLoop || reported == p.calls.last && m.agent.quirks.lastCallOnly):
		return 0
	case !m.hasTelemetry():
		return m.agent.quirks.exportDelay
	case p.getShortfall() != otlp.Tokens{}, isReported && m.agent.quirks.lastCallOnly:
		return exportTimeout
	}
	return m.agent.quirks.exportDelay
}

// getShortfall returns the reported tokens that have not been charged. It compares totals since the process
// started, because an agent may report a call that ended between two prompts with the later one.
func (p *meteredPrompt) getShortfall() otlp.Tokens {
	return subtractTokens(p.reportedTotal, p.ledger.charged)
}

// reconcileUsage waits for the prompt's telemetry, and charges what the agent has reported beyond it.
func (p *meteredPrompt) reconcileUsage() {
	p.waitForCalls()
	l, m := p.ledger, p.ledger.meter
	m.mu.Lock()
	charge := p.buildRemainderCharge()
	p.isReconciled = true
	if p.cost > 0 && p.contexts.sum > 0 {
		l.contextPrice = float64(p.cost) / p.contexts.sum
	}
	l.enqueueWithBaseline(p.target, charge)
	m.mu.Unlock()
	if charge.Reconciled && m.receiver != nil && p.target.goalID != "" {
		l.sendNoticeOnce("reconciled", m.agent.Name+"'s telemetry lacks usage that it reported for a turn. The difference is charged, and marked as reconciled. "+
			"Calls that are in neither, such as a subagent's, may be missing.")
	}
}

// buildRemainderCharge returns the charge for the usage that no call accounts for, which may be empty. It requires Meter.mu.
func (p *meteredPrompt) buildRemainderCharge() core.Charge {
	l, m := p.ledger, p.ledger.meter
	charge := core.Charge{Source: m.agent.Name}
	shortfall := p.getShortfall()
	l.charged = addTokens(l.charged, shortfall)
	if m.receiver != nil {
		if shortfall == (otlp.Tokens{}) && (m.hasTelemetry() || p.cost == 0) {
			return charge
		}
		l.credit, l.creditTime = addTokens(l.credit, shortfall), p.endTime
	}
	charge.Reconciled = m.agent.telemetry != ""
	switch {
	case p.usage.unitemized > 0:
		charge.Tokens = new(core.Int(p.usage.unitemized) + *toTokenParts(shortfall).Counted())
	case p.usage.isReadable:
		charge.TokenParts = toTokenParts(shortfall)
		charge.Model = cmp.Or(p.usage.model, l.model)
	}
	// The cost covers the whole prompt, so it applies only if none of its calls has been charged.
	if p.hasCost && p.calls.count == 0 {
		charge.CostMicros = new(p.cost - p.chargedCost)
		p.chargedCost = p.cost
	}
	if m.agent.quirks.lastCallOnly && p.calls.count == 0 {
		charge.Source += " (tokens of the last call only)"
	}
	return charge
}

// errBudgetMayBeExhausted is the cause with which a prompt is cancelled so that the agent reports its usage.
var errBudgetMayBeExhausted = errors.New("the prompt may have exhausted a budget")

// continuePrompt is sent after a prompt that was cancelled only to measure its usage.
const continuePrompt = "You were interrupted only so that your spend could be counted, and there is budget left. " +
	"Go on with the same round from where you were, and repeat any tool call that was cut short."

// sendMeteredPrompt sends text with sendPrompt, and charges its spend to account's round. If a quota or an unenforceable
// budget prevents or interrupts the prompt, it records that through account, and returns no result and no error.
func (c *Conversation) sendMeteredPrompt(ctx context.Context, account *turnAccount, text string) (*promptResult, error) {
	l, m := c.ledger, c.ledger.meter
	if m.byTurnReason != "" {
		l.sendNoticeOnce("by-turn", fmt.Sprintf("%s is metered by turn, not by call, because %s. Subagents may be missed, and a turn can overrun its budget.", m.agent.Name, m.byTurnReason))
	}
	c.setInitialTitle(ctx, account.goal.Objective)
	c.refreshQuota(ctx)
	for ; ctx.Err() == nil; text = continuePrompt {
		account.refreshGoal()
		if hold := l.findHold(account.goal); hold != nil {
			hold.applyToAccount(account)
			return nil, nil
		}
		prompt := l.beginPrompt(chargeTarget{account.request.Session, account.goal.ID, account.request.Round}, account.goal)
		promptCtx, cancel := context.WithCancelCause(ctx)
		monitorDone := make(chan struct{})
		go func() {
			defer close(monitorDone)
			cancel(prompt.monitorLimits(promptCtx, account.request.Session, account.goal))
		}()
		result, err := c.sendPrompt(promptCtx, text)
		cancel(nil)
		<-monitorDone
		isStored := prompt.finishRound(account, result)

		if err != nil || ctx.Err() != nil || result.StopReason != "cancelled" {
			return result, err
		}
		if hold, isHeld := errors.AsType[*promptHold](context.Cause(promptCtx)); isHeld {
			hold.applyToAccount(account)
			return nil, nil
		}
		if !errors.Is(context.Cause(promptCtx), errBudgetMayBeExhausted) || c.isRepeating() || !isStored || !prompt.canContinue(account) {
			return result, nil
		}
	}
	return nil, nil
}

// setInitialTitle titles a conversation that has had no prompt. The agent would otherwise spend a model call
// on a title for the round's prompt, and Codex's telemetry does not say which conversation such a call is for.
func (c *Conversation) setInitialTitle(ctx context.Context, objective string) {
	l := c.ledger
	l.meter.mu.Lock()
	isNew := l.prompt == nil && !l.isLoaded
	l.meter.mu.Unlock()
	if !isNew || !l.meter.agent.acceptsTitle {
		return
	}
	const titleTimeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, titleTimeout)
	defer cancel()
	firstLine, _, _ := strings.Cut(objective, "\n")
	params := map[string]string{"sessionId": c.id, "title": fmt.Sprintf("Goal: %.80s", firstLine)}
	if c.agent.Call(ctx, "session/set_title", params, nil) != nil {
		return // An older agent lacks the method, and generates the title itself.
	}
	l.meter.mu.Lock()
	defer l.meter.mu.Unlock()
	l.hasTitle = true
}

// finishRound reconciles a round's prompt, and reports whether its charges are stored. The others go into the reply, for the driver to retry.
func (p *meteredPrompt) finishRound(account *turnAccount, result *promptResult) bool {
	m := p.ledger.meter
	p.recordResult(result)
	p.reconcileUsage()
	unstored := m.queue.waitUntilStored(p.target.session)
	account.reply.Charges = append(account.reply.Charges, unstored...)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hasTelemetry() && p.calls.count == 0 && !p.usage.isReadable {
		// The turn made no call, which is not the same as reporting no usage.
		account.reply.Tokens, account.reply.CostMicros = new(core.Int(0)), new(core.Int(0))
	}
	return len(unstored) == 0
}

// UserTurn is a prompt that the user sent to the agent outside any round.
type UserTurn struct{ prompt *meteredPrompt }

// BeginUserTurn charges the conversation's calls to goal from now on, or to nothing if goal is nil. They are never cancelled.
func (c *Conversation) BeginUserTurn(session string, goal *schema.GoalView) UserTurn {
	target := chargeTarget{session: session}
	if goal != nil {
		target.goalID = goal.ID
	}
	return UserTurn{c.ledger.beginPrompt(target, goal)}
}

// RecordResult records the result of session/prompt, which is nil if it failed. It does not block.
func (t UserTurn) RecordResult(result json.RawMessage) {
	if result == nil {
		t.prompt.recordResult(nil)
	} else {
		t.prompt.recordResult(new(decodeLenient[promptResult](result)))
	}
}

// ReconcileUsage waits for the turn's telemetry, and charges any usage that it lacks. It must follow RecordResult.
func (t UserTurn) ReconcileUsage() {
	t.prompt.reconcileUsage()
	if t.prompt.target.goalID != "" {
		t.prompt.ledger.meter.queue.waitUntilStored(t.prompt.target.session) // The queue retries a charge that is not stored.
	}
}
