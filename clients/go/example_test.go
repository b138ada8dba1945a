package goalsidecar_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func Example() {
	ctx := context.Background()
	goals, err := goalsidecar.Spawn(ctx, goalsidecar.SpawnOptions{DB: "goals.db"})
	if err != nil {
		log.Fatal(err)
	}
	defer goals.Close()

	session := goals.Session("chat-1")
	goal, err := session.Create(ctx, "Ship it", goalsidecar.WithMaxGoalRounds(40))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := session.Edit(ctx, goal.Ref(), goalsidecar.WithTokenBudget(50_000)); err != nil {
		log.Fatal(err)
	}

	_, err = session.Pause(ctx, goal.Ref())
	var refusal *goalsidecar.GoalError
	if errors.As(err, &refusal) {
		fmt.Println(refusal.Code, refusal.Goal.Revision)
	}
	// Output: GOAL_STALE_REVISION 2
}

func ExampleSession_Run() {
	ctx := context.Background()
	goals, err := goalsidecar.Spawn(ctx, goalsidecar.SpawnOptions{DB: "run.db"})
	if err != nil {
		log.Fatal(err)
	}
	defer goals.Close()
	session := goals.Session("chat-1")
	if _, err := session.Create(ctx, "Ship it", goalsidecar.WithTokenBudget(1000)); err != nil {
		log.Fatal(err)
	}

	turn := func(ctx context.Context, round *goalsidecar.Round) (goalsidecar.TurnResult, error) {
		// Here a host gives round.Prompt and round.Tools to its model, and charges each call.
		err := round.Charge(ctx, goalsidecar.WithInputTokens(300), goalsidecar.WithOutputTokens(100))
		return goalsidecar.TurnResult{Fingerprint: fmt.Sprint("step ", round.Number)}, err
	}
	result, err := session.Run(ctx, turn, goalsidecar.RunOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Rounds, result.Goal.Usage.Tokens, result.Goal.BlockedReason.Code)
	// Output: 3 1200 token-budget
}

func ExampleSession_StartRound() {
	ctx := context.Background()
	goals, err := goalsidecar.Spawn(ctx, goalsidecar.SpawnOptions{DB: "rounds.db"})
	if err != nil {
		log.Fatal(err)
	}
	defer goals.Close()
	session := goals.Session("chat-1")
	if _, err := session.Create(ctx, "Ship it", goalsidecar.WithTokenBudget(1000)); err != nil {
		log.Fatal(err)
	}

	for {
		start, err := session.StartRound(ctx)
		if err != nil {
			log.Fatal(err)
		}
		if !start.Admitted {
			fmt.Println(start.Reason, start.Goal.BlockedReason.Code)
			break
		}
		// Here a host would give start.Prompt to its model.
		goal, err := session.ReportRound(ctx, start.Goal.ID, start.Round, goalsidecar.WithTokens(600))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("round", start.Round, "tokens", goal.Usage.Tokens)
	}
	// Output:
	// round 1 tokens 600
	// round 2 tokens 1200
	// blocked token-budget
}

func ExampleSession_Watch() {
	ctx := context.Background()
	goals, err := goalsidecar.Spawn(ctx, goalsidecar.SpawnOptions{DB: "watch.db"})
	if err != nil {
		log.Fatal(err)
	}
	defer goals.Close()
	session := goals.Session("chat-1")

	watch, err := session.Watch(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, line := range []string{"Ship it", "pause", "clear"} {
		if _, err := session.Command(ctx, line); err != nil {
			log.Fatal(err)
		}
	}
	for change, err := range watch.Changes() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(change.Seq, change.Operation)
		if change.Goal == nil {
			break
		}
	}
	// Output:
	// 1 create
	// 2 pause
	// 3 clear
}

func ExampleCall() {
	ctx := context.Background()
	goals, err := goalsidecar.Spawn(ctx, goalsidecar.SpawnOptions{DB: "call.db"})
	if err != nil {
		log.Fatal(err)
	}
	defer goals.Close()

	params := schema.CommandParams{Line: new("Ship it")}
	params.Session = "chat-1"
	for range 2 {
		result, err := goalsidecar.Call(ctx, goals, goalsidecar.MethodCommand, params, goalsidecar.WithRequestID("message-7"))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Seq, result.Replayed)
	}
	// Output:
	// 1 false
	// 1 true
}
