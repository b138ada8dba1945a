//go:build unix

package goalsidecar_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

type (
	Round      = goalsidecar.Round
	RunOptions = goalsidecar.RunOptions
	TurnResult = goalsidecar.TurnResult
)

func newTokenCount(count core.Int) *core.Int { return &count }

// createArmedSession returns a client, and its session with a new armed goal.
func createArmedSession(t *testing.T, options ...goalsidecar.Option) (*goalsidecar.Client, *goalsidecar.Session) {
	client := spawnClient(t, goalsidecar.SpawnOptions{Options: goalsidecar.Options{OnListenerPanic: func(any) {}}})
	session := client.Session("s")
	must(session.Create(t.Context(), "Ship it", options...))
	return client, session
}

func callTool(ctx context.Context, tools goalsidecar.BoundTools, name, arguments string) *goalsidecar.TextResult {
	for _, tool := range tools.Tools {
		if tool.Name == name {
			return must(tool.Call(ctx, []byte(arguments)))
		}
	}
	panic("no tool " + name)
}

func completeGoal(ctx context.Context, round *Round) (TurnResult, error) {
	arguments := fmt.Sprintf(`{"goal_id":%q,"revision":%d,"action":"complete","evidence":"It builds"}`, round.Goal.ID, round.Goal.Revision)
	if result := callTool(ctx, round.BoundTools, "update_goal", arguments); result.IsError {
		return TurnResult{}, errors.New(result.Text)
	}
	return TurnResult{}, nil
}

func TestRun_StoresUsageOfFailedTurn(t *testing.T) {
	injectedErr := errors.New("broken \xff" + strings.Repeat("\x00", schema.MaxMessageBytes))
	for name, test := range map[string]struct {
		end   func() error
		check func(*testing.T, error)
	}{
		"error":  {func() error { return injectedErr }, func(t *testing.T, err error) { requireEqual(t, errors.Is(err, injectedErr), true) }},
		"panic":  {func() error { panic("oops") }, func(t *testing.T, err error) { requireErrorType[*goalsidecar.PanicError](t, err, "oops") }},
		"Goexit": {func() error { runtime.Goexit(); return nil }, func(t *testing.T, err error) { requireErrorType[error](t, err, "without returning") }},
	} {
		t.Run(name, func(t *testing.T) {
			_, session := createArmedSession(t)
			result, err := session.Run(t.Context(), func(ctx context.Context, round *Round) (TurnResult, error) {
				// With a cancelled context nothing is sent, so this usage can arrive only in the turn's reply.
				ended, cancel := context.WithCancel(ctx)
				cancel()
				panicOnError(round.Report(ended, goalsidecar.WithTokens(70)))
				panicOnError(round.Report(ended, goalsidecar.WithTokens(20)))
				panicOnError(round.Charge(ended, goalsidecar.WithTokens(500)))
				return TurnResult{Tokens: newTokenCount(30)}, test.end()
			}, RunOptions{})
			test.check(t, err)
			requireEqual(t, result.Goal.BlockedReason.Code, "turn-failed")
			requireEqual(t, result.Goal.Usage.Tokens, 570)
		})
	}
}

func TestRound_RejectsInvalidUsageAndAcceptsLateCharge(t *testing.T) {
	_, session := createArmedSession(t)
	var savedRound *Round
	var turnCtx context.Context
	must(session.Run(t.Context(), func(ctx context.Context, round *Round) (TurnResult, error) {
		savedRound, turnCtx = round, ctx
		requireErrorType[*goalsidecar.ProtocolError](t, round.Charge(ctx, goalsidecar.WithTokens(-1)), "tokens")
		requireErrorType[*goalsidecar.ProtocolError](t, round.Report(ctx, goalsidecar.WithTokens(-1)), "tokens")
		requireErrorType[*goalsidecar.ProtocolError](t, round.Report(ctx, goalsidecar.WithSource("x")), "source")
		panicOnError(round.Charge(ctx, goalsidecar.WithTokens(1), goalsidecar.WithRequestID("once")))
		requireErrorIs(t, round.Charge(ctx, goalsidecar.WithTokens(2), goalsidecar.WithRequestID("once")), goalsidecar.ErrRequestConflict)
		return completeGoal(ctx, round)
	}, RunOptions{}))
	panicOnError(savedRound.Charge(turnCtx, goalsidecar.WithTokens(40)))
	requireEqual(t, must(session.Get(t.Context())).Usage.Tokens, 41)
}

