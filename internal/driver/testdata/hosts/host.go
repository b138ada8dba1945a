// The test host for the Go client. README.md lists its commands and events.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	schemajson "github.com/goccy/go-json/v2"

	goals "github.com/goal-sidecar/goal-sidecar/clients/go"
)

type object = map[string]any

// arguments is the union of all commands' arguments. Keys match case-insensitively, and unknown keys are dropped.
type arguments struct {
	Verify, BeforeRound, WaitForResume      bool
	VerifyBlocked                           bool
	RetryForMs, MaxResetMs, VerifyTimeoutMs *int64

	goals.Verdict
	Progressed           *bool
	Fingerprint, Summary string
	Wait, Retry          *delay

	Message, Code      string
	Status, RetryAfter int

	Source, RequestID, Text, Name string
	Arguments                     json.RawMessage
	Drive                         *bool
	Limits                        struct{ Budget struct{ Tokens goals.Int } }
}

type delay struct {
	Ms     int64
	Reason string
}

func (d *delay) toClientDelay() *goals.Delay {
	if d == nil {
		return nil
	}
	return &goals.Delay{For: time.Duration(d.Ms) * time.Millisecond, Reason: d.Reason}
}

// outcome is what a callback returns.
type outcome struct {
	arguments
	err error
}

type testHost struct {
	client  *goals.Client
	session *goals.Session
	cancel  context.CancelFunc
	// pending holds an outcome channel for each callback that has not returned, oldest first.
	pending chan chan outcome

	mu    sync.Mutex
	round *goals.Round
}

func writeMessage(name string, value any) {
	line, err := schemajson.Marshal([]any{name, value})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", line)
}

func main() {
	ctx := context.Background()
	client, err := goals.Spawn(ctx, goals.SpawnOptions{Binary: os.Args[1], DB: os.Args[2]})
	if err != nil {
		log.Fatal(err)
	}
	h := &testHost{client: client, session: client.Session("scenario"), pending: make(chan chan outcome, 10)}
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var name string
		var raw json.RawMessage
		var args arguments
		if err := errors.Join(input.Decode(&[]any{&name, &raw}), json.Unmarshal(raw, &args)); err != nil {
			log.Fatal(err)
		}
		response, err := h.executeCommand(ctx, name, args, raw)
		if err != nil {
			response = object{"rejected": err.Error()}
		}
		writeMessage("response", response)
	}
}

func (h *testHost) executeCommand(ctx context.Context, name string, args arguments, raw json.RawMessage) (any, error) {
	h.mu.Lock()
	round := h.round
	h.mu.Unlock()
	switch name {
	case "run", "serve":
		ctx, h.cancel = context.WithCancel(ctx)
		go h.runLoop(ctx, args, name == "serve")
	case "cancel":
		h.cancel()
	case "return":
		<-h.pending <- outcome{arguments: args}
	case "throw":
		<-h.pending <- outcome{err: args.newProviderError()}
	case "charge":
		return nil, round.Charge(ctx, args.buildOptions()...)
	case "report":
		return nil, round.Report(ctx, args.buildOptions()...)
	case "tool":
		return args.callTool(ctx, round.BoundTools)
	case "human-tool":
		tools, err := h.session.HumanTools(ctx, args.buildOptions()...)
		if err != nil {
			return nil, err
		}
		return args.callTool(ctx, tools)
	case "session-charge":
		return h.session.Charge(ctx, args.buildOptions()...)
	case "tell":
		return h.session.Tell(ctx, args.Text)
	case "driver":
		return h.session.Driver(ctx)
	case "mutate":
		return h.client.CallRaw(ctx, "goals.mutate", raw)
	case "sidecar":
		return h.client.PID(), nil
	default:
		return nil, fmt.Errorf("unknown command %q", name)
	}
	return nil, nil
}

func (h *testHost) handleCallback(ctx context.Context, name string, request object) outcome {
	reply := make(chan outcome, 1)
	h.pending <- reply
	writeMessage(name, request)
	for stop := ctx.Done(); ; stop = nil {
		select {
		case result := <-reply:
			return result
		case <-stop:
			reason, _ := errors.AsType[goals.StopReason](context.Cause(ctx))
			writeMessage("signal", object{"reason": string(reason)})
		}
	}
}

