package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// serveTranscript serves the transcript of one round. Its entity tag is the cursor after the last entry.
func (d *Dashboard) serveTranscript(w http.ResponseWriter, r *http.Request) {
	round, err := parseRound(r)
	if err != nil {
		writeError(w, err)
		return
	}
	conn := d.options.Service.Connect(nil)
	defer conn.Close()
	params := schema.TranscriptParams{Target: schema.Target{Session: r.FormValue("session")}, GoalID: r.FormValue("goal"), Round: round}
	var seenCursor core.Int
	if _, err := fmt.Sscanf(r.Header.Get("If-None-Match"), `"%d"`, &seenCursor); err == nil {
		later := params
		later.After = seenCursor
		if page, err := methods.Invoke(conn, methods.Transcript, &later); err == nil && len(page.Rounds) == 0 {
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	page, err := methods.Invoke(conn, methods.Transcript, &params)
	if err != nil {
		writeError(w, err)
		return
	}
	var entries g.Group
	for _, part := range page.Rounds {
		entries = append(entries, g.Map(part.Entries, renderTranscriptEntry)...)
	}
	if entries == nil {
		entries = g.Group{h.P(h.Class("muted"), g.Text("No transcript is stored for this round."))}
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%d"`, page.Cursor))
	writeHTML(w, entries)
}

func renderTranscriptEntry(entry schema.TranscriptEntry) g.Node {
	label, class := string(entry.Kind), "entry"
	switch {
	case entry.Kind == schema.TranscriptOmitted:
		return h.P(h.Class("entry muted"), g.Text(core.FormatCount(entry.OmittedBytes)+" bytes are omitted."))
	case entry.Failed:
		label, class = label+" (failed)", "entry failed"
	case entry.Kind == schema.TranscriptDenial:
		class = "entry failed"
	case entry.Kind == schema.TranscriptReply:
		class = "entry work"
	}
	heading := g.Group{h.B(report.Text(label)), report.Text(" " + entry.Title + " "), h.Small(h.Class("muted"), g.Text(time.UnixMilli(int64(entry.Time)).Format(time.TimeOnly)))}
	text := report.Text(strings.Trim(entry.Text, "\r\n"))
	switch {
	case entry.Text == "":
		return h.Div(h.Class(class), heading)
	case entry.Kind == schema.TranscriptPrompt:
		return h.Details(h.Class(class), h.Summary(heading), h.Pre(h.TabIndex("0"), text))
	case entry.Kind == schema.TranscriptReply || entry.Kind == schema.TranscriptNotice:
		return h.Div(h.Class(class), heading, h.P(text))
	}
	return h.Div(h.Class(class), heading, h.Pre(h.TabIndex("0"), text))
}