func TestRun_ReportsErrorDetailsForClassification(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/slow":
			<-r.Context().Done()
		case "/truncated":
			w.Header().Set("Content-Length", "10")
		default:
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	get := func(path string, timeout time.Duration) error {
		response, err := (&http.Client{Timeout: timeout, Transport: &http.Transport{}}).Get(server.URL + path)
		if err == nil {
			defer response.Body.Close()
			_, err = io.ReadAll(response.Body)
		}
		return err
	}
	const retried, failed = "provider-unavailable", "turn-failed"
	client := spawnClient(t, goalsidecar.SpawnOptions{})
	for name, test := range map[string]struct {
		err                   error
		code, expectedMessage string
	}{
		"503":              {&goalsidecar.HTTPError{Status: 503}, retried, "HTTP 503"},
		"400":              {&goalsidecar.HTTPError{Status: 400, Err: errors.New("bad model")}, failed, "bad model"},
		"Retry-After":      {&goalsidecar.HTTPError{Status: 429, Header: http.Header{"Retry-After": {"90000"}}}, retried, "asks for a wait"},
		"reset":            {errors.Join(io.EOF, &net.OpError{Op: "read", Err: syscall.ECONNRESET}), retried, "reset"},
		"server closed":    {get("/", 0), retried, "EOF"},
		"truncated body":   {get("/truncated", 0), retried, "unexpected EOF"},
		"timeout":          {get("/slow", time.Millisecond), retried, "Get"},
		"busy store":       {goalsidecar.ErrStoreBusy, retried, "BUSY"},
		"context deadline": {context.DeadlineExceeded, failed, "deadline"},
		"end of file":      {io.EOF, failed, "EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			session := client.Session(name)
			must(session.Create(t.Context(), "Ship it"))
			result, _ := session.Run(t.Context(), func(context.Context, *Round) (TurnResult, error) {
				return TurnResult{}, fmt.Errorf("the model: %w", test.err)
			}, RunOptions{RetryFor: time.Millisecond})
			requireEqual(t, result.Goal.BlockedReason.Code, test.code)
			requireErrorType[error](t, errors.New(result.Goal.BlockedReason.Message), test.expectedMessage)
		})
	}
}

func TestRun_WaitsForTurnOnCancelOrClose(t *testing.T) {
	for _, closes := range []bool{false, true} {
		db := newDB(t)
		client := spawnClient(t, goalsidecar.SpawnOptions{DB: db})
		session := client.Session("s")
		must(session.Create(t.Context(), "Ship it"))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		result := must(session.Run(ctx, func(ctx context.Context, _ *Round) (TurnResult, error) {
			_, err := session.Run(ctx, completeGoal, RunOptions{})
			requireErrorIs(t, err, goalsidecar.ErrAlreadyRunning)
			if closes {
				go client.Close()
			} else {
				cancel()
			}
			<-ctx.Done()
			requireErrorIs(t, context.Cause(ctx), schema.StopCancelled)
			return TurnResult{Tokens: newTokenCount(9)}, ctx.Err()
		}, RunOptions{}))
		requireEqual(t, result.Reason, schema.RunCancelled)
		panicOnError(client.Close())
		_, err := session.Run(t.Context(), completeGoal, RunOptions{})
		requireErrorIs(t, err, goalsidecar.ErrClosed)
		goal := must(spawnClient(t, goalsidecar.SpawnOptions{DB: db}).Session("s").Get(t.Context()))
		requireEqual(t, goal.Phase, goalsidecar.Paused)
		requireEqual(t, goal.Usage.Tokens, 9)
	}
}

func TestClose_WaitsForVerifierThatOutlivesRun(t *testing.T) {
	for _, killed := range []bool{false, true} {
		db := newDB(t)
		client := spawnClient(t, goalsidecar.SpawnOptions{DB: db})
		session := client.Session("s")
		must(session.Create(t.Context(), "Ship it", goalsidecar.WithCompletion(goalsidecar.VerifiedCompletion)))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		runDone := make(chan struct{})
		must(session.Run(ctx, completeGoal, RunOptions{Verify: func(context.Context, *goalsidecar.GoalView) (goalsidecar.Verdict, error) {
			if killed {
				panicOnError(syscall.Kill(client.PID(), syscall.SIGKILL))
			} else {
				cancel()
			}
			<-runDone
			return goalsidecar.Verdict{Complete: true, Tokens: newTokenCount(700)}, nil
		}}))
		close(runDone)
		panicOnError(client.Close())
		requireEqual(t, must(spawnClient(t, goalsidecar.SpawnOptions{DB: db}).Session("s").Get(t.Context())).Usage.Tokens, 700)
	}
}

