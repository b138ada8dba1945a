package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// QuotaUpdateMethod is the notification with an account's quota. It has no sessionId, and applies to every conversation.
const QuotaUpdateMethod = "quota/status_update"

// quotaQueryTimeout exceeds the 5 seconds that Claude waits for its own usage query.
const quotaQueryTimeout = 10 * time.Second

// quotaStatus is the latest state of the account's subscription, from the ACP quota extension.
type quotaStatus struct {
	pools []quotaPool
	// overage is set while Claude reports that its calls are billed as overage.
	overage *quotaWindow
	// wasQueried is set by the first quota/status request.
	wasQueried bool
}

type quotaPool struct {
	ID      string `json:"poolId"`
	Label   string
	State   string
	Windows []quotaWindow `json:"meters"`
}

type quotaWindow struct {
	ID          string `json:"meterId"`
	Label       string
	UsedPercent *float64
	ResetsAt    string
	Status      string
}

// isPaid reports whether the pool is billed in addition to the subscription.
func (p *quotaPool) isPaid() bool { return p.ID == "extra_usage" || p.ID == "credits" }

// appliesTo reports whether the pool limits model. A pool for one model family has its name in the id or label.
func (p *quotaPool) appliesTo(model string) bool {
	model = strings.ToLower(model)
	if family, found := strings.CutPrefix(p.ID, "seven_day_"); found {
		return strings.Contains(model, family)
	}
	if strings.HasPrefix(p.ID, "codex_") {
		return p.Label != "" && strings.Contains(model, strings.ToLower(p.Label))
	}
	return !p.isPaid()
}

// getResetTime returns the zero time if it is unknown.
func (w *quotaWindow) getResetTime() time.Time {
	resetTime, _ := time.Parse(time.RFC3339, w.ResetsAt)
	return resetTime
}

func (w *quotaWindow) hasReset() bool {
	resetTime := w.getResetTime()
	return !resetTime.IsZero() && !resetTime.After(time.Now())
}

func (w *quotaWindow) getUsedPercent() float64 {
	switch {
	case w.Status == "exceeded":
		return 100
	case w.UsedPercent != nil:
		return *w.UsedPercent
	}
	return 0
}

func (w *quotaWindow) describe() string {
	const maxLabelBytes = 100
	text := fmt.Sprintf("%s: %.0f%% used", core.TruncateMiddle(cmp.Or(w.Label, w.ID), maxLabelBytes), w.getUsedPercent())
	if resetTime := w.getResetTime(); !resetTime.IsZero() {
		text += ", resets " + resetTime.Local().Format("Mon 15:04")
	}
	return text
}

// ObserveQuota processes the params of a QuotaUpdateMethod notification, or the result of quota/status.
func (m *Meter) ObserveQuota(snapshot json.RawMessage) {
	pools := decodeLenient[struct{ Pools []quotaPool }](snapshot).Pools
	m.mu.Lock()
	defer m.mu.Unlock()
	m.quota.pools = pools
	m.notifyChange()
}

// observeRateLimit processes the _meta of a usage_update. It is Claude's only explicit signal of overage.
func (q *quotaStatus) observeRateLimit(meta json.RawMessage) {
	limit := decodeLenient[struct {
		Limit *struct {
			IsUsingOverage bool
			ResetsAt       int64
		} `json:"_claude/rateLimit"`
	}](meta).Limit
	if limit == nil {
		return
	}
	q.overage = nil
	if limit.IsUsingOverage {
		q.overage = &quotaWindow{Label: "Plan usage", Status: "exceeded"}
		if limit.ResetsAt > 0 {
			q.overage.ResetsAt = time.Unix(limit.ResetsAt, 0).UTC().Format(time.RFC3339)
		}
	}
}

// queryQuota updates the quota from the agent.
func (c *Conversation) queryQuota(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, quotaQueryTimeout)
	defer cancel()
	var snapshot json.RawMessage
	// An older agent lacks the method, and an API key has no quota.
	if c.agent.Call(ctx, "quota/status", map[string]any{}, &snapshot) == nil {
		c.ledger.meter.ObserveQuota(snapshot)
	}
}

// findResetTime returns the first time at which an exhausted pool has no exceeded meter, or the zero time.
func (q *quotaStatus) findResetTime() time.Time {
	var earliest time.Time
	for _, pool := range q.pools {
		latest := time.Time{}
		for _, window := range pool.Windows {
			if resetTime := window.getResetTime(); window.Status == "exceeded" && resetTime.After(latest) {
				latest = resetTime
			}
		}
		if latest.After(time.Now()) && (earliest.IsZero() || latest.Before(earliest)) {
			earliest = latest
		}
	}
	return earliest
}

// findQuotaReset returns the time at which the account's exhausted quota resets, or the zero time.
func (c *Conversation) findQuotaReset(ctx context.Context) time.Time {
	m := c.ledger.meter
	findResetTime := func() time.Time {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.quota.findResetTime()
	}
	if findResetTime().IsZero() && m.agent.quirks.reportsQuota {
		c.queryQuota(ctx) // The notification may follow the error.
	}
	return findResetTime()
}

// isQuotaError distinguishes a rate limit from an outage, which must not wait for an unrelated quota.
func isQuotaError(err *schema.HostError) bool {
	return err.Status == http.StatusTooManyRequests || slices.Contains(err.Names, "rate_limit") || slices.Contains(err.Names, "usage_limit_reached")
}

// formatDelayUntil returns the value of HostError.RetryAfterMs for resetTime, or "" if that has passed.
func formatDelayUntil(resetTime time.Time) string {
	delay := time.Until(resetTime)
	if delay <= 0 {
		return ""
	}
	return strconv.FormatInt(delay.Milliseconds()+1, 10)
}
