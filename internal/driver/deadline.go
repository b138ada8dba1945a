package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// DeadlineReached is the blocked reason code of a goal whose run stopped for Options.Deadline.
const DeadlineReached = "deadline"

// StopDeadline stops a turn so that the hand-off turn can start. It is also the reason of a round that the deadline ended.
const StopDeadline schema.StopReason = "deadline"

const (
	// maxStopMargin is how long before the deadline all work is cancelled. It covers an agent that ignores the cancellation.
	maxStopMargin = 10 * time.Second
	// maxHandOffTime is how long before that the model is asked for a hand-off note.
	maxHandOffTime = 5 * time.Minute
	// marginDivisor limits each of the two to a fraction of a short run.
	marginDivisor = 5
)

const handOffPrompt = "The run's deadline is %s away, so this is the last turn. Start no new work. Leave the files in a consistent state, " +
	"and call update_goal with action \"progress\" and a hand-off note for whoever continues: what is done, what is unfinished, " +
	"and what to do next. Then end your turn. If the objective is already met, complete the goal instead."

// deadline is the state of a run's deadline. A run without one has a handOffCtx that is never done.
type deadline struct {
	stopTime time.Time
	// stopRun cancels the run with the cause StopDeadline.
	stopRun func()
	// handOffCtx is done from the time at which the hand-off note is due.
	handOffCtx context.Context
	// isHandedOff is set once a hand-off turn has returned without an error.
	isHandedOff bool
}

// startDeadline replaces l.ctx with a context that is also cancelled shortly before the deadline.
func (l *loop) startDeadline() (release func()) {
	l.deadline.handOffCtx = context.Background()
	if l.options.Deadline.IsZero() {
		return func() {}
	}
	ctx, cancel := context.WithCancelCause(l.ctx)
	handOffCtx, startHandOff := context.WithCancel(context.Background())
	fraction := max(0, l.options.Deadline.Sub(l.getWallTime())) / marginDivisor
	stopTime := l.options.Deadline.Add(-min(maxStopMargin, fraction))
	handOffTime := stopTime.Add(-min(maxHandOffTime, fraction))
	stopRun := func() { cancel(StopDeadline) }
	l.ctx, l.deadline = ctx, deadline{stopTime: stopTime, stopRun: stopRun, handOffCtx: handOffCtx}
	l.stopIfPastDeadline(0)
	go func() {
		defer startHandOff()
		if l.sleepUntilWallTime(ctx, handOffTime) {
			startHandOff()
		}
		if l.sleepUntilWallTime(ctx, stopTime) {
			stopRun()
		}
	}()
	return func() { cancel(nil) }
}

// sleepUntilWallTime returns false if ctx is done first. It polls, because a timer ignores system suspend and changes of the clock.
func (l *loop) sleepUntilWallTime(ctx context.Context, end time.Time) bool {
	for remaining := end.Sub(l.getWallTime()); remaining > 0; remaining = end.Sub(l.getWallTime()) {
		select {
		case <-time.After(min(remaining, time.Second)):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// stopIfPastDeadline stops the run now, and returns true, if no work would be possible after delay.
func (l *loop) stopIfPastDeadline(delay time.Duration) bool {
	if l.deadline.stopRun == nil || l.getWallTime().Add(delay).Before(l.deadline.stopTime) {
		return false
	}
	l.deadline.stopRun()
	return true
}

func (l *loop) isStoppedByDeadline() bool { return errors.Is(context.Cause(l.ctx), StopDeadline) }

// prepareHandOff makes request the hand-off turn if that is due, and otherwise calls stop when it becomes due.
func (r *round) prepareHandOff(request *schema.TurnRequest, stop context.CancelCauseFunc) (release func()) {
	r.isHandOff = r.deadline.handOffCtx.Err() != nil
	if !r.isHandOff {
		cancelStop := context.AfterFunc(r.deadline.handOffCtx, func() { stop(StopDeadline) })
		return func() { cancelStop() }
	}
	remaining := max(0, r.deadline.stopTime.Sub(r.getWallTime())).Round(time.Second)
	request.Prompt += "\n\n" + fmt.Sprintf(handOffPrompt, formatDuration(remaining))
	return func() {}
}

// blockAtDeadline blocks goal with a hand-off note as the message.
func (l *loop) blockAtDeadline(goal *schema.GoalView) (*schema.RunResult, error) {
	var err error
	if goal.WhyNotArmed() == "" {
		notes, _ := l.conn.GetRecentNotes(l.options.Session) // The goal must be blocked even if its notes cannot be read.
		err = l.blockGoal(goal, DeadlineReached, l.buildHandOffMessage(goal, notes))
	}
	return l.finishGoal(l.view.getGoal(), true, ""), err
}

// buildHandOffMessage describes the state of the work from what is stored, which includes any note from the hand-off turn.
func (l *loop) buildHandOffMessage(goal *schema.GoalView, notes []core.RecentNote) string {
	const timeLayout, maxDetailBytes = "2006-01-02 15:04 MST", 300
	lines := []string{"The run stopped for its deadline, " + l.options.Deadline.Format(timeLayout) + "."}
	if goal.Claim != nil {
		lines = append(lines, "The model claims that the goal is complete. The next run checks that first.")
	}
	if wait := goal.Wait; wait != nil && l.getRemainingWait(wait) > 0 {
		until := time.UnixMilli(int64(wait.Until)).In(l.options.Deadline.Location())
		lines = append(lines, core.Trim("The goal is waiting until "+until.Format(timeLayout)+". "+core.TruncateMiddle(wait.Reason, maxDetailBytes)))
	}
	if goal.Feedback != "" {
		lines = append(lines, "Pending feedback: "+core.TruncateMiddle(goal.Feedback, maxDetailBytes))
	}
	return strings.Join(append(lines, describeLatestNotes(notes, goal.RoundsStarted)...), "\n")
}

// describeLatestNotes returns the latest progress note, and the latest summary if it is from a later round.
func describeLatestNotes(notes []core.RecentNote, roundCount core.Int) []string {
	var lines []string
	var noteRound core.Int
	if note := findLatestNote(notes, core.ProgressNote); note != nil {
		noteRound = note.Round
		lines = append(lines, fmt.Sprintf("Hand-off note, from round %d: %s", note.Round, note.Text))
	}
	if summary := findLatestNote(notes, core.SummaryNote); summary != nil && summary.Round > noteRound {
		lines = append(lines, fmt.Sprintf("Summary of round %d: %s", summary.Round, summary.Text))
	}
	if lines == nil {
		return []string{fmt.Sprintf("The model has left no note. Rounds started: %d.", roundCount)}
	}
	return lines
}

func findLatestNote(notes []core.RecentNote, kind core.NoteKind) *core.RecentNote {
	for _, note := range slices.Backward(notes) {
		if note.Kind == kind {
			return &note
		}
	}
	return nil
}
