package postgres

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// generateStrings returns every concatenation of up to three fragments.
func generateStrings(fragments ...string) []string {
	var all []string
	fragments = append(fragments, "")
	for _, a := range fragments {
		for _, b := range fragments {
			for _, c := range fragments {
				all = append(all, a+b+c)
			}
		}
	}
	return all
}

func isStorable(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

func TestEncodeText_RoundTripsArbitraryBytes(t *testing.T) {
	for _, data := range generateStrings("\x00", base64Prefix, "\xff", "é", "QUJD", "{") {
		text := encodeText([]byte(data))
		if decoded := string(decodeText([]byte(text))); !isStorable(text) || decoded != data {
			t.Errorf("%q was stored as %q and read as %q", data, text, decoded)
		}
	}
}

func TestEncodeText_LeavesValidTextUnchanged(t *testing.T) {
	const data = `{"objective":"é \u0000 '"}`
	if got := encodeText([]byte(data)); got != data {
		t.Errorf("got %q", got)
	}
}

func TestDecodeText_PreservesNil(t *testing.T) {
	if got := decodeText(nil); got != nil {
		t.Errorf("got %q", got)
	}
}

func TestSessionEscaper_RoundTripsAndPreservesOrder(t *testing.T) {
	sessions := generateStrings("\x00", "\x01", "\x02", "a")
	for _, a := range sessions {
		escaped := sessionEscaper.Replace(a)
		if decoded := sessionUnescaper.Replace(escaped); !isStorable(escaped) || decoded != a {
			t.Errorf("%q was stored as %q and read as %q", a, escaped, decoded)
		}
		for _, b := range sessions {
			if strings.Compare(a, b) != strings.Compare(escaped, sessionEscaper.Replace(b)) {
				t.Errorf("%q and %q changed order", a, b)
			}
		}
	}
}
