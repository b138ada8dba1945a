//go:build unix

package methods_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

var acquireWrite = schema.Write{Target: schema.Target{Session: "s"}}

// connectService returns a connection with its own service and store, as a separate process has.
func connectService(t *testing.T, db string) *methods.Conn {
	service := methods.New(testkit.Must(backend.Open(db, store.MayCreate)), methods.Options{})
	t.Cleanup(func() { _ = service.Close() })
	return service.Connect(nil)
}

// acquireGoal creates or resumes the goal of session s. Either way it sets the round limit, so a resume writes two events.
func acquireGoal(conn *methods.Conn, acquirer methods.Acquirer) (*schema.GoalResult, error) {
	return conn.Acquire(&methods.AcquireParams{Acquirer: acquirer, Session: "s", Plan: func(*schema.GoalView) (methods.AcquirePlan, error) {
		return methods.AcquirePlan{Objective: core.NewInput("Ship it"), Limits: schema.GoalLimits{MaxGoalRounds: core.NewInput[core.Int](9)}}, nil
	}})
}

func releaseLease(conn *methods.Conn) {
	testkit.Must(methods.Invoke(conn, methods.ReportDriver, &schema.ReportDriverParams{Target: acquireWrite.Target}))
}

func mutateGoal(t *testing.T, conn *methods.Conn, operation core.Operation, drive *bool) *schema.GoalView {
	ref := schema.GoalRef(getGoal(t, conn, "s").Goal.Ref())
	return testkit.Must(methods.Invoke(conn, methods.Mutate, &schema.MutateParams{Write: acquireWrite, Operation: operation, Ref: &ref, Drive: drive})).Goal
}

func TestAcquire_AdmitsExactlyOneOfConcurrentCalls(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		conns := []*methods.Conn{connectService(t, db), connectService(t, db), connectService(t, db)}
		getGoal(t, conns[0], "s") // The first call creates the schema.
		for trial := range 20 {
			errs := make([]error, len(conns))
			var group sync.WaitGroup
			for i, conn := range conns {
				group.Go(func() { _, errs[i] = acquireGoal(conn, methods.Acquirer{}) })
			}
			group.Wait()
			var admitted []*methods.Conn
			for i, err := range errs {
				if err == nil {
					admitted = append(admitted, conns[i])
				} else if core.CodeOf(err) != core.AlreadyRunning {
					t.Fatal(err)
				}
			}
			if seq := getGoal(t, conns[0], "s").Seq; len(admitted) != 1 || seq != int64(1+3*trial) {
				t.Fatalf("trial %d: %d calls were admitted, and seq is %d", trial, len(admitted), seq)
			}
			mutateGoal(t, admitted[0], core.Pause, nil)
			releaseLease(admitted[0])
		}
	})
}

func TestAcquire_IgnoresLeaseOfExitedLocalProcess(t *testing.T) {
	exited := exec.Command("true")
	testkit.RequireNoError(t, exited.Run())
	pid := core.Int(exited.Process.Pid)
	db := testkit.NewDB(t)
	conn := connectService(t, db)
	testkit.Must(acquireGoal(connectService(t, db), methods.Acquirer{PID: pid}))
	if entry := testkit.Must(methods.Invoke(conn, methods.List, &schema.ListParams{})).Sessions[0]; entry.Driver != nil {
		t.Errorf("goals.list has the driver %+v", entry.Driver)
	}
	testkit.Must(acquireGoal(connectService(t, db), methods.Acquirer{Host: "remote", PID: pid}))
	_, err := acquireGoal(conn, methods.Acquirer{})
	if held, ok := errors.AsType[*methods.HeldError](err); !ok || held.Driver.Host != "remote" {
		t.Fatalf("expected the remote lease to hold, got %v", err)
	}
	testkit.Must(acquireGoal(conn, methods.Acquirer{TakeOver: true}))
}

func TestInvokeAsAcquirer_RejectsCommandWhileGoalIsHeld(t *testing.T) {
	db := testkit.NewDB(t)
	holder, editor := connectService(t, db), connectService(t, db)
	testkit.Must(acquireGoal(holder, methods.Acquirer{}))
	params := &schema.CommandParams{Write: acquireWrite, Line: new("resume --max-rounds 20")}
	if result := testkit.Must(methods.InvokeAsAcquirer(editor, &methods.Acquirer{}, methods.Command, params)); !result.IsError || result.Seq != 1 {
		t.Fatalf("seq %d: %s", result.Seq, result.Text)
	}
	releaseLease(holder)
	testkit.Must(methods.InvokeAsAcquirer(editor, &methods.Acquirer{}, methods.Command, params))
	if _, err := acquireGoal(holder, methods.Acquirer{}); core.CodeOf(err) != core.AlreadyRunning {
		t.Fatalf("expected the editor to hold the goal, got %v", err)
	}
}

