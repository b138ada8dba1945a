package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
)

// scriptedModel is a fake model with its tools. A harness would pass round.Prompt and round.Tools to a real model.
type scriptedModel struct {
	// killSidecar kills the sidecar.
	killSidecar  func()
	billedTokens goalsidecar.Int
	refundsFixed bool
}

func (m *scriptedModel) runTurn(ctx context.Context, round *goalsidecar.Round) (goalsidecar.TurnResult, error) {
	actor := fmt.Sprint("round ", round.Number)
	if round.Number == 1 && round.Attempt == 1 {
		printEvent(actor, "the provider answers 529, overloaded")
		return goalsidecar.TurnResult{}, &goalsidecar.HTTPError{Status: 529, Header: http.Header{"Retry-After": {"1"}}}
	}
	m.chargeTokens(ctx, round)
	switch {
	case round.Number == 1:
		printEvent(actor, "is tried again, ports the invoices, and waits for CI")
		wait := &goalsidecar.Delay{For: time.Second, Reason: "CI"}
		return goalsidecar.TurnResult{Fingerprint: "edit invoices.go", Summary: "Ported the invoices.", Wait: wait}, nil
	case round.Number == 2:
		printEvent(actor, "says that it is done")
		return goalsidecar.TurnResult{}, claimCompletion(ctx, round, "CI is green.")
	case round.Number == 3:
		printEvent(actor, "starts on the refunds, and the sidecar is killed with kill -9")
		m.killSidecar()
		<-ctx.Done()
		return goalsidecar.TurnResult{}, nil
	case strings.Contains(round.Prompt, "TestRefunds fails"):
		printEvent(actor, "finds the failure in its prompt, fixes it, and says that it is done")
		m.refundsFixed = true
	}
	return goalsidecar.TurnResult{}, claimCompletion(ctx, round, "Fixed the refunds.")
}

func (m *scriptedModel) chargeTokens(ctx context.Context, round *goalsidecar.Round) {
	tokens := 1000 + 500*round.Number
	m.billedTokens += tokens
	panicOnError(round.Charge(ctx, goalsidecar.WithTokens(tokens)))
}

// claimCompletion calls update_goal, as a model does when it thinks that the goal is complete.
func claimCompletion(ctx context.Context, round *goalsidecar.Round, evidence string) error {
	arguments := fmt.Sprintf(`{"action":"complete","note":%q}`, evidence)
	for _, tool := range round.Tools {
		if tool.Name == "update_goal" {
			_, err := tool.Call(ctx, []byte(arguments))
			return err
		}
	}
	return fmt.Errorf("round %d has no update_goal", round.Number)
}

// runTests verifies a completion claim. A harness would run the project's real tests.
func (m *scriptedModel) runTests(context.Context, *goalsidecar.GoalView) (goalsidecar.Verdict, error) {
	if !m.refundsFixed {
		printEvent("tests", "TestRefunds fails, so the claim is rejected")
		return goalsidecar.Verdict{Feedback: "TestRefunds fails."}, nil
	}
	printEvent("tests", "pass")
	return goalsidecar.Verdict{Complete: true}, nil
}
