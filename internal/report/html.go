package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // For the style sheet.
	"encoding/base64"
	"fmt"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

// HTML is built with gomponents, which escapes all text and attribute values. html/template calls methods
// by reflection, which stops the linker from discarding any, and adds a sixth to every sidecar's memory.

//go:embed style.css
var styleSheet string

// Text returns a node that displays untrusted text.
func Text(text string) g.Node { return g.Text(EscapeText(text)) }

// GetContentPolicy returns the content security policy of RenderDocument, which allows only its style sheet and icon.
func GetContentPolicy() string {
	hash := sha256.Sum256([]byte(styleSheet))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'; img-src data:; base-uri 'none'; form-action 'none'"
}

// RenderDocument returns an HTML document with the style sheet. head is added to its head.
func RenderDocument(title string, head g.Node, body ...g.Node) g.Node {
	const icon = `data:image/svg+xml,<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" fill="%233b6fe0">` +
		`<circle cx="8" cy="8" r="6.5" fill="none" stroke="%233b6fe0" stroke-width="2"/><circle cx="8" cy="8" r="3"/></svg>`
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(h.Meta(h.Charset("utf-8")), head, h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.TitleEl(Text(title)), h.Link(h.Rel("icon"), h.Href(icon)), h.StyleEl(g.Raw(styleSheet))),
		h.Body(body...)))
}

// RenderPage returns the report as a self-contained page with no script. diff is the goal's diff, or nil.
func (r *Report) RenderPage(diff *Diff) g.Node {
	policy := h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content(GetContentPolicy()))
	var slots Slots
	if diff != nil {
		slots.Diff = h.Details(h.Summary(g.Text("Diff")), diff.RenderHTML())
	}
	return RenderDocument(r.Session+": "+r.Status.Label, policy, h.Main(r.RenderSections(slots)))
}

// Slots are the parts of a report's HTML that a caller adds. Each may be nil.
type Slots struct {
	// Actions follows the status, and Diff follows the list of changed files.
	Actions, Diff g.Node
	// RenderRound returns content for the details of a round.
	RenderRound func(*Round) g.Node
}

// RenderSections returns the body of the report. Each top-level element has a stable id.
func (r *Report) RenderSections(slots Slots) g.Node {
	header := h.Header(h.ID("summary"), h.Div(h.Class("title"), h.H1(Text(r.Session)), RenderBadge(r.Status)))
	if r.Goal == nil {
		return header
	}
	facts := r.Verification.listFacts()
	return g.Group{
		header,
		h.P(h.ID("objective"), h.Class("objective"), h.TabIndex("0"), Text(r.Goal.Objective)),
		h.Section(h.ID("status"), h.Class("card status "+string(r.Status.State)), h.Aria("label", "Status"),
			h.P(h.Class("reason"), Text(cmp.Or(r.Status.Reason, r.Status.Label))), slots.Actions,
			g.If(r.Goal.Feedback != "" && r.Status.State != Complete, renderFacts([]fact{{"For the next round", r.Goal.Feedback, true}})), r.renderNext()),
		g.If(len(r.Attention) > 0, renderCard("attention", "Needs attention", g.Map(r.Attention, func(note Note) g.Node {
			return h.Div(h.Class("note"), h.P(Text(note.Text)), renderCommands(note.Commands))
		}))),
		h.Dl(h.ID("meters"), h.Class("tiles"), g.Map(r.listMeters(), renderMeter)),
		renderCard("spend", "Spend and time", r.renderCharts(), renderTable(r.buildModelTable()),
			g.If(r.describePricing() != "", h.P(h.Class("muted footnote"), g.Text(r.describePricing())))),
		h.Div(h.ID("results"), h.Class("columns"),
			renderCard("changes", "Changes", h.P(h.Class("muted"), Text(r.describeChanges())), renderTable(r.buildFileTable()), slots.Diff),
			renderCard("verification", "Verification", g.If(facts == nil, h.P(h.Class("muted"), g.Text(noVerificationText))), renderFacts(facts))),
		g.If(len(r.Rounds.Rounds) > 0, renderCard("rounds", "Rounds", r.renderRounds(slots.RenderRound))),
	}
}

