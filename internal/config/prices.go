package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxPrice is far above any real price. It rejects inf, and keeps costs finite.
const maxPrice = 1e6

const priceSyntaxHint = `a table such as [prices."gpt-4.1"] has the model in quotes, and takes input, output, cache_read, cache_write and cache_write_1h`

// Price holds dollars per million tokens. A nil field is not set.
type Price struct {
	Input        *float64 `toml:"input"`
	Output       *float64 `toml:"output"`
	CacheRead    *float64 `toml:"cache_read"`
	CacheWrite   *float64 `toml:"cache_write"`
	CacheWrite1h *float64 `toml:"cache_write_1h"`
}

// ModelPrice is a [prices."MODEL"] table.
type ModelPrice struct {
	Price
	// Variants is keyed by the lower-case name of a service tier, such as batch or fast.
	Variants map[string]Price `toml:"variants"`
}

// normalizePrices validates prices, and returns them with lower-case keys.
func normalizePrices(prices map[string]ModelPrice) (map[string]ModelPrice, error) {
	normalized, err := normalizeKeys("prices", prices)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(normalized)) {
		price, table := normalized[name], fmt.Sprintf("prices.%q", name)
		if err := price.checkValues(table); err != nil {
			return nil, err
		}
		if price.Variants, err = normalizeKeys(table+".variants", price.Variants); err != nil {
			return nil, err
		}
		for variant, variantPrice := range price.Variants {
			if err := variantPrice.checkValues(fmt.Sprintf("%s.variants.%q", table, variant)); err != nil {
				return nil, err
			}
		}
		normalized[name] = price
	}
	return normalized, nil
}

func normalizeKeys[T any](table string, entries map[string]T) (map[string]T, error) {
	normalized := make(map[string]T, len(entries))
	for key, entry := range entries {
		key = strings.ToLower(strings.TrimSpace(key))
		if _, exists := normalized[key]; exists {
			return nil, fmt.Errorf("[%s.%q] is defined twice; names ignore letter case", table, key)
		}
		normalized[key] = entry
	}
	return normalized, nil
}

func (p *Price) checkValues(table string) error {
	if p.Input == nil || p.Output == nil {
		return fmt.Errorf("[%s] requires both input and output, in dollars per million tokens", table)
	}
	keys := []string{"input", "output", "cache_read", "cache_write", "cache_write_1h"}
	for i, value := range []*float64{p.Input, p.Output, p.CacheRead, p.CacheWrite, p.CacheWrite1h} {
		if value != nil && !(*value >= 0 && *value <= maxPrice) {
			return fmt.Errorf("[%s] %s is %v; it must be from 0 to %.0f", table, keys[i], *value, maxPrice)
		}
	}
	return nil
}
