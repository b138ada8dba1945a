package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestLoad_ParsesSettings(t *testing.T) {
	config, err := loadText(t, "\ufeff[Defaults]\r\nMax_Rounds = 1_000\r\ncost = 2.5\r\nallow = [\r\n'edit', 'read']\r\n"+
		"[profiles]\r\nNight = {worktree = true, deadline = 2030-01-31T07:30:00Z}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	const expected = "[{max-rounds [1000] 2} {cost [2.5] 3} {allow [edit read] 4}] map[night:[{deadline [2030-01-31T07:30:00Z] 7} {worktree [true] 7}]]"
	if actual := fmt.Sprint(config.Defaults, config.Profiles); actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func TestLoad_RejectsInvalidSettings(t *testing.T) {
	for text, expected := range map[string]string{
		"\nagent = 'claude'":                         `line 2: unknown key "agent"; the tables are [defaults]`,
		"[defaults]\nmax-rounds = 1\nmax_rounds = 2": `line 3: key "max_rounds" is defined twice`,
		"[profiles.a]\n[profiles.a.b]\ncost = 1":     `line 2: key "b" must be`,
		"[profiles]\ncost = 1":                       "line 2",
		"[profiles.a]\n[profiles.A]":                 "defined twice",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gives %v; expected %q", text, err, expected)
		}
	}
}
