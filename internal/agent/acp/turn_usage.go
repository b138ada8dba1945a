package acp

import (
	"encoding/json"
	"math"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

// turnUsage is the usage in the result of session/prompt.
type turnUsage struct {
	// isReadable is false if the result has no valid token count, which is not the same as 0.
	isReadable bool
	tokens     otlp.Tokens
	// unitemized is the total, if the result has no valid input and output counts.
	unitemized int64
	// model is the model with the most tokens, if a built-in agent names it.
	model string
}

// usageCounts holds the members of a usage object.
type usageCounts map[string]json.RawMessage

// lookup returns the count with the first of names that is present. A count is invalid unless it is absent, null or a number in range.
func (u usageCounts) lookup(names ...string) (count int64, isPresent, isValid bool) {
	for _, name := range names {
		if raw := u[name]; raw != nil && string(raw) != "null" {
			var value float64
			if json.Unmarshal(raw, &value) != nil || value < 0 || value > float64(core.MaxInt) {
				return 0, true, false
			}
			return int64(math.Ceil(value)), true, true
		}
	}
	return 0, false, true
}

// hasTokens reports whether any count is above 0.
func (u usageCounts) hasTokens() bool {
	for name := range u {
		if count, _, _ := u.lookup(name); count > 0 {
			return true
		}
	}
	return false
}

// parseTurnUsage normalizes the usage in result, which may be nil.
func (a *Agent) parseTurnUsage(result *promptResult) turnUsage {
	if result == nil {
		return turnUsage{}
	}
	usage := a.parseCounts(result.Usage)
	if a.telemetry == "" {
		return usage
	}
	var sum otlp.Tokens
	largest := int64(-1)
	for _, model := range result.Meta.Quota.ByModel {
		tokens := a.parseCounts(model.Counts).tokens
		sum = addTokens(sum, tokens)
		if total := sumTokens(tokens); total > largest {
			// Claude appends the context size to some names, as in claude-opus-5-5[1m].
			name, _, _ := strings.Cut(model.Model, "[")
			usage.model, largest = core.TruncateMiddle(name, core.MaxNameBytes/2), total
		}
	}
	if a.quirks.usageByModel && sum != (otlp.Tokens{}) {
		usage.isReadable, usage.tokens, usage.unitemized = true, sum, 0
	}
	return usage
}

func (a *Agent) parseCounts(counts usageCounts) turnUsage {
	input, hasInput, isInputValid := counts.lookup("inputTokens", "input_tokens")
	output, hasOutput, isOutputValid := counts.lookup("outputTokens", "output_tokens")
	cacheRead, _, isReadValid := counts.lookup("cachedReadTokens", "cachedInputTokens")
	cacheWrite, _, isWriteValid := counts.lookup("cachedWriteTokens")
	reasoning, _, isReasoningValid := counts.lookup("thoughtTokens")
	total, _, _ := counts.lookup("totalTokens")
	isItemized := (hasInput || hasOutput) && isInputValid && isOutputValid && isReadValid && isWriteValid && isReasoningValid
	isIncomplete := !hasInput || !hasOutput || input+output+cacheRead+cacheWrite == 0
	if !isItemized || isIncomplete && total > input+output+cacheRead+cacheWrite {
		// After a context overflow, Codex reports the size of the window as its total.
		isUsable := total > 0 && a.telemetry == ""
		if !isUsable {
			return turnUsage{}
		}
		return turnUsage{isReadable: true, unitemized: total}
	}
	inputIncludesCache, outputExcludesReasoning := a.quirks.inputIncludesCache, a.quirks.outputExcludesReasoning
	if a.telemetry == "" {
		// For a custom agent, totalTokens shows which of the counters overlap.
		inputIncludesCache = total == input+output && cacheRead+cacheWrite <= input
		outputExcludesReasoning = total == input+output+cacheRead+cacheWrite+reasoning
	}
	if inputIncludesCache {
		input = max(0, input-cacheRead-cacheWrite)
	}
	if outputExcludesReasoning {
		output += reasoning
	}
	return turnUsage{isReadable: true, tokens: otlp.Tokens{Input: input, CacheRead: cacheRead, CacheWrite: cacheWrite, Output: output}}
}

// parseCost parses the cost member of a usage_update. The default currency is USD.
func parseCost(raw json.RawMessage) (micros core.Int, currency string, isValid bool) {
	var cost struct {
		Amount   *float64
		Currency string
	}
	if json.Unmarshal(raw, &cost) != nil || cost.Amount == nil || *cost.Amount < 0 {
		return 0, "", false
	}
	currency = strings.ToUpper(strings.TrimSpace(cost.Currency))
	if currency == "" {
		currency = "USD"
	}
	return core.RoundUp(math.Round(*cost.Amount * 1e6)), currency, true
}

func addTokens(a, b otlp.Tokens) otlp.Tokens {
	return otlp.Tokens{Input: a.Input + b.Input, CacheRead: a.CacheRead + b.CacheRead, CacheWrite: a.CacheWrite + b.CacheWrite, Output: a.Output + b.Output}
}

// subtractTokens returns the amount by which each count of a exceeds that of b, or 0 where it does not.
func subtractTokens(a, b otlp.Tokens) otlp.Tokens {
	return otlp.Tokens{
		Input: max(0, a.Input-b.Input), CacheRead: max(0, a.CacheRead-b.CacheRead),
		CacheWrite: max(0, a.CacheWrite-b.CacheWrite), Output: max(0, a.Output-b.Output),
	}
}

func sumTokens(tokens otlp.Tokens) int64 {
	return tokens.Input + tokens.CacheRead + tokens.CacheWrite + tokens.Output
}

func toTokenParts(tokens otlp.Tokens) core.TokenParts {
	toCount := func(count int64) *core.Int { return new(min(core.Int(count), core.MaxInt)) }
	parts := core.TokenParts{InputTokens: toCount(tokens.Input), CachedInputTokens: toCount(tokens.CacheRead), OutputTokens: toCount(tokens.Output)}
	if tokens.CacheWrite > 0 {
		parts.CacheWriteTokens = toCount(tokens.CacheWrite)
	}
	return parts
}
