package core

import (
	"cmp"
	"fmt"
	"strings"
)

// Budget limits what a goal may spend. An absent key means no limit.
type Budget struct {
	// Tokens, as the host defines them.
	Tokens Int `json:"tokens,omitzero"`
	// Cost, in millionths of the host's currency unit.
	CostMicros Int `json:"costMicros,omitzero"`
	// Milliseconds spent inside rounds.
	ElapsedMs Int `json:"elapsedMs,omitzero"`
	// The number of consecutive rounds without progress at which the goal is blocked.
	IdleRounds Int `json:"idleRounds,omitzero"`
	// True if costMicros is the default of the run and acp commands, which never blocks a goal as unmetered. An edit of costMicros clears it.
	DefaultCost bool `json:"defaultCost,omitzero"`
	// With defaultCost, the value that tokens takes at the first usage without a cost. An edit of tokens or costMicros ends this.
	FallbackTokens Int `json:"fallbackTokens,omitzero"`
}

// BudgetPatch is a partial update of a budget. An absent key is unchanged, and 0 removes a limit.
// A create rejects 0 for tokens, costMicros and elapsedMs.
type BudgetPatch struct {
	Tokens     *Int `json:"tokens,omitzero"`
	CostMicros *Int `json:"costMicros,omitzero"`
	ElapsedMs  *Int `json:"elapsedMs,omitzero"`
	IdleRounds *Int `json:"idleRounds,omitzero"`
	// As in a goal's budget, so that one can be passed back. Ignored without costMicros.
	DefaultCost bool `json:"defaultCost,omitzero"`
	// As in a goal's budget. Ignored without costMicros and defaultCost, or with tokens.
	FallbackTokens Int `json:"fallbackTokens,omitzero"`
}

// Usage is a goal's total spend, from the host's reports and charges.
type Usage struct {
	Tokens     Int `json:"tokens"`
	CostMicros Int `json:"costMicros"`
	ElapsedMs  Int `json:"elapsedMs"`
	// The number of consecutive latest rounds, since the last resume, that were reported without progress.
	IdleRounds Int `json:"idleRounds"`
	// The totals of the charges that itemized their tokens. cachedInputTokens is not included in tokens.
	InputTokens       Int `json:"inputTokens,omitzero"`
	CachedInputTokens Int `json:"cachedInputTokens,omitzero"`
	CacheWriteTokens  Int `json:"cacheWriteTokens,omitzero"`
	OutputTokens      Int `json:"outputTokens,omitzero"`
}

// Spend is an amount of tokens, cost and elapsed time.
type Spend struct {
	Tokens     Int `json:"tokens,omitzero"`
	CostMicros Int `json:"costMicros,omitzero"`
	ElapsedMs  Int `json:"elapsedMs,omitzero"`
}

// Measurements is a Spend with optional fields, which distinguishes a measured 0 from no measurement.
type Measurements struct {
	Tokens     *Int `json:"tokens,omitzero"`
	CostMicros *Int `json:"costMicros,omitzero"`
	ElapsedMs  *Int `json:"elapsedMs,omitzero"`
}

// Unit is the unit of a budget kind's amounts. It determines how they are formatted and parsed.
type Unit int

// The units.
const (
	Count Unit = iota
	Micros
	Milliseconds
)

// BudgetKind describes one kind of limit. The rules, prompts, terminal output and flags all iterate over BudgetKinds.
type BudgetKind struct {
	// Key is its JSON key, Label its name in terminal output, and Flag its command-line flag.
	Key, Label, Flag string
	// Code is the BlockedReason code when the budget is exhausted.
	Code string
	Unit Unit
	// Noun names the measured quantity in messages.
	Noun string
	// Help is the flag's usage text.
	Help string

	Limit func(*Budget) *Int
	Patch func(*BudgetPatch) **Int
	Used  func(*Usage) *Int
	// Spent and Measurement are nil for a kind that the rules compute and no caller reports.
	Spent       func(*Spend) *Int
	Measurement func(*Measurements) **Int
}

// SpendKinds lists the kinds that a round spends, in the order that their limits are checked.
var SpendKinds = []*BudgetKind{
	{
		Key: "tokens", Label: "Tokens", Flag: "tokens", Code: TokenBudget, Unit: Count, Noun: "tokens",
		Help:        "a budget of `N` tokens, such as 2M",
		Limit:       func(b *Budget) *Int { return &b.Tokens },
		Patch:       func(p *BudgetPatch) **Int { return &p.Tokens },
		Used:        func(u *Usage) *Int { return &u.Tokens },
		Spent:       func(s *Spend) *Int { return &s.Tokens },
		Measurement: func(f *Measurements) **Int { return &f.Tokens },
	},
	{
		Key: "costMicros", Label: "Cost", Flag: "cost", Code: CostBudget, Unit: Micros, Noun: "cost",
		Help:        "a budget of this `amount` of money, such as 5 or 2.50",
		Limit:       func(b *Budget) *Int { return &b.CostMicros },
		Patch:       func(p *BudgetPatch) **Int { return &p.CostMicros },
		Used:        func(u *Usage) *Int { return &u.CostMicros },
		Spent:       func(s *Spend) *Int { return &s.CostMicros },
		Measurement: func(f *Measurements) **Int { return &f.CostMicros },
	},
	{
		Key: "elapsedMs", Label: "Time", Flag: "time", Code: TimeBudget, Unit: Milliseconds, Noun: "time",
		Help:        "a budget of this `duration` inside rounds, such as 90m",
		Limit:       func(b *Budget) *Int { return &b.ElapsedMs },
		Patch:       func(p *BudgetPatch) **Int { return &p.ElapsedMs },
		Used:        func(u *Usage) *Int { return &u.ElapsedMs },
		Spent:       func(s *Spend) *Int { return &s.ElapsedMs },
		Measurement: func(f *Measurements) **Int { return &f.ElapsedMs },
	},
}

