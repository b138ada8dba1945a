package report

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Activity is what a goal's time was spent on.
type Activity string

// The activities.
const (
	Working  Activity = "work"
	Checking Activity = "check"
	// Waiting is a wait that a round requested.
	Waiting Activity = "wait"
	// Retrying is the backoff after a provider's error, or the wait for its rate limit to reset.
	Retrying Activity = "retry"
	// Failing is work in a round that failed or was lost.
	Failing Activity = "error"
	// Stopped is time in which the goal was paused or blocked.
	Stopped Activity = "stopped"
	// Idle is time in which the goal was active and no round was running.
	Idle Activity = "idle"
)

// activities lists each activity in display order. lossCause is set if its time counts as lost.
var activities = []struct {
	activity         Activity
	label, lossCause string
}{
	{Working, "Work", ""},
	{Checking, "Checks", ""},
	{Waiting, "Waits", "in waits"},
	{Retrying, "Retries", "before retries"},
	{Failing, "Failed rounds", "in failed rounds"},
	{Stopped, "Paused or blocked", "paused or blocked"},
	{Idle, "No round running", "with no round running"},
}

// Span is an interval of one activity. Times are in milliseconds since the Unix epoch.
type Span struct {
	Activity Activity `json:"activity"`
	Start    int64    `json:"start"`
	End      int64    `json:"end"`
	// Round is the latest round at Start, or 0.
	Round  core.Int `json:"round"`
	Reason string   `json:"reason,omitzero"`
}

// timelineBuilder divides the time since a goal's creation into contiguous spans.
//
// The log has no event for a short backoff. Each attempt reports its elapsed time, though,
// so the backoff is the gap between the end of one attempt and the start of the next.
type timelineBuilder struct {
	spans []Span
	// cursor is the end of the latest span.
	cursor int64
	round  core.Int
	// open is the round in progress, or nil.
	open *openRound
	// phase, stopReason, wait and hasClaim describe the goal before the next event.
	phase      core.Phase
	stopReason string
	wait       *core.Wait
	hasClaim   bool
}

type openRound struct {
	// firstSpan is the index of the round's first span.
	firstSpan int
	// attempt is the latest attempt that has reported. Its elapsed time last increased at reportedAt.
	attempt, elapsedMs core.Int
	reportedAt         int64
	// activeAt is the time of the latest event that shows the round running.
	activeAt int64
	// resetWait is the wait for a rate limit after attempt, if any.
	resetWait *core.ResetWait
	// checks are the checks that ran before the round's end.
	checks []Span
}

// addEvent applies a valid event. goal is the goal after it.
func (b *timelineBuilder) addEvent(event *core.Event, epochMs int64, goal *core.Goal) {
	isRunning := func(goalID string, round core.Int) bool {
		return b.open != nil && goalID == goal.ID && round == b.round
	}
	switch event.Type {
	case core.RoundEvent:
		b.closeRound(epochMs)
		b.fillGap(epochMs)
		b.round, b.open = event.Round.Round, &openRound{firstSpan: len(b.spans), attempt: 1, activeAt: epochMs}
	case core.ReportEvent:
		if isRunning(event.Report.GoalID, event.Report.Round) {
			b.addReport(&event.Report, epochMs)
		}
	case core.WaitEvent:
		if b.open != nil {
			b.open.resetWait, b.open.activeAt = new(event.ResetWait), epochMs
		}
	case core.EndEvent:
		if isRunning(event.End.GoalID, event.End.Round) {
			b.addEnd(&event.End, epochMs)
		}
	case core.CheckEvent:
		b.addCheck(epochMs-int64(event.Check.ElapsedMs), epochMs)
	case core.ChangeEvent:
		b.addChange(event.Change.Operation, epochMs)
	case core.ChargeEvent, core.EstimateEvent, core.NoteEvent:
		if b.open != nil && b.phase == core.Active {
			b.open.activeAt = epochMs
		}
	}
	b.phase, b.wait, b.hasClaim, b.stopReason = goal.Phase, goal.Wait, goal.Claim != nil, string(goal.Phase)
	if goal.BlockedReason != nil {
		b.stopReason = goal.BlockedReason.Code
	}
}

func (b *timelineBuilder) addChange(operation core.Operation, epochMs int64) {
	if operation == core.Resume {
		b.abandonRound(epochMs)
	}
	if b.open == nil {
		b.fillGap(epochMs)
	} else if b.phase == core.Active {
		b.open.activeAt = epochMs
	}
}

