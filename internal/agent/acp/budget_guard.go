package acp

import (
	"context"
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// An agent with no telemetry reports tokens only when a prompt ends. So that a budget still stops an endless turn, its prompt
// is cancelled when an upper bound of its spend reaches the budget, and continued if the true usage does not. The bound is never charged.
const (
	// minCallsPerPrompt is the number of model calls that a prompt may always make. With fewer, a turn
	// near the end of its budget would be cancelled repeatedly before any tool had run.
	minCallsPerPrompt = 3
	// initialPriceBound is the cost of a context token, in micros, until a prompt has reported a cost. It exceeds typical prices.
	initialPriceBound = 25
	// priceMargin is a safety factor, since later calls may cost more than those from which the price was derived.
	priceMargin = 3
)

// contextTotals sums the context sizes in a prompt's usage updates.
type contextTotals struct {
	calls, sum, largest float64
}

func (t *contextTotals) addUpdate(update *Update, quirks *usageQuirks) {
	calls := 1.0
	if quirks.twoUpdatesPerCall {
		calls = 0.5
	}
	t.calls += calls
	t.sum += calls * max(0, update.Used)
	t.largest = max(t.largest, update.Used)
}

// monitorLimits returns the reason to cancel the prompt, or nil once ctx is done.
func (p *meteredPrompt) monitorLimits(ctx context.Context, session string, goal *schema.GoalView) error {
	l, m := p.ledger, p.ledger.meter
	m.mu.Lock()
	conn := l.options.Conn.ConnectSibling(nil)
	m.mu.Unlock()
	defer conn.Close()
	for {
		m.mu.Lock()
		changed := m.changed
		m.mu.Unlock()
		// With telemetry, each call is charged as it ends, and the driver stops the turn when a budget is exhausted.
		if !m.hasTelemetry() {
			current, err := methods.Invoke(conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: session}})
			if err == nil && current.Goal != nil && current.Goal.ID == goal.ID {
				goal = current.Goal
			}
			if p.mayHaveExhaustedBudget(goal) {
				return errBudgetMayBeExhausted
			}
		}
		if hold := l.findHold(goal); hold != nil {
			return hold
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// mayHaveExhaustedBudget reports whether the prompt may have spent the remainder of one of goal's budgets.
func (p *meteredPrompt) mayHaveExhaustedBudget(goal *schema.GoalView) bool {
	l, m := p.ledger, p.ledger.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.contexts.calls < minCallsPerPrompt || m.agent.quirks.noUsageAfterCancel {
		return false
	}
	price := float64(initialPriceBound)
	if l.contextPrice > 0 {
		price = priceMargin * l.contextPrice
	}
	if p.hasCost {
		price = 0 // The cost is charged during the prompt, so it needs no bound.
	}
	reaches := func(spent float64, used, limit core.Int) bool { return limit > 0 && spent >= float64(limit-used) }
	budget := goal.Budget.WithoutDefaults()
	return reaches(p.contexts.sum, goal.Usage.Tokens, budget.Tokens) || reaches(price*p.contexts.sum, goal.Usage.CostMicros, budget.CostMicros)
}

// canContinue reports whether the round may go on after the prompt was cancelled to measure it.
func (p *meteredPrompt) canContinue(account *turnAccount) bool {
	if !account.refreshGoal() {
		return false
	}
	goal := account.goal
	p.ledger.meter.mu.Lock()
	defer p.ledger.meter.mu.Unlock()
	hasCost := p.hasCost || p.usage.model != ""
	budget := goal.Budget.WithoutDefaults()
	isMeasured := (budget.Tokens == 0 || p.usage.isReadable) && (budget.CostMicros == 0 || hasCost)
	return isMeasured && goal.WhyNotArmed() == "" && goal.Claim == nil && goal.Exhausted == ""
}

// findHold returns the reason that the agent must not work on goal now, or nil. The caller must not hold Meter.mu.
func (l *ledger) findHold(goal *schema.GoalView) *promptHold {
	m := l.meter
	m.mu.Lock()
	isByTurn := m.receiver == nil || m.sentNotices["reconciled"] && !m.hasTelemetry()
	m.mu.Unlock()
	if goal.Budget.WithoutDefaults().Tokens > 0 && m.agent.quirks.lastCallOnly && isByTurn {
		return &promptHold{blockCode: core.Unmetered, reason: fmt.Sprintf("Without telemetry, %s reports the tokens of only a turn's last model call, "+
			"so a token budget cannot be enforced. It supports --cost and --time, and --tokens 0 removes this one.", m.agent.Name)}
	}
	return l.findQuotaHold()
}
