package notify

import (
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Type is the kind of an Event.
type Type string

// The event types.
const (
	Complete Type = "complete"
	Blocked  Type = "blocked"
	Question Type = "question"
	Waiting  Type = "waiting"
	// Failed is a run that ended with an error, or a complete goal whose check did not pass.
	Failed Type = "failed"
)

const (
	// MinWait is the shortest wait that causes an event.
	MinWait = 10 * time.Minute

	maxMessageBytes = 500
	maxTextBytes    = 8 << 10
)

// Event is the JSON object on the command's standard input.
type Event struct {
	Type    Type   `json:"type"`
	Session string `json:"session"`
	// Message is the value of MessageVariable. Send sets it.
	Message string `json:"message"`
	// Detail is the question, the error, or the reason for the block or the wait.
	Detail string `json:"detail,omitzero"`
	// Code is the code of the blocked reason.
	Code string `json:"code,omitzero"`
	// Until is the end of the wait, in milliseconds since the Unix epoch.
	Until     core.Int   `json:"until,omitzero"`
	Objective string     `json:"objective,omitzero"`
	Rounds    core.Int   `json:"rounds"`
	Usage     core.Usage `json:"usage"`
}

func newEvent(eventType Type, session string, goal *schema.GoalView, detail string) *Event {
	event := &Event{Type: eventType, Session: session, Detail: detail}
	if goal != nil {
		event.Objective, event.Rounds, event.Usage = goal.Objective, goal.RoundsStarted, goal.Usage
	}
	return event
}

// NewOutcomeEvent returns the event for work that stopped with goal and failure, either of which may be empty.
// It returns nil if the goal was paused, cleared or taken over.
func NewOutcomeEvent(session string, goal *schema.GoalView, failure string) *Event {
	switch {
	case goal != nil && goal.Phase == core.Blocked:
		event := newEvent(Blocked, session, goal, goal.BlockedReason.Message)
		event.Code = goal.BlockedReason.Code
		if format.NeedsInput(goal) {
			event.Type = Question
		}
		return event
	case failure != "":
		return newEvent(Failed, session, goal, failure)
	case goal != nil && goal.Phase == core.Complete:
		return newEvent(Complete, session, goal, "")
	}
	return nil
}

// NewWaitEvent returns the event for the wait in report. goal may be nil.
func NewWaitEvent(session string, goal *schema.GoalView, report schema.DriverReport) *Event {
	event := newEvent(Waiting, session, goal, report.Reason)
	event.Until = report.Until
	return event
}

// sanitizeText returns e with its Message set, and with each text redacted and then truncated.
func (e Event) sanitizeText(redactor *redact.Redactor) *Event {
	e.Session = redactor.Redact(e.Session)
	e.Detail = core.TruncateMiddle(redactor.Redact(e.Detail), maxTextBytes)
	e.Objective = core.TruncateMiddle(redactor.Redact(e.Objective), maxTextBytes)
	line := strings.Join(strings.Fields(e.formatMessage()), " ")
	e.Message = core.TruncateMiddle(format.EscapeControls(line), maxMessageBytes)
	e.Message = strings.Join(strings.Fields(e.Message), " ") // The truncation marker may contain newlines.
	return &e
}

// formatMessage starts with a fixed word, so that no program takes the message for an option or a file name.
func (e *Event) formatMessage() string {
	status, detail := "failed", e.Detail
	switch e.Type {
	case Complete:
		status, detail = "is complete", e.Objective
	case Blocked:
		status = "is blocked (" + e.Code + ")"
	case Question:
		status = "asks"
	case Waiting:
		status = "is waiting until " + time.UnixMilli(int64(e.Until)).Format("Mon 15:04 MST")
	}
	return strings.TrimSuffix("Goal "+e.Session+" "+status+": "+detail, ": ")
}
