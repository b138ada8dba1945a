package pricing

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
)

var testTime = time.Date(2027, 1, 8, 12, 0, 0, 0, time.UTC)

func newCatalog(t testing.TB, configText string) *Catalog {
	catalog := &Catalog{Config: config.Loader{Path: filepath.Join(t.TempDir(), "config.toml")}}
	writeConfig(t, catalog, configText)
	return catalog
}

func writeConfig(t testing.TB, catalog *Catalog, text string) {
	if err := os.WriteFile(catalog.Config.Path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFindPrice_MatchesReferenceImplementation(t *testing.T) {
	golden, err := os.ReadFile("testdata/golden.jsonl")
	if err != nil || len(golden) == 0 {
		t.Fatalf("no golden cases: %v", err)
	}
	catalog := newCatalog(t, "")
	for line := range bytes.Lines(golden) {
		var call struct {
			Model   string    `json:"model"`
			Variant string    `json:"variant"`
			Time    time.Time `json:"time"`
			Tokens  [5]int64  `json:"tokens"`
			Micros  *float64  `json:"micros"`
		}
		if err := json.Unmarshal(line, &call); err != nil {
			t.Fatal(err)
		}
		price, err := catalog.FindPrice(call.Model, call.Variant, call.Time)
		usage := Usage{Input: call.Tokens[0], CacheRead: call.Tokens[1], CacheWrite: call.Tokens[2], CacheWrite1h: call.Tokens[3], Output: call.Tokens[4]}
		micros := price.Rates.ComputeMicros(usage)
		if (err != nil) != (call.Micros == nil) || err == nil && math.Abs(micros-*call.Micros) > 1e-3 {
			t.Errorf("got %v (%s/%s), %v for %s", micros, price.Provider, price.ListedModel, err, line)
		}
	}
}

func TestTable_EveryRuleCompiles(t *testing.T) {
	var visit func(*rule)
	visit = func(r *rule) {
		if r == nil {
			return
		}
		r.matchesName("")
		visit(r.Not)
		for _, child := range append(r.Any, r.All...) {
			visit(&child)
		}
	}
	loaded := loadTable()
	for _, owner := range loaded.Providers {
		visit(owner.NameMatch)
		visit(owner.ModelMatch)
		for _, id := range owner.Fallbacks {
			if loaded.findProvider(id) == nil {
				t.Errorf("%s has the unknown fallback %s", owner.ID, id)
			}
		}
		for _, listed := range owner.getModels() {
			visit(&listed.Match)
			if len(listed.Periods) == 0 {
				t.Errorf("%s/%s has no rates", owner.ID, listed.ID)
			}
		}
	}
}

func TestFindPrice_ResolvesNames(t *testing.T) {
	catalog := newCatalog(t, "")
	for name, expected := range map[string]string{
		" Claude-Opus-5-5 ":                           "anthropic/claude-opus-5-5",
		"claude-opus-5-5[1m]":                         "anthropic/claude-opus-5-5",
		"anthropic/claude-sonnet-4-5-20250929":        "anthropic/claude-sonnet-4-5",
		"anthropic.messages/claude-sonnet-4-5":        "anthropic/claude-sonnet-4-5",
		"litellm/anthropic/claude-sonnet-4.5":         "anthropic/claude-sonnet-4-5",
		"claude-sonnet-4-5@20250929":                  "google/claude-sonnet-4-5",
		"openai:gpt-5":                                "openai/gpt-5",
		"gateway/openai-responses:gpt-5-20250807":     "openai/gpt-5",
		"azure/gpt-6-sol":                             "azure/gpt-6-sol",
		"ft:gpt-4o-2024-08-06:acme::abc":              "openai/ft:gpt-4o",
		"models/gemini-2.5-pro":                       "google/gemini-2.5-pro",
		"google-gla:models/gemini-2.5-flash":          "google/gemini-2.5-flash",
		"us.anthropic.claude-opus-5-5":                "aws/regional.anthropic.claude-opus-5-5",
		"global.anthropic.claude-opus-5-5-v1:0":       "aws/global.anthropic.claude-opus-5-5",
		"bedrock:eu.anthropic.claude-opus-5-v1:0":     "aws/regional.anthropic.claude-opus-5",
		"amazon-bedrock/anthropic.claude-opus-5-v1:0": "aws/regional.anthropic.claude-opus-5",
		"openrouter/anthropic/claude-sonnet-4.5":      "openrouter/anthropic/claude-sonnet-4.5",
		"arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-v1:0": "aws/regional.anthropic.claude-opus-5",

		"gemini-2.5-pro-unreleased-tts": "",
		"claude-opus-99":                "",
		"gpt-5-unreleased":              "",
		"opus":                          "",
		"ollama/deepseek-r1":            "",
		"deepseek-r1:8b":                "",
		"my-proxy/claude-opus-5-5":      "",
		"whisper-1":                     "",
		"":                              "",
	} {
		price, err := catalog.FindPrice(name, "", testTime)
		if _, isUnknown := errors.AsType[*UnknownModelError](err); isUnknown != (expected == "") || err == nil && price.Provider+"/"+price.ListedModel != expected {
			t.Errorf("%q resolves to %s/%s, %v; expected %q", name, price.Provider, price.ListedModel, err, expected)
		}
	}
}

func TestComputeMicros_AppliesTierToOneCallOnly(t *testing.T) {
	rates := Rates{Input: &Rate{Base: 1, Tiers: []Tier{{Above: 100, Price: 2}}}, Output: &Rate{Base: 10, Tiers: []Tier{{Above: 100, Price: 15}}}}
	rates.fillCacheRates()
	for usage, expected := range map[Usage]float64{
		{Input: 60, CacheRead: 40, Output: 1}:                110,
		{Input: 60, CacheRead: 41, Output: 1}:                217,
		{Input: 60, CacheRead: 41, Output: 1, IsTotal: true}: 111,
	} {
		if actual := rates.ComputeMicros(usage); actual != expected {
			t.Errorf("%+v costs %v; expected %v", usage, actual, expected)
		}
	}
}

func TestFindPrice_AppliesConfiguredPrices(t *testing.T) {
	catalog := newCatalog(t, `
[prices."Local-Model"]
input = 1
output = 2
[prices."Local-Model".variants.batch]
input = 0.5
output = 1
[prices."gpt-5"]
input = 1
output = 8
`)
	usage := Usage{Input: 1000, CacheRead: 1000, CacheWrite: 1000, Output: 1000}
	for _, test := range []struct {
		model, variant string
		expected       float64
	}{
		{"local-model", "", 5000},
		{"ollama/LOCAL-MODEL-20260101", "", 5000},
		{"local-model", "Batch", 2500},
		// The cache read rate remains the list price of 0.125.
		{"openai:gpt-5-2025-08-07", "", 10125},
		{"gpt-5", "default", 10125},
	} {
		price, err := catalog.FindPrice(test.model, test.variant, testTime)
		if actual := price.Rates.ComputeMicros(usage); err != nil || actual != test.expected || price.IsListPrice() {
			t.Errorf("%+v costs %v with %+v, %v", test, actual, price, err)
		}
	}
}

func TestFindPrice_FollowsEditsOfConfigFile(t *testing.T) {
	catalog := newCatalog(t, "")
	if _, err := catalog.FindPrice("local", "", testTime); err == nil || !strings.Contains(err.Error(), catalog.Config.Path) {
		t.Fatalf("the error %v does not name the configuration file", err)
	}
	for _, dollars := range []float64{1, 2} {
		writeConfig(t, catalog, fmt.Sprintf("[prices.local]\ninput = %v\noutput = 0", dollars))
		if price, err := catalog.FindPrice("local", "", testTime); err != nil || price.Rates.Input.Base != dollars {
			t.Fatalf("got %+v, %v; expected an input price of %v", price, err, dollars)
		}
	}
	writeConfig(t, catalog, "[prices.gpt-5]\ninput = ")
	if _, err := catalog.FindPrice("gpt-5", "", testTime); err == nil {
		t.Fatal("an invalid file, which may override the model, gave the list price")
	}
}

func TestCatalog_BoundsNameCache(t *testing.T) {
	catalog := newCatalog(t, "")
	for i := range 2 * maxCachedNames {
		catalog.resolveName(fmt.Sprint("model-", i))
	}
	if len(catalog.names) > maxCachedNames {
		t.Errorf("the cache holds %d names", len(catalog.names))
	}
}

func BenchmarkFindPrice(b *testing.B) {
	catalog := newCatalog(b, "[prices.local]\ninput = 1\noutput = 2")
	for b.Loop() {
		_, _ = catalog.FindPrice("claude-opus-5-5", "", testTime)
	}
}

func BenchmarkFindPrice_FirstCall(b *testing.B) {
	for b.Loop() {
		_, _ = (&Catalog{Config: config.Loader{Path: os.DevNull}}).FindPrice("claude-opus-5-5", "", testTime)
	}
}
