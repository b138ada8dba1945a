package format

import (
	"strings"
	"testing"
)

func TestEscapeControls_EscapesUnsafeCharacters(t *testing.T) {
	for text, expected := range map[string]string{
		"":                                "",
		`plain 'text' with \ and "`:       `plain 'text' with \ and "`,
		"a\U000e0000\U000e0041\U000e007f": `a\U000e0000\U000e0041\U000e007f`,
		"two\nlines":                      "two\nlines",
		"two\r\nlines":                    "two\nlines",
		"over\rwritten\r\r\n":             `over\rwritten\r` + "\n",
		"\x1b[2J\a\t\x00\x7f":             `\x1b[2J\a\t\x00\x7f`,
		"\u009b\u0085":                    `\u009b\u0085`,
		"a\u202eb\u2066\u061c\u200f":      `a\u202eb\u2066\u061c\u200f`,
		"a\u2028b\u2029":                  `a\u2028b\u2029`,
		"目標 é 👩\u200d💻":                   "目標 é 👩\u200d💻",
		"bad \xff\xfe bytes":              "bad \ufffd bytes",
		"\x9b\x1b":                        "\ufffd" + `\x1b`,
	} {
		if got := EscapeControls(text); got != expected {
			t.Errorf("Printable(%q) = %q, expected %q", text, got, expected)
		}
	}
}

func TestCountWithNoun_Pluralizes(t *testing.T) {
	for _, c := range []struct{ got, expected string }{
		{CountWithNoun(0, "round"), "0 rounds"},
		{CountWithNoun(1, "round"), "1 round"},
		{CountWithNoun(2000, "round"), "2,000 rounds"},
	} {
		if c.got != c.expected {
			t.Errorf("got %q, expected %q", c.got, c.expected)
		}
	}
}

func TestFindSimilar_OrdersByEditDistance(t *testing.T) {
	names := []string{"chat-12", "chat-1", "billing", "claude:5f3a", "发布新版", "a"}
	for input, expected := range map[string]string{
		"caht-1": "chat-1 chat-12", "Billing": "billing", "biling": "billing", "5f3a": "claude:5f3a", "发布新板": "发布新版", "b": "", "deploy": "",
	} {
		if got := strings.Join(FindSimilar(input, names, 3), " "); got != expected {
			t.Errorf("near %q: got %q, expected %q", input, got, expected)
		}
	}
}