func (b *timelineBuilder) addReport(report *core.Report, epochMs int64) {
	open := b.open
	if report.Attempt > open.attempt {
		b.addSpan(Working, open.reportedAt, "")
		b.addBackoff(epochMs - int64(report.ElapsedMs))
		open.attempt, open.elapsedMs, open.resetWait = report.Attempt, 0, nil
	}
	if report.ElapsedMs > open.elapsedMs || open.elapsedMs == 0 {
		open.elapsedMs, open.reportedAt = report.ElapsedMs, epochMs
	}
	open.activeAt = epochMs
}

// addBackoff ignores a gap that is too short for a backoff, such as the one before a hand-off turn.
func (b *timelineBuilder) addBackoff(end int64) {
	const minBackoffMs = 250
	reason := ""
	if b.open.resetWait != nil {
		reason = b.open.resetWait.Reason
	}
	if end-b.cursor >= minBackoffMs {
		b.addSpan(Retrying, end, reason)
	}
}

func (b *timelineBuilder) addEnd(end *core.End, epochMs int64) {
	open := b.open
	if end.Outcome == core.Lost {
		b.abandonRound(epochMs)
	} else {
		b.addReport(&end.Report, epochMs)
		if end.Outcome != core.Done && end.ElapsedMs > 0 { // The round may have ended during a backoff.
			b.addSpan(Working, open.reportedAt, "")
			b.addBackoff(epochMs)
		}
		b.closeRound(epochMs)
	}
	if end.Outcome != core.Lost && end.Outcome != core.Failed {
		return
	}
	for i := open.firstSpan; i < len(b.spans); i++ {
		if span := &b.spans[i]; span.Activity == Working {
			span.Activity, span.Reason = Failing, end.Reason
		}
	}
}

func (b *timelineBuilder) addCheck(start, end int64) {
	if b.open != nil {
		b.open.checks, b.open.activeAt = append(b.open.checks, Span{Start: start, End: end}), end
		return
	}
	b.fillGap(start)
	b.addSpan(Checking, end, "")
}

// abandonRound closes a round whose driver may have exited at an unknown time before epochMs.
func (b *timelineBuilder) abandonRound(epochMs int64) {
	open := b.open
	if open == nil {
		return
	}
	b.closeRound(open.activeAt)
	if wait := open.resetWait; wait != nil {
		b.addSpan(Retrying, min(epochMs, int64(wait.Until)), wait.Reason)
	}
}

func (b *timelineBuilder) closeRound(epochMs int64) {
	if b.open == nil {
		return
	}
	for _, check := range b.open.checks {
		b.addSpan(Working, check.Start, "")
		b.addSpan(Checking, check.End, "")
	}
	b.addSpan(Working, epochMs, "")
	b.open = nil
}

// fillGap attributes the time until epochMs, in which no round ran, by the goal's state.
func (b *timelineBuilder) fillGap(epochMs int64) {
	switch {
	case b.phase != core.Active:
		b.addSpan(Stopped, epochMs, b.stopReason)
	case b.hasClaim:
		b.addSpan(Checking, epochMs, "")
	case b.wait != nil && b.wait.InARow == 0:
		b.addSpan(Retrying, min(epochMs, int64(b.wait.Until)), b.wait.Reason)
	case b.wait != nil:
		b.addSpan(Waiting, min(epochMs, int64(b.wait.Until)), b.wait.Reason)
	}
	b.addSpan(Idle, epochMs, "")
}

// addSpan moves the cursor forward to end. It ignores an earlier end, which a clock adjustment can cause.
func (b *timelineBuilder) addSpan(activity Activity, end int64, reason string) {
	if end <= b.cursor {
		return
	}
	span := Span{activity, b.cursor, end, b.round, reason}
	b.cursor = end
	if count := len(b.spans); count > 0 {
		if last := &b.spans[count-1]; last.Activity == activity && last.Round == b.round && last.Reason == reason {
			last.End = end
			return
		}
	}
	b.spans = append(b.spans, span)
}

// finishTimeline returns the spans. They reach nowMs if driver, which may be nil, holds an active goal.
func (b *timelineBuilder) finishTimeline(driver *schema.DriverStatus, nowMs int64) []Span {
	switch {
	case driver == nil || !driver.Holds || b.phase != core.Active:
		b.abandonRound(0)
	case b.open != nil && driver.State == schema.Retrying:
		b.closeRound(int64(driver.Since))
		b.addSpan(Retrying, nowMs, cmp.Or(driver.Reason, "an error"))
	default:
		b.closeRound(nowMs)
		b.fillGap(nowMs)
	}
	return b.spans
}
