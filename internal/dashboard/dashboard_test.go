package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/dashboard"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func openService(t *testing.T, db string) *methods.Service {
	service := methods.New(testkit.Must(backend.Open(db, store.MayCreate)), methods.Options{})
	t.Cleanup(func() { testkit.RequireNoError(t, service.Close()) })
	return service
}

func startDashboard(t *testing.T, db string) http.Handler {
	reader := testkit.Must(backend.Open(db, store.MustExist))
	commands := report.Commands{SuggestNext: func(string, *schema.GoalView, *schema.DriverStatus) []string { return nil }}
	handler := dashboard.New(dashboard.Options{Service: openService(t, db), Reader: reader, Commands: commands, DescribeChanges: render.DescribeChanges})
	ctx, cancel := context.WithCancel(context.Background())
	var indexer sync.WaitGroup
	indexer.Go(func() { handler.RunIndexer(ctx) })
	t.Cleanup(func() {
		cancel()
		indexer.Wait()
		testkit.RequireNoError(t, reader.Close())
	})
	return handler
}

func getPage(handler http.Handler, path, tag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", tag)
	handler.ServeHTTP(response, request)
	return response
}

func postAction(handler http.Handler, goal *schema.GoalView, fields string) *httptest.ResponseRecorder {
	form := fmt.Sprintf("%s&session=s&seq=1&goal=%s&revision=%d", fields, url.QueryEscape(goal.ID), goal.Revision)
	request, response := httptest.NewRequest(http.MethodPost, "/api/action", strings.NewReader(form)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	handler.ServeHTTP(response, request)
	return response
}

func requireResponse(t *testing.T, response *httptest.ResponseRecorder, status int, substrings ...string) {
	t.Helper()
	if response.Code != status {
		t.Fatalf("status is %d; expected %d: %s", response.Code, status, response.Body)
	}
	testkit.RequireContains(t, response.Body.String(), substrings...)
}

func newCreateParams(session string) *schema.MutateParams {
	params := &schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Objective of " + session)}
	params.Session = session
	return params
}

func TestDashboard_FollowsOtherProcessesAndRejectsStaleActions(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		other := openService(t, db).Connect(nil)
		goal := testkit.Must(methods.Invoke(other, methods.Mutate, newCreateParams("s"))).Goal
		handler := startDashboard(t, db)
		requireResponse(t, getPage(handler, "/api/", ""), 200, "Objective of s")
		tag := getPage(handler, "/api/goal?session=s", "").Header().Get("ETag")
		testkit.Must(methods.Invoke(other, methods.Mutate, newCreateParams("second")))
		requireResponse(t, getPage(handler, "/api/goal?session=s", tag), 304)
		requireResponse(t, getPage(handler, "/api/?q=SECOND", ""), 200, "Objective of second")

		requireResponse(t, postAction(handler, goal, "action=limits&tokens=2k"), 200)
		requireResponse(t, getPage(handler, "/api/goal?session=s", tag), 200, "of 2,000")
		for _, fields := range []string{"action=pause", "action=resume", "action=accept", "action=tell&text=Hint", "action=limits&cost=1"} {
			requireResponse(t, postAction(handler, goal, fields), 409, "user budget: 2,000 tokens")
		}
		goal.Revision++
		for _, fields := range []string{"action=clear", "action=tell&text=+", "action=limits", "action=limits&time=soon"} {
			requireResponse(t, postAction(handler, goal, fields), 400, "Not applied")
		}
		requireResponse(t, postAction(handler, goal, "action=pause"), 200)
		requireResponse(t, getPage(handler, "/api/", ""), 200, "<dt>Paused</dt><dd><b>1</b>")
		requireResponse(t, getPage(handler, "/api/action?action=resume", ""), 405)
		requireResponse(t, getPage(handler, "/api/diff?session=s&round=-1", ""), 400)
		requireResponse(t, getPage(handler, "/api/diff?session=s&round=7", ""), 200, "No changes")
		requireResponse(t, getPage(handler, "/api/goal?session=unknown", ""), 200, "No goal")
	})
}

func TestList_PaginatesSessionsLoadedInBackground(t *testing.T) {
	db := testkit.NewDB(t)
	conn := openService(t, db).Connect(nil)
	var calls []*methods.Call
	for i := range 260 {
		calls = append(calls, &methods.NewCall(conn, methods.Mutate, newCreateParams(fmt.Sprint("s", i))).Call)
	}
	conn.Do(calls)
	handler := startDashboard(t, db)
	testkit.WaitUntil(t, "the index is loaded", func() bool { return !strings.Contains(getPage(handler, "/api/", "").Body.String(), "still being read") })
	var pages string
	for offset := 0; offset < 260; offset += 50 {
		page := getPage(handler, fmt.Sprint("/api/?offset=", offset), "")
		requireResponse(t, page, 200, "<dt>Active</dt><dd><b>260</b>")
		pages += page.Body.String()
	}
	for i := range 260 {
		if count := strings.Count(pages, fmt.Sprintf("<b>s%d</b>", i)); count != 1 {
			t.Errorf("session s%d is listed %d times", i, count)
		}
	}
}

func TestDashboard_ShowsCorruptSession(t *testing.T) {
	db := testkit.NewDB(t)
	testkit.Must(methods.Invoke(openService(t, db).Connect(nil), methods.Mutate, newCreateParams("s")))
	testkit.ExecWithoutTriggers(t, db, "UPDATE events SET data = '{}'")
	handler := startDashboard(t, db)
	requireResponse(t, getPage(handler, "/api/", ""), 200, "Corrupt", "<dt>Needs you</dt><dd><b>1</b>")
	requireResponse(t, getPage(handler, "/api/goal?session=s", ""), 200, "Corrupt", "goal-sidecar repair")
}
