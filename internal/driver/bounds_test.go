package driver_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// clockFixture is a worker and a service whose wall clock can be moved apart from the simulated monotonic clock.
type clockFixture struct {
	service     *methods.Service
	user        *methods.Conn
	startTime   time.Time
	clockOffset atomic.Int64
	turn        func(context.Context, *schema.TurnRequest) *schema.TurnReply
}

func runWithClockFixture(t *testing.T, test func(*testing.T, *clockFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &clockFixture{startTime: time.Now()}
		var options methods.Options
		options.Now = f.getWallTime
		f.service = methods.New(unwatchedStore{testkit.Must(sqlite.New(testkit.NewDB(t), sqlite.Options{Mode: store.MayCreate}))}, options)
		defer func() { testkit.RequireNoError(t, f.service.Close()) }()
		f.user = f.service.Connect(nil)
		test(t, f)
	})
}

// unwatchedStore does not poll for other processes, of which there are none.
type unwatchedStore struct{ core.Store }

func (unwatchedStore) Watch(context.Context, func()) {}

func (f *clockFixture) getWallTime() time.Time {
	return time.Now().Add(time.Duration(f.clockOffset.Load()))
}

func (f *clockFixture) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	return f.turn(ctx, request)
}

// Verify never finishes by itself.
func (*clockFixture) Verify(ctx context.Context, _ *schema.Callback) *schema.VerifyReply {
	<-ctx.Done()
	return &schema.VerifyReply{}
}

func (*clockFixture) BeforeRound(context.Context, *schema.Callback) *schema.HostError { return nil }

// runGoal takes the goal over, or creates it with a limit of two rounds, and runs it. A timeout of 0 sets no deadline.
func (f *clockFixture) runGoal(ctx context.Context, timeout time.Duration) *schema.RunResult {
	conn := f.service.Connect(nil)
	plan := func(goal *schema.GoalView) (plan methods.AcquirePlan, err error) {
		if goal == nil {
			plan.Objective = core.NewInput("Ship it")
			plan.Limits = schema.GoalLimits{MaxGoalRounds: core.NewInput[core.Int](2), Completion: new(core.VerifiedCompletion)}
		}
		return plan, nil
	}
	testkit.Must(conn.Acquire(&methods.AcquireParams{Acquirer: methods.Acquirer{TakeOver: true}, Session: sessionWrite.Session, Plan: plan}))
	options := driver.Options{RunParams: schema.RunParams{Target: sessionWrite.Target, Verify: true}, Now: f.getWallTime}
	if timeout > 0 {
		options.Deadline = f.getWallTime().Add(timeout)
	}
	return testkit.Must(driver.Run(ctx, conn, f, options))
}

func (f *clockFixture) updateGoal(request *schema.TurnRequest, members string) {
	arguments := fmt.Appendf(nil, `{"goal_id":%q,"revision":%d,%s}`, request.Goal.ID, request.Goal.Revision, members)
	testkit.Must(methods.Invoke(f.user, methods.CallTool, &schema.CallToolParams{Write: sessionWrite, Name: "update_goal", Arguments: arguments, Round: &request.Round}))
}

// tenMinuteWaits holds a reply for each kind of wait.
var tenMinuteWaits = map[string]schema.TurnReply{
	"model":    {TurnReport: core.TurnReport{Wait: &core.WaitRequest{Ms: 600_000, Reason: "CI"}}},
	"provider": {Error: &schema.HostError{Message: "Too many requests.", Status: 429, RetryAfter: "600"}},
}

