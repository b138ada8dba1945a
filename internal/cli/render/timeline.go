package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const actorWidth = len("model")

var actorStyles = map[core.Actor]Style{core.User: Yellow, core.Model: Blue}

// Timeline writes descriptions of one session's events, which must be passed in seq order.
type Timeline struct {
	out *Screen
	// previous is the goal as of the last change seen. An edit is described by how it differs from this.
	previous core.Snapshot
	group    spendGroup
}

// NewTimeline returns a timeline that has seen no event.
func NewTimeline(out *Screen) *Timeline { return &Timeline{out: out} }

// Skip records an event without writing it, so that a later edit can be described as a diff.
func (t *Timeline) Skip(stored *schema.HistoryEvent) {
	if stored.Type != core.ChangeEvent {
		return
	}
	if event, ok := decodeEvent(stored); ok {
		t.previous = event.Change.Goal
	}
}

// WriteNumbered writes an event after its seq, which is padded to seqWidth, and its age.
func (t *Timeline) WriteNumbered(event *schema.HistoryEvent, seqWidth int) {
	t.writeEvent(t.formatNumberedPrefix(event, seqWidth), event)
}

func (t *Timeline) formatNumberedPrefix(event *schema.HistoryEvent, seqWidth int) string {
	return fmt.Sprintf("%*d  %s", seqWidth, event.Seq, padRight(t.out.formatAge(event.Time), ageWidth))
}

// WriteLive writes a new event, prefixed with the time of day and session, which may be "".
func (t *Timeline) WriteLive(event *schema.HistoryEvent, session string, now time.Time) {
	t.out.now = now
	t.writeEvent(t.formatLivePrefix(session, now), event)
}

// WriteLiveCopy writes, in the layout of WriteLive, that a fork or an import created session with eventCount events.
func (t *Timeline) WriteLiveCopy(eventCount int64, session string, now time.Time) {
	t.out.writeLine(t.out.applyStyle(Dim, t.formatLivePrefix(session, now)), "forked or imported, with "+format.CountWithNoun(eventCount, "event"))
}

func (t *Timeline) formatLivePrefix(session string, now time.Time) string {
	const sessionWidth = 16
	clock := now.Format(time.TimeOnly)
	if session == "" {
		return clock
	}
	return clock + "  " + padRight(truncateToWidth(EscapeLine(session), max(sessionWidth, t.out.width/5)), sessionWidth)
}

// WriteLatest writes an event as a one-line field, to go under a goal.
func (t *Timeline) WriteLatest(event *schema.HistoryEvent) {
	text := fmt.Sprintf("%s, %s %s", t.out.formatAge(event.Time), event.Actor, t.describeEvent(event))
	t.out.WriteField("Latest", Plain, summarizeText(strings.ReplaceAll(text, "\n", "; "), t.out.getFieldWidth()))
}

// writeEvent writes an event, followed by each fork that was made at its seq.
func (t *Timeline) writeEvent(prefix string, event *schema.HistoryEvent) {
	style := Plain
	if event.SetAside {
		style = Dim
	}
	t.writeEntry(prefix, event.Actor, style, t.describeEvent(event), event.Note)
	for _, fork := range event.Forks {
		text := "forked this from " + abbreviateText(fork.Parent) + ", " + t.out.formatAge(int64(fork.Time))
		t.writeEntry(padRight("", measureWidth(prefix)), fork.Actor, style, text, fork.Note)
	}
}

// writeEntry writes one timeline entry. prefix and actor appear on its first line only.
func (t *Timeline) writeEntry(prefix string, actor core.Actor, style Style, text, note string) {
	out := t.out
	actorCell := out.applyStyle(actorStyles[actor], padRight(truncateToWidth(EscapeLine(string(actor)), actorWidth), actorWidth))
	if note != "" {
		text += "\nnote: " + abbreviateText(note)
	}
	prefixWidth := measureWidth(prefix)
	for _, line := range Wrap(text, out.width-prefixWidth-actorWidth-2*cellGap) {
		out.writeLine(out.applyStyle(Dim, prefix), actorCell, out.applyStyle(style, line))
		prefix, actorCell = padRight("", prefixWidth), padRight("", actorWidth)
	}
}
