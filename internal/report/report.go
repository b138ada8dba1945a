// Package report summarizes a goal from one replay of its session's log, and renders the summary
// as Markdown, as HTML and as the short form that ends a run. Every renderer treats stored text as untrusted.
package report

import (
	"context"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Report describes a session's current goal. Goal is nil if it has none.
type Report struct {
	Session string `json:"session"`
	Status  Status `json:"status"`
	Rounds
	// Driver is the session's live driver, if any.
	Driver *schema.DriverStatus `json:"driver,omitzero"`
	// Workspace is nil if the goal has no checkpoints.
	Workspace    *runner.WorkspaceSummary `json:"workspace,omitzero"`
	Verification Verification             `json:"verification"`
	// IsRolledBack is set if a rollback has changed the working tree since the latest round, and has not been undone.
	IsRolledBack bool `json:"rolledBack,omitzero"`
	// TimeMs is the total duration of each activity in Timeline.
	TimeMs   map[Activity]core.Int `json:"timeMs"`
	Timeline []Span                `json:"timeline"`
	// Denials lists the permissions that the agent was denied since the goal was last resumed.
	Denials []core.Denial `json:"denials,omitzero"`
	// Attention is what needs the goal's owner, besides Status.
	Attention []Note `json:"attention"`
	// Next lists the commands to type next, in order.
	Next []string `json:"next"`

	// ChangeSeq is the seq of the event that produced the goal's revision.
	ChangeSeq int64 `json:"-"`
	// Checkpoints is empty unless the current goal has some.
	Checkpoints core.CheckpointHistory `json:"-"`

	spend     spendSeries
	userEdits core.UserEdits

	sinceCheck, sinceReview, sinceRound rollbackTracker
}

// Verification is how a goal's work was checked.
type Verification struct {
	// Claim is the model's latest claim, and Rejection the feedback with which that claim was rejected.
	Claim     *core.Claim `json:"claim,omitzero"`
	Rejection string      `json:"rejection,omitzero"`
	// Check is the latest check. Review is the review of Claim.
	Check          *core.Check  `json:"check,omitzero"`
	Review         *core.Review `json:"review,omitzero"`
	CheckCount     int          `json:"checkCount"`
	FailedChecks   int          `json:"failedChecks"`
	RejectedClaims int          `json:"rejectedClaims"`
	// IsCheckStale and IsReviewStale are set if a rollback has changed the working tree since Check and Review.
	IsCheckStale  bool `json:"checkStale,omitzero"`
	IsReviewStale bool `json:"reviewStale,omitzero"`
	// CompletedBy is the actor that marked a complete goal complete.
	CompletedBy core.Actor `json:"completedBy,omitzero"`
}

// Read replays session once. The caller may then call ReadWorkspace, and must call AddGuidance before it renders the report.
func Read(tx core.Tx, session string, now time.Time) (*Report, error) {
	var state core.State
	var event core.Event
	var timeline timelineBuilder
	r := new(Report)
	err := tx.ReadEvents(core.Query{Session: session, Through: core.Latest}, func(record *core.Record) bool {
		if !state.Replay(record, &event) {
			return true
		}
		goal := state.Goal()
		if goal == nil || goal.ID != r.goalID {
			*r, timeline = Report{}, timelineBuilder{cursor: record.Time}
		}
		if goal != nil {
			r.addEvent(&event, record, goal)
			timeline.addEvent(&event, record.Time, goal)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if err := state.Err(); err != nil {
		return nil, err
	}
	drivers, err := tx.ListDrivers([]string{session})
	if err != nil {
		return nil, err
	}
	if len(drivers) > 0 {
		r.Driver = methods.DecodeDriverStatus(drivers[0], &state)
	}
	r.Session = session
	if goal := state.Goal(); goal != nil {
		r.userEdits = goal.UserEdits
	}
	r.finishRounds(&state, r.Driver != nil && r.Driver.State != schema.Idle)
	r.Timeline, r.TimeMs = timeline.finishTimeline(r.Driver, now.UnixMilli()), map[Activity]core.Int{}
	for _, span := range r.Timeline {
		r.TimeMs[span.Activity] += core.Int(span.End - span.Start)
	}
	r.Status = DescribeStatus(r.Goal, r.Driver, now)
	return r, nil
}

func (r *Report) addEvent(event *core.Event, record *core.Record, goal *core.Goal) {
	r.addRoundEvent(event, record.Time, goal)
	r.spend.addSample(record.Time, goal)
	r.Checkpoints.Add(event)
	verification := &r.Verification
	switch event.Type {
	case core.EndEvent:
		if event.End.GoalID == goal.ID && event.End.Denials != nil {
			r.Denials = core.MergeDenials(r.Denials, event.End.Denials)
		}
	case core.CheckEvent:
		verification.Check = new(event.Check)
		verification.CheckCount++
		if event.Check.Status != core.CheckPassed {
			verification.FailedChecks++
		}
	case core.ReviewEvent:
		verification.Review = new(event.Review)
	case core.ChangeEvent:
		r.addChange(event, record)
	}
	r.trackRollbacks(event)
}

func (r *Report) addChange(event *core.Event, record *core.Record) {
	r.ChangeSeq = record.Seq
	verification := &r.Verification
	switch {
	case event.Change.Operation == core.Resume:
		r.Denials = nil
	case event.Change.Operation == core.Finish:
		verification.CompletedBy = record.Actor
	case event.Meta.Claim != nil:
		verification.Claim, verification.Rejection, verification.Review = event.Meta.Claim, "", nil
	case event.Meta.Rejection != "":
		verification.Rejection = event.Meta.Feedback
		verification.RejectedClaims++
	}
}

// ReadWorkspace sets Workspace by comparing the goal's first and latest checkpoints, which runs git.
func (r *Report) ReadWorkspace(ctx context.Context, commands Commands) {
	if r.Checkpoints.GetStart() != nil {
		r.Workspace = runner.SummarizeHistory(ctx, r.Checkpoints, r.userEdits, r.Session, &runner.CheckpointSettings{FormatCommand: commands.Format})
	}
}
