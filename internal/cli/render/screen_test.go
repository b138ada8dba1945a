package render

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

var testNow = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func subtractFromNow(age time.Duration) int64 { return testNow.Add(-age).UnixMilli() }

// renderToString returns the output of draw on a screen of width columns, without colour and with the clock at testNow.
func renderToString(t *testing.T, width int, draw func(*Screen)) string {
	t.Helper()
	var text strings.Builder
	s := newScreen(&text, width, false)
	s.now = testNow
	draw(s)
	if err := s.Flush(); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// assertOutput compares output, ignoring a leading line feed in expected so that it can be a raw string literal.
func assertOutput(t *testing.T, got, expected string) {
	t.Helper()
	if got != strings.TrimPrefix(expected, "\n") {
		t.Errorf("got:\n%s\nwant:%s", got, expected)
	}
}

func TestScreen_DisablesColourAndWrappingForFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("word ", 500) + "end"
	s := New(file)
	s.WriteField("Phase", Red, long)
	if err := s.Flush(); err != nil {
		t.Fatal(err)
	}
	written, _ := os.ReadFile(file.Name())
	assertOutput(t, string(written), "Phase      "+long+"\n")

	file.Close()
	s.WriteParagraph("too late")
	if s.Flush() == nil {
		t.Error("Flush returned no error after a failed write")
	}
}

func TestScreen_ColoursEachCellSeparately(t *testing.T) {
	var text strings.Builder
	s := newScreen(&text, 80, true)
	s.WriteField("Phase", Red, "a\nb")
	_ = s.Flush()
	assertOutput(t, text.String(), "\x1b[2mPhase    \x1b[0m  \x1b[31ma\x1b[0m\n\x1b[2m         \x1b[0m  \x1b[31mb\x1b[0m\n")
}

func TestFormatBar_FullOnlyAtLimitAndEmptyOnlyAtZero(t *testing.T) {
	for used, expected := range map[core.Int]string{0: "░░░░", 1: "█░░░", 500: "██░░", 999: "███░", 1000: "████", 5000: "████"} {
		if got := new(Screen).formatBar(used, 1000, 4); got != expected {
			t.Errorf("%d of 1000: got %s, expected %s", used, got, expected)
		}
	}
}

func TestFormatAge_SelectsUnit(t *testing.T) {
	const day = 24 * time.Hour
	s := &Screen{now: testNow}
	for age, expected := range map[time.Duration]string{
		-time.Hour: "just now", 999 * time.Millisecond: "just now", 59 * time.Second: "59s ago", time.Minute: "1m ago",
		47 * time.Hour: "47h ago", 2 * day: "2d ago", 729 * day: "729d ago", 730 * day: "2y ago",
	} {
		if got := s.formatAge(subtractFromNow(age)); got != expected {
			t.Errorf("%v: got %q, expected %q", age, got, expected)
		}
	}
	if got := s.formatAge(0); got != "-" {
		t.Errorf("an unknown time: got %q", got)
	}
}

func TestWrap_BreaksAtWordsAndGraphemes(t *testing.T) {
	for text, expected := range map[string][]string{
		"":                    {""},
		"a\n\n  b":            {"a", "", "  b"},
		"one two three four":  {"one two", "three four"},
		"exactly 10 and more": {"exactly 10", "and more"},
		"a unbreakableword":   {"a unbreaka", "bleword"},
		"a目標を達成する":            {"a目標を達", "成する"},
		"\tx\x1b":             {`    x\x1b`},
		"123456789e\u0301x":   {"123456789e\u0301", "x"},
	} {
		if got := Wrap(text, 10); !slices.Equal(got, expected) {
			t.Errorf("Wrap(%q) = %q, expected %q", text, got, expected)
		}
	}
}

func TestWrap_FitsWidthAndDropsOnlySpaces(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	fragments := []string{"a", "word", " ", "  ", "\n", "目", "e\u0301", "👩\u200d💻", "🇯🇵"}
	withoutSpaces := strings.NewReplacer(" ", "", "\n", "").Replace
	for range 500 {
		var text string
		for range random.IntN(60) {
			text += fragments[random.IntN(len(fragments))]
		}
		width := 2 + random.IntN(30)
		lines := Wrap(text, width)
		tooWide := slices.ContainsFunc(lines, func(line string) bool { return measureWidth(line) > width })
		if tooWide || withoutSpaces(strings.Join(lines, "")) != withoutSpaces(text) {
			t.Fatalf("Wrap(%q, %d) = %q", text, width, lines)
		}
	}
}

func TestSummarizeText_TruncatesAndEscapes(t *testing.T) {
	for text, expected := range map[string]string{
		" two\n\tlines ":          "two lines",
		"0123456789":              "0123456789",
		"0123456789a":             "012345678…",
		strings.Repeat("目", 1000): "目目目目…",
		"\x1b[2J":                 `\x1b[2J`,
	} {
		if got := summarizeText(text, 10); got != expected {
			t.Errorf("summary(%.30q) = %q, expected %q", text, got, expected)
		}
	}
}

func TestJSONOutput_EscapesToASCII(t *testing.T) {
	assertOutput(t, renderToString(t, 60, func(s *Screen) {
		list := NewJSONList(s, "items")
		for _, err := range []error{
			WriteJSON(s.buffer, map[string]string{"text": "é\u202e"}),
			NewJSONList(s, "none").End(nil),
			list.Add(1), list.Add("目"), list.End("cursor"),
		} {
			if err != nil {
				t.Error(err)
			}
		}
	}), `
{"text":"\u00e9\u202e"}
{"none":[],"next":null}
{"items":[1,"\u76ee"],"next":"cursor"}
`)
}

func TestProgress_ThrottlesUpdates(t *testing.T) {
	for terminal, expected := range map[bool]string{
		false: "Read 1,024 events so far\n",
		true:  "\rRead 1,024 events so far\r" + strings.Repeat(" ", 50) + "\r",
	} {
		var text strings.Builder
		p := &Progress{out: &text, terminal: terminal, verb: "Read", nextUpdate: time.Now().Add(time.Hour)}
		p.Report(512)
		p.End()
		p.nextUpdate = time.Time{}
		p.Report(1024)
		p.End()
		assertOutput(t, text.String(), expected)
	}
}
