// Package dashboard serves a live page for the goals in a database.
//
// Every address outside APIPrefix returns the same static shell or script, which hold no data. The script fetches
// HTML from under APIPrefix with a bearer token, which the listener must check. No cookie is used, because
// a browser would send it to every other server on the same host.
package dashboard

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed" // For the script.
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// APIPrefix is the prefix of every path that reads or changes data.
const APIPrefix = "/api/"

//go:embed dashboard.js
var script string

// Options configure a Dashboard.
type Options struct {
	Service *methods.Service
	// Reader is a second connection to the service's database. It sees the service's writes as it does another process's.
	Reader   core.Store
	Commands report.Commands
	// DescribeChanges returns a line for each of events but the first, which is their context.
	DescribeChanges func(events []schema.HistoryEvent) []string
}

// Dashboard is an http.Handler.
type Dashboard struct {
	options Options
	routes  *http.ServeMux
	// instance distinguishes the entity tags of different processes.
	instance string

	// mu guards options.Reader and the fields below.
	mu sync.Mutex
	// conn is the index's connection.
	conn  *methods.Conn
	index sessionIndex
	// workspaces caches the comparison of checkpoints, which runs git.
	workspaces map[string]cachedWorkspace
	// indexWakeup tells RunIndexer that the index has pages to load.
	indexWakeup chan struct{}
}

// New returns a dashboard. Its list of goals is complete only while RunIndexer runs.
func New(options Options) *Dashboard {
	d := &Dashboard{
		options: options, routes: http.NewServeMux(), instance: rand.Text(), conn: options.Service.Connect(nil),
		workspaces: map[string]cachedWorkspace{}, indexWakeup: make(chan struct{}, 1),
	}
	d.routes.HandleFunc("GET /{$}", serveShell)
	d.routes.HandleFunc("GET /goal", serveShell)
	d.routes.HandleFunc("GET /dashboard.js", serveScript)
	d.routes.Handle("GET /api/{$}", d.newViewHandler(d.getListVersion, d.renderList))
	d.routes.Handle("GET /api/goal", d.newViewHandler(d.getGoalVersion, d.renderGoal))
	d.routes.Handle("GET /api/diff", d.newViewHandler(nil, d.renderDiff))
	d.routes.HandleFunc("GET /api/transcript", d.serveTranscript)
	d.routes.HandleFunc("POST /api/action", d.serveAction)
	return d
}

// ServeHTTP implements http.Handler.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", report.GetContentPolicy()+"; script-src 'self'; connect-src 'self'; frame-ancestors 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	d.routes.ServeHTTP(w, r)
}

func serveShell(w http.ResponseWriter, _ *http.Request) {
	writeHTML(w, report.RenderDocument("goal-sidecar", h.Script(h.Type("module"), h.Src("/dashboard.js")),
		h.Nav(h.Class("bar"), h.Div(h.A(h.Href("/"), g.Text("goal-sidecar")), h.Span(h.ID("connection"), h.Role("status")))),
		h.Div(h.ID("message"), h.Hidden(""), h.Div(h.P(h.Role("alert")), h.Button(h.Type("button"), g.Text("Dismiss")))),
		h.Main(h.TabIndex("-1"), h.NoScript(g.Text("The dashboard needs JavaScript. goal-sidecar report --html does not."))),
		h.Template(h.ID("login"), h.Main(h.TabIndex("-1"), h.Form(h.ID("token-form"), h.Class("card"),
			h.H1(g.Text("Token required")),
			h.P(g.Text("Open the address that goal-sidecar dashboard printed, or enter the token that it was started with.")),
			h.Div(h.Class("controls"),
				h.Input(h.Type("password"), h.Name("token"), h.Aria("label", "Token"), h.Required()),
				h.Button(h.Class("primary"), g.Text("Sign in"))))))))
}

func serveScript(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	_, _ = io.WriteString(w, script) // This fails only if the browser has disconnected.
}

func writeHTML(w http.ResponseWriter, node g.Node) {
	var page bytes.Buffer
	_ = node.Render(&page) // Writing to a buffer cannot fail.
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = page.WriteTo(w) // This fails only if the browser has disconnected.
}

// newViewHandler returns a handler that calls render unless the browser has the current version. getVersion may be nil.
func (d *Dashboard) newViewHandler(getVersion func(*http.Request) (string, error), render func(*http.Request) (g.Node, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		tag := ""
		if getVersion != nil {
			version, err := getVersion(r)
			if err != nil {
				writeError(w, err)
				return
			}
			if tag = fmt.Sprintf(`"%s-%s"`, d.instance, version); r.Header.Get("If-None-Match") == tag {
				w.WriteHeader(http.StatusNotModified)
				return
			}
		}
		node, err := render(r)
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("ETag", tag)
		writeHTML(w, node)
	}
}

func writeError(w http.ResponseWriter, err error) {
	http.Error(w, report.EscapeText(err.Error()), getErrorStatus(err))
}

func getErrorStatus(err error) int {
	switch code := core.CodeOf(err); {
	case code == core.StaleRevision:
		return http.StatusConflict
	case code == core.NotFound:
		return http.StatusNotFound
	case code == "" || methods.IsStoreError(err):
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// withReadTx calls read with d.mu held, and calls it again after a reconnection.
func (d *Dashboard) withReadTx(read func(core.Tx) error) error {
	const maxAttempts = 3
	d.mu.Lock()
	defer d.mu.Unlock()
	for range maxAttempts {
		tx, err := store.Begin(d.options.Reader, false)
		if err != nil {
			return err
		}
		err = read(tx)
		tx.Rollback()
		if !errors.Is(err, core.ErrRetry) {
			return err
		}
	}
	return store.ErrTooManyRetries
}

// RunIndexer loads the index of sessions in the background until ctx is cancelled.
func (d *Dashboard) RunIndexer(ctx context.Context) {
	for ctx.Err() == nil {
		isLoaded := false
		err := d.withReadTx(func(tx core.Tx) error {
			if err := d.index.applyUpdates(tx, d.conn); err != nil {
				return err
			}
			err := d.index.loadPage(d.conn)
			isLoaded = d.index.isLoaded
			return err
		})
		if err != nil || isLoaded { // After an error, the next request reports it and wakes the indexer.
			select {
			case <-d.indexWakeup:
			case <-ctx.Done():
			}
		}
	}
}

// refreshIndex applies the writes since its last call, and loads at least the first page. d.mu must be held.
func (d *Dashboard) refreshIndex(tx core.Tx) error {
	if err := d.index.applyUpdates(tx, d.conn); err != nil || d.index.isLoaded {
		return err
	}
	select {
	case d.indexWakeup <- struct{}{}:
	default:
	}
	if d.index.cursor == "" {
		return d.index.loadPage(d.conn)
	}
	return nil
}
