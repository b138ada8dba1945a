package acp

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// quotaResetMargin is added to a wait, since the provider's clock may be behind.
	quotaResetMargin = time.Second
	// quotaNoticeStep is the change in a window's usage, in percent, at which it is shown again.
	quotaNoticeStep = 10
)

// QuotaExhausted is the blocked code of a goal whose subscription quota is used up, with no known reset time.
const QuotaExhausted = "quota-limit"

// QuotaPolicy limits a goal's use of a subscription.
type QuotaPolicy struct {
	// LimitPercent is the usage of any window at which rounds wait for its reset, or 0 for no limit.
	LimitPercent float64
	// AllowOverage permits paid usage after a window is used up.
	AllowOverage bool
}

// refreshQuota queries the quota before the process's first round, and before a round that the known quota would prevent.
// The agent pushes every other change.
func (c *Conversation) refreshQuota(ctx context.Context) {
	m := c.ledger.meter
	if !m.agent.quirks.reportsQuota {
		return
	}
	isHeld := c.ledger.findQuotaHold() != nil
	m.mu.Lock()
	wasQueried := m.quota.wasQueried
	m.quota.wasQueried = true
	if m.quota.overage != nil && m.quota.overage.ResetsAt == "" {
		m.quota.overage = nil // Only another call can show whether it still applies.
	}
	m.mu.Unlock()
	if !wasQueried || isHeld {
		c.queryQuota(ctx)
	}
}

// listWindows returns the subscription windows that limit model and have not yet reset.
func (q *quotaStatus) listWindows(model string) []quotaWindow {
	var windows []quotaWindow
	for _, pool := range q.pools {
		if pool.appliesTo(model) {
			windows = append(windows, pool.Windows...)
		}
	}
	return slices.DeleteFunc(windows, func(window quotaWindow) bool { return window.hasReset() })
}

// findHold returns the hold with the latest reset that policy requires, or nil.
func (q *quotaStatus) findHold(policy QuotaPolicy, model string) *promptHold {
	windows := q.listWindows(model)
	canPay := slices.ContainsFunc(q.pools, func(pool quotaPool) bool { return pool.isPaid() && pool.State == "available" })
	if q.overage != nil && !q.overage.hasReset() {
		windows, canPay = append(windows, *q.overage), true
	}
	var hold *promptHold
	for _, window := range windows {
		var reason string
		switch used := window.getUsedPercent(); {
		case used >= 100 && canPay && !policy.AllowOverage:
			reason = "Further calls would be billed as overage, which needs --allow-overage."
		case policy.LimitPercent > 0 && used >= policy.LimitPercent:
			reason = fmt.Sprintf("--quota-limit is %v%%.", policy.LimitPercent)
		default:
			continue
		}
		if resetTime := window.getResetTime(); hold == nil || resetTime.After(hold.until) {
			hold = &promptHold{reason: window.describe() + ". " + reason, until: resetTime, blockCode: QuotaExhausted}
		}
	}
	return hold
}

// findQuotaHold shows the windows whose usage has changed, and returns the hold that they require, or nil. The caller must not hold Meter.mu.
func (l *ledger) findQuotaHold() *promptHold {
	m := l.meter
	m.mu.Lock()
	windows, hold := m.quota.listWindows(l.model), m.quota.findHold(l.options.Quota, l.model)
	m.mu.Unlock()
	for _, window := range windows {
		if window.UsedPercent != nil || window.Status == "exceeded" {
			// A reset time can drift by seconds between reports.
			key := fmt.Sprint("quota ", window.ID, window.getResetTime().Round(time.Hour).Unix(), int(window.getUsedPercent())/quotaNoticeStep)
			l.sendNoticeOnce(key, fmt.Sprintf("%s quota, %s.", m.agent.Name, window.describe()))
		}
	}
	return hold
}

// promptHold is a reason not to prompt the agent. The round is retried at until, or the goal is blocked if that is zero.
type promptHold struct {
	reason    string
	until     time.Time
	blockCode string
}

func (h *promptHold) Error() string { return h.reason }

func (h *promptHold) applyToAccount(account *turnAccount) {
	if h.until.IsZero() {
		account.blockGoal(h.blockCode, h.reason)
		return
	}
	delay := max(0, time.Until(h.until)) + quotaResetMargin
	account.reply.Retry = &schema.RetryRequest{Ms: core.Int(delay.Milliseconds()), Reason: h.reason}
}