func TestRun_EndsWaitOnTime(t *testing.T) {
	// Each disturbance happens one minute into the wait. expected is the monotonic time of the next turn.
	for name, c := range map[string]struct {
		disturb  func(f *clockFixture, cancelRun func())
		expected time.Duration
	}{
		"clock set back": {func(f *clockFixture, _ func()) { f.clockOffset.Store(int64(-time.Hour)) }, 10 * time.Minute},
		"system suspend": {func(f *clockFixture, _ func()) { f.clockOffset.Store(int64(7 * time.Minute)) }, 3 * time.Minute},
		"takeover":       {func(f *clockFixture, _ func()) { f.runGoal(context.Background(), 0) }, 10 * time.Minute},
		"pause and resume": {func(f *clockFixture, cancelRun func()) {
			cancelRun()
			time.Sleep(time.Minute)
			f.runGoal(context.Background(), 0)
		}, 10 * time.Minute},
		"tell": {func(f *clockFixture, _ func()) {
			testkit.Must(methods.Invoke(f.user, methods.Tell, &schema.TellParams{Write: sessionWrite, Text: "Go on."}))
		}, time.Minute},
	} {
		for kind, firstReply := range tenMinuteWaits {
			t.Run(name+"/"+kind, func(t *testing.T) {
				runWithClockFixture(t, func(t *testing.T, f *clockFixture) {
					var turnTimes []time.Duration
					f.turn = func(context.Context, *schema.TurnRequest) *schema.TurnReply {
						turnTimes = append(turnTimes, time.Since(f.startTime))
						if len(turnTimes) == 1 {
							return &firstReply
						}
						return new(schema.TurnReply)
					}
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					done := make(chan struct{})
					go func() {
						defer close(done)
						f.runGoal(ctx, 0)
					}()
					time.Sleep(time.Minute)
					synctest.Wait()
					c.disturb(f, cancel)
					<-done
					if len(turnTimes) < 2 || turnTimes[1] != c.expected {
						t.Errorf("turns started at %v; expected the second at %v", turnTimes, c.expected)
					}
				})
			})
		}
	}
}

func requireDeadlineStop(t *testing.T, f *clockFixture, result *schema.RunResult, expectedElapsed time.Duration, substrings ...string) {
	t.Helper()
	reason := result.Goal.BlockedReason
	if elapsed := time.Since(f.startTime); reason == nil || reason.Code != driver.DeadlineReached || elapsed != expectedElapsed {
		t.Fatalf("the run ended after %v with %+v; expected a deadline stop after %v", elapsed, reason, expectedElapsed)
	}
	testkit.RequireContains(t, reason.Message, substrings...)
}

func TestRun_AsksForHandOffNoteBeforeDeadline(t *testing.T) {
	runWithClockFixture(t, func(t *testing.T, f *clockFixture) {
		f.turn = func(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
			if strings.Contains(request.Prompt, "deadline is 5m away") {
				f.updateGoal(request, `"action":"progress","note":"Refunds are next."`)
			} else {
				<-ctx.Done()
			}
			return &schema.TurnReply{Measurements: core.Measurements{Tokens: new(core.Int(10))}}
		}
		result := f.runGoal(t.Context(), 30*time.Minute)
		requireDeadlineStop(t, f, result, 24*time.Minute+50*time.Second, "Hand-off note, from round 1: Refunds are next.")
		if result.Goal.Usage.Tokens != 20 || result.Goal.RoundsStarted != 1 {
			t.Errorf("%+v", result.Goal)
		}
	})
}

func TestRun_WritesHandOffNoteFromStoredState(t *testing.T) {
	const stopTime = 4*time.Minute + 50*time.Second
	t.Run("unresponsive model", func(t *testing.T) {
		runWithClockFixture(t, func(t *testing.T, f *clockFixture) {
			f.turn = func(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
				if request.Round == 2 {
					<-ctx.Done()
				}
				return &schema.TurnReply{TurnReport: core.TurnReport{Summary: map[core.Int]string{1: "Moved invoices."}[request.Round]}}
			}
			requireDeadlineStop(t, f, f.runGoal(t.Context(), 5*time.Minute), stopTime, "Summary of round 1: Moved invoices.")
		})
	})
	t.Run("check during system suspend", func(t *testing.T) {
		runWithClockFixture(t, func(t *testing.T, f *clockFixture) {
			f.turn = func(_ context.Context, request *schema.TurnRequest) *schema.TurnReply {
				f.updateGoal(request, `"action":"complete","evidence":"It works."`)
				f.clockOffset.Store(int64(time.Minute))
				return new(schema.TurnReply)
			}
			result := f.runGoal(t.Context(), 5*time.Minute)
			requireDeadlineStop(t, f, result, stopTime-time.Minute, "The next run checks that first.")
			if result.Goal.Claim == nil {
				t.Error("the claim was dropped")
			}
		})
	})
	for kind, reply := range tenMinuteWaits {
		t.Run(kind+" wait", func(t *testing.T) {
			runWithClockFixture(t, func(t *testing.T, f *clockFixture) {
				f.turn = func(context.Context, *schema.TurnRequest) *schema.TurnReply { return &reply }
				result := f.runGoal(t.Context(), 5*time.Minute)
				requireDeadlineStop(t, f, result, 0, "The goal is waiting until", "no note")
				if result.Goal.Wait == nil {
					t.Error("the wait was dropped")
				}
			})
		})
	}
}
