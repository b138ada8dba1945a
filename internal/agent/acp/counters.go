package acp

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

// costCounter converts a conversation's cumulative cost into increases.
type costCounter struct {
	// total is the highest cost that has been accounted for, in micros.
	total core.Int
	// isReported is true if the agent reported the total before any prompt. isUnknown is true for a loaded conversation with no baseline.
	isReported, isUnknown bool
	// mayRestart is true from a load until the next report. Agents differ in whether they restart the counter then.
	mayRestart bool
}

func (c *costCounter) setBaseline(total core.Int) { *c = costCounter{total: total, isReported: true} }

func (c *costCounter) restoreBaseline(total core.Int) {
	if !c.isReported {
		*c = costCounter{total: total, mayRestart: true}
	}
}

// computeIncrease returns the increase up to total, and false if that is unknown. A dip is no increase, and neither is the recovery from it.
func (c *costCounter) computeIncrease(total core.Int) (increase core.Int, isKnown bool) {
	if c.isUnknown {
		*c = costCounter{total: total}
		return 0, false
	}
	if c.mayRestart && total < c.total {
		c.total = 0
	}
	increase = max(0, total-c.total)
	c.total, c.mayRestart = c.total+increase, false
	return increase, true
}

// minIncreasesBeforeDip is the number of consecutive increases after which one dip does not disprove that counts are cumulative.
const minIncreasesBeforeDip = 2

// tokenCounter converts a custom agent's token counts into those of one turn.
//
// Some agents report the session's totals and others the turn's, and nothing declares which. Counts are taken as cumulative
// while they are consistent with that. Once they are not, every result is charged in full, including what had been withheld.
type tokenCounter struct {
	isPerTurn bool
	// highest holds the highest counts so far, and withheld what was not charged because the counts appeared cumulative.
	highest, withheld turnUsage
	increaseCount     int
	// mayRestart is as in costCounter.
	mayRestart bool
}

func (c *tokenCounter) restoreBaseline(baseline *core.UsageBaseline) {
	*c = tokenCounter{isPerTurn: baseline.PerTurn, mayRestart: true}
	c.highest.unitemized = int64(baseline.Tokens)
	c.highest.tokens = otlp.Tokens{
		Input: int64(baseline.InputTokens), CacheRead: int64(baseline.CachedInputTokens),
		CacheWrite: int64(baseline.CacheWriteTokens), Output: int64(baseline.OutputTokens),
	}
}

func (c *tokenCounter) getBaseline() core.UsageBaseline {
	if c.isPerTurn {
		return core.UsageBaseline{PerTurn: true}
	}
	tokens := c.highest.tokens
	return core.UsageBaseline{
		Tokens: core.Int(c.highest.unitemized), InputTokens: core.Int(tokens.Input), CachedInputTokens: core.Int(tokens.CacheRead),
		CacheWriteTokens: core.Int(tokens.CacheWrite), OutputTokens: core.Int(tokens.Output),
	}
}

// computeIncrease returns the usage to charge for a result with usage. largestContext is the largest context
// that the turn reported, and isComplete is true if the turn ended normally, so that it must have called the model.
func (c *tokenCounter) computeIncrease(usage turnUsage, largestContext float64, isComplete bool) turnUsage {
	if c.isPerTurn || usage.getTotal() == 0 {
		return usage
	}
	increase := usage.subtract(c.highest)
	hasDecreased := c.highest.subtract(usage).getTotal() > 0
	hasStalled := increase.getTotal() == 0 || usage.tokens.Output > 0 && increase.tokens.Output == 0
	// Each call is billed at least its context, so a true total cannot grow by much less than that.
	const contextTolerance = 0.5
	isIncreaseTooSmall := float64(usage.getTotal()) >= largestContext && float64(increase.getTotal()) < contextTolerance*largestContext
	mayRestart := c.mayRestart
	c.mayRestart = false
	switch {
	case mayRestart && (hasDecreased || hasStalled && isComplete):
		c.highest = usage
		return usage
	case !hasDecreased && !hasStalled && !isIncreaseTooSmall:
		if c.highest.getTotal() > 0 {
			c.increaseCount++
		}
	case !hasDecreased && !isComplete:
	case c.increaseCount >= minIncreasesBeforeDip:
		c.increaseCount = 0
	default:
		c.isPerTurn = true
		return usage.add(c.withheld)
	}
	c.highest, c.withheld = c.highest.add(increase), c.withheld.add(usage.subtract(increase))
	return increase
}

func (u turnUsage) getTotal() int64 { return sumTokens(u.tokens) + u.unitemized }

func (u turnUsage) add(other turnUsage) turnUsage {
	u.tokens, u.unitemized = addTokens(u.tokens, other.tokens), u.unitemized+other.unitemized
	return u
}

// subtract is like subtractTokens.
func (u turnUsage) subtract(other turnUsage) turnUsage {
	u.tokens, u.unitemized = subtractTokens(u.tokens, other.tokens), max(0, u.unitemized-other.unitemized)
	return u
}
