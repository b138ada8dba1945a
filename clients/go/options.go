package goalsidecar

import (
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// Option sets an optional member of a call's params. If two options set the same member, the later one wins.
// A call that does not accept the member fails with a [ProtocolError] that names it.
type Option struct {
	// name is the member's name on the wire. It is empty in the zero Option, which sets nothing.
	name string
	// value is the member's value. If it is a []Option, the member is an object with those members.
	value any
}

func newOption(name string, value any) Option { return Option{name, value} }

func newBudgetOption(name string, limit any) Option {
	return newOption("budget", []Option{newOption(name, limit)})
}

// applyOptions returns params with the options merged in, as if their members had been in its JSON.
func applyOptions[P any](params P, options []Option) (P, error) {
	if len(options) == 0 {
		return params, nil
	}
	// Merging writes through pointers, which the caller may share, so it is done on a deep copy.
	var merged P
	allowDuplicates := jsontext.AllowDuplicateNames(true)
	text, err := json.Marshal(&params, allowDuplicates)
	if err != nil {
		return merged, err
	}
	if err := json.Unmarshal(text, &merged, allowDuplicates); err != nil {
		return merged, core.DescribeDecodeError(err)
	}

	// The options are decoded together. If decoded one at a time, a valid budget would mask an earlier out-of-range one.
	members := map[string]any{}
	setMembers(members, options)
	text, err = json.Marshal(members)
	if err != nil {
		return merged, err
	}
	err = core.Decode(text, &merged)
	return merged, err
}

func setMembers(object map[string]any, options []Option) {
	for _, option := range options {
		if inner, ok := option.value.([]Option); ok {
			if object[option.name] == nil {
				object[option.name] = map[string]any{}
			}
			setMembers(object[option.name].(map[string]any), inner)
		} else if option.name != "" {
			object[option.name] = option.value
		}
	}
}

// WithRequestID sets a write's requestId (its idempotency key). The default is random.
func WithRequestID(id string) Option { return newOption("requestId", id) }

// WithActor sets the actor of an operation, a round or a fork: [Host], the default, or [User].
func WithActor(actor Actor) Option { return newOption("actor", actor) }

// WithNote records the reason for an operation, a round or a fork. History returns it.
func WithNote(note string) Option { return newOption("note", note) }

// WithoutDriving makes Create, Resume, Tell, Command or a tool leave the goal's driver unchanged.
func WithoutDriving() Option { return newOption("drive", false) }

// WithObjective makes Edit change the objective.
func WithObjective(objective string) Option { return newOption("objective", objective) }

// WithFeedback makes Edit add text to the next round's prompt. It rejects a claim.
func WithFeedback(feedback string) Option { return newOption("feedback", feedback) }

// WithMaxGoalRounds sets the round limit in Create or Edit.
func WithMaxGoalRounds(rounds Int) Option { return newOption("maxGoalRounds", rounds) }

// WithCompletion sets who may declare the goal done, in Create or Edit.
func WithCompletion(completion Completion) Option { return newOption("completion", completion) }

// WithTokenBudget sets the token budget in Create or Edit. Create rejects 0; in Edit, 0 removes it.
func WithTokenBudget(tokens Int) Option { return newBudgetOption("tokens", tokens) }

// WithCostBudget sets the cost budget in Create or Edit, in millionths of your currency. Create rejects 0; in Edit, 0 removes it.
func WithCostBudget(micros Int) Option { return newBudgetOption("costMicros", micros) }

// WithTimeBudget sets the time budget in Create or Edit. Create rejects 0; in Edit, 0 removes it.
func WithTimeBudget(limit time.Duration) Option {
	return newBudgetOption("elapsedMs", toMilliseconds(limit))
}

// WithIdleRounds sets the maximum number of consecutive rounds without progress, in Create or Edit. 0 removes the limit.
func WithIdleRounds(rounds Int) Option { return newBudgetOption("idleRounds", rounds) }

// WithLimits sets the round limit, budgets and completion of a goal that CallTool or Command creates.
func WithLimits(limits ...Option) Option { return newOption("limits", limits) }

// WithRoundTools makes Tools describe the smaller tools, for calls with [WithGoalID] and [WithRound].
func WithRoundTools() Option { return newOption("forRound", true) }

// WithCeiling sets the maximum limits that the flags of a Command may request. The default is [WithLimits].
func WithCeiling(limits ...Option) Option { return newOption("ceiling", limits) }

// WithRef makes StartRound start a round only at this revision.
func WithRef(ref Ref) Option { return newOption("ref", ref) }

// WithTokens sets the round's cumulative tokens in a report, or the tokens to add in a charge.
func WithTokens(tokens Int) Option { return newOption("tokens", tokens) }

// WithCost sets the round's cumulative cost in a report, or the cost to add in a charge, in millionths of your currency.
func WithCost(micros Int) Option { return newOption("costMicros", micros) }

// WithElapsed sets the round's elapsed time in ReportRound.
func WithElapsed(elapsed time.Duration) Option {
	return newOption("elapsedMs", toMilliseconds(elapsed))
}

// WithProgress sets whether the round made progress, in ReportRound.
func WithProgress(progressed bool) Option { return newOption("progressed", progressed) }

// WithInputTokens sets a charge's uncached input tokens.
func WithInputTokens(tokens Int) Option { return newOption("inputTokens", tokens) }

// WithCachedInputTokens sets a charge's cached input tokens. They do not count toward the token total.
func WithCachedInputTokens(tokens Int) Option { return newOption("cachedInputTokens", tokens) }

// WithCacheWriteTokens sets the input tokens that a charge's call wrote to a cache. They are not part of [WithInputTokens].
func WithCacheWriteTokens(tokens Int) Option { return newOption("cacheWriteTokens", tokens) }

// WithCacheWrite1hTokens sets the part of [WithCacheWriteTokens] that was written to a one-hour cache.
func WithCacheWrite1hTokens(tokens Int) Option { return newOption("cacheWrite1hTokens", tokens) }

// WithModel sets the model of a charge. Without [WithCost], the sidecar prices the charge.
func WithModel(model string) Option { return newOption("model", sanitizeLabel(model)) }

// WithPriceVariant sets the service tier or speed of a charge's call, such as priority or fast.
func WithPriceVariant(variant string) Option {
	return newOption("priceVariant", sanitizeLabel(variant))
}

// WithUnknownUsage charges a call whose provider stated no usage. It blocks a goal that has a token or cost budget.
func WithUnknownUsage() Option { return newOption("usageUnknown", true) }

// WithOutputTokens sets a charge's output tokens.
func WithOutputTokens(tokens Int) Option { return newOption("outputTokens", tokens) }

// WithSource sets the source of a charge, such as a subagent.
func WithSource(source string) Option { return newOption("source", sanitizeLabel(source)) }

// WithWillEnd declares in StartRound that the caller will call EndRound.
func WithWillEnd() Option { return newOption("willEnd", true) }

// WithFingerprint sets the turn's fingerprint in EndRound: any text that identifies the turn's actions.
func WithFingerprint(fingerprint string) Option {
	return newOption("fingerprint", sanitizeFingerprint(fingerprint))
}

// WithSummary sets the turn's summary in EndRound.
func WithSummary(summary string) Option { return newOption("summary", sanitizeText(summary)) }

// WithWait makes EndRound delay the next round.
func WithWait(wait Delay) Option {
	return newOption("wait", []Option{newOption("ms", toMilliseconds(wait.For)), newOption("reason", sanitizeText(wait.Reason))})
}

// WithReason sets the reason why a round failed or stopped, in EndRound.
func WithReason(reason string) Option { return newOption("reason", sanitizeText(reason)) }

// WithHumanTurn declares in CallTool that a user message started the turn.
func WithHumanTurn() Option { return newOption("humanTurn", true) }

// WithGoalID sets the goal of the model's current round in CallTool. With [WithRound], update_goal then needs no goal_id or revision.
func WithGoalID(id string) Option { return newOption("goalId", id) }

// WithRound sets the model's current round in CallTool.
func WithRound(round Int) Option { return newOption("round", round) }

// WithThroughSeq sets the last event that Fork copies.
func WithThroughSeq(seq int64) Option { return newOption("throughSeq", seq) }

// WithAfter makes History or Events begin after this seq.
func WithAfter(seq int64) Option { return newOption("after", seq) }

// WithPageSize sets the maximum number of entries in a page of History or List.
func WithPageSize(entries int) Option { return newOption("limit", entries) }

// WithCursor makes List or Sessions continue from the Next cursor of an earlier page.
func WithCursor(cursor string) Option { return newOption("cursor", cursor) }

// WithPhase filters List or Sessions by goal phase.
func WithPhase(phase Phase) Option { return newOption("phase", phase) }

// WithOrder sets the order of List or Sessions.
func WithOrder(order Order) Option { return newOption("order", order) }

// toMilliseconds rounds away from zero, because a sub-millisecond budget truncated to 0 would mean no limit.
func toMilliseconds(d time.Duration) int64 {
	truncated := d.Milliseconds()
	switch remainder := d % time.Millisecond; {
	case remainder > 0:
		return truncated + 1
	case remainder < 0:
		return truncated - 1
	}
	return truncated
}
