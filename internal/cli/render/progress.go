package render

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

// Progress displays the number of events that a long operation has processed. It prints nothing in the first
// second. After that it updates one line on a terminal, and otherwise appends a line every five seconds.
type Progress struct {
	out        io.Writer
	terminal   bool
	verb       string
	nextUpdate time.Time
	shown      bool
}

// NewProgress starts the timer. verb begins each line, as in "Read 1,024 events so far".
func NewProgress(file *os.File, verb string) *Progress {
	return &Progress{out: file, terminal: IsTerminal(file), verb: verb, nextUpdate: time.Now().Add(time.Second)}
}

// Report records the cumulative count. It is cheap enough to call for each event.
func (p *Progress) Report(events int64) {
	const eventsPerClockRead = 256
	if events%eventsPerClockRead != 0 || time.Now().Before(p.nextUpdate) {
		return
	}
	text := p.verb + " " + format.CountWithNoun(events, "event") + " so far"
	if p.terminal {
		fmt.Fprint(p.out, "\r"+text)
		p.nextUpdate = time.Now().Add(200 * time.Millisecond)
	} else {
		fmt.Fprintln(p.out, text)
		p.nextUpdate = time.Now().Add(5 * time.Second)
	}
	p.shown = true
}

// End erases the line from a terminal.
func (p *Progress) End() {
	if p.shown && p.terminal {
		fmt.Fprint(p.out, "\r"+strings.Repeat(" ", 50)+"\r")
	}
}
