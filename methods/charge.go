package methods

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/pricing"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

var errNotItemized = errors.New("the charge has only a total of tokens; pass inputTokens and outputTokens, or costMicros")

func (r request) handleCharge(p *schema.ChargeParams) (*schema.GoalResult, error) {
	return r.writeIdempotently(p, core.Host, func(w *writer) (*writeResult, error) { return w.appendCharge(p.Charge) })
}

// appendCharge prices and stores charge. A charge that cannot be priced is stored without a cost, and blocks a goal that has a cost budget.
func (w *writer) appendCharge(charge core.Charge) (*writeResult, error) {
	priceErr := w.priceCharge(&charge)
	event := w.state.ProposeCharge(charge)
	goal := w.state.Goal()
	// A pending claim is verified first, because it may complete the goal. checkAdmission blocks the next round otherwise.
	if goal == nil || goal.Phase != core.Active || goal.Claim != nil {
		return w.appendEvent(&event)
	}
	var reason core.BlockedReason
	switch {
	case goal.BreaksUsageBudget(&event.Charge):
		reason = buildUnknownUsageReason(charge.Model)
	case goal.BreaksCostBudget(&event.Charge):
		reason = buildUnpricedReason(charge.Model, priceErr)
	default:
		return w.appendEvent(&event)
	}
	if _, err := w.newIntermediateWriter().appendEvent(&event); err != nil {
		return nil, err
	}
	return w.applyMutation(&core.Mutation{Operation: core.Block, Ref: goal.Ref(), Reason: core.NewInput(reason)})
}

// priceCharge sets the cost of a charge that has a model and no cost, or returns why it cannot.
func (w *writer) priceCharge(charge *core.Charge) error {
	charge.ListPrice = false
	if charge.Model == "" || charge.CostMicros != nil {
		return nil
	}
	if charge.TokenParts == (core.TokenParts{}) {
		return errNotItemized
	}
	price, err := w.findPrice(charge.Model, charge.PriceVariant)
	if err != nil {
		return err
	}
	count := func(tokens *core.Int) int64 { return int64(*cmp.Or(tokens, new(core.Int))) }
	micros := price.Rates.ComputeMicros(pricing.Usage{
		Input: count(charge.InputTokens), CacheRead: count(charge.CachedInputTokens), Output: count(charge.OutputTokens),
		CacheWrite: count(charge.CacheWriteTokens), CacheWrite1h: count(charge.CacheWrite1hTokens),
		IsTotal: charge.Reconciled || charge.Attempt > 0,
	})
	// Rounding to the nearest millionth keeps the sum of many small calls unbiased.
	charge.CostMicros, charge.ListPrice = new(core.RoundUp(math.Round(micros))), price.IsListPrice()
	return nil
}

func (w *writer) findPrice(model, variant string) (pricing.Price, error) {
	return w.service.prices.FindPrice(model, variant, time.UnixMilli(int64(w.Now())))
}

// findUnpricedReason returns the reason to block a goal whose unpriced charge could not block it at the time, or nil.
func (w *writer) findUnpricedReason(goal *core.Goal) *core.BlockedReason {
	model := goal.UnpricedModel()
	if model == "" {
		return nil
	}
	_, err := w.findPrice(model, "")
	return new(buildUnpricedReason(model, cmp.Or(err, errNotItemized)))
}

func buildUnknownUsageReason(model string) core.BlockedReason {
	message := "The budget cannot be enforced, because the provider stated no usage for a call of " + core.Excerpt(cmp.Or(model, "the model")) +
		". Enable the provider's usage reports and resume, or remove the token and cost budgets."
	return core.BlockedReason{Code: core.Unmetered, Message: message}
}

func buildUnpricedReason(model string, cause error) core.BlockedReason {
	message := "The cost budget cannot be enforced, because a call of " + core.Excerpt(model) + " has no cost: " + cause.Error() +
		". Then resume, or remove the cost budget."
	return core.BlockedReason{Code: core.Unmetered, Message: core.TruncateMiddle(message, core.MaxNoteBytes)}
}
