package render

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
)

// WriteChanges writes a line for each changed file, and then the total.
func (s *Screen) WriteChanges(changes []workspace.Change, total core.DiffStat) {
	counts := make([]string, len(changes))
	width := 0
	for i, change := range changes {
		counts[i] = fmt.Sprintf("+%d -%d", change.Insertions, change.Deletions)
		if change.IsBinary {
			counts[i] = "binary"
		}
		width = max(width, len(counts[i]))
	}
	for i, change := range changes {
		s.writeLine(padRight(string(change.Status), len(workspace.Modified)), padRight(counts[i], width), EscapeLine(change.Path))
	}
	s.writeLine(s.applyStyle(Bold, format.DiffStat(total)))
}

// PatchWriter writes a unified diff. A terminal gets colours and escaped control characters. A pipe or file gets the exact bytes.
type PatchWriter struct {
	// screen is nil unless the output is a terminal.
	screen *Screen
	output *bufio.Writer
	// line is the start of the current line.
	line []byte
}

// NewPatchWriter returns a writer to file, which must be flushed.
func NewPatchWriter(file *os.File) *PatchWriter {
	if !IsTerminal(file) {
		return &PatchWriter{output: bufio.NewWriter(file)}
	}
	screen := New(file)
	return &PatchWriter{screen: screen, output: screen.buffer}
}

func (w *PatchWriter) Write(data []byte) (int, error) {
	const maxLineBytes = 1 << 20
	if w.screen == nil {
		return w.output.Write(data)
	}
	for chunk := range bytes.Lines(data) {
		w.line = append(w.line, chunk...)
		if bytes.HasSuffix(chunk, []byte("\n")) || len(w.line) > maxLineBytes {
			w.writeStyledLine()
		}
	}
	return len(data), nil
}

func (w *PatchWriter) writeStyledLine() {
	parts := strings.Split(string(w.line), "\t")
	for i, part := range parts {
		parts[i] = format.EscapeControls(part)
	}
	text := strings.TrimSuffix(strings.Join(parts, "\t"), "\n")
	style := map[byte]Style{'+': Green, '-': Red, '@': Blue, 'd': Bold}[w.line[0]]
	_, _ = w.output.WriteString(w.screen.applyStyle(style, text) + "\n") // Flush returns the first error.
	w.line = w.line[:0]
}

// Flush writes out what is buffered, and returns the first error of any write. Git ends every line, so none is pending.
func (w *PatchWriter) Flush() error { return w.output.Flush() }
