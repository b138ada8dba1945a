package dashboard

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// limitField is the form field of one limit. name is its command-line flag.
type limitField struct{ name, label, current string }

func listLimitFields(goal *schema.GoalView) []limitField {
	fields := []limitField{{"max-rounds", "Rounds", core.FormatCount(goal.MaxGoalRounds)}}
	for _, kind := range core.BudgetKinds {
		current := "no limit"
		if limit := *kind.Limit(&goal.Budget); limit > 0 {
			current = kind.Format(limit)
		}
		label := kind.Label
		if kind == core.IdleKind {
			label += " rounds"
		}
		fields = append(fields, limitField{kind.Flag, label, current})
	}
	return fields
}

// renderActions returns the forms that change an unfinished goal. Each has the revision that the page shows.
func renderActions(r *report.Report) g.Node {
	goal := r.Goal
	if goal.Phase == core.Complete {
		return nil
	}
	renderForm := func(children ...g.Node) g.Node {
		renderHidden := func(name string, value any) g.Node {
			return h.Input(h.Type("hidden"), h.Name(name), h.Value(fmt.Sprint(value)))
		}
		return h.Form(renderHidden("session", r.Session), renderHidden("goal", goal.ID), renderHidden("revision", goal.Revision),
			renderHidden("seq", r.ChangeSeq), g.Group(children))
	}
	renderButton := func(action, label string, isPrimary bool) g.Node {
		return h.Button(h.Name("action"), h.Value(action), g.If(isPrimary, h.Class("primary")), g.If(action != "tell", h.FormNoValidate()), g.Text(label))
	}
	state := r.Status.State
	tellLabel, prompt := "Tell", "A message for the next round"
	if state == report.Asking {
		tellLabel, prompt = "Answer", "Your answer"
	}
	fields := g.Map(listLimitFields(goal), func(field limitField) g.Node {
		return h.Label(g.Text(field.label), h.Input(h.Name(field.name), h.Placeholder(field.current), h.AutoComplete("off")))
	})
	return h.Div(h.ID("actions"),
		renderForm(h.Div(h.Class("controls"),
			h.Textarea(h.Name("text"), h.Rows("1"), h.Required(), h.Aria("label", prompt), h.Placeholder(prompt)),
			renderButton("tell", tellLabel, state == report.Asking),
			g.If(goal.Phase == core.Active, renderButton("pause", "Pause", false)),
			g.If(goal.Phase != core.Active || goal.Wait != nil, renderButton("resume", "Resume", state == report.Paused || state == report.Blocked)),
			g.If(state == report.NeedsReview, renderButton("accept", "Accept the claim", true)))),
		h.Details(h.ID("limits"), h.Summary(g.Text("Change limits")), renderForm(
			h.Div(h.Class("fields"), fields),
			h.Div(h.Class("controls"), renderButton("limits", "Save limits", false),
				h.Span(h.Class("muted footnote"), g.Text("An empty field keeps its limit, and 0 removes a budget."))))))
}

// serveAction applies a form of renderActions, and responds with a sentence for the user.
func (d *Dashboard) serveAction(w http.ResponseWriter, r *http.Request) {
	const maxFormBytes = 1 << 20
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		writeError(w, core.Errorf(core.InvalidParams, "the form is invalid: %v", err))
		return
	}
	conn := d.options.Service.Connect(nil)
	defer conn.Close()
	session := r.PostFormValue("session")
	outcome, err := applyAction(conn, session, r)
	if core.CodeOf(err) == core.StaleRevision {
		seenSeq, _ := strconv.ParseInt(r.PostFormValue("seq"), 10, 64) // Without it, the whole history is new.
		lines := append([]string{"The goal changed after this page was shown:"}, d.describeChangesSince(conn, session, seenSeq)...)
		err = core.Errorf(core.StaleRevision, "%s", strings.Join(lines, "\n• "))
	}
	if err != nil {
		http.Error(w, "Not applied. "+report.EscapeText(err.Error()), getErrorStatus(err))
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, outcome) // This fails only if the browser has disconnected.
}

func applyAction(conn *methods.Conn, session string, r *http.Request) (outcome string, err error) {
	revision, err := strconv.ParseInt(r.PostFormValue("revision"), 10, 64)
	if err != nil {
		return "", core.Errorf(core.InvalidParams, "revision %s is not a number", core.Excerpt(r.PostFormValue("revision")))
	}
	ref := core.Ref{ID: r.PostFormValue("goal"), Revision: core.Int(revision)}
	params := &schema.MutateParams{Ref: new(schema.GoalRef(ref))}
	params.Session, params.Actor = session, new(core.User)
	switch action := r.PostFormValue("action"); action {
	case "tell":
		return "Noted for the next round.", conn.TellIfCurrent(session, ref, strings.ReplaceAll(r.PostFormValue("text"), "\r\n", "\n"))
	case "pause":
		params.Operation, outcome = core.Pause, "Paused."
	case "resume":
		params.Operation, params.Drive, outcome = core.Resume, new(false), "Resumed."
	case "accept":
		params.Operation, outcome = core.Finish, "Accepted. The goal is complete."
	case "limits":
		params.Operation, outcome = core.Edit, "The limits are changed."
		if err := parseLimits(r, &params.GoalLimits); err != nil {
			return "", err
		}
	default:
		return "", core.Errorf(core.InvalidParams, "action %s is unknown", core.Excerpt(action))
	}
	_, err = methods.Invoke(conn, methods.Mutate, params)
	return outcome, err
}

func parseLimits(r *http.Request, target *schema.GoalLimits) error {
	isAnySet := false
	for _, field := range listLimitFields(new(schema.GoalView)) {
		value := strings.TrimSpace(r.PostFormValue(field.name))
		if value == "" {
			continue
		}
		if err := limits.FindFlag(field.name).Set(target, value); err != nil {
			return core.Errorf(core.InvalidParams, "%s %s is invalid: %v", field.label, core.Excerpt(value), err)
		}
		isAnySet = true
	}
	if !isAnySet {
		return core.Errorf(core.InvalidParams, "Enter at least one limit.")
	}
	return nil
}

// describeChangesSince describes the latest operations after the one at seenSeq.
func (d *Dashboard) describeChangesSince(conn *methods.Conn, session string, seenSeq int64) []string {
	const maxChanges = 10
	var changes []schema.HistoryEvent
	params := schema.HistoryParams{Target: schema.Target{Session: session}, After: core.Int(max(1, seenSeq) - 1)}
	for page, err := range methods.IterateHistoryPages(conn, params) {
		if err != nil {
			return []string{"the changes could not be read: " + err.Error()}
		}
		for _, event := range page.Events {
			if event.Type == core.ChangeEvent || event.Type == core.DeleteEvent {
				changes = append(changes[max(0, len(changes)-maxChanges):], event)
			}
		}
	}
	if lines := d.options.DescribeChanges(changes); lines != nil {
		return lines
	}
	return []string{"its log was replaced"}
}