func TestRun_StoresUsageAfterSidecarCrash(t *testing.T) {
	client, session := createArmedSession(t, goalsidecar.WithCompletion(goalsidecar.VerifiedCompletion))
	kill := func(ctx context.Context) {
		panicOnError(syscall.Kill(client.PID(), syscall.SIGKILL))
		<-ctx.Done()
		requireErrorIs(t, context.Cause(ctx), schema.StopDisarmed)
	}
	options := RunOptions{Verify: func(ctx context.Context, _ *goalsidecar.GoalView) (goalsidecar.Verdict, error) {
		kill(ctx)
		return goalsidecar.Verdict{OutputTokens: newTokenCount(3)}, ctx.Err()
	}}
	result := must(session.Run(t.Context(), func(ctx context.Context, round *Round) (TurnResult, error) {
		panicOnError(round.Charge(ctx, goalsidecar.WithTokens(100)))
		kill(ctx)
		return TurnResult{Tokens: newTokenCount(20)}, round.Charge(ctx, goalsidecar.WithTokens(4000))
	}, options))
	requireEqual(t, result.Reason, schema.RunDisarmed)
	requireEqual(t, result.Rounds, 1)
	requireEqual(t, result.Goal.Usage.Tokens, 4120)

	must(session.Resume(t.Context(), result.Goal.Ref()))
	result = must(session.Run(t.Context(), completeGoal, options))
	requireEqual(t, result.Reason, schema.RunDisarmed)
	requireEqual(t, result.Goal.Usage.Tokens, 4123)
}

func TestRun_ReconnectsUntilCancelled(t *testing.T) {
	for _, recovers := range []bool{true, false} {
		// Each start appends a line to a file. The second and third starts fail, and so do all later ones unless recovers is set.
		starts := newDB(t) + ".starts"
		script := fmt.Sprintf(`echo >>%[1]q; n=$(wc -l <%[1]q); [ $n = 1 ] || { %[2]t && [ $n -gt 3 ]; } || exit 1; exec "$0" "$@"`, starts, recovers)
		client := spawnClient(t, goalsidecar.SpawnOptions{Command: newShellCommand(script)})
		session := client.Session("s")
		must(session.Create(t.Context(), "Ship it"))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		result, err := session.Run(ctx, func(ctx context.Context, _ *Round) (TurnResult, error) {
			panicOnError(syscall.Kill(client.PID(), syscall.SIGKILL))
			<-ctx.Done()
			if !recovers {
				cancel()
			}
			return TurnResult{Tokens: newTokenCount(20)}, nil
		}, RunOptions{WaitForResume: !recovers})
		if recovers {
			requireEqual(t, must(result, err).Goal.Usage.Tokens, 20)
		} else {
			requireErrorType[*goalsidecar.ConnectionError](t, err)
		}
	}
}

func TestServe_DeliversResultsAcrossSidecarCrash(t *testing.T) {
	client, session := createArmedSession(t)
	injectedErr := errors.New("broken")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var results []string
	panicOnError(session.Serve(ctx, func(ctx context.Context, round *Round) (TurnResult, error) {
		if round.Number == 1 {
			return TurnResult{Tokens: newTokenCount(5)}, injectedErr
		}
		return completeGoal(ctx, round)
	}, RunOptions{OnResult: func(result *goalsidecar.RunResult, err error) {
		results = append(results, fmt.Sprintf("%s %d %t", result.Reason, result.Goal.Usage.Tokens, errors.Is(err, injectedErr)))
		if err == nil {
			cancel()
			return
		}
		// The reply that is resent to the next sidecar is already stored.
		panicOnError(syscall.Kill(client.PID(), syscall.SIGKILL))
		must(session.Resume(ctx, result.Goal.Ref()))
	}}))
	requireEqual(t, results, []string{"blocked 5 true", "complete 5 false"})
}

