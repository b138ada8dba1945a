package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// getGoalVersion returns a value that changes whenever the page of the request's session does, without replaying the session.
func (d *Dashboard) getGoalVersion(r *http.Request) (version string, err error) {
	session := r.FormValue("session")
	if err := core.CheckSession("session", session); err != nil {
		return "", err
	}
	err = d.withReadTx(func(tx core.Tx) error {
		if err := d.index.applyUpdates(tx, d.conn); err != nil {
			return err
		}
		version = fmt.Sprint("unindexed-", d.index.version)
		if entry := d.index.entries[session]; entry != nil {
			version = fmt.Sprint(d.index.resetCount, "-", entry.seq)
		}
		leases, err := tx.ListDrivers([]string{session})
		if err != nil || len(leases) == 0 {
			return err
		}
		if driver := methods.DecodeDriverReport(leases[0]); driver != nil {
			version += fmt.Sprint("-", driver.Since)
			if driver.State != schema.Idle {
				version += fmt.Sprint("-", getClockTick())
			}
		}
		return nil
	})
	return version, err
}

func (d *Dashboard) readReport(session string) (result *report.Report, err error) {
	if err := core.CheckSession("session", session); err != nil {
		return nil, err
	}
	err = d.withReadTx(func(tx core.Tx) (err error) {
		result, err = report.Read(tx, session, time.Now())
		return err
	})
	return result, err
}

func (d *Dashboard) renderGoal(r *http.Request) (g.Node, error) {
	session := r.FormValue("session")
	goal, err := d.readReport(session)
	if core.CodeOf(err) == core.LogCorrupt {
		corrupt := &report.Report{Session: session, Status: newCorruptStatus("")}
		return renderMain(session, corrupt.RenderSections(report.Slots{}), h.P(h.Class("card status corrupt"), report.Text(err.Error()))), nil
	}
	if err != nil {
		return nil, err
	}
	var slots report.Slots
	if goal.Goal != nil {
		d.addWorkspace(r.Context(), goal)
		goal.AddGuidance(d.options.Commands)
		slots.Actions = renderActions(goal)
		slots.RenderRound = func(round *report.Round) g.Node { return renderRoundPanels(goal, round) }
	}
	if goal.Workspace != nil && goal.Workspace.Stat.Files > 0 {
		slots.Diff = h.Details(h.Summary(g.Text("Diff")), renderPanel("diff", goal, 0, strconv.Itoa(len(goal.Checkpoints))))
	}
	return renderMain(session+": "+goal.Status.Label, goal.RenderSections(slots)), nil
}

// cachedWorkspace is the summary of a session's working tree as of checkpoint.
type cachedWorkspace struct {
	checkpoint core.Checkpoint
	summary    *runner.WorkspaceSummary
}

// addWorkspace sets goal.Workspace. It runs git only if there is a new checkpoint.
func (d *Dashboard) addWorkspace(ctx context.Context, goal *report.Report) {
	const maxCachedSessions = 64
	if len(goal.Checkpoints) == 0 {
		return
	}
	latest := goal.Checkpoints[len(goal.Checkpoints)-1]
	d.mu.Lock()
	cached := d.workspaces[goal.Session]
	d.mu.Unlock()
	if cached.checkpoint == latest {
		goal.Workspace = cached.summary
		return
	}
	goal.ReadWorkspace(ctx, d.options.Commands)
	if goal.Workspace.IsUnavailable {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.workspaces) >= maxCachedSessions {
		clear(d.workspaces)
	}
	d.workspaces[goal.Session] = cachedWorkspace{latest, goal.Workspace}
}

func renderRoundPanels(goal *report.Report, round *report.Round) g.Node {
	var panels g.Group
	if round.Checkpoint != nil && round.Checkpoint.Stat.Files > 0 {
		panels = append(panels, h.H3(g.Text("Diff")), renderPanel("diff", goal, round.Round, round.Checkpoint.Commit))
	}
	// A transcript grows without an event in the log, so the script polls that of the latest round.
	isLive := round.Round == goal.Goal.RoundsStarted && goal.Goal.Phase == core.Active
	transcript := renderPanel("transcript", goal, round.Round, fmt.Sprint(round.Outcome, isLive), h.Class("transcript"), g.If(isLive, h.Data("live", "")))
	return h.Div(h.Class("panel"), panels, h.H3(g.Text("Transcript")), transcript)
}

// renderPanel returns an element that the script fills when it becomes visible, and again when version changes.
func renderPanel(view string, goal *report.Report, round core.Int, version string, attributes ...g.Node) g.Node {
	query := url.Values{"session": {goal.Session}, "goal": {goal.Goal.ID}, "round": {fmt.Sprint(round)}, "version": {version}}
	return h.Div(h.Data("source", APIPrefix+view+"?"+query.Encode()), g.Group(attributes))
}

func parseRound(r *http.Request) (core.Int, error) {
	round, err := strconv.ParseUint(r.FormValue("round"), 10, 31)
	if err != nil {
		return 0, core.Errorf(core.InvalidParams, "round %s is not a round number", core.Excerpt(r.FormValue("round")))
	}
	return core.Int(round), nil
}

// renderDiff takes the commits and the repository from the log. The request only selects a round.
func (d *Dashboard) renderDiff(r *http.Request) (g.Node, error) {
	round, err := parseRound(r)
	if err != nil {
		return nil, err
	}
	goal, err := d.readReport(r.FormValue("session"))
	if err != nil {
		return nil, err
	}
	return goal.ReadDiff(r.Context(), round).RenderHTML(), nil
}
