package logging

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

func TestConfigure_FiltersByLevel(t *testing.T) {
	var output bytes.Buffer
	err := Configure(&output, "WARN", "text")
	if err != nil {
		t.Fatal(err)
	}
	Logger().Info("below the level")
	Logger().Warn("at the level", "session", "a\x1b[2J")
	Flush()
	if actual := output.String(); !strings.HasSuffix(actual, ` level=WARN msg="at the level" session="a\x1b[2J"`+"\n") || strings.Count(actual, "\n") != 1 {
		t.Errorf("output = %q", actual)
	}
}

func TestConfigure_RejectsUnknownValues(t *testing.T) {
	for _, test := range []struct{ level, format, expected string }{
		{"loud", "text", `--log-level is "loud"`},
		{"off", "xml", `--log-format is "xml"`},
	} {
		if err := Configure(io.Discard, test.level, test.format); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("error = %v; expected %s", err, test.expected)
		}
	}
}

func TestLogger_DropsAndCountsRecordsWhileOutputIsBlocked(t *testing.T) {
	const recordCount = 3 * queueCapacity
	reader, writer := io.Pipe()
	err := Configure(writer, "info", "json")
	if err != nil {
		t.Fatal(err)
	}
	for range recordCount {
		Logger().Info("record")
	}
	Flush()

	writtenCount := 0
	for lines := bufio.NewScanner(reader); lines.Scan(); writtenCount++ {
		var record struct{ Count int }
		if err := json.Unmarshal(lines.Bytes(), &record); err != nil {
			t.Fatal(err)
		}
		if record.Count > 0 {
			if writtenCount+record.Count != recordCount {
				t.Errorf("%d written and %d dropped; expected %d in total", writtenCount, record.Count, recordCount)
			}
			return
		}
	}
}
