package archive

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
)

// readNumberedLines reads all of in, and returns each line as "NUMBER:TEXT".
func readNumberedLines(t *testing.T, in io.Reader) (lines []string, truncated bool, err error) {
	t.Helper()
	reader, err := newLineReader(in)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.close()
	for line := reader.nextLine(); line != nil; line = reader.nextLine() {
		lines = append(lines, fmt.Sprintf("%d:%s", reader.lineNumber, line))
	}
	truncated, err = reader.checkEnd()
	return lines, truncated, err
}

// encodeZstdFrames compresses each part as a separate frame, as DeepSeek Harness does.
func encodeZstdFrames(t *testing.T, parts ...string) string {
	t.Helper()
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	var frames []byte
	for _, part := range parts {
		frames = encoder.EncodeAll([]byte(part), frames)
	}
	return string(frames)
}

func TestLineReader_HandlesEncodingsAndLineEndings(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	two := []string{"1:a", "2:é"}
	for name, c := range map[string]struct {
		file     string
		expected []string
	}{
		"empty":                  {"", nil},
		"only a byte order mark": {"\ufeff", nil},
		"LF":                     {"a\né\n", two},
		"CRLF":                   {"a\r\né\r\n", two},
		"no last line feed":      {"a\né", two},
		"byte order mark":        {"\ufeffa\né\n", two},
		"concatenated files":     {"\ufeffa\n\ufeffé\n", two},
		"UTF-16LE":               {"\xff\xfea\x00\r\x00\n\x00\xe9\x00", two},
		"UTF-16BE":               {"\xfe\xff\x00a\x00\n\x00\xe9", two},
		"zstd":                   {encodeZstdFrames(t, "\ufeffa\r\n\xc3", "\xa9\n"), two},
		"blank lines":            {"\n a \n\t\r\n\nb\n\n", []string{"2:a", "5:b"}},
		"other separators":       {"a\u2028b\rc\n", []string{"1:a\u2028b\rc"}},
		"longer than the buffer": {long + "\nb\n", []string{"1:" + long, "2:b"}},
	} {
		for _, in := range []io.Reader{strings.NewReader(c.file), iotest.OneByteReader(strings.NewReader(c.file))} {
			got, truncated, err := readNumberedLines(t, in)
			if !slices.Equal(got, c.expected) || truncated || err != nil {
				t.Errorf("%s: got %.40q, torn %v, %v", name, got, truncated, err)
			}
		}
	}
}

func TestLineReader_ReturnsLinesBeforeTruncatedFrame(t *testing.T) {
	frames := encodeZstdFrames(t, "whole\n", "a line that the crash truncated\n")
	got, truncated, err := readNumberedLines(t, strings.NewReader(frames[:len(frames)-9]))
	if !slices.Equal(got, []string{"1:whole"}) || !truncated || err != nil {
		t.Errorf("got %q, torn %v, %v", got, truncated, err)
	}
}

func TestLineReader_ErrorIncludesLineNumber(t *testing.T) {
	failure := errors.New("the disk failed")
	_, truncated, err := readNumberedLines(t, io.MultiReader(strings.NewReader("one\ntwo\n"), iotest.ErrReader(failure)))
	if truncated || !errors.Is(err, failure) || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("torn %v, %v", truncated, err)
	}
	_, _, err = readNumberedLines(t, strings.NewReader("a\n"+strings.Repeat("x", maxLineBytes+1)))
	if err == nil || !strings.Contains(err.Error(), "line 2 is over the limit") {
		t.Errorf("a line over the limit: %v", err)
	}
}

func TestIsTruncatedJSON_MatchesOnlyValuePrefixes(t *testing.T) {
	const complete = `{"type":"x","seq":12,"data":{"text":"é\u00e9\n","list":[true,null,-1.5e3]}}`
	for length := 1; length < len(complete); length++ {
		for _, line := range []string{complete[:length], complete[:length] + "\x00\x00"} {
			if !isTruncatedJSON([]byte(line)) {
				t.Errorf("%q was not detected as truncated", line)
			}
		}
	}
	for _, line := range []string{complete, "garbage", `{"type":x}`, `{"type":"x"]`} {
		if isTruncatedJSON([]byte(line)) {
			t.Errorf("%q was detected as truncated", line)
		}
	}
}
