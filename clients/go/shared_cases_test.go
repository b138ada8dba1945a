//go:build unix

package goalsidecar_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gs "github.com/goal-sidecar/goal-sidecar/clients/go"
)

// readSharedCases decodes a file of the cases that all three clients run.
func readSharedCases[T any](name string) (cases T) {
	text := string(must(os.ReadFile(filepath.Join(sourceDir, "../testdata", name))))
	panicOnError(json.Unmarshal([]byte(strings.ReplaceAll(text, "{padding}", strings.Repeat("x", 700_000))), &cases))
	return cases
}

func claimCompletion(ctx context.Context, session *gs.Session, round *gs.Round) (gs.TurnResult, error) {
	arguments := fmt.Appendf(nil, `{"goal_id":%q,"revision":%d,"action":"complete"}`, round.Goal.ID, round.Goal.Revision)
	_, err := session.CallTool(ctx, "update_goal", arguments, gs.WithRound(round.Number))
	return gs.TurnResult{}, err
}

func buildChargeOptions(charge map[string]any) (options []gs.Option) {
	counters := map[string]func(gs.Int) gs.Option{
		"tokens": gs.WithTokens, "inputTokens": gs.WithInputTokens, "cachedInputTokens": gs.WithCachedInputTokens, "outputTokens": gs.WithOutputTokens,
		"cacheWriteTokens": gs.WithCacheWriteTokens, "cacheWrite1hTokens": gs.WithCacheWrite1hTokens,
	}
	labels := map[string]func(string) gs.Option{"source": gs.WithSource, "model": gs.WithModel, "priceVariant": gs.WithPriceVariant}
	for key, value := range charge {
		switch value := value.(type) {
		case float64:
			options = append(options, counters[key](gs.Int(value)))
		case string:
			options = append(options, labels[key](value))
		default:
			options = append(options, gs.WithUnknownUsage())
		}
	}
	return options
}

func TestRun_PassesSharedTurnScenarios(t *testing.T) {
	type scenario struct {
		Budget gs.Budget
		Turns  []struct {
			Charge map[string]any
			Result gs.TurnResult
		}
		Verdict gs.Verdict
		Expect  map[string]any
	}
	client := spawnClient(t, gs.SpawnOptions{})
	for name, c := range readSharedCases[map[string]scenario]("turn-scenarios.json") {
		t.Run(name, func(t *testing.T) {
			session := client.Session(name)
			goal := must(session.Create(t.Context(), "Ship it", gs.WithCompletion(gs.VerifiedCompletion)))
			must(session.Edit(t.Context(), goal.Ref(), gs.WithTokenBudget(c.Budget.Tokens), gs.WithIdleRounds(c.Budget.IdleRounds)))
			turn := func(ctx context.Context, round *gs.Round) (gs.TurnResult, error) {
				if int(round.Number) > len(c.Turns) {
					return claimCompletion(ctx, session, round)
				}
				step := c.Turns[round.Number-1]
				if step.Charge == nil {
					return step.Result, nil
				}
				return step.Result, round.Charge(ctx, buildChargeOptions(step.Charge)...)
			}
			c.Verdict.Complete = true
			verify := func(context.Context, *gs.GoalView) (gs.Verdict, error) { return c.Verdict, nil }
			must(session.Run(t.Context(), turn, gs.RunOptions{Verify: verify}))

			var stored map[string]any
			panicOnError(json.Unmarshal(must(client.CallRaw(t.Context(), "goals.get", map[string]string{"session": name})), &stored))
			for path, expected := range c.Expect {
				value := stored["goal"]
				for key := range strings.SplitSeq(path, ".") {
					object, _ := value.(map[string]any)
					value = object[key]
				}
				requireEqual(t, []any{path, value}, []any{path, expected})
			}
		})
	}
}

// awsError has the method by which the AWS SDK names an error.
type awsError struct{ code string }

func (e awsError) Error() string     { return "the stream failed" }
func (e awsError) ErrorCode() string { return e.code }

type errorStep struct {
	Status      int
	Headers     map[string]string
	Body, Event json.RawMessage
}

func (s errorStep) buildError(provider string) error {
	switch {
	case s.Status != 0:
		header := http.Header{}
		for name, value := range s.Headers {
			header.Set(name, value)
		}
		return &gs.HTTPError{Status: s.Status, Header: header, Body: s.Body}
	case s.Event == nil:
		return io.ErrUnexpectedEOF
	case provider == "bedrock":
		var event struct{ Type string }
		panicOnError(json.Unmarshal(s.Event, &event))
		return awsError{event.Type}
	}
	return &gs.HTTPError{Status: http.StatusOK, Body: s.Event}
}

func TestRun_ClassifiesSharedProviderErrors(t *testing.T) {
	type errorCase struct {
		Provider, Name string
		IsRetried      bool
		Step           errorStep
	}
	client := spawnClient(t, gs.SpawnOptions{})
	for _, c := range readSharedCases[[]errorCase]("provider-errors.json") {
		t.Run(c.Provider+" "+c.Name, func(t *testing.T) {
			session := client.Session(t.Name())
			must(session.Create(t.Context(), "Ship it"))
			turn := func(ctx context.Context, round *gs.Round) (gs.TurnResult, error) {
				if round.Attempt > 1 {
					return claimCompletion(ctx, session, round)
				}
				return gs.TurnResult{}, fmt.Errorf("call the model: %w", c.Step.buildError(c.Provider))
			}
			result, err := session.Run(t.Context(), turn, gs.RunOptions{RetryFor: 5 * time.Millisecond})
			requireEqual(t, []bool{result.Goal.Phase == gs.Complete, err == nil}, []bool{c.IsRetried, c.IsRetried})
		})
	}
}