func TestAcquire_ChecksDirectory(t *testing.T) {
	original, other, link := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "link")
	testkit.RequireNoError(t, os.Symlink(original, link))
	conn := connectService(t, testkit.NewDB(t))
	// As in format 2, only the conversation has the directory.
	goal := testkit.Must(acquireGoal(conn, methods.Acquirer{})).Goal
	testkit.RequireNoError(t, conn.SetConversation(&core.Conversation{GoalID: goal.ID, Session: "s", Agent: "a", ID: "c", Directory: original}))
	for _, step := range []struct {
		acquirer methods.Acquirer
		// expected is "" if the acquire must be rejected.
		expected string
	}{
		{methods.Acquirer{Directory: other}, ""},
		{methods.Acquirer{Directory: link}, original},
		{methods.Acquirer{Directory: other, TakeOver: true}, ""},
		{methods.Acquirer{Directory: other, ChangeDirectory: true}, other},
		{methods.Acquirer{Directory: original}, ""},
	} {
		testkit.Must(methods.Invoke(conn, methods.Disarm, &schema.DisarmParams{Target: acquireWrite.Target}))
		seq := getGoal(t, conn, "s").Seq
		_, err := acquireGoal(conn, step.acquirer)
		_, isRejected := errors.AsType[*methods.DirectoryError](err)
		current := getGoal(t, conn, "s")
		if isRejected != (step.expected == "") || isRejected && current.Seq != seq || !isRejected && current.Goal.Directory != step.expected {
			t.Fatalf("%+v: error %v, directory %q, seq %d after %d", step.acquirer, err, current.Goal.Directory, current.Seq, seq)
		}
	}
	mutateGoal(t, conn, core.Finish, nil)
	if reopened := testkit.Must(methods.Invoke(conn, methods.Reopen, &schema.ReopenParams{Write: acquireWrite})); reopened.Goal.Directory != other {
		t.Errorf("the reopened goal has the directory %q", reopened.Goal.Directory)
	}
}

func TestResume_KeepsWaitUnlessUserEndsIt(t *testing.T) {
	const hourMs = 3_600_000
	takeOver := func(provider string) func(holder, other *methods.Conn) {
		return func(_, other *methods.Conn) {
			testkit.Must(acquireGoal(other, methods.Acquirer{TakeOver: true, Provider: provider}))
		}
	}
	for name, c := range map[string]struct {
		change                         func(holder, other *methods.Conn)
		keepsModelWait, keepsResetWait bool
	}{
		"takeover":                  {takeOver("claude"), true, true},
		"takeover by another agent": {takeOver("codex"), true, false},
		"pause and resume": {func(_, other *methods.Conn) {
			mutateGoal(t, other, core.Pause, nil)
			mutateGoal(t, other, core.Resume, new(false))
		}, true, true},
		"resume with no driver": {func(holder, other *methods.Conn) {
			releaseLease(holder)
			mutateGoal(t, other, core.Resume, new(false))
		}, true, true},
		"resume while running": {func(_, other *methods.Conn) { mutateGoal(t, other, core.Resume, new(false)) }, false, false},
		"tell": {func(_, other *methods.Conn) {
			testkit.Must(methods.Invoke(other, methods.Tell, &schema.TellParams{Write: acquireWrite, Text: "CI passed."}))
		}, false, false},
	} {
		for isReset, expected := range map[bool]bool{false: c.keepsModelWait, true: c.keepsResetWait} {
			db := testkit.NewDB(t)
			holder := connectService(t, db)
			goal := testkit.Must(acquireGoal(holder, methods.Acquirer{})).Goal
			testkit.Must(methods.Invoke(holder, methods.StartRound, &schema.StartRoundParams{Write: acquireWrite}))
			if isReset {
				wait := core.ResetWait{GoalID: goal.ID, Round: 1, Ms: hourMs, Until: goal.CreatedAt + hourMs, Provider: "claude"}
				holder.Do([]*methods.Call{holder.NewResetWaitCall("s", wait)})
			} else {
				result := core.RoundResult{GoalID: goal.ID, Round: 1, Outcome: core.Done, TurnReport: core.TurnReport{Wait: &core.WaitRequest{Ms: hourMs}}}
				testkit.Must(methods.Invoke(holder, methods.EndRound, &schema.EndRoundParams{Write: acquireWrite, RoundResult: result}))
			}
			before := *getGoal(t, holder, "s").Goal.Wait
			c.change(holder, connectService(t, db))
			after := getGoal(t, connectService(t, db), "s").Goal.Wait
			if (after != nil) != expected || after != nil && *after != before {
				t.Errorf("%s: wait %+v became %+v", name, before, after)
			}
		}
	}
}
