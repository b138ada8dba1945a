package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

// This file has the sentences and tables that the renderers share. All of them are unescaped text.

// maxListedFiles limits the rows of the table of changed files.
const maxListedFiles = 50

// fact is a labelled value. If isOutput is set, the value is preformatted.
type fact struct {
	label, value string
	isOutput     bool
}

// table is a header and its rows. The columns from firstNumber on hold numbers.
type table struct {
	header      []string
	rows        [][]string
	firstNumber int
}

// minListedMs is the duration below which an activity is bookkeeping between two events.
const minListedMs = 1000

// describeLostTime returns "" if no time was lost.
func (r *Report) describeLostTime() string {
	var parts []string
	for _, entry := range activities {
		if ms := r.TimeMs[entry.activity]; entry.lossCause != "" && ms >= minListedMs {
			parts = append(parts, formatDuration(ms)+" "+entry.lossCause)
		}
	}
	return strings.Join(parts, ", ")
}

// formatDuration rounds to minutes from ten minutes up, and to seconds from one second up.
func formatDuration(ms core.Int) string {
	duration := core.Duration(ms)
	switch {
	case duration >= 10*time.Minute:
		duration = duration.Round(time.Minute)
	case duration >= time.Second:
		duration = duration.Round(time.Second)
	}
	return core.FormatElapsed(core.Int(duration.Milliseconds()))
}

// FormatAmount formats an amount of kind with no more precision than a summary needs.
func FormatAmount(kind *core.BudgetKind, amount core.Int) string {
	switch {
	case amount == 0:
		return "0"
	case kind.Unit == core.Milliseconds:
		return formatDuration(amount)
	}
	return format.RoundAmount(kind, amount)
}

// FormatTime formats epochMs in the local time zone.
func FormatTime(epochMs int64) string { return time.UnixMilli(epochMs).Format("Jan 2, 15:04") }

// getTimeRange returns the start and end of the timeline, which may be equal.
func (r *Report) getTimeRange() (start, end int64) {
	start, end = r.spend.points[0].epochMs, r.spend.points[len(r.spend.points)-1].epochMs
	if count := len(r.Timeline); count > 0 {
		end = max(end, r.Timeline[count-1].End)
	}
	return start, end
}

func (r *Report) describeTimeRange() string {
	start, end := r.getTimeRange()
	return fmt.Sprintf("%s to %s %s (%s)", FormatTime(start), FormatTime(end), time.UnixMilli(end).Format("MST"), formatDuration(core.Int(end-start)))
}

func describeReview(review *core.Review) string {
	reviewer := review.Agent
	if review.Model != "" {
		reviewer += " (" + review.Model + ")"
	}
	verdict := string(review.Verdict) + " by "
	if review.Verdict == core.NoVerdict {
		verdict = "no verdict from "
	}
	return strings.TrimSuffix(verdict+reviewer+": "+review.Reason, ": ")
}

// listVerificationFacts describes a claim, its check and its review. Each may be nil, and rejection may be "".
func listVerificationFacts(claim *core.Claim, check *core.Check, review *core.Review, rejection string) []fact {
	var facts []fact
	if claim != nil {
		label := "Claim"
		if claim.Blocked {
			label = "Blocker"
		}
		facts = append(facts, fact{label: label, value: cmp.Or(claim.Evidence, "No evidence was provided.")})
	}
	if check != nil {
		facts = append(facts, fact{label: "Check", value: check.Command + " " + format.DescribeCheck(check)})
		if check.Status != core.CheckPassed && check.Output != "" {
			facts = append(facts, fact{"Output", check.Output, true})
		}
	}
	if review != nil {
		facts = append(facts, fact{label: "Review", value: describeReview(review)})
	}
	// A rejection repeats the output of a failed check, or the reason of a review.
	if isExplained := review != nil || check != nil && check.Status != core.CheckPassed; rejection != "" && !isExplained {
		facts = append(facts, fact{"Rejection", rejection, true})
	}
	return facts
}

