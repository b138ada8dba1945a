package core

import (
	"cmp"
	"errors"
)

// TokenParts itemizes the tokens of a model call.
type TokenParts struct {
	// Input tokens that were neither read from a cache nor reported as cacheWriteTokens. They count towards tokens.
	InputTokens *Int `json:"inputTokens,omitzero"`
	// Input tokens that were read from a cache. They are recorded, but do not count towards tokens.
	CachedInputTokens *Int `json:"cachedInputTokens,omitzero"`
	// Input tokens that were written to a cache. They count towards tokens, and are not part of inputTokens.
	CacheWriteTokens *Int `json:"cacheWriteTokens,omitzero"`
	// The part of cacheWriteTokens that was written to a one-hour cache, which has a higher price.
	CacheWrite1hTokens *Int `json:"cacheWrite1hTokens,omitzero"`
	// Output tokens, including reasoning tokens. They count towards tokens.
	OutputTokens *Int `json:"outputTokens,omitzero"`
}

// Counted returns the sum of InputTokens, CacheWriteTokens and OutputTokens, or nil if no field is set.
func (p TokenParts) Counted() *Int {
	if p == (TokenParts{}) {
		return nil
	}
	return new(addSaturating(addSaturating(valueOrZero(p.InputTokens), valueOrZero(p.CacheWriteTokens)), valueOrZero(p.OutputTokens)))
}

// VerifierSource is the Charge.Source of the spend of verifying a claim.
const VerifierSource = "verifier"

// Charge adds spend to a goal. Charges are increments, whereas reports are cumulative totals.
type Charge struct {
	// The goal to charge. The default is the session's current goal, if any.
	GoalID string `json:"goalId,omitzero"`
	// The round to charge. The default is the round in progress, if any.
	Round Int `json:"round,omitzero"`
	// If set, tokens and costMicros are the totals of this attempt of the round, which merge with its reports as in goals.reportRound.
	Attempt Int `json:"attempt,omitzero"`
	Measurements
	TokenParts
	// The origin of the spend, such as a subagent's name.
	Source string `json:"source,omitzero"`
	// The model that was called. A charge with a model and no costMicros is priced by the sidecar.
	Model string `json:"model,omitzero"`
	// The service tier or speed of the call, such as priority or fast, if it has its own price.
	PriceVariant string `json:"priceVariant,omitzero"`
	// True if costMicros was computed by the sidecar from its table of list prices. A caller's value is ignored.
	ListPrice bool `json:"listPrice,omitzero"`
	// True if this is the difference between an agent's turn totals and its metered calls.
	Reconciled bool `json:"reconciled,omitzero"`
	// True if the provider did not state the call's usage, or all of it. Such a charge needs no amount, and blocks a goal that has a token or cost budget.
	UsageUnknown bool `json:"usageUnknown,omitzero"`
}

func valueOrZero(value *Int) Int {
	if value == nil {
		return 0
	}
	return *value
}

// addSaturating returns a + b, capped at MaxInt.
func addSaturating(a, b Int) Int { return min(MaxInt, a+b) }

// HasMeasurement reports whether any amount is set, even to 0.
func (c *Charge) HasMeasurement() bool {
	return c.Measurements != Measurements{} || c.TokenParts != TokenParts{}
}

// CheckCall validates a caller's charge. It rejects one that is empty or ambiguous.
func (c *Charge) CheckCall() error {
	hasParts := c.TokenParts != TokenParts{}
	switch {
	case !c.HasMeasurement() && !c.UsageUnknown:
		return Errorf(InvalidParams, "a charge requires at least one of tokens, costMicros, elapsedMs, inputTokens, cachedInputTokens, cacheWriteTokens and outputTokens")
	case hasParts && c.Tokens != nil:
		return Errorf(InvalidParams, "tokens cannot be combined with inputTokens, cachedInputTokens, cacheWriteTokens or outputTokens")
	case c.Round != 0 && c.GoalID == "":
		return Errorf(InvalidParams, "goalId is required when round is set (round is %d)", c.Round)
	}
	return c.checkValues()
}

