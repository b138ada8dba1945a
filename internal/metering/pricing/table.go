package pricing

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

//go:generate python3 generate.py

// compressedTable holds the data of Pydantic's genai-prices package, under the MIT license in LICENSE.genai-prices.
//
//go:embed table.json.gz
var compressedTable []byte

// table is the list prices of every provider. It decodes its parts on first use, so it is not safe for concurrent use.
type table struct {
	Version   string      `json:"version"`
	Date      string      `json:"date"`
	Providers []*provider `json:"providers"`
}

type provider struct {
	ID string `json:"id"`
	// NameMatch matches other names of the provider, and ModelMatch the model names that imply it.
	NameMatch  *rule `json:"nameMatch"`
	ModelMatch *rule `json:"modelMatch"`
	// Fallbacks are the providers whose models this one resells at their prices.
	Fallbacks     []string       `json:"fallbacks"`
	EncodedModels jsontext.Value `json:"models"`

	models []*model
}

type model struct {
	ID    string `json:"id"`
	Match rule   `json:"match"`
	// Periods are the standard rates. The last active one applies, or else the first.
	Periods []period `json:"periods"`
	// Variants override single rates. For each rate, the first active one applies.
	Variants []period `json:"variants"`
}

// period is a set of rates with the condition under which they apply. Dates and times are in UTC.
type period struct {
	Variant   string `json:"variant"`
	StartDate string `json:"startDate"`
	StartTime string `json:"startTime"`
	EndTime   string `json:"endTime"`
	Rates     Rates  `json:"rates"`
}

// rule matches a lower-case name. Exactly one field is set.
type rule struct {
	Equals   string `json:"equals"`
	Prefix   string `json:"prefix"`
	Suffix   string `json:"suffix"`
	Contains string `json:"contains"`
	Regex    string `json:"regex"`
	Any      []rule `json:"any"`
	All      []rule `json:"all"`
	Not      *rule  `json:"not"`

	compiled *regexp.Regexp
}

// loadTable decodes the embedded table. It panics on invalid data, which the tests rule out.
func loadTable() *table {
	reader, err := gzip.NewReader(bytes.NewReader(compressedTable))
	if err != nil {
		panic(err)
	}
	loaded := new(table)
	if err := json.UnmarshalRead(reader, loaded); err != nil {
		panic(err)
	}
	return loaded
}

func (p *provider) getModels() []*model {
	if p.EncodedModels != nil {
		if err := json.Unmarshal(p.EncodedModels, &p.models); err != nil {
			panic(err)
		}
		p.EncodedModels = nil
	}
	return p.models
}

func (r *rule) matchesName(name string) bool {
	switch {
	case r == nil:
		return false
	case r.Equals != "":
		return name == r.Equals
	case r.Prefix != "":
		return strings.HasPrefix(name, r.Prefix)
	case r.Suffix != "":
		return strings.HasSuffix(name, r.Suffix)
	case r.Contains != "":
		return strings.Contains(name, r.Contains)
	case r.Regex != "":
		if r.compiled == nil {
			r.compiled = regexp.MustCompile(r.Regex)
		}
		return r.compiled.MatchString(name)
	case r.Not != nil:
		return !r.Not.matchesName(name)
	}
	for i := range r.All {
		if !r.All[i].matchesName(name) {
			return false
		}
	}
	for i := range r.Any {
		if r.Any[i].matchesName(name) {
			return true
		}
	}
	return len(r.All) > 0
}

func (p *period) isActive(at time.Time) bool {
	if p.StartDate != "" {
		return at.UTC().Format(time.DateOnly) >= p.StartDate
	}
	if p.StartTime == "" {
		return true
	}
	timeOfDay := at.UTC().Format(time.TimeOnly)
	if p.EndTime < p.StartTime {
		return timeOfDay >= p.StartTime || timeOfDay < p.EndTime
	}
	return timeOfDay >= p.StartTime && timeOfDay < p.EndTime
}

func (m *model) getStandardRates(at time.Time) Rates {
	for i := range slices.Backward(m.Periods) {
		if m.Periods[i].isActive(at) {
			return m.Periods[i].Rates
		}
	}
	return m.Periods[0].Rates
}

// getVariantRates returns only the rates that variant overrides.
func (m *model) getVariantRates(variant string, at time.Time) Rates {
	var rates Rates
	for i := range slices.Backward(m.Variants) {
		if candidate := &m.Variants[i]; candidate.Variant == variant && candidate.isActive(at) {
			rates.overrideRates(candidate.Rates)
		}
	}
	return rates
}
