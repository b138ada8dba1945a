package core

// ModelUsage is the total of the charges for one model.
type ModelUsage struct {
	// The model's name as it was charged. After 16 names, further ones are summed under "(other)".
	Model             string `json:"model"`
	Tokens            Int    `json:"tokens"`
	CostMicros        Int    `json:"costMicros"`
	InputTokens       Int    `json:"inputTokens,omitzero"`
	CachedInputTokens Int    `json:"cachedInputTokens,omitzero"`
	CacheWriteTokens  Int    `json:"cacheWriteTokens,omitzero"`
	OutputTokens      Int    `json:"outputTokens,omitzero"`
	// True if some or all of costMicros was computed from list prices.
	ListPrice bool `json:"listPrice,omitzero"`
	// The part of tokens that had no price, and so is not in costMicros.
	UnpricedTokens Int `json:"unpricedTokens,omitzero"`
}

const (
	maxModelNames = 16
	otherModels   = "(other)"
)

// ModelTotals is spend by model, in order of first use. It is immutable, so copies of a goal and its views can share it.
type ModelTotals []ModelUsage

// WithCharge returns the totals after charge. A charge without a model changes nothing.
func (t ModelTotals) WithCharge(charge *Charge) ModelTotals {
	if charge.Model == "" {
		return t
	}
	index := 0
	for index < min(len(t), maxModelNames) && t[index].Model != charge.Model {
		index++
	}
	totals := make(ModelTotals, max(len(t), index+1))
	copy(totals, t)
	usage := &totals[index]
	usage.Model = charge.Model
	if index == maxModelNames {
		usage.Model = otherModels
	}
	usage.addCharge(charge)
	return totals
}

func (u *ModelUsage) addCharge(charge *Charge) {
	u.Tokens = addSaturating(u.Tokens, valueOrZero(charge.Tokens))
	u.CostMicros = addSaturating(u.CostMicros, valueOrZero(charge.CostMicros))
	u.InputTokens = addSaturating(u.InputTokens, valueOrZero(charge.InputTokens))
	u.CachedInputTokens = addSaturating(u.CachedInputTokens, valueOrZero(charge.CachedInputTokens))
	u.CacheWriteTokens = addSaturating(u.CacheWriteTokens, valueOrZero(charge.CacheWriteTokens))
	u.OutputTokens = addSaturating(u.OutputTokens, valueOrZero(charge.OutputTokens))
	u.ListPrice = u.ListPrice || charge.ListPrice
	if charge.IsUnpriced() {
		u.UnpricedTokens = addSaturating(u.UnpricedTokens, valueOrZero(charge.Tokens))
	}
}

// CountBytes estimates the size of t, in memory or as JSON.
func (t ModelTotals) CountBytes() int {
	const perModel = 150
	size := perModel * len(t)
	for i := range t {
		size += len(t[i].Model)
	}
	return size
}
