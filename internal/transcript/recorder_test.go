package transcript

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const testSecret = "sk-live-0123456789abcdef"

// recorderFixture is a recorder of round 1. Each write first calls beforeWrite, if that is set.
type recorderFixture struct {
	*Recorder
	beforeWrite func() error
	entries     []schema.TranscriptEntry
	requestIDs  []string
	errorCount  int
}

func newRecorderFixture() *recorderFixture {
	f := new(recorderFixture)
	write := func(params *schema.AppendTranscriptParams) error {
		f.requestIDs = append(f.requestIDs, *params.RequestID)
		if f.beforeWrite != nil {
			if err := f.beforeWrite(); err != nil {
				return err
			}
		}
		f.entries = append(f.entries, params.Recorded...)
		return nil
	}
	f.Recorder = NewRecorder(RecorderOptions{Session: "s", Redactor: redact.New([]string{"API_KEY=" + testSecret}), Write: write, OnError: func(error) { f.errorCount++ }})
	f.SelectRound("g", 1)
	return f
}

func TestRecorder_RedactsSecretSplitAcrossWrites(t *testing.T) {
	const text = "Use é " + testSecret + " now"
	for split := range text {
		synctest.Test(t, func(t *testing.T) {
			f := newRecorderFixture()
			f.AppendText(schema.TranscriptReply, "", text[:split])
			time.Sleep(4 * flushInterval)
			f.AppendText(schema.TranscriptReply, "", text[split:])
			f.Flush(time.Second)
			if joined := joinEntries(f.entries); len(joined) != 1 || joined[0].Text != "Use é [redacted] now" {
				t.Errorf("split at %d: got %+v", split, joined)
			}
		})
	}
}

func TestRecorder_RetainsHeadAndTailWhileWriteBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, release := newRecorderFixture(), make(chan struct{})
		f.beforeWrite = func() error { <-release; return nil }
		const entryCount = 2000
		for i := range entryCount {
			f.Add(schema.TranscriptMessage{Kind: schema.TranscriptOutput, Title: fmt.Sprintf("%04d", i), Text: strings.Repeat("x", 1000)})
			time.Sleep(flushInterval / 10)
		}
		if f.Flush(time.Second) {
			t.Error("Flush reported success while the write was blocked")
		}
		close(release)
		f.Flush(time.Second)
		entryBytes := len(appendLine(nil, &f.entries[0]))
		var omittedBytes core.Int
		for _, entry := range f.entries {
			omittedBytes += entry.OmittedBytes
		}
		retainedCount := len(f.entries) - 1
		if retainedCount*entryBytes > HeadBytes+TailBytes+16*entryBytes || int(omittedBytes) != (entryCount-retainedCount)*entryBytes {
			t.Errorf("%d entries of %d bytes were retained, and %d bytes omitted", retainedCount, entryBytes, omittedBytes)
		}
		if first, last := f.entries[0].Title, f.entries[retainedCount].Title; first != "0000" || last != "1999" {
			t.Errorf("the entries run from %s to %s", first, last)
		}
	})
}

func TestRecorder_RetriesOnlyStoreErrorsWithSameRequestID(t *testing.T) {
	for code, expected := range map[core.Code]struct{ writeCount, entryCount int }{core.StoreBusy: {3, 1}, core.StaleRound: {1, 0}} {
		synctest.Test(t, func(t *testing.T) {
			f := newRecorderFixture()
			f.beforeWrite = func() error {
				if len(f.requestIDs) < 3 {
					return core.Errorf(code, "failed")
				}
				return nil
			}
			f.Add(schema.TranscriptMessage{Kind: schema.TranscriptPrompt, Text: "Go"})
			time.Sleep(time.Minute)
			f.Flush(time.Second)
			if len(f.requestIDs) != expected.writeCount || f.requestIDs[0] != f.requestIDs[len(f.requestIDs)-1] || len(f.entries) != expected.entryCount || f.errorCount != 1 {
				t.Errorf("%s: requests %v, entries %v, %d errors", code, f.requestIDs, f.entries, f.errorCount)
			}
		})
	}
}

func TestOutputBuffer_RedactsBeforeTruncating(t *testing.T) {
	buffer := NewOutputBuffer(redact.New([]string{"API_KEY=" + testSecret}))
	const lineCount, redactedLine = 10_000, "[redacted]\n"
	for range lineCount {
		buffer.Append(testSecret[:9])
		buffer.Append(testSecret[9:] + "\n")
	}
	full := strings.Repeat(redactedLine, lineCount)
	expected := fmt.Sprintf("%s\n[%d bytes left out]\n%s", full[:outputPartBytes], len(full)-2*outputPartBytes, full[len(full)-outputPartBytes:])
	if actual := buffer.GetText(); actual != expected || len(actual) > MaxTextBytes {
		t.Errorf("got %d bytes, expected %d", len(actual), len(expected))
	}
}
