package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func loadText(t *testing.T, text string) (*Config, error) {
	loader := &Loader{Path: filepath.Join(t.TempDir(), "config.toml")}
	if err := os.WriteFile(loader.Path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return loader.Load()
}

func TestLoad_AcceptsWindowsEncodings(t *testing.T) {
	const text = "# Prices\r\n[prices.\"My-Model\"]\r\ninput = 3\r\noutput = 0.5\r\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, content := range []string{text, "\ufeff" + text, utf16} {
		config, err := loadText(t, content)
		if err != nil {
			t.Fatalf("%q: %v", content, err)
		}
		if price := config.Prices["my-model"]; *price.Input != 3 || *price.Output != 0.5 || price.CacheRead != nil {
			t.Errorf("%q gives %+v", content, price)
		}
	}
}

func TestLoad_RejectsInvalidFile(t *testing.T) {
	for text, expected := range map[string]string{
		"[prices.m]\ninput = 1\noutptu = 2":                                    `line 3: unknown key "prices.m.outptu"`,
		"\n[price.m]\ninput = 1":                                               `line 2: unknown key "price.m"`,
		"[prices.gpt-4.1]\ninput = 1\noutput = 2":                              "in quotes",
		"[prices.m]\ninput = \"$1\"\noutput = 2":                               "line 2",
		"[prices.m]\ninput = 1,5\noutput = 2":                                  "line 2",
		"[prices.m]\ninput = 1":                                                "requires both input and output",
		"[prices.m]\ninput = -1\noutput = 2":                                   "input is -1",
		"[prices.m]\ninput = 1\noutput = nan":                                  "output is NaN",
		"[prices.m]\ninput = 1\noutput = 2\n[prices.m.variants.fast]":          `variants."fast"] requires`,
		"[prices.m]\ninput = 1\noutput = 2\n[prices.M]\ninput = 1\noutput = 2": "defined twice",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "config.toml") {
			t.Errorf("%q gives %v; expected %q", text, err, expected)
		}
	}
}

func TestLoad_RequiresOnlyExplicitFile(t *testing.T) {
	directory := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, directory)
	}
	t.Setenv(PathVariable, "")
	if _, err := new(Loader).Load(); err != nil {
		t.Errorf("an absent default file gives %v", err)
	}
	for _, path := range []string{filepath.Join(directory, "absent.toml"), directory} {
		t.Setenv(PathVariable, path)
		if _, err := new(Loader).Load(); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gives %v", path, err)
		}
	}
}
