package acp_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

func TestLineReader_ExtractsMessageFromTerminalEscapes(t *testing.T) {
	const message = `{"text":"\u001b[0m {a}"}`
	for line, isMessage := range map[string]bool{
		"\x1b[?25l\x1b[2K" + message:               true,
		"\x1b]0;{title}\x07" + message + "\x1b[0m": true,
		"\x1b]0;{}\x1b\\\x1b(B " + message + "\r":  true,
		"Loading...\r" + message:                   true,
		"\x1b[32mready\x1b[0m" + message:           true,
		"\ufeff" + message:                         true,
		"DEBUG " + message:                         false,
		"\x1b[2mDEBUG\x1b[0m " + message:           false,
		"\x1b[31m{not JSON}":                       false,
	} {
		expected := line + "\n"
		if isMessage {
			expected = message + "\n"
		}
		if actual, err := acp.NewLineReader(strings.NewReader(line+"\n"), acp.MaxLineBytes).ReadLine(); string(actual) != expected || err != nil {
			t.Errorf("%q was read as %q, %v; expected %q", line, actual, err, expected)
		}
	}
}

func TestLineReader_SkipsOversizedLineAndFailsOnEndlessOne(t *testing.T) {
	const limit = 200_000
	lineAtLimit := strings.Repeat("x", limit-1) + "\n"
	reader := acp.NewLineReader(strings.NewReader(lineAtLimit+"y"+lineAtLimit+"next\n"+strings.Repeat("z", 5*limit)), limit)
	for _, expected := range []string{lineAtLimit, "next\n"} {
		if actual, err := reader.ReadLine(); string(actual) != expected || err != nil {
			t.Fatalf("read %d bytes, %v; expected %d bytes", len(actual), err, len(expected))
		}
	}
	if _, err := reader.ReadLine(); !errors.Is(err, acp.ErrEndlessLine) {
		t.Errorf("the error is %v, expected ErrEndlessLine", err)
	}
	if _, err := acp.NewLineReader(strings.NewReader(strings.Repeat("z", 2*limit)), limit).ReadLine(); !errors.Is(err, io.EOF) {
		t.Errorf("the error after an unterminated oversized line is %v, expected EOF", err)
	}
}