func (v *Verification) listFacts() []fact {
	facts := listVerificationFacts(v.Claim, v.Check, v.Review, v.Rejection)
	for index, entry := range facts {
		facts[index].label += describeStaleness(entry.label == "Check" && v.IsCheckStale || entry.label == "Review" && v.IsReviewStale)
	}
	var history []string
	if v.CheckCount > 1 {
		history = append(history, fmt.Sprintf("%d of %d checks failed", v.FailedChecks, v.CheckCount))
	}
	if v.RejectedClaims > 0 {
		history = append(history, format.CountWithNoun(v.RejectedClaims, "claim")+" rejected")
	}
	if history != nil {
		facts = append(facts, fact{label: "History", value: strings.Join(history, ", ")})
	}
	return facts
}

const noVerificationText = "No check or review is recorded."

// buildModelTable has a row for each model, and one for any spend whose charges named none.
func (r *Report) buildModelTable() table {
	models := table{header: []string{"Model", "Tokens", "Cached", "Cost"}, firstNumber: 1}
	for _, usage := range r.Goal.Models {
		cost := FormatAmount(core.CostKind, usage.CostMicros)
		switch {
		case usage.UnpricedTokens > 0 && usage.CostMicros == 0:
			cost = "no price"
		case usage.UnpricedTokens > 0:
			cost = "at least " + cost
		}
		models.rows = append(models.rows, []string{usage.Model, core.FormatCount(usage.Tokens), core.FormatCount(usage.CachedInputTokens), cost})
	}
	if remainder := format.GetUnattributedSpend(r.Goal); models.rows != nil && remainder != (core.Spend{}) {
		models.rows = append(models.rows, []string{"(no model named)", core.FormatCount(remainder.Tokens), "", FormatAmount(core.CostKind, remainder.CostMicros)})
	}
	return models
}

// describePricing returns "" unless a cost was computed from list prices.
func (r *Report) describePricing() string {
	for _, usage := range r.Goal.Models {
		if usage.ListPrice {
			return "Costs include list prices, in US dollars."
		}
	}
	return ""
}

// usageMeter is the use of one limit. limit is 0 if there is none.
type usageMeter struct {
	label               string
	used, limit         core.Int
	usedText, limitText string
}

func (r *Report) listMeters() []usageMeter {
	goal := r.Goal
	meters := []usageMeter{{"Rounds", goal.RoundsStarted, goal.MaxGoalRounds, core.FormatCount(goal.RoundsStarted), "of " + core.FormatCount(goal.MaxGoalRounds)}}
	for _, kind := range core.SpendKinds {
		used, limit := *kind.Used(&goal.Usage), *kind.Limit(&goal.Budget)
		if limit > 0 {
			meters = append(meters, usageMeter{kind.Label, used, limit, FormatAmount(kind, used), "of " + kind.Format(limit)})
		} else if used > 0 {
			meters = append(meters, usageMeter{kind.Label, used, 0, FormatAmount(kind, used), "(no limit)"})
		}
	}
	return meters
}

func (r *Report) describeChanges() string {
	switch {
	case r.Workspace == nil:
		return "The goal has no checkpoints, so its changes to files are not recorded."
	case r.Workspace.IsUnavailable:
		return "The changes to files could not be read."
	case !r.hasChanges():
		return "No file changed."
	case r.Workspace.Branch != "":
		return format.DiffStat(r.Workspace.Stat) + ", on branch " + r.Workspace.Branch
	}
	return format.DiffStat(r.Workspace.Stat)
}

func (r *Report) buildFileTable() table {
	files := table{header: []string{"File", "Status", "Lines"}, firstNumber: 2}
	if r.Workspace == nil {
		return files
	}
	for _, change := range r.Workspace.Files[:min(maxListedFiles, len(r.Workspace.Files))] {
		lines := fmt.Sprintf("+%d -%d", change.Insertions, change.Deletions)
		if change.IsBinary {
			lines = "binary"
		}
		files.rows = append(files.rows, []string{change.Path, string(change.Status), lines})
	}
	if omitted := int(r.Workspace.Stat.Files) - len(files.rows); omitted > 0 {
		files.rows = append(files.rows, []string{"and " + core.FormatCount(omitted) + " more", "", ""})
	}
	return files
}

// getMainKind returns the kind of spend that charts and rounds show: cost if the goal has any, and otherwise tokens.
func (r *Report) getMainKind() *core.BudgetKind {
	if r.Goal.Usage.CostMicros > 0 {
		return core.CostKind
	}
	return core.TokenKind
}
