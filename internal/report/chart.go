package report

import (
	"fmt"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// The charts are stretched to their container, so their labels are HTML and their coordinates are relative.
const chartWidth, chartHeight = 1000, 100

// timeScale maps a time to an x coordinate.
type timeScale struct{ start, end int64 }

func (s timeScale) getX(epochMs int64) float64 {
	return chartWidth * float64(epochMs-s.start) / float64(max(1, s.end-s.start))
}

func renderSVG(class, label string, children ...g.Node) g.Node {
	return g.El("svg", h.Class(class), h.Role("img"), h.Aria("label", label), g.Attr("preserveAspectRatio", "none"),
		g.Attr("viewBox", fmt.Sprintf("0 0 %d %d", chartWidth, chartHeight)), g.Group(children))
}

// renderCharts draws the spend and the timeline over one time axis.
func (r *Report) renderCharts() g.Node {
	var scale timeScale
	scale.start, scale.end = r.getTimeRange()
	var legend g.Group
	for _, entry := range activities {
		if ms := r.TimeMs[entry.activity]; ms >= minListedMs || ms > 0 && entry.activity == Working {
			legend = append(legend, h.Li(h.Span(h.Class("swatch "+string(entry.activity))), g.Text(entry.label+" "), h.B(g.Text(formatDuration(ms)))))
		}
	}
	axis := h.Div(h.Class("time-axis"), g.Map([]int64{scale.start, (scale.start + scale.end) / 2, scale.end}, func(epochMs int64) g.Node {
		return h.Span(g.Text(FormatTime(epochMs)))
	}))
	return g.Group{h.Div(h.Class("charts"), r.renderSpendChart(scale), r.renderTimeline(scale), axis), h.Ul(h.Class("legend"), legend)}
}

func (r *Report) renderSpendChart(scale timeScale) g.Node {
	kind := r.getMainKind()
	var maxAmount core.Int
	for i := range r.spend.points {
		point := &r.spend.points[i]
		maxAmount = max(maxAmount, *kind.Spent(&point.spent), *kind.Spent(&point.limit))
	}
	if maxAmount == 0 {
		return nil
	}
	getY := func(amount core.Int) float64 { return chartHeight * (1 - float64(amount)/float64(maxAmount)) }
	var spent, budget strings.Builder
	fmt.Fprintf(&spent, "M0 %d", chartHeight)
	for i := range r.spend.points {
		point, nextX := &r.spend.points[i], float64(chartWidth)
		if i+1 < len(r.spend.points) {
			nextX = scale.getX(r.spend.points[i+1].epochMs)
		}
		fmt.Fprintf(&spent, "V%.1fH%.1f", getY(*kind.Spent(&point.spent)), nextX)
		limit := *kind.Spent(&point.limit)
		if isNewLimit := i == 0 || limit != *kind.Spent(&r.spend.points[i-1].limit); limit > 0 && isNewLimit {
			fmt.Fprintf(&budget, "M%.1f %.1f", scale.getX(point.epochMs), getY(limit))
		}
		if limit > 0 {
			fmt.Fprintf(&budget, "H%.1f", nextX)
		}
	}
	label := kind.Label + " " + FormatAmount(kind, *kind.Used(&r.Goal.Usage))
	caption := g.Group{h.Span(h.Class("swatch work")), g.Text(label)}
	if limit := *kind.Limit(&r.Goal.Budget); limit > 0 {
		label += " of " + kind.Format(limit)
		caption = append(caption, h.Span(h.Class("swatch budget")), g.Text("Budget "+kind.Format(limit)))
	}
	renderPath := func(class, path string) g.Node { return g.El("path", h.Class(class), g.Attr("d", path)) }
	return g.Group{
		h.P(h.Class("chart-caption"), caption),
		h.Div(h.Class("amount-axis"), g.Map([]core.Int{maxAmount, maxAmount / 2, 0}, func(amount core.Int) g.Node {
			return h.Span(g.Text(FormatAmount(kind, amount)))
		})),
		renderSVG("spend-chart", label+", over time",
			renderPath("grid", fmt.Sprintf("M0 0H%[1]dM0 %[2]dH%[1]dM0 %[3]dH%[1]d", chartWidth, chartHeight/2, chartHeight)),
			renderPath("area", fmt.Sprintf("%sV%dZ", spent.String(), chartHeight)),
			renderPath("line", spent.String()),
			renderPath("budget", budget.String())),
	}
}

func (r *Report) renderTimeline(scale timeScale) g.Node {
	const minVisibleWidth = 0.05
	labels := map[Activity]string{}
	for _, entry := range activities {
		labels[entry.activity] = entry.label
	}
	var bars g.Group
	for _, span := range r.Timeline {
		x := scale.getX(span.Start)
		width := scale.getX(span.End) - x
		if width < minVisibleWidth {
			continue
		}
		title := fmt.Sprintf("%s, round %d: %s from %s", labels[span.Activity], span.Round, formatDuration(core.Int(span.End-span.Start)), FormatTime(span.Start))
		bars = append(bars, g.El("rect", h.Class(string(span.Activity)), g.Attr("x", fmt.Sprintf("%.2f", x)),
			h.Width(fmt.Sprintf("%.2f", width)), h.Height(fmt.Sprint(chartHeight)), g.El("title", Text(strings.TrimSpace(title+"\n"+span.Reason)))))
	}
	return renderSVG("timeline", "Timeline: "+r.describeTimeRange(), bars)
}
