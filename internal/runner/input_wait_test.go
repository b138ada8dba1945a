package runner

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// noticeRecorder is an Observer that retains the latest notice.
type noticeRecorder struct {
	Observer
	notice string
}

func (*noticeRecorder) OnDriverState(schema.DriverReport) {}
func (r *noticeRecorder) OnNotice(text string)            { r.notice = text }

func TestWaitForInput_EndsAtDeadline(t *testing.T) {
	service := methods.New(testkit.Must(backend.Open(filepath.Join(t.TempDir(), "goals.db"), store.MayCreate)), methods.Options{DefaultMaxGoalRounds: 5})
	defer service.Close()
	recorder := new(noticeRecorder)
	run := &Run{Conn: service.Connect(nil), Session: "s", Observer: recorder}
	create := &schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Ship it")}
	create.Session = "s"
	created := testkit.Must(methods.Invoke(run.Conn, methods.Mutate, create))
	pause := &schema.MutateParams{Operation: core.Pause, Ref: new(schema.GoalRef(created.Goal.Ref()))}
	pause.Session = "s"
	paused := testkit.Must(methods.Invoke(run.Conn, methods.Mutate, pause))

	wait := &inputWait{Run: run, stopped: paused.Goal, deadline: time.Now().Add(20 * time.Millisecond)}
	wait.OnWait = func(*schema.GoalView) {}
	if goal := wait.waitForInput(t.Context(), false); goal.Phase != core.Paused {
		t.Errorf("phase is %s, expected paused", goal.Phase)
	}
	testkit.RequireContains(t, recorder.notice, "The deadline has passed")
}
