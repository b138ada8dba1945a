package goalsidecar

import (
	"bytes"
	"context"
	"iter"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Session is one conversation's goal. Where a method takes a ref, pass the Ref() of the last view that you read.
// Every method that writes takes [WithRequestID].
type Session struct {
	client *Client
	id     string
}

// ID returns the session's name.
func (s *Session) ID() string { return s.id }

func (s *Session) newTarget() schema.Target { return schema.Target{Session: s.id} }

func (s *Session) newWrite() schema.Write { return schema.Write{Target: s.newTarget()} }

// Get returns the goal, or nil if there is none.
func (s *Session) Get(ctx context.Context) (*GoalView, error) {
	return extractGoal(Call(ctx, s.client, MethodGet, schema.GetParams{Target: s.newTarget()}))
}

// Create creates a goal, armed for this client. It takes [WithMaxGoalRounds], the budgets, [WithCompletion]
// and [WithoutDriving]. Like every operation, it also takes [WithActor] and [WithNote].
func (s *Session) Create(ctx context.Context, objective string, options ...Option) (*GoalView, error) {
	params := schema.MutateParams{Write: s.newWrite(), Operation: core.Create, Objective: core.NewInput(objective)}
	return extractMutatedGoal(Call(ctx, s.client, MethodMutate, params, options...))
}

// Edit changes the fields that its options set: [WithObjective], [WithFeedback], [WithMaxGoalRounds], the budgets
// or [WithCompletion].
func (s *Session) Edit(ctx context.Context, ref Ref, options ...Option) (*GoalView, error) {
	return extractMutatedGoal(Call(ctx, s.client, MethodMutate, s.newMutateParams(core.Edit, ref), options...))
}

// Pause pauses an active goal.
func (s *Session) Pause(ctx context.Context, ref Ref, options ...Option) (*GoalView, error) {
	return extractMutatedGoal(Call(ctx, s.client, MethodMutate, s.newMutateParams(core.Pause, ref), options...))
}

// Resume makes the goal active, and arms it for this client unless [WithoutDriving] is set.
func (s *Session) Resume(ctx context.Context, ref Ref, options ...Option) (*GoalView, error) {
	return extractMutatedGoal(Call(ctx, s.client, MethodMutate, s.newMutateParams(core.Resume, ref), options...))
}

// Complete marks the goal as done. It accepts a claim.
func (s *Session) Complete(ctx context.Context, ref Ref, options ...Option) (*GoalView, error) {
	return extractMutatedGoal(Call(ctx, s.client, MethodMutate, s.newMutateParams(core.Finish, ref), options...))
}

// Block blocks an active goal. code is lower-kebab-case, and message is human-readable.
func (s *Session) Block(ctx context.Context, ref Ref, code, message string, options ...Option) (*GoalView, error) {
	params := s.newMutateParams(core.Block, ref)
	params.Reason = core.NewInput(BlockedReason{Code: code, Message: message})
	return extractMutatedGoal(Call(ctx, s.client, MethodMutate, params, options...))
}

// Clear removes the goal, and returns the ref of its tombstone.
func (s *Session) Clear(ctx context.Context, ref Ref, options ...Option) (Ref, error) {
	result, err := Call(ctx, s.client, MethodMutate, s.newMutateParams(core.Clear, ref), options...)
	if err != nil {
		return Ref{}, err
	}
	return result.Ref, nil
}

func (s *Session) newMutateParams(operation Operation, ref Ref) schema.MutateParams {
	return schema.MutateParams{Write: s.newWrite(), Operation: operation, Ref: new(schema.GoalRef(ref))}
}

// StartRound atomically checks and counts the next round. Run a turn only if the result is Admitted.
// It takes [WithRef], [WithWillEnd], [WithActor] and [WithNote].
func (s *Session) StartRound(ctx context.Context, options ...Option) (*StartRoundResult, error) {
	return Call(ctx, s.client, MethodStartRound, schema.StartRoundParams{Write: s.newWrite()}, options...)
}

// ReportRound reports one round's running totals: [WithTokens], [WithCost], [WithElapsed] and [WithProgress].
func (s *Session) ReportRound(ctx context.Context, goalID string, round Int, options ...Option) (*GoalView, error) {
	params := schema.ReportRoundParams{Write: s.newWrite(), GoalID: goalID, Round: &round}
	return extractGoal(Call(ctx, s.client, MethodReportRound, params, options...))
}

// EndRound stores a round's outcome, in a custom loop that starts its rounds [WithWillEnd]. It takes the
// options of ReportRound, [WithFingerprint], [WithSummary], [WithWait] and [WithReason].
func (s *Session) EndRound(ctx context.Context, goalID string, round Int, outcome Outcome, options ...Option) (*GoalView, error) {
	params := schema.EndRoundParams{Write: s.newWrite(), RoundResult: core.RoundResult{GoalID: goalID, Round: round, Outcome: outcome}}
	return extractGoal(Call(ctx, s.client, MethodEndRound, params, options...))
}

// RejectClaim rejects the model's claim, in a custom loop. feedback is sanitized and truncated.
func (s *Session) RejectClaim(ctx context.Context, ref Ref, feedback string, options ...Option) (*GoalView, error) {
	params := schema.RejectClaimParams{Write: s.newWrite(), Ref: new(schema.GoalRef(ref)), Feedback: sanitizeText(feedback)}
	return extractGoal(Call(ctx, s.client, MethodRejectClaim, params, options...))
}

// Charge adds usage to the goal, in or between rounds, and returns the goal if there is one. It takes [WithCost],
// [WithSource], [WithModel], [WithPriceVariant], and either [WithTokens] or its parts, such as [WithInputTokens].
func (s *Session) Charge(ctx context.Context, options ...Option) (*GoalView, error) {
	return extractGoal(Call(ctx, s.client, MethodCharge, schema.ChargeParams{Write: s.newWrite()}, options...))
}

// Tell adds user feedback to the next round, ends a wait, and resumes a goal blocked on a question. It takes [WithoutDriving].
func (s *Session) Tell(ctx context.Context, text string, options ...Option) (*GoalView, error) {
	return extractGoal(Call(ctx, s.client, MethodTell, schema.TellParams{Write: s.newWrite(), Text: sanitizeText(text)}, options...))
}

// Driver returns the status of the session's loop, in any process, or nil if none is running.
func (s *Session) Driver(ctx context.Context) (*DriverStatus, error) {
	result, err := Call(ctx, s.client, MethodDriver, schema.DriverParams{Target: s.newTarget()})
	if err != nil {
		return nil, err
	}
	return result.Driver, nil
}

// Disarm stops driving the goal, and returns it if there is one. Call it when you reopen a session.
func (s *Session) Disarm(ctx context.Context) (*GoalView, error) {
	return extractGoal(Call(ctx, s.client, MethodDisarm, schema.DisarmParams{Target: s.newTarget()}))
}

// Fork copies the history into a new session, and returns that session's goal if it has one.
// It takes [WithThroughSeq], [WithActor] and [WithNote].
func (s *Session) Fork(ctx context.Context, child string, options ...Option) (*GoalView, error) {
	return extractGoal(Call(ctx, s.client, MethodFork, schema.ForkParams{Write: s.newWrite(), Child: child}, options...))
}

// Delete permanently removes the session's events, and returns the forks that retain a copy. It takes [WithActor] and [WithNote].
func (s *Session) Delete(ctx context.Context, options ...Option) (forks []string, err error) {
	result, err := Call(ctx, s.client, MethodDelete, schema.DeleteParams{Write: s.newWrite()}, options...)
	if err != nil {
		return nil, err
	}
	return result.Forks, nil
}

// History reads one page of events, oldest first. It takes [WithAfter] and [WithPageSize].
func (s *Session) History(ctx context.Context, options ...Option) (*HistoryResult, error) {
	return Call(ctx, s.client, MethodHistory, schema.HistoryParams{Target: s.newTarget()}, options...)
}

// Events iterates over the events of History, with automatic pagination. Iteration stops after an error.
func (s *Session) Events(ctx context.Context, options ...Option) iter.Seq2[HistoryEvent, error] {
	return iteratePages(options, func(options []Option) ([]HistoryEvent, *Option, error) {
		page, err := s.History(ctx, options...)
		if err != nil {
			return nil, nil, err
		}
		if page.Next == nil {
			return page.Events, nil, nil
		}
		return page.Events, new(WithAfter(*page.Next)), nil
	})
}

// CallTool runs one of the model's tools with the model's JSON arguments. An invalid tool call
// returns a result with IsError, for the model to read. It takes [WithHumanTurn], [WithGoalID], [WithRound] and [WithLimits].
func (s *Session) CallTool(ctx context.Context, name string, arguments []byte, options ...Option) (*TextResult, error) {
	params := schema.CallToolParams{Write: s.newWrite(), Name: name, Arguments: encodeToolArguments(arguments)}
	return Call(ctx, s.client, MethodCallTool, params, options...)
}

// Command runs a /goal command; line is the user's text after /goal. It takes [WithoutDriving] and [WithLimits].
func (s *Session) Command(ctx context.Context, line string, options ...Option) (*TextResult, error) {
	return Call(ctx, s.client, MethodCommand, schema.CommandParams{Write: s.newWrite(), Line: &line}, options...)
}

// Watch subscribes to every later change to the session, from any process, until the context is done or the watch is closed.
func (s *Session) Watch(ctx context.Context) (*Watch, error) {
	return s.client.connection.openWatch(ctx, scope{session: s.id})
}

// encodeToolArguments encodes invalid JSON as a string, so that the sidecar reports the error to the model.
func encodeToolArguments(arguments []byte) jsontext.Value {
	if len(bytes.TrimSpace(arguments)) == 0 {
		return nil
	}
	if jsontext.Value(arguments).IsValid(jsontext.AllowDuplicateNames(true)) {
		return arguments
	}
	quoted, _ := jsontext.AppendQuote(nil, arguments) // Its only error reports invalid UTF-8, which it has replaced.
	return quoted
}

func extractGoal(result *schema.GoalResult, err error) (*GoalView, error) {
	if err != nil {
		return nil, err
	}
	return result.Goal, nil
}

func extractMutatedGoal(result *MutateResult, err error) (*GoalView, error) {
	if err != nil {
		return nil, err
	}
	return result.Goal, nil
}
