package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// transcriptIndent precedes each line of an entry's text, so that no text can pass for a heading.
const transcriptIndent = "    "

// Transcript writes transcript entries as they arrive. It does not wrap their text, which is mostly code and command output.
type Transcript struct {
	out *Screen
	// round and kind are those of the latest entry.
	round core.Int
	kind  schema.TranscriptKind
	// isInLine is true if the latest text did not end with a line feed.
	isInLine bool
}

// NewTranscript returns a Transcript that writes to out.
func NewTranscript(out *Screen) *Transcript { return &Transcript{out: out} }

// WriteRound writes entries of one round, after a heading if the previous entries were of another.
func (t *Transcript) WriteRound(round *schema.RoundTranscript) {
	if round.Round != t.round {
		t.EndLine()
		if t.round != 0 {
			t.out.WriteBlankLine()
		}
		t.out.writeLine(t.out.applyStyle(Bold, fmt.Sprint("Round ", round.Round)))
		t.round, t.kind = round.Round, ""
	}
	for i := range round.Entries {
		entry := &round.Entries[i]
		if !entry.Continues || entry.Kind != t.kind {
			t.writeHeading(entry)
		}
		t.writeText(entry.Text)
	}
}

func (t *Transcript) writeHeading(entry *schema.TranscriptEntry) {
	t.EndLine()
	t.kind = entry.Kind
	if entry.Kind == schema.TranscriptOmitted {
		t.out.writeLine(t.out.applyStyle(Yellow, "["+core.FormatCount(entry.OmittedBytes)+" bytes omitted]"))
		return
	}
	label, style := EscapeLine(string(entry.Kind)), Blue
	if entry.Failed {
		label += " (failed)"
	}
	if entry.Failed || entry.Kind == schema.TranscriptDenial {
		style = Red
	}
	timestamp := time.UnixMilli(int64(entry.Time)).Format(time.TimeOnly)
	t.out.writeLine(t.out.applyStyle(Dim, timestamp), t.out.applyStyle(style, label), EscapeLine(entry.Title))
}

func (t *Transcript) writeText(text string) {
	for line := range strings.Lines(format.EscapeControls(strings.ReplaceAll(text, "\t", "    "))) {
		if !t.isInLine && line != "\n" {
			t.out.writeString(transcriptIndent)
		}
		t.out.writeString(line)
		t.isInLine = !strings.HasSuffix(line, "\n")
	}
}

// EndLine terminates an unfinished line of text.
func (t *Transcript) EndLine() {
	if t.isInLine {
		t.out.writeString("\n")
		t.isInLine = false
	}
}
