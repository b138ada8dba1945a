// Package pricing computes the cost of a model call from an embedded table of list prices and the user's configuration file.
//
// Nothing is loaded until the first lookup. A model that neither source lists has no price: it is never given that of a similar model.
package pricing

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
)

// maxCachedNames bounds the cache of resolved model names, which callers supply.
const maxCachedNames = 256

// Catalog looks up prices. The zero value reads the default configuration file. It is safe for concurrent use.
type Catalog struct {
	// Config is read at each lookup, so an edit applies to the next call.
	Config config.Loader

	mutex sync.Mutex
	table *table
	names map[string]resolvedName
}

// resolvedName is what depends only on a model's name.
type resolvedName struct {
	listing    *listing
	configKeys []string
}

// Price is the rates that apply to a model, and their origin.
type Price struct {
	Rates Rates `json:"rates"`
	// Provider and ListedModel identify the table's entry, if there is one.
	Provider    string `json:"provider,omitzero"`
	ListedModel string `json:"listedModel,omitzero"`
	// ConfigKey is the key of the user's [prices] table, if one applies.
	ConfigKey string `json:"configKey,omitzero"`
}

// IsListPrice reports whether no rate is from the user's configuration file.
func (p *Price) IsListPrice() bool { return p.ConfigKey == "" }

// UnknownModelError is the error for a model that has no price.
type UnknownModelError struct{ Model, ConfigPath string }

func (e *UnknownModelError) Error() string {
	return fmt.Sprintf("model %q has no price; add a [prices.%q] table with input and output, in dollars per million tokens, to %s",
		e.Model, e.Model, e.ConfigPath)
}

// FindPrice returns the price of a model at a time. variant is a service tier such as batch or fast; one that the
// model lacks has the standard rates. The error is an *UnknownModelError, or that of an invalid configuration file.
func (c *Catalog) FindPrice(modelName, variant string, at time.Time) (Price, error) {
	settings, err := c.Config.Load()
	if err != nil {
		return Price{}, err
	}
	name := c.resolveName(modelName)
	variant = strings.ToLower(strings.TrimSpace(variant))

	var price Price
	var variantRates Rates
	if found := name.listing; found != nil {
		price = Price{Rates: found.model.getStandardRates(at), Provider: found.provider.ID, ListedModel: found.model.ID}
		// OpenAI's responses name the standard tier "default". It must not displace the user's standard rates.
		if !found.isResold && variant != "default" {
			variantRates = found.model.getVariantRates(variant, at)
		}
	}
	for _, key := range name.configKeys {
		if configured, exists := settings.Prices[key]; exists {
			price.ConfigKey = key
			price.Rates.overrideRates(convertPrice(configured.Price))
			variantRates.overrideRates(convertPrice(configured.Variants[variant]))
			break
		}
	}
	price.Rates.overrideRates(variantRates)
	if price.Rates.Input == nil && price.Rates.Output == nil {
		return Price{}, &UnknownModelError{Model: modelName, ConfigPath: c.Config.DescribePath()}
	}
	price.Rates.fillCacheRates()
	return price, nil
}

// DescribeTable returns the source, version and date of the list prices.
func (c *Catalog) DescribeTable() string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.ensureTable()
	return fmt.Sprintf("genai-prices %s (Pydantic, MIT license), retrieved %s", c.table.Version, c.table.Date)
}

func (c *Catalog) ensureTable() {
	if c.table == nil {
		c.table, c.names = loadTable(), map[string]resolvedName{}
	}
}

func (c *Catalog) resolveName(modelName string) resolvedName {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.ensureTable()
	resolved, isCached := c.names[modelName]
	if isCached {
		return resolved
	}
	if len(c.names) >= maxCachedNames {
		clear(c.names)
	}
	normalized := normalizeName(modelName)
	resolved.listing = c.table.findListing(normalized)
	resolved.configKeys = listConfigKeys(normalized, resolved.listing)
	// A user may copy the name exactly as an error message shows it.
	resolved.configKeys = append([]string{strings.ToLower(strings.TrimSpace(modelName))}, resolved.configKeys...)
	c.names[modelName] = resolved
	return resolved
}
