package acp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// formatPool returns a quota pool with one window that resets after delay.
func formatPool(id string, usedPercent int, delay time.Duration) string {
	return fmt.Sprintf(`{"poolId":%q,"meters":[{"meterId":"five_hour","label":"5-hour limit","usedPercent":%d,"resetsAt":%q}]}`,
		id, usedPercent, time.Now().Add(delay).Format(time.RFC3339))
}

const extraUsagePool = `{"poolId":"extra_usage","state":"available","meters":[]}`

func TestQuota_HoldsRoundUntilReset(t *testing.T) {
	limit, overage := acp.QuotaPolicy{LimitPercent: 80}, acp.QuotaPolicy{AllowOverage: true}
	for name, test := range map[string]struct {
		policy   acp.QuotaPolicy
		pools    []string
		expected time.Duration
	}{
		"below the limit":        {limit, []string{formatPool("plan", 79, time.Hour)}, 0},
		"at the limit":           {limit, []string{formatPool("plan", 80, time.Hour)}, time.Hour},
		"two windows":            {limit, []string{formatPool("plan", 90, time.Hour), formatPool("codex", 85, 3*time.Hour)}, 3 * time.Hour},
		"already reset":          {limit, []string{formatPool("plan", 90, -time.Minute)}, 0},
		"another model's window": {limit, []string{formatPool("seven_day_opus", 90, time.Hour)}, 0},
		"no limit":               {acp.QuotaPolicy{}, []string{formatPool("plan", 99, time.Hour), extraUsagePool}, 0},
		"overage is next":        {acp.QuotaPolicy{}, []string{formatPool("plan", 100, time.Hour), extraUsagePool}, time.Hour},
		"credits are next":       {acp.QuotaPolicy{}, []string{formatPool("codex", 100, time.Hour), `{"poolId":"credits","state":"available"}`}, time.Hour},
		"overage is allowed":     {overage, []string{formatPool("plan", 100, time.Hour), extraUsagePool}, 0},
	} {
		f, e := newFixture(t, 5, core.BudgetPatch{}), startExporter(t, "codex")
		options := e.getOptions()
		options.Quota = test.policy
		fake := f.newFakeAgent("codex", options, func(*fakeAgent) (string, error) {
			e.sendCodexCall("c", time.Now())
			return endTurnAfter(1), nil
		})
		e.meter.ObserveQuota([]byte(`{"pools":[` + strings.Join(test.pools, ",") + `]}`))
		var delay time.Duration
		if retry := fake.runSingleTurn(f).Retry; retry != nil {
			delay = (time.Duration(retry.Ms) * time.Millisecond).Round(10 * time.Minute)
		}
		if delay != test.expected || (fake.promptCount == 0) != (delay > 0) {
			t.Errorf("%s: a delay of %s after %d prompts, expected %s", name, delay, fake.promptCount, test.expected)
		}
	}
}

func TestQuota_CancelsTurnThatReachesLimit(t *testing.T) {
	f, e := newFixture(t, 5, core.BudgetPatch{}), startExporter(t, "claude")
	options := e.getOptions()
	options.Quota.LimitPercent = 80
	fake := f.newFakeAgent("claude", options, func(fake *fakeAgent) (string, error) {
		e.meter.ObserveQuota([]byte(`{"pools":[` + formatPool("plan", 81, time.Hour) + `]}`))
		<-fake.cancels
		return `{"stopReason":"cancelled"}`, nil
	})
	testkit.RequireContains(t, fake.runSingleTurn(f).Retry.Reason, "5-hour limit: 81% used, resets", "--quota-limit is 80%")
	if count := e.notices.countMatches("claude quota, 5-hour limit: 81% used"); count != 1 {
		t.Errorf("the window was shown %d times", count)
	}
}

func TestQuota_BlocksOnOverageWithoutResetTime(t *testing.T) {
	f := newFixture(t, 5, core.BudgetPatch{})
	fake := f.newFakeAgent("claude", acp.Options{}, func(fake *fakeAgent) (string, error) {
		fake.sendUpdate(`{"sessionUpdate":"usage_update","used":1,"_meta":{"_claude/rateLimit":{"isUsingOverage":true}}}`)
		<-fake.cancels
		return `{"stopReason":"cancelled"}`, nil
	})
	testkit.RequireContains(t, f.runUntilBlocked("s", fake, acp.QuotaExhausted).BlockedReason.Message, "--allow-overage")
}
