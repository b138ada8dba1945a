package render

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// The board switches to the alternate screen, hides the cursor, and disables line wrapping so that no line displaces the others.
const (
	enterBoardSequence = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveBoardSequence = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// Size is a terminal's size in characters.
type Size struct{ Columns, Rows int }

// Board displays a list of goals full-screen. Close is idempotent and safe for concurrent use.
type Board struct {
	file *os.File
	// mutex prevents a frame from being written after Close has restored the terminal.
	mutex     sync.Mutex
	closed    bool
	lastFrame string
	lastSize  Size
}

// CanShowBoard reports whether file is a terminal that can move its cursor.
func CanShowBoard(file *os.File) bool { return supportsEscapes(file) }

// OpenBoard switches file to the alternate screen until Close.
func OpenBoard(file *os.File) (*Board, error) {
	_, err := file.WriteString(enterBoardSequence)
	return &Board{file: file}, err
}

// Size returns the terminal's current size.
func (b *Board) Size() Size {
	const defaultRows = 24
	width, height, err := term.GetSize(int(b.file.Fd()))
	if err != nil || width == 0 || height == 0 {
		return Size{defaultWidth, defaultRows}
	}
	return Size{width, height}
}

// Draw displays the rows of page that fit in size, followed by storeError if it is not "".
// page must include Count. An unchanged frame is not written.
func (b *Board) Draw(page *schema.ListResult, size Size, storeError string) error {
	var text, frame strings.Builder
	out := newScreen(&text, max(size.Columns, minWidth), New(b.file).colour)
	out.writeBoard(page, size.Rows, storeError)
	if err := out.Flush(); err != nil {
		return err
	}
	lines := strings.Split(text.String(), "\n")
	for row := range size.Rows {
		fmt.Fprintf(&frame, "\x1b[%d;1H\x1b[2K", row+1)
		if row < len(lines) {
			frame.WriteString(lines[row])
		}
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.closed || frame.String() == b.lastFrame && size == b.lastSize {
		return nil
	}
	b.lastFrame, b.lastSize = frame.String(), size
	_, err := b.file.WriteString(b.lastFrame)
	return err
}

// Close restores the terminal.
func (b *Board) Close() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !b.closed {
		b.closed = true
		_, _ = b.file.WriteString(leaveBoardSequence) // This fails only if the terminal is disconnected.
	}
}

// writeBoard writes the rows that fit in height lines, their totals, and the number of rows omitted.
func (s *Screen) writeBoard(page *schema.ListResult, height int, storeError string) {
	// Besides the rows there are the header, up to two lines of totals, and the last line.
	const otherLines = 4
	table := NewSessionTable(s)
	table.computeWidths(page.Sessions)
	visibleCount, remainingRows := 0, height-otherLines
	for i := range page.Sessions {
		remainingRows -= len(table.formatRow(&page.Sessions[i]))
		if remainingRows < 0 {
			break
		}
		visibleCount++
	}
	if visibleCount > 0 {
		table.writeHeader()
		table.started = true
	}
	table.Add(page.Sessions[:visibleCount])
	table.WriteTotals()
	hidden := max(page.Count, core.Int(len(page.Sessions))) - core.Int(visibleCount)
	footer := "q quits."
	switch {
	case storeError != "":
		footer = "Not up to date: " + storeError
	case page.Count >= schema.MaxListCount:
		footer = "At least " + core.FormatCount(hidden) + " more do not fit. " + footer
	case hidden == 1:
		footer = "1 more does not fit. " + footer
	case hidden > 0:
		footer = core.FormatCount(hidden) + " more do not fit. " + footer
	case visibleCount == 0:
		footer = "No goals yet. " + footer
	}
	s.writeLine(s.applyStyle(Dim, summarizeText(footer, s.width)))
}