func (h *testHost) handleTurn(ctx context.Context, round *goals.Round) (goals.TurnResult, error) {
	h.mu.Lock()
	h.round = round
	h.mu.Unlock()
	result := h.handleCallback(ctx, "turn", object{"round": round.Number, "attempt": round.Attempt, "prompt": round.Prompt, "goal": round.Goal})
	return goals.TurnResult{
		Tokens: result.Tokens, CostMicros: result.CostMicros, Progressed: result.Progressed,
		Fingerprint: result.Fingerprint, Summary: result.Summary, Wait: result.Wait.toClientDelay(), Retry: result.Retry.toClientDelay(),
	}, result.err
}

func (h *testHost) runLoop(ctx context.Context, args arguments, serve bool) {
	options := goals.RunOptions{
		WaitForResume: args.WaitForResume, VerifyBlocked: args.VerifyBlocked,
		RetryFor: toClientDuration(args.RetryForMs), MaxReset: toClientDuration(args.MaxResetMs), VerifyTimeout: toClientDuration(args.VerifyTimeoutMs),
		OnResult: func(result *goals.RunResult, _ error) { writeMessage("result", result) },
	}
	if args.Verify {
		options.Verify = func(ctx context.Context, goal *goals.GoalView) (goals.Verdict, error) {
			reply := h.handleCallback(ctx, "verify", object{"goal": goal})
			return reply.Verdict, reply.err
		}
	}
	if args.BeforeRound {
		options.BeforeRound = func(ctx context.Context, goal *goals.GoalView) error {
			return h.handleCallback(ctx, "before-round", object{"goal": goal}).err
		}
	}
	if serve {
		writeRunResult("served", nil, h.session.Serve(ctx, h.handleTurn, options))
		return
	}
	result, err := h.session.Run(ctx, h.handleTurn, options)
	writeRunResult("ended", result, err)
}

func writeRunResult(name string, result any, err error) {
	if err != nil {
		name, result = "raised", object{"message": err.Error()}
	}
	writeMessage(name, result)
}

// toClientDuration converts ms to the client's convention, where 0 selects the default and a negative value means zero.
func toClientDuration(ms *int64) time.Duration {
	switch {
	case ms == nil:
		return 0
	case *ms == 0:
		return -1
	}
	return time.Duration(*ms) * time.Millisecond
}

func (a *arguments) newProviderError() error {
	err := errors.New(a.Message)
	if a.Code == "ECONNRESET" {
		return fmt.Errorf("%w: %w", err, syscall.ECONNRESET)
	}
	if a.Status == 0 {
		return err
	}
	header := http.Header{}
	if a.RetryAfter != 0 {
		header.Set("Retry-After", strconv.Itoa(a.RetryAfter))
	}
	return &goals.HTTPError{Status: a.Status, Header: header, Err: err}
}

func (a *arguments) buildOptions() []goals.Option {
	var options []goals.Option
	addUsage := func(with func(goals.Int) goals.Option, value *goals.Int) {
		if value != nil {
			options = append(options, with(*value))
		}
	}
	addUsage(goals.WithTokens, a.Tokens)
	addUsage(goals.WithCost, a.CostMicros)
	addUsage(goals.WithInputTokens, a.InputTokens)
	addUsage(goals.WithCachedInputTokens, a.CachedInputTokens)
	addUsage(goals.WithOutputTokens, a.OutputTokens)
	if a.Source != "" {
		options = append(options, goals.WithSource(a.Source))
	}
	if a.RequestID != "" {
		options = append(options, goals.WithRequestID(a.RequestID))
	}
	if a.Drive != nil && !*a.Drive {
		options = append(options, goals.WithoutDriving())
	}
	if tokens := a.Limits.Budget.Tokens; tokens != 0 {
		options = append(options, goals.WithLimits(goals.WithTokenBudget(tokens)))
	}
	return options
}

func (a *arguments) callTool(ctx context.Context, bound goals.BoundTools) (any, error) {
	for _, tool := range bound.Tools {
		if tool.Name == a.Name {
			return tool.Call(ctx, a.Arguments)
		}
	}
	return nil, fmt.Errorf("unknown tool %q", a.Name)
}
