package acp

import (
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// The driver checks progress only between turns, so a turn that repeats tool calls indefinitely must be cancelled here.
const (
	// maxFastRepeats is the maximum number of repeats of one call with no new call in between.
	maxFastRepeats = 4
	// maxSlowRepeats applies if tool calls took at least slowInterval since the previous repeat, as in a slow test run.
	maxSlowRepeats = 40
	slowInterval   = 5 * time.Second
	// Repeats that are pollInterval apart are polling a job that is still running. They have no limit but maxPollTime.
	pollInterval = 15 * time.Second
	maxPollTime  = 2 * time.Hour
)

// repetitionDetector detects a turn that repeats the same few tool calls with the same results.
type repetitionDetector struct {
	// toolTime is the total duration of the turn's calls. It excludes the model's latency, which a loop has too.
	toolTime time.Duration
	// seen holds the toolTime at the latest occurrence of each call, and newCallTime that of the latest new call.
	seen        map[string]time.Duration
	newCallTime time.Duration
	// repeats counts the repeats of each call since the latest new one. A fast repeat has the weight of several slow ones.
	repeats map[string]int
	// repeatedTitle is the title of the call that reached a limit, or nil. isPolling is set if that limit is maxPollTime.
	repeatedTitle *string
	isPolling     bool
}

func newRepetitionDetector() *repetitionDetector {
	return &repetitionDetector{seen: map[string]time.Duration{}, repeats: map[string]int{}}
}

// recordFinishedCall records a call that has its result, and reports whether the turn has reached a limit.
func (d *repetitionDetector) recordFinishedCall(call *toolRecord, duration time.Duration) bool {
	if d.repeatedTitle != nil {
		return true
	}
	signature := call.computeSignature()
	previousTime, isSeen := d.seen[signature]
	d.toolTime += duration
	d.seen[signature] = d.toolTime
	// Calls whose input the agent does not report cannot be distinguished.
	identifiable := call.IsGoalTool || call.inputHash != ""
	if !identifiable || !isSeen {
		d.newCallTime = d.toolTime
		clear(d.repeats)
		return false
	}
	// The interval includes other calls, because a fast status query often alternates with a sleep.
	var hasReachedLimit bool
	switch interval := d.toolTime - previousTime; {
	case interval >= pollInterval:
		hasReachedLimit = d.toolTime-d.newCallTime >= maxPollTime
		d.isPolling = hasReachedLimit
	case interval >= slowInterval:
		d.repeats[signature]++
		hasReachedLimit = d.repeats[signature] >= maxSlowRepeats
	default:
		d.repeats[signature] += maxSlowRepeats / maxFastRepeats
		hasReachedLimit = d.repeats[signature] >= maxSlowRepeats
	}
	if hasReachedLimit {
		d.repeatedTitle = new(call.Title)
	}
	return hasReachedLimit
}

// annotateReport reports whether the turn reached a limit, and if so records that in report, for the next round and the user.
func (d *repetitionDetector) annotateReport(report *core.TurnReport) bool {
	if d.repeatedTitle == nil {
		return false
	}
	const maxTitleBytes = 200
	title := core.TruncateMiddle(*d.repeatedTitle, maxTitleBytes)
	report.Summary = "The turn was cut off, because it kept repeating a call that gave the same result. The call was: " + title
	if d.isPolling {
		report.Wait = &core.WaitRequest{Reason: "a new result from " + title}
	} else if allCallsRepeated := len(d.repeats) == len(d.seen); allCallsRepeated {
		report.Progressed = new(false)
	}
	return true
}
