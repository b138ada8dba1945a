package core

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTruncateMiddle_SanitizesAndTrims(t *testing.T) {
	full := strings.Repeat("x", 100)
	for text, expected := range map[string]string{"": "", " \ufeff\n": "", " ok\n": "ok", "half \xf0\x9f": "half \ufffd", full: full} {
		if got := TruncateMiddle(text, 100); got != expected {
			t.Errorf("input %q: got %q, expected %q", text, got, expected)
		}
	}
}

func TestTruncateMiddle_KeepsBothEndsAndValidUTF8(t *testing.T) {
	for _, filler := range []string{"x", "é", "😀", "\xffx", " "} {
		for limit := 100; limit < 110; limit++ {
			got := TruncateMiddle("head"+strings.Repeat(filler, 200)+"tail", limit)
			hasBothEnds := strings.HasPrefix(got, "head") && strings.HasSuffix(got, "tail") && strings.Contains(got, "bytes left out")
			if !hasBothEnds || len(got) > limit || !utf8.ValidString(got) || TruncateMiddle(got, limit) != got {
				t.Errorf("filler %q, limit %d: got %q", filler, limit, got)
			}
		}
	}
}

func TestNormalizeText_IgnoresFormattingAndTimings(t *testing.T) {
	for _, c := range []struct {
		a, b  string
		equal bool
	}{
		{"Ran the tests.", "ran  the\ntests!", true},
		{"2 failed in 1.52s", "2 failed in 340 ms", true},
		{"09:15:02.1 build failed", "23:59:59 build failed", true},
		{"down to 570 ms", "down to 510 ms", false},
		{"failed with seed 17", "failed with seed 94", true},
		{"reviewed commit 3f2a9c1", "reviewed commit 77b0e4d", false},
		{"fixed test 3", "fixed test 4", false},
		{"3 steps left", "2 steps left", false},
		{"修好了登录", "修好了注册", false},
	} {
		if (normalizeText(c.a) == normalizeText(c.b)) != c.equal {
			t.Errorf("normalizeText(%q) = %q, normalizeText(%q) = %q", c.a, normalizeText(c.a), c.b, normalizeText(c.b))
		}
	}
}

func TestStripTimings_KeepsOtherNumbers(t *testing.T) {
	for text, expected := range map[string]string{
		"12 passed in 0.31s":           "12 passed in ",
		"v1.2.3 took 40 ms, at 9":      "v1.2.3 took , at 9",
		"10:07:44.5 3 steps":           " 3 steps",
		"ok 1m2.5s, duration_ms: 1.33": "ok , duration_ms: ",
		"file_1s.txt timeout=9ms":      "file_1s.txt timeout=9ms",
		"":                             "",
	} {
		if got := stripTimings(text); got != expected {
			t.Errorf("input %q: got %q, expected %q", text, got, expected)
		}
	}
}