// The kinds of Budget.Tokens and Budget.CostMicros.
var (
	TokenKind = SpendKinds[0]
	CostKind  = SpendKinds[1]
)

// IdleKind limits consecutive rounds without progress. Unlike spend, its count is reset by a resume.
var IdleKind = &BudgetKind{
	Key: "idleRounds", Label: "Idle", Flag: "idle-rounds", Code: NoProgress, Unit: Count, Noun: "idle rounds",
	Help:  "stop after `N` rounds in a row without progress",
	Limit: func(b *Budget) *Int { return &b.IdleRounds },
	Patch: func(p *BudgetPatch) **Int { return &p.IdleRounds },
	Used:  func(u *Usage) *Int { return &u.IdleRounds },
}

// BudgetKinds lists every kind.
var BudgetKinds = append(SpendKinds[:len(SpendKinds):len(SpendKinds)], IdleKind)

// defaultBudget is part of the log format: it applies to a create event whose meta has no budget.
var defaultBudget = Budget{IdleRounds: 3}

func isInRange(value Int) bool { return 0 <= value && value <= MaxInt }

func (b *Budget) isValid() bool {
	for _, kind := range BudgetKinds {
		if !isInRange(*kind.Limit(b)) {
			return false
		}
	}
	return isInRange(b.FallbackTokens)
}

// WithoutDefaults returns the limits that were set explicitly. Only those may reject an agent, or block a goal as unmetered.
func (b Budget) WithoutDefaults() Budget {
	if b.DefaultCost {
		b.CostMicros = 0
	}
	if b.FallbackTokens > 0 {
		b.Tokens = 0
	}
	b.DefaultCost, b.FallbackTokens = false, 0
	return b
}

// requiresMeasurement reports whether a round must report kind for the goal to continue.
func (b *Budget) requiresMeasurement(kind *BudgetKind) bool {
	return *kind.Limit(b) > 0 && !b.isDefault(kind)
}

func (b *Budget) isDefault(kind *BudgetKind) bool {
	return kind == CostKind && b.DefaultCost || kind == TokenKind && b.FallbackTokens > 0
}

// applyFallbackTokens limits the tokens of a goal whose default cost limit cannot see some of its usage.
func (b *Budget) applyFallbackTokens() { b.Tokens = cmp.Or(b.FallbackTokens, b.Tokens) }

// CheckNoZeroSpend rejects a spend limit of 0 for a new goal. A host that passes its remaining credit would get no limit at all.
func (p *BudgetPatch) CheckNoZeroSpend() error {
	for _, kind := range SpendKinds {
		if limit := *kind.Patch(p); limit != nil && *limit == 0 {
			return Errorf(InvalidBudget, "budget.%s is 0, which allows no work; pass at least 1, or omit it for no limit", kind.Key)
		}
	}
	return nil
}

// Patched returns a copy of b with patch applied.
func (b Budget) Patched(patch Input[BudgetPatch]) (Budget, error) {
	if patch.Value.CostMicros != nil {
		b = b.WithoutDefaults()
		b.DefaultCost = patch.Value.DefaultCost
		if b.DefaultCost && b.Tokens == 0 {
			b.FallbackTokens = patch.Value.FallbackTokens
		}
	}
	var keys []string
	for _, kind := range BudgetKinds {
		keys = append(keys, kind.Key)
		if value := *kind.Patch(&patch.Value); value != nil {
			*kind.Limit(&b) = *value
		}
	}
	if patch.Value.Tokens != nil {
		b.FallbackTokens = 0
	}
	if patch.Malformed || !b.isValid() {
		last := len(keys) - 1
		return b, Errorf(InvalidBudget, "budget must be an object whose %s and %s are whole numbers from 0 to %d",
			strings.Join(keys[:last], ", "), keys[last], MaxInt)
	}
	return b, nil
}

// ExhaustedKind returns the first of SpendKinds whose usage has reached its budget, or nil.
func (g *Goal) ExhaustedKind() *BudgetKind {
	for _, kind := range SpendKinds {
		if g.isExhausted(kind) {
			return kind
		}
	}
	return nil
}

func (g *Goal) isExhausted(kind *BudgetKind) bool {
	limit := *kind.Limit(&g.Budget)
	return limit > 0 && *kind.Used(&g.Usage) >= limit
}

// LimitToRaise returns the reached round or spend limit, which must be raised before a resume, or nil.
func (g *Goal) LimitToRaise() *BlockedReason {
	if g.RoundsStarted >= g.MaxGoalRounds {
		return &BlockedReason{RoundLimit, fmt.Sprintf("All %d rounds are used.", g.MaxGoalRounds)}
	}
	if kind := g.ExhaustedKind(); kind != nil {
		used, limit := *kind.Used(&g.Usage), *kind.Limit(&g.Budget)
		message := "The budget is used up: " + kind.FormatWithLimit(used, limit) + "."
		if kind == TokenKind && g.Budget.isDefault(kind) {
			message += " This default limit applies because some usage had no price."
		}
		return &BlockedReason{kind.Code, message}
	}
	return nil
}

// LimitReached returns the limit that makes another round invalid, or nil. It includes the idle limit.
func (g *Goal) LimitReached() *BlockedReason {
	if reason := g.LimitToRaise(); reason != nil {
		return reason
	}
	if g.isExhausted(IdleKind) {
		return &BlockedReason{NoProgress, fmt.Sprintf("Rounds in a row without progress: %d.", g.Usage.IdleRounds)}
	}
	return nil
}
