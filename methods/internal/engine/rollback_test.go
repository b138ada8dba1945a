package engine_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// newRandomWrite returns a call that may change any part of a state. It is often rejected.
func newRandomWrite(conn *methods.Conn, random *rand.Rand, goal *schema.GoalView) *engine.Call {
	n := random.IntN
	call := func(row *methods.Descriptor, members string, args ...any) *engine.Call {
		return prepareCall(conn, row, `{"session":"s",`+members+`}`, args...)
	}
	if goal == nil {
		return call(methods.Command.Descriptor, `"line":"a goal"`)
	}
	round := fmt.Sprintf(`"goalId":%q,"round":%d`, goal.ID, max(1, int(goal.RoundsStarted)+1-n(3)))
	switch n(12) {
	case 0:
		return call(methods.Command.Descriptor, `"line":%q`, []string{"pause", "edit y", "clear", "another goal"}[n(4)])
	case 1:
		return call(methods.Command.Descriptor, `"line":"resume"`)
	case 2, 3:
		return call(methods.StartRound.Descriptor, `"willEnd":%t`, n(2) == 0)
	case 4, 5:
		return call(methods.ReportRound.Descriptor, `%s,"attempt":%d,"tokens":%d,"progressed":%t`, round, 1+n(3), n(100), n(2) == 0)
	case 6:
		return call(methods.Charge.Descriptor, `%s,"inputTokens":%d,"costMicros":%d`, round, n(9), n(9))
	case 7, 8:
		return call(methods.EndRound.Descriptor, `%s,"outcome":%q,"fingerprint":"%d","summary":"%d"`, round, core.Outcomes[n(4)*n(2)], n(9), n(9))
	case 9:
		return call(methods.Tell.Descriptor, `"text":"%d"`, n(9))
	case 10:
		return call(methods.CallTool.Descriptor, `"name":"update_goal","arguments":{"goal_id":%q,"revision":%d,"action":%q,"note":"%d"}`,
			goal.ID, goal.Revision, []string{"progress", "progress", "wait", "ask"}[n(4)], n(99))
	default:
		if n(8) == 0 {
			return call(methods.Delete.Descriptor, `"note":"gone"`)
		}
		return call(methods.Charge.Descriptor, `"tokens":%d`, 1+n(9))
	}
}

func TestCommit_FailureRestoresCachedState(t *testing.T) {
	d := &database{t: t, path: filepath.Join(t.TempDir(), "goals.db")}
	service, store := d.openService(engine.Options{})
	conn, random := service.Connect(nil), rand.New(rand.NewPCG(13, 1))
	failNext := false
	store.beforeCommit = func() error {
		if !failNext {
			return nil
		}
		failNext = false
		return core.Errorf(core.StoreFailed, "the disk is full")
	}
	for range 500 {
		before := callMethod(conn, methods.Get, `{"session":"s"}`)
		var calls []*engine.Call
		for range 1 + random.IntN(5) {
			calls = append(calls, newRandomWrite(conn, random, before.Goal))
		}
		fails := random.IntN(2) == 0
		failNext = fails
		executeCalls(conn, calls...)
		failNext = false
		after := callMethod(conn, methods.Get, `{"session":"s"}`)
		if fails && (after.Seq != before.Seq || before.Goal != nil && after.Goal.Activation != before.Goal.Activation) {
			t.Fatalf("a failed commit changed %+v to %+v", before, after)
		}
		requireCacheMatchesLog(t, conn, "s")
	}
	if seq := callMethod(conn, methods.Get, `{"session":"s"}`).Seq; seq < 200 {
		t.Errorf("only %d calls were accepted", seq)
	}
}