func TestRun_FailsWhenSingleStreamCloses(t *testing.T) {
	clientConn, serverConn := net.Pipe()
	client := must(goalsidecar.New(t.Context(), clientConn, goalsidecar.Options{SkipInitialize: true}))
	defer client.Close()
	ended := make(chan error, 1)
	go func() {
		_, err := client.Session("s").Run(t.Context(), completeGoal, RunOptions{})
		ended <- err
	}()
	calls := bufio.NewReader(serverConn)
	must(calls.ReadString('\n'))
	must(fmt.Fprintln(serverConn, `{"jsonrpc":"2.0","id":1,"result":{"tools":[]}}`))
	requireEqual(t, strings.Contains(must(calls.ReadString('\n')), "goals.run"), true)

	// An error with a null id belongs to the later call, because the response to goals.run is out of order.
	go func() {
		must(calls.ReadString('\n'))
		must(fmt.Fprintln(serverConn, `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"unreadable"}}`))
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err := client.Session("s").Get(ctx)
	requireErrorType[*goalsidecar.ProtocolError](t, err, "unreadable")
	panicOnError(serverConn.Close())
	requireErrorType[*goalsidecar.ConnectionError](t, <-ended, "closed the connection")
}

func TestRun_ReturnsOriginalCallbackError(t *testing.T) {
	_, session := createArmedSession(t, goalsidecar.WithCompletion(goalsidecar.VerifiedCompletion))
	injectedErr := errors.New("broken")
	options := RunOptions{
		BeforeRound: func(context.Context, *goalsidecar.GoalView) error { return injectedErr },
		Verify: func(context.Context, *goalsidecar.GoalView) (goalsidecar.Verdict, error) {
			return goalsidecar.Verdict{Tokens: newTokenCount(8)}, injectedErr
		},
	}
	result, err := session.Run(t.Context(), completeGoal, options)
	requireErrorIs(t, err, injectedErr)
	requireEqual(t, result.Rounds, 0)
	options.BeforeRound = nil
	result, err = session.Run(t.Context(), completeGoal, options)
	requireErrorIs(t, err, injectedErr)
	requireEqual(t, result.Goal.Usage.Tokens, 8)
}

func TestSession_SupportsCustomLoop(t *testing.T) {
	ctx := t.Context()
	session := spawnClient(t, goalsidecar.SpawnOptions{}).Session("s")
	limits := goalsidecar.WithLimits(goalsidecar.WithCompletion(goalsidecar.VerifiedCompletion))
	tools := must(session.HumanTools(ctx, goalsidecar.WithoutDriving(), limits))
	goal := callTool(ctx, tools, "create_goal", `{"objective":"Ship it"}`).Goal
	requireEqual(t, goal.Activation, goalsidecar.Disarmed)
	requireEqual(t, must(session.Driver(ctx)), nil)

	must(session.Resume(ctx, goal.Ref()))
	goal = must(session.StartRound(ctx, goalsidecar.WithWillEnd())).Goal
	must(session.Charge(ctx, goalsidecar.WithInputTokens(5), goalsidecar.WithCachedInputTokens(90), goalsidecar.WithSource("search")))
	claim := fmt.Appendf(nil, `{"goal_id":%q,"revision":%d,"action":"complete","evidence":"It builds"}`, goal.ID, goal.Revision)
	must(session.CallTool(ctx, "update_goal", claim, goalsidecar.WithRound(1)))
	goal = must(session.EndRound(ctx, goal.ID, 1, core.Done, goalsidecar.WithTokens(2), goalsidecar.WithSummary("Built the parser")))
	requireEqual(t, goal.Usage.Tokens, 7)
	must(session.RejectClaim(ctx, goal.Ref(), "Tests fail \xff"))
	prompt := must(session.StartRound(ctx, goalsidecar.WithWillEnd())).Prompt
	requireErrorType[error](t, errors.New(prompt), "Built the parser", "Tests fail")

	wait := goalsidecar.WithWait(goalsidecar.Delay{For: time.Hour, Reason: "CI"})
	requireEqual(t, must(session.EndRound(ctx, goal.ID, 2, core.Done, wait, goalsidecar.WithFingerprint("push"))).Wait.Ms, 3_600_000)
	requireEqual(t, must(session.Tell(ctx, "CI is done")).Wait, nil)
}

func TestRound_DeliversMoreUnconfirmedChargesThanFitInReply(t *testing.T) {
	const chargeCount = 520
	db := newDB(t)
	client := spawnClient(t, goalsidecar.SpawnOptions{DB: db})
	session := client.Session("s")
	must(session.Create(t.Context(), "Ship it"))
	turn := func(ctx context.Context, round *goalsidecar.Round) (goalsidecar.TurnResult, error) {
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		for range chargeCount {
			panicOnError(round.Charge(cancelled, goalsidecar.WithTokens(1)))
		}
		return claimCompletion(ctx, session, round)
	}
	must(session.Run(t.Context(), turn, goalsidecar.RunOptions{}))
	panicOnError(client.Close())
	goal := must(spawnClient(t, goalsidecar.SpawnOptions{DB: db}).Session("s").Get(t.Context()))
	requireEqual(t, goal.Usage.Tokens, chargeCount)
}
