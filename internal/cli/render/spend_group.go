package render

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// spendGroup aggregates consecutive reports, charges and estimates of one round, which history shows as one line.
type spendGroup struct {
	last             schema.HistoryEvent
	goalID           string
	round            core.Int
	reports, charges int
	// report holds the maximum of each usage counter, because reports are cumulative.
	report  core.Report
	charged core.Spend
	cached  core.Int
	sources map[string]bool
	models  core.ModelTotals
	// estimate is the latest, unless a charge has followed it.
	estimate *core.Estimate
}

// WriteGrouped is like WriteNumbered, but buffers consecutive reports, charges and estimates, and writes each group
// as one line with the seq of its last event. FlushGroup must follow the last call.
func (t *Timeline) WriteGrouped(stored *schema.HistoryEvent, seqWidth int) {
	if isUsageBaseline(stored) {
		return
	}
	event, ok := decodeGroupable(stored)
	if !ok || !t.group.acceptsEvent(&event, stored.Actor) {
		t.FlushGroup(seqWidth)
	}
	if ok {
		t.group.addEvent(&event, stored)
	} else {
		t.WriteNumbered(stored, seqWidth)
	}
}

// FlushGroup writes the group that WriteGrouped has buffered.
func (t *Timeline) FlushGroup(seqWidth int) {
	if group := &t.group; group.reports+group.charges > 0 || group.estimate != nil {
		t.writeEntry(t.formatNumberedPrefix(&group.last, seqWidth), group.last.Actor, Plain, group.describeSpend(), "")
	}
	t.group = spendGroup{}
}

// isUsageBaseline reports whether stored only records an agent's cumulative counters, which the charge before it already shows.
func isUsageBaseline(stored *schema.HistoryEvent) bool {
	if stored.Type != core.ConversationEvent || stored.Note != "" || len(stored.Forks) > 0 {
		return false
	}
	event, ok := decodeEvent(stored)
	return ok && event.Conversation.Baseline != nil
}

// decodeGroupable decodes a report, a charge or an estimate that has no note and no forks.
func decodeGroupable(stored *schema.HistoryEvent) (core.Event, bool) {
	isSpend := stored.Type == core.ReportEvent || stored.Type == core.ChargeEvent || stored.Type == core.EstimateEvent
	if !isSpend || stored.Note != "" || len(stored.Forks) > 0 {
		return core.Event{}, false
	}
	return decodeEvent(stored)
}

func getGoalAndRound(event *core.Event) (goalID string, round core.Int) {
	switch event.Type {
	case core.ReportEvent:
		return event.Report.GoalID, event.Report.Round
	case core.EstimateEvent:
		return event.Estimate.GoalID, event.Estimate.Round
	default:
		return event.Charge.GoalID, event.Charge.Round
	}
}

func (g *spendGroup) acceptsEvent(event *core.Event, actor core.Actor) bool {
	goalID, round := getGoalAndRound(event)
	otherAttempt := event.Type == core.ReportEvent && g.reports > 0 && event.Report.Attempt != g.report.Attempt
	return goalID == g.goalID && round == g.round && actor == g.last.Actor && !otherAttempt
}

func (g *spendGroup) addEvent(event *core.Event, stored *schema.HistoryEvent) {
	g.last = *stored
	g.goalID, g.round = getGoalAndRound(event)
	switch event.Type {
	case core.ReportEvent:
		g.addReport(&event.Report)
	case core.EstimateEvent:
		g.estimate = &event.Estimate
	default:
		g.addCharge(&event.Charge)
	}
}

func (g *spendGroup) addCharge(charge *core.Charge) {
	g.charges++
	g.estimate = nil
	g.charged.Add(charge.Spend())
	g.models = g.models.WithCharge(charge)
	if cached := charge.CachedInputTokens; cached != nil {
		g.cached = min(core.MaxInt, g.cached+*cached)
	}
	if g.sources == nil {
		g.sources = map[string]bool{}
	}
	g.sources[charge.Source] = true
}

func (g *spendGroup) addReport(report *core.Report) {
	g.reports++
	g.report.Round, g.report.Attempt = report.Round, report.Attempt
	for _, kind := range core.SpendKinds {
		highest := kind.Spent(&g.report.Spend)
		*highest = max(*highest, *kind.Spent(&report.Spend))
	}
	if g.report.Progressed == nil || report.Progressed != nil && *report.Progressed {
		g.report.Progressed = report.Progressed
	}
}

func (g *spendGroup) describeSpend() string {
	var parts []string
	if g.reports > 0 {
		parts = append(parts, describeReport(&g.report)+formatCountSuffix(g.reports, "report"))
	}
	if g.charges > 0 {
		parts = append(parts, describeCharge(g.mergeCharges())+formatCountSuffix(g.charges, "charge"))
	}
	if g.estimate != nil {
		parts = append(parts, describeEstimate(g.estimate))
	}
	return strings.Join(parts, "; ")
}

func (g *spendGroup) mergeCharges() *core.Charge {
	charge := &core.Charge{Round: g.round, Source: fmt.Sprintf("%d sources", len(g.sources))}
	charge.CachedInputTokens = &g.cached
	for _, kind := range core.SpendKinds {
		*kind.Measurement(&charge.Measurements) = kind.Spent(&g.charged)
	}
	if len(g.models) == 1 && g.models[0].Tokens == g.charged.Tokens {
		charge.Model = g.models[0].Model
	}
	if len(g.sources) == 1 {
		for source := range g.sources {
			charge.Source = source
		}
	}
	return charge
}

func formatCountSuffix(count int, noun string) string {
	if count == 1 {
		return ""
	}
	return " (" + format.CountWithNoun(count, noun) + ")"
}
