// Package reviewer has a coding agent judge another agent's claim.
//
// The reviewer runs in its own process and conversation, which are not stored. It is denied every tool call that
// is not a read, and has no goal tools. Only a call of its verdict tool is a verdict: its text never accepts a claim.
package reviewer

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Timeout limits one review.
const Timeout = 30 * time.Minute

// Result is the outcome of a review.
type Result struct {
	Verdict core.Verdict
	// Reason is the reviewer's reason, or why there is no verdict.
	Reason string
	// IsTransient is set if there is no verdict because of a failure that a retry after RetryAfter may not have.
	IsTransient bool
	RetryAfter  time.Duration
}

// Review has options.Agent judge the claim in prompt, in directory. Its spend is charged to the round of the claim in request.
func Review(ctx context.Context, options acp.Options, directory string, request *schema.Callback, prompt string) *Result {
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, fmt.Errorf("it timed out after %s", Timeout))
	defer cancel()
	var submitted atomic.Pointer[Result]
	submitVerdict := func(params *schema.CallToolParams) (*schema.TextResult, error) {
		verdict, reason, err := goaltools.ParseVerdict(params.Arguments)
		if err != nil {
			return &schema.TextResult{IsError: true, Text: goaltools.FormatError(err)}, nil
		}
		submitted.Store(&Result{Verdict: verdict, Reason: options.Redactor.Redact(reason)})
		return &schema.TextResult{Text: goaltools.VerdictRecorded}, nil
	}
	options.Allow, options.PromptUser = []string{"read", "search", "think"}, nil
	options.CustomTools = &acp.CustomTools{Definitions: goaltools.ListReviewTools(), Call: submitVerdict}
	options.ChargeSource = core.VerifierSource
	worker := acp.NewWorker(acp.WorkerOptions{Options: options, Dir: directory, IsTemporary: true})
	defer worker.Close()

	// A denied permission ends the turn of some agents, so a reviewer may need more than one reminder.
	for _, text := range []string{prompt, goaltools.VerdictReminder, goaltools.VerdictReminder} {
		turn := worker.RunTurn(ctx, &schema.TurnRequest{Callback: *request, Round: request.Goal.RoundsStarted, Attempt: 1, Prompt: text})
		if result := submitted.Load(); result != nil {
			return result
		}
		if result := describeFailure(ctx, turn); result != nil {
			result.Reason = options.Redactor.Redact(result.Reason)
			return result
		}
	}
	return &Result{Verdict: core.NoVerdict, Reason: "It did not call " + goaltools.SubmitVerdictTool + "."}
}

// describeFailure returns nil if turn ended normally.
func describeFailure(ctx context.Context, turn *acp.TurnResult) *Result {
	result := &Result{Verdict: core.NoVerdict}
	switch failure := turn.Failure; {
	case ctx.Err() != nil:
		result.Reason = "It was stopped: " + context.Cause(ctx).Error()
	case failure != nil:
		result.Reason = failure.Message
		result.IsTransient, result.RetryAfter = failure.Kind == acp.ReportedError && failure.IsRetryable(), failure.RetryAfter
	case turn.Reply.Retry != nil:
		result.Reason, result.IsTransient, result.RetryAfter = turn.Reply.Retry.Reason, true, core.Duration(turn.Reply.Retry.Ms)
	case turn.Reply.Error != nil:
		result.Reason = turn.Reply.Error.Message
	default:
		return nil
	}
	return result
}
