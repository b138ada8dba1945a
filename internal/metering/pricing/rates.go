package pricing

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
)

// Rate is a price in dollars per million tokens, which equals millionths of a dollar per token.
type Rate struct {
	Base float64 `json:"base"`
	// Tiers are in ascending order.
	Tiers []Tier `json:"tiers,omitzero"`
	// IsConfigured is true for a price from the user's configuration file.
	IsConfigured bool `json:"configured,omitzero"`
}

// Tier is the price of all tokens of a call whose input, cached or not, exceeds Above.
type Tier struct {
	Above int64   `json:"above"`
	Price float64 `json:"price"`
}

// Rates holds the rate of each kind of token. A nil rate is not stated.
type Rates struct {
	Input        *Rate `json:"input,omitzero"`
	CacheRead    *Rate `json:"cacheRead,omitzero"`
	CacheWrite   *Rate `json:"cacheWrite,omitzero"`
	CacheWrite1h *Rate `json:"cacheWrite1h,omitzero"`
	Output       *Rate `json:"output,omitzero"`
	// ThousandRequests is in dollars per thousand calls.
	ThousandRequests *Rate `json:"thousandRequests,omitzero"`
}

// Usage is the tokens of a model call. Input excludes cache reads and writes, and CacheWrite includes CacheWrite1h.
type Usage struct {
	Input, CacheRead, CacheWrite, CacheWrite1h, Output int64
	// IsTotal marks the sum of several calls. Tiers depend on the size of one call, so the base rates apply.
	IsTotal bool
}

func convertPrice(price config.Price) Rates {
	convert := func(dollars *float64) *Rate {
		if dollars == nil {
			return nil
		}
		return &Rate{Base: *dollars, IsConfigured: true}
	}
	return Rates{
		Input: convert(price.Input), CacheRead: convert(price.CacheRead), CacheWrite: convert(price.CacheWrite),
		CacheWrite1h: convert(price.CacheWrite1h), Output: convert(price.Output),
	}
}

// overrideRates replaces each rate that other states.
func (r *Rates) overrideRates(other Rates) {
	r.Input = cmp.Or(other.Input, r.Input)
	r.CacheRead = cmp.Or(other.CacheRead, r.CacheRead)
	r.CacheWrite = cmp.Or(other.CacheWrite, r.CacheWrite)
	r.CacheWrite1h = cmp.Or(other.CacheWrite1h, r.CacheWrite1h)
	r.Output = cmp.Or(other.Output, r.Output)
	r.ThousandRequests = cmp.Or(other.ThousandRequests, r.ThousandRequests)
}

// fillCacheRates prices cache tokens that have no rate of their own as the broader kind that they belong to.
func (r *Rates) fillCacheRates() {
	r.CacheRead = cmp.Or(r.CacheRead, r.Input)
	r.CacheWrite = cmp.Or(r.CacheWrite, r.Input)
	r.CacheWrite1h = cmp.Or(r.CacheWrite1h, r.CacheWrite)
}

// ComputeMicros returns the cost of usage in millionths of a dollar, unrounded.
func (r *Rates) ComputeMicros(usage Usage) float64 {
	callInput := usage.Input + usage.CacheRead + usage.CacheWrite
	if usage.IsTotal {
		callInput = 0
	}
	const microsPerMillidollar = 1000
	return r.Input.selectPrice(callInput)*float64(usage.Input) +
		r.CacheRead.selectPrice(callInput)*float64(usage.CacheRead) +
		r.CacheWrite.selectPrice(callInput)*float64(usage.CacheWrite-usage.CacheWrite1h) +
		r.CacheWrite1h.selectPrice(callInput)*float64(usage.CacheWrite1h) +
		r.Output.selectPrice(callInput)*float64(usage.Output) +
		r.ThousandRequests.selectPrice(callInput)*microsPerMillidollar
}

func (r *Rate) selectPrice(callInput int64) float64 {
	if r == nil {
		return 0
	}
	price := r.Base
	for _, tier := range r.Tiers {
		if callInput > tier.Above {
			price = tier.Price
		}
	}
	return price
}
