package goalsidecar

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// maxChargesInReply keeps a reply within the message size limit. Further unconfirmed charges are sent as separate calls.
const maxChargesInReply = 500

// TurnResult is the result that a turn reports. Every field is optional.
type TurnResult struct {
	// Tokens and CostMicros are the turn's totals, excluding its charges. An explicit 0 is a measurement; nil means not measured.
	Tokens, CostMicros *Int
	// The parts of the turn's tokens, as in a charge. They are an alternative to Tokens.
	InputTokens, CachedInputTokens, CacheWriteTokens, CacheWrite1hTokens, OutputTokens *Int
	// Model and PriceVariant identify the price of those parts, which applies if CostMicros is nil.
	Model, PriceVariant string
	// Progressed reports whether the turn made progress.
	Progressed *bool
	// Fingerprint is any text that identifies the turn's actions. If it matches a recent round's, the round is idle.
	Fingerprint string
	// Summary describes what the turn did, for later prompts and for users.
	Summary string
	// Wait delays the next round, and Retry requests another attempt at the same round.
	Wait, Retry *Delay
}

// Delay is a wait, or the backoff before a retry. If For is zero, the sidecar chooses the duration.
type Delay struct {
	For    time.Duration
	Reason string
}

// Round is the input of a turn. Its methods are safe for concurrent use.
type Round struct {
	Number Int
	// Attempt starts at 1 and increases with each retry of the round.
	Attempt Int
	Prompt  string
	// Context is the result of [Session.Context] at the start of the round, for the system prompt.
	Context string
	// Goal is the goal at the start of the round.
	Goal *GoalView
	// BoundTools has the model's Tools, bound to this round, and the Instructions for them.
	BoundTools

	session *Session

	mu        sync.Mutex
	maxTotals usageTotals
	// unconfirmed contains the charges that the sidecar has neither stored nor rejected.
	unconfirmed []*schema.ChargeParams
	// ended is set once the turn's reply has been built.
	ended bool
}

// usageTotals are the cumulative usage counters that a turn reports. The sidecar measures elapsed time itself.
type usageTotals struct {
	Tokens     *Int `json:"tokens,omitzero"`
	CostMicros *Int `json:"costMicros,omitzero"`
}

func (t usageTotals) toCounters() core.Measurements {
	return core.Measurements{Tokens: t.Tokens, CostMicros: t.CostMicros}
}

func (t usageTotals) mergeMax(other usageTotals) usageTotals {
	return usageTotals{maxOptional(t.Tokens, other.Tokens), maxOptional(t.CostMicros, other.CostMicros)}
}

func maxOptional(a, b *Int) *Int {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(max(*a, *b))
}

func newRound(session *Session, request *schema.TurnRequest, tools *ToolsResult) *Round {
	return &Round{
		Number: request.Round, Attempt: request.Attempt, Prompt: request.Prompt, Context: request.Context, Goal: request.Goal,
		BoundTools: session.bindTools(tools, WithGoalID(request.Goal.ID), WithRound(request.Round)), session: session,
	}
}

// Report stores the turn's cumulative totals, [WithTokens] and [WithCost], and stops the turn if a budget is exhausted.
// The maximum of each counter is used. During the turn it fails only for invalid options, because the turn's reply repeats the totals.
func (r *Round) Report(ctx context.Context, options ...Option) error {
	reported, err := applyOptions(usageTotals{}, options)
	if err != nil {
		return newInvalidParamsError(err)
	}
	counters := reported.toCounters()
	if err := counters.Check(); err != nil {
		return newInvalidParamsError(err)
	}
	r.mu.Lock()
	r.maxTotals = r.maxTotals.mergeMax(reported)
	late := r.ended
	r.mu.Unlock()

	params := schema.ReportRoundParams{Write: r.session.newWrite(), GoalID: r.Goal.ID, Round: &r.Number, Attempt: r.Attempt, Spend: counters.Spend()}
	if late {
		_, err = Call(context.WithoutCancel(ctx), r.session.client, MethodReportRound, params)
		return err
	}
	_, _ = Call(ctx, r.session.client, MethodReportRound, params)
	return nil
}

// Charge adds usage to this round, and takes the options of [Session.Charge]. During the turn it never returns a
// store, connection or context error, because the turn's reply includes every unconfirmed charge.
// After the turn it retries until the charge is stored.
func (r *Round) Charge(ctx context.Context, options ...Option) error {
	params := schema.ChargeParams{Write: r.session.newWrite(), Charge: core.Charge{GoalID: r.Goal.ID, Round: r.Number}}
	params.RequestID = new(rand.Text())
	params, err := applyOptions(params, options)
	if err == nil {
		err = params.Check()
	}
	if err != nil {
		return newInvalidParamsError(err)
	}
	r.mu.Lock()
	late := r.ended
	if !late {
		r.unconfirmed = append(r.unconfirmed, &params)
	}
	r.mu.Unlock()

	if late {
		// No reply will include this charge, and the turn's context is already cancelled.
		return r.session.client.deliverCharge(context.WithoutCancel(ctx), params)
	}
	_, err = Call(ctx, r.session.client, MethodCharge, params)
	if err != nil && !isPermanentError(err) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unconfirmed = slices.DeleteFunc(r.unconfirmed, func(other *schema.ChargeParams) bool { return other == &params })
	return err
}

// finishTurn marks the round as ended and builds the turn's reply.
func (r *Round) finishTurn(result TurnResult, failure *schema.HostError) *schema.TurnReply {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	reply := &schema.TurnReply{
		Measurements: r.maxTotals.mergeMax(usageTotals{result.Tokens, result.CostMicros}).toCounters(),
		TurnReport:   core.TurnReport{Progressed: result.Progressed, Fingerprint: sanitizeFingerprint(result.Fingerprint), Summary: sanitizeText(result.Summary)},
		TokenParts: core.TokenParts{
			InputTokens: result.InputTokens, CachedInputTokens: result.CachedInputTokens, OutputTokens: result.OutputTokens,
			CacheWriteTokens: result.CacheWriteTokens, CacheWrite1hTokens: result.CacheWrite1hTokens,
		},
		ModelRef: newModelRef(result.Model, result.PriceVariant),
		Error:    failure,
	}
	if wait := result.Wait; wait != nil {
		reply.Wait = &core.WaitRequest{Ms: Int(toMilliseconds(wait.For)), Reason: sanitizeText(wait.Reason)}
	}
	if retry := result.Retry; retry != nil {
		reply.Retry = &schema.RetryRequest{Ms: Int(toMilliseconds(retry.For)), Reason: sanitizeText(retry.Reason)}
	}
	var overflow []schema.ChargeParams
	for i, charge := range r.unconfirmed {
		if i < maxChargesInReply {
			reply.Charges = append(reply.Charges, *charge)
		} else {
			overflow = append(overflow, *charge)
		}
	}
	if len(overflow) > 0 {
		r.session.client.deliverInBackground(overflow)
	}
	return reply
}
