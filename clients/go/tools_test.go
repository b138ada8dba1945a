//go:build unix

package goalsidecar_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
)

func TestRound_HasContextAndBoundTools(t *testing.T) {
	client, session := createArmedSession(t)
	requireEqual(t, len(must(client.Tools(t.Context(), goalsidecar.WithRoundTools())).Tools), 2)
	var rejections []bool
	result := must(session.Run(t.Context(), func(ctx context.Context, round *Round) (TurnResult, error) {
		requireEqual(t, round.Context, must(session.Context(ctx)))
		requireEqual(t, strings.Contains(round.Context, "Ship it"), true)
		requireEqual(t, strings.Contains(round.Context, "Use v2."), round.Number == 2)
		requireEqual(t, len(round.Tools), 2)
		if round.Number == 1 {
			must(session.Tell(ctx, "Use v2."))
		}
		rejections = append(rejections, callTool(ctx, round.BoundTools, "update_goal", `{"action":"complete"}`).IsError)
		return TurnResult{}, nil
	}, RunOptions{}))
	requireEqual(t, fmt.Sprint(result.Reason, rejections), "complete[true false]")
	requireEqual(t, must(session.Context(t.Context())), "")
}