// RenderBadge returns the label of status in the colour of its state.
func RenderBadge(status Status) g.Node {
	return h.Span(h.Class("badge "+string(status.State)), Text(status.Label))
}

func renderCard(id, title string, children ...g.Node) g.Node {
	return h.Section(h.ID(id), h.Class("card"), h.H2(g.Text(title)), g.Group(children))
}

func (r *Report) renderNext() g.Node {
	if r.Status.State == Running {
		return nil
	}
	label := "Next, in a terminal:"
	if r.Status.State != Complete && r.Status.State != Undriven && r.Driver == nil {
		label = "No loop is running. " + label
	}
	return h.Div(h.ID("next"), h.P(h.Class("muted"), g.Text(label)), renderCommands(r.Next))
}

func renderCommands(commands []string) g.Node {
	return g.If(len(commands) > 0, h.Pre(h.Class("commands"), h.TabIndex("0"), Text(strings.Join(commands, "\n"))))
}

func renderMeter(meter usageMeter) g.Node {
	class := "tile"
	if meter.limit > 0 && meter.used >= meter.limit {
		class += " exhausted"
	}
	bar := h.Progress(h.Aria("label", meter.label), h.Max(fmt.Sprint(meter.limit)), h.Value(fmt.Sprint(meter.used)))
	return h.Div(h.Class(class), h.Dt(g.Text(meter.label)),
		h.Dd(h.B(g.Text(meter.usedText)), g.Text(" "), h.Span(h.Class("muted"), g.Text(meter.limitText)), g.If(meter.limit > 0, bar)))
}

func renderTable(t table) g.Node {
	renderRow := func(renderCell func(...g.Node) g.Node, cells []string) g.Node {
		var row g.Group
		for i, cell := range cells {
			row = append(row, renderCell(g.If(i >= t.firstNumber, h.Class("number")), Text(cell)))
		}
		return h.Tr(row)
	}
	rows := g.Map(t.rows, func(cells []string) g.Node { return renderRow(h.Td, cells) })
	return g.If(t.rows != nil, h.Table(h.THead(renderRow(h.Th, t.header)), h.TBody(rows)))
}

func renderFacts(facts []fact) g.Node {
	return g.If(facts != nil, h.Dl(h.Class("facts"), g.Map(facts, func(fact fact) g.Node {
		value := Text(fact.value)
		if fact.isOutput {
			value = h.Pre(h.TabIndex("0"), value)
		}
		return g.Group{h.Dt(g.Text(fact.label)), h.Dd(value)}
	})))
}

func (r *Report) renderRounds(renderExtra func(*Round) g.Node) g.Node {
	const maxNoteLength = 160
	kind := r.getMainKind()
	var rows g.Group
	for i := range r.Rounds.Rounds {
		round := &r.Rounds.Rounds[i]
		var extra g.Node
		if renderExtra != nil {
			extra = renderExtra(round)
		}
		rows = append(rows, h.Details(h.ID(fmt.Sprint("round-", round.Round)), h.Class("round"),
			h.Summary(
				h.B(g.Text(fmt.Sprint(round.Round))),
				h.Span(h.Class("outcome "+round.formatResult()), g.Text(round.formatResult())),
				h.Span(h.Class("round-note"), Text(format.Summarize(round.FormatNote(), maxNoteLength))),
				h.Span(h.Class("muted changes"), g.Text(round.FormatChanges())),
				h.Span(h.Class("number"), g.Text(FormatAmount(kind, *kind.Spent(&round.Spend))))),
			renderFacts(round.listFacts()), extra))
	}
	return rows
}

func (r *Round) listFacts() []fact {
	var facts []fact
	for _, candidate := range [][2]string{
		{"Started", FormatTime(r.StartedAt)}, {"Spend", strings.Join(format.Spend(r.Spend), ", ")}, {"Note", r.Note},
		{"Summary", r.Summary}, {"Question", r.Question}, {"Wait", r.Wait}, {"Stop reason", r.Reason},
	} {
		if candidate[1] != "" {
			facts = append(facts, fact{label: candidate[0], value: candidate[1]})
		}
	}
	return append(facts, listVerificationFacts(r.Claim, r.Check, r.Review, r.Rejection)...)
}
