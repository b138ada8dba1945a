package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const listPageSize = 50

// clockInterval is how often a page that shows a loop's activity is rendered again. Heartbeats and their expiry are not in the log.
const clockInterval = 10 * time.Second

func getClockTick() int64 { return time.Now().UnixNano() / int64(clockInterval) }

func (d *Dashboard) getListVersion(*http.Request) (version string, err error) {
	err = d.withReadTx(func(tx core.Tx) error {
		err := d.refreshIndex(tx)
		version = fmt.Sprint(d.index.version, "-", getClockTick())
		return err
	})
	return version, err
}

func (d *Dashboard) renderList(r *http.Request) (g.Node, error) {
	query := r.FormValue("q")
	offset, _ := strconv.Atoi(r.FormValue("offset")) // An invalid offset selects the first page.
	offset = max(0, offset)
	d.mu.Lock()
	result, isLoaded := d.index.searchEntries(query, offset, listPageSize), d.index.isLoaded
	d.mu.Unlock()
	sessions, err := d.readSessions(result.page)
	if err != nil {
		return nil, err
	}

	titles := [groupCount]string{"Needs you", "Active", "Paused", "Complete"}
	var rows [groupCount]g.Group
	// Within a group, a goal that no loop drives precedes one that is running.
	for _, isRunning := range []bool{false, true} {
		for i, entry := range result.page {
			if driver := sessions[i].Driver; isRunning == (driver != nil && driver.Holds) {
				rows[entry.group] = append(rows[entry.group], renderListRow(&sessions[i], entry.changedAt))
			}
		}
	}
	var tiles, sections g.Group
	for group, title := range titles {
		needsOwner := listGroup(group) == needsOwnerGroup && result.groupCounts[group] > 0
		tiles = append(tiles, renderTile(title, core.FormatCount(result.groupCounts[group]), needsOwner))
		if rows[group] != nil {
			sections = append(sections, h.Section(h.ID(fmt.Sprint("group-", group)), h.Class("card goals"), h.H2(g.Text(title)), rows[group]))
		}
	}
	tiles = append(tiles,
		renderTile("Tokens", formatTokenTotal(result.spend.Tokens), false),
		renderTile("Cost", report.FormatAmount(core.CostKind, result.spend.CostMicros), false))
	emptyText := "No goal matches."
	if query == "" && offset == 0 {
		emptyText = "There are no goals yet. Start one with goal-sidecar run."
	}
	return renderMain("Goals",
		h.H1(g.Text("Goals")),
		h.Form(h.ID("search"), h.Role("search"),
			h.Input(h.Type("search"), h.Name("q"), h.Value(query), h.Aria("label", "Search"), h.Placeholder("Search sessions and objectives"))),
		h.Dl(h.ID("totals"), h.Class("tiles"), tiles),
		g.If(!isLoaded, h.P(h.ID("loading"), h.Class("muted"), g.Text("The database is still being read, so the totals and the search are incomplete."))),
		sections,
		g.If(sections == nil, h.P(h.ID("empty"), h.Class("card muted"), g.Text(emptyText))),
		renderPageLinks(query, offset, result.matchCount),
	), nil
}

func renderMain(title string, children ...g.Node) g.Node {
	return h.Main(h.TabIndex("-1"), h.Data("title", title), g.Group(children))
}

// readSessions returns the current goal of each entry, and the driver of each active goal.
func (d *Dashboard) readSessions(entries []indexEntry) ([]schema.SessionEntry, error) {
	conn := d.options.Service.Connect(nil)
	defer conn.Close()
	var sessions []schema.SessionEntry
	for _, entry := range entries {
		session, err := readSession(conn, entry.session)
		if err != nil {
			return nil, err
		}
		if session.Goal != nil && session.Goal.Phase == core.Active {
			result, err := methods.Invoke(conn, methods.Driver, &schema.DriverParams{Target: schema.Target{Session: entry.session}})
			if err != nil {
				return nil, err
			}
			session.Driver = result.Driver
		}
		sessions = append(sessions, *session)
	}
	return sessions, nil
}

// formatTokenTotal abbreviates millions, which would not fit in a tile.
func formatTokenTotal(tokens core.Int) string {
	if tokens < 1e7 {
		return core.FormatCount(tokens)
	}
	return core.FormatCount((tokens+5e5)/1e6) + "M"
}

func renderTile(label, value string, needsOwner bool) g.Node {
	class := "tile"
	if needsOwner {
		class += " " + string(report.Asking)
	}
	return h.Div(h.Class(class), h.Dt(g.Text(label)), h.Dd(h.B(g.Text(value))))
}

func renderListRow(session *schema.SessionEntry, changedAt int64) g.Node {
	const maxTextLength = 200
	status, objective, totals := report.DescribeStatus(session.Goal, session.Driver, time.Now()), "", []string{}
	if session.Fault != nil {
		status = newCorruptStatus(session.Fault.Reason)
	}
	if goal := session.Goal; goal != nil {
		objective = goal.Objective
		totals = append(totals, format.CountWithNoun(goal.RoundsStarted, "round"))
		if goal.Usage.CostMicros > 0 {
			totals = append(totals, "cost "+report.FormatAmount(core.CostKind, goal.Usage.CostMicros))
		} else if goal.Usage.Tokens > 0 {
			totals = append(totals, format.CountWithNoun(goal.Usage.Tokens, "token"))
		}
	}
	return h.A(h.ID("session-"+url.QueryEscape(session.Session)), h.Class("goal"), h.Href("/goal?session="+url.QueryEscape(session.Session)),
		h.Span(h.Class("title"), h.B(report.Text(session.Session)), report.RenderBadge(status)),
		h.Span(g.Text(report.FormatTime(changedAt))),
		h.Span(report.Text(format.Summarize(objective, maxTextLength))),
		h.Span(g.Text(strings.Join(totals, ", "))),
		g.If(status.Reason != "", h.Span(h.Class("muted"), report.Text(format.Summarize(status.Reason, maxTextLength)))))
}

func newCorruptStatus(reason string) report.Status {
	return report.Status{State: report.Corrupt, Label: "Corrupt", Reason: reason}
}

func renderPageLinks(query string, offset, matchCount int) g.Node {
	renderLink := func(text string, offset int) g.Node {
		return h.A(h.Href("/?"+url.Values{"q": {query}, "offset": {strconv.Itoa(offset)}}.Encode()), g.Text(text))
	}
	return g.If(offset > 0 || matchCount > listPageSize, h.Nav(h.ID("pages"), h.Class("pages"), h.Aria("label", "Pages"),
		h.Span(g.If(offset > 0, renderLink("Previous", max(0, offset-listPageSize)))),
		h.Span(g.If(offset < matchCount-listPageSize, renderLink("Next", offset+listPageSize)))))
}
