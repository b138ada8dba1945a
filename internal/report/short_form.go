package report

import (
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// ReadAfterRun returns the report of a run that ended with goal, which may be nil. It is only for ListSummary and DescribeTotals.
// If the log is unreadable or holds another goal by now, the report has only the values of the parameters.
func ReadAfterRun(conn *methods.Conn, session string, goal *schema.GoalView, workspace *runner.WorkspaceSummary, denials []core.Denial) *Report {
	var r *Report
	err := conn.ReadStore(func(tx core.Tx) (err error) {
		r, err = Read(tx, session, time.Now())
		return err
	})
	if err != nil || goal == nil || goal.ID != r.goalID {
		r = &Report{Session: session}
	}
	r.Goal, r.Workspace, r.Denials = goal, workspace, denials
	return r
}

// ListSummary returns the short form of the report, without the status, the totals and the next commands.
// reportCommand prints the full report, and may be "".
func (r *Report) ListSummary(reportCommand string) []Note {
	var notes []Note
	addLine := func(label, text string) {
		if text != "" {
			notes = append(notes, Note{Text: label + ": " + text + "."})
		}
	}
	if r.Goal != nil {
		for _, usage := range r.Goal.Models {
			addLine("Model "+format.Summarize(usage.Model, 60), format.DescribeModelUsage(&usage))
		}
	}
	if r.hasChanges() {
		addLine("Changed", format.DiffStat(r.Workspace.Stat))
	}
	if check := r.Verification.Check; check != nil {
		addLine("Last check"+describeStaleness(r.Verification.IsCheckStale), format.DescribeCheck(check))
	}
	if review := r.Verification.Review; review != nil {
		addLine("Review"+describeStaleness(r.Verification.IsReviewStale), format.Summarize(strings.TrimSuffix(describeReview(review), "."), 200))
	}
	addLine("Time lost", r.describeLostTime())
	if reportCommand != "" && r.Goal != nil {
		notes = append(notes, Note{Text: "For the full report:", Commands: []string{reportCommand}})
	}
	return append(notes, r.listAttention()...)
}

// DescribeTotals returns the number of rounds and the spend. r.Goal must not be nil.
func (r *Report) DescribeTotals() string {
	spent := format.Amounts(func(kind *core.BudgetKind) *core.Int { return kind.Used(&r.Goal.Usage) })
	return strings.Join(append([]string{format.CountWithNoun(r.Goal.RoundsStarted, "round")}, spent...), ", ")
}