func (c *Charge) checkValues() error {
	for _, part := range []*Int{c.InputTokens, c.CachedInputTokens, c.CacheWriteTokens, c.CacheWrite1hTokens, c.OutputTokens, &c.Round, &c.Attempt} {
		if !isInRange(valueOrZero(part)) {
			return Errorf(InvalidParams, "round, attempt and each count of tokens must be at least 0")
		}
	}
	if longWrites, writes := valueOrZero(c.CacheWrite1hTokens), valueOrZero(c.CacheWriteTokens); longWrites > writes {
		return Errorf(InvalidParams, "cacheWrite1hTokens (%d) is part of cacheWriteTokens (%d), and cannot exceed it", longWrites, writes)
	}
	if c.Attempt > 0 && c.Round == 0 {
		return Errorf(InvalidParams, "round is required when attempt is set (attempt is %d)", c.Attempt)
	}
	return errors.Join(c.Check(), CheckSize("source", c.Source, MaxNameBytes),
		CheckSize("model", c.Model, MaxNameBytes), CheckSize("priceVariant", c.PriceVariant, MaxNameBytes))
}

// IsUnpriced reports whether c is a model's usage whose cost is unknown. It requires the defaults of ProposeCharge.
func (c *Charge) IsUnpriced() bool {
	return c.Model != "" && c.CostMicros == nil && valueOrZero(c.Tokens)+valueOrZero(c.CachedInputTokens) > 0
}

// BreaksCostBudget reports whether charge leaves g with a cost budget that cannot be enforced.
func (g *Goal) BreaksCostBudget(charge *Charge) bool {
	return charge.GoalID == g.ID && charge.IsUnpriced() && g.Budget.requiresMeasurement(CostKind)
}

// BreaksUsageBudget reports whether charge is a call of unknown usage, which g's token or cost budget must count.
func (g *Goal) BreaksUsageBudget(charge *Charge) bool {
	return charge.GoalID == g.ID && charge.UsageUnknown && (g.Budget.Tokens > 0 || g.Budget.requiresMeasurement(CostKind))
}

// UnpricedModel returns the model of a charge that broke the cost budget since the last resume, or "".
func (g *Goal) UnpricedModel() string {
	if !g.Budget.requiresMeasurement(CostKind) {
		return ""
	}
	return g.streaks.unpricedModel
}

// ProposeCharge returns the event for a caller's charge, with defaults applied to Tokens, GoalID and Round.
func (s *State) ProposeCharge(charge Charge) Event {
	charge.Tokens = cmp.Or(charge.Counted(), charge.Tokens)
	if charge.GoalID == "" {
		charge.GoalID = s.goal.ID
	}
	if charge.Round == 0 && charge.GoalID == s.goal.ID && !s.goal.round.ended {
		charge.Round = s.goal.RoundsStarted
	}
	return Event{Type: ChargeEvent, Charge: charge}
}

// stepCharge also accepts a charge for an earlier goal, or for no goal. Such a charge is logged but counts against no budget.
func (s *State) stepCharge(event *Event) error {
	charge, goal := &event.Charge, s.Goal()
	if err := charge.checkValues(); err != nil {
		return err
	}
	if charge.GoalID != "" && !s.isGoalIDUsed(charge.GoalID) {
		return Errorf(StaleRound, "the session has never had goal %s", Excerpt(charge.GoalID))
	}
	if goal == nil || goal.ID != charge.GoalID {
		return nil
	}
	if charge.Round > goal.RoundsStarted {
		return newNotAdmittedError(charge.Round, goal)
	}
	s.supersedeEstimates(charge)
	if charge.Attempt > 0 {
		report := &Report{GoalID: goal.ID, Round: charge.Round, Attempt: charge.Attempt, Spend: charge.Spend()}
		s.journalRound(report)
		s.ledger.addReport(report, &goal.Usage)
	} else {
		s.addToRound(charge.Round, charge.Spend())
	}
	goal.Models = goal.Models.WithCharge(charge)
	if goal.BreaksCostBudget(charge) {
		goal.streaks.unpricedModel = charge.Model
	} else if charge.IsUnpriced() {
		goal.Budget.applyFallbackTokens()
	}
	usage := &goal.Usage
	usage.InputTokens = addSaturating(usage.InputTokens, valueOrZero(charge.InputTokens))
	usage.CachedInputTokens = addSaturating(usage.CachedInputTokens, valueOrZero(charge.CachedInputTokens))
	usage.CacheWriteTokens = addSaturating(usage.CacheWriteTokens, valueOrZero(charge.CacheWriteTokens))
	usage.OutputTokens = addSaturating(usage.OutputTokens, valueOrZero(charge.OutputTokens))
	if charge.Round == goal.RoundsStarted {
		goal.round.measurements.mergeFrom(&charge.Measurements)
	}
	return nil
}

// addToRound adds spend to the goal's usage and, unless round is 0, to that round's totals.
func (s *State) addToRound(round Int, spend Spend) {
	s.goal.Usage.addSpend(spend)
	if round > 0 {
		s.journalRound(&Report{Round: round})
		s.ledger.ensureTotals(round).total.Add(spend)
	}
}
