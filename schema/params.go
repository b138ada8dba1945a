package schema

import (
	"cmp"
	"math"
	"slices"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// Params are the decoded params of one method.
type Params interface {
	// Check performs the validation that does not depend on the session's state.
	Check() error
}

// Ignored is the params type of a method that accepts and ignores any params, as the LSP lifecycle methods do.
type Ignored struct{}

// Check implements Params.
func (*Ignored) Check() error { return nil }

// Target identifies the session of a call.
type Target struct {
	// The host's identifier for a conversation: an opaque, case-sensitive, non-empty string.
	Session string `json:"session"`
}

// Check implements Params.
func (t *Target) Check() error { return core.CheckSession("session", t.Session) }

// Write holds the params common to every write method.
type Write struct {
	Target
	// An idempotency key. A retry with the same requestId and params writes nothing and returns the original result.
	RequestID *string `json:"requestId,omitzero"`
}

// Writing returns w. Only the params of write methods have this method.
func (w *Write) Writing() *Write { return w }

// Check implements Params.
func (w *Write) Check() error {
	if err := w.Target.Check(); err != nil {
		return err
	}
	if w.RequestID == nil {
		return nil
	}
	return core.CheckSession("requestId", *w.RequestID)
}

// Attribution records who made a call and why. It appears in the history.
type Attribution struct {
	// Who makes the call: host or user. The default is host.
	Actor *core.Actor `json:"actor,omitzero"`
	Note  string      `json:"note,omitzero"`
}

func (a *Attribution) checkAttribution() error {
	return cmp.Or(checkChoice("actor", a.Actor, core.Host, core.User), core.CheckSize("note", a.Note, core.MaxTextBytes))
}

// Who returns the actor, or its default.
func (a *Attribution) Who() core.Actor {
	if a.Actor == nil {
		return core.Host
	}
	return *a.Actor
}

func checkChoice[T ~string](name string, value *T, choices ...T) error {
	if value != nil && !slices.Contains(choices, *value) {
		return core.Errorf(core.InvalidParams, "%s %s is not one of %v", name, core.Excerpt(string(*value)), choices)
	}
	return nil
}

func checkMinimum(name string, value *core.Int, minimum core.Int) error {
	if value != nil && *value < minimum {
		return core.Errorf(core.InvalidParams, "%s must be at least %d", name, minimum)
	}
	return nil
}

func requireMember(name string, isSet bool) error {
	if !isSet {
		return core.Errorf(core.InvalidParams, "member %q is missing", name)
	}
	return nil
}

// GoalRef is the goal id and revision that the caller expects. A complete GoalView is also accepted.
type GoalRef core.Ref

// UnmarshalJSON ignores the other members of a GoalView. A revision that is not a safe integer decodes as 0, which is always stale.
func (r *GoalRef) UnmarshalJSON(text []byte) error {
	var decoded struct {
		ID       string   `json:"id"`
		Revision *float64 `json:"revision"`
	}
	if json.UnmarshalOf(text, &decoded) == nil && decoded.Revision != nil {
		r.ID = decoded.ID
		if revision := *decoded.Revision; revision == math.Trunc(revision) && math.Abs(revision) <= core.MaxInt {
			r.Revision = core.Int(revision)
		}
	}
	return nil
}

func (r *GoalRef) checkID() error {
	if r != nil && r.ID == "" {
		return core.Errorf(core.InvalidParams, `member "ref" needs a non-empty string id and a number revision`)
	}
	return nil
}

// GoalLimits are the host's limits on a goal.
type GoalLimits struct {
	// The maximum number of rounds that the goal may start, from 1 to 2^53-1.
	MaxGoalRounds core.Input[core.Int]         `json:"maxGoalRounds,omitzero"`
	Budget        core.Input[core.BudgetPatch] `json:"budget,omitzero"`
	Completion    *core.Completion             `json:"completion,omitzero"`
}

// checkLimits validates the limits up front, so that invalid ones are reported to the host and not to its user or model.
func (l *GoalLimits) checkLimits() error {
	_, err := core.Budget{}.Patched(l.Budget)
	return cmp.Or(core.CheckMaxGoalRounds(l.MaxGoalRounds), err, checkChoice("limits.completion", l.Completion, core.Completions...))
}

// Limit copies the limits to m.
func (l *GoalLimits) Limit(m *core.Mutation) {
	m.MaxGoalRounds, m.Budget = l.MaxGoalRounds, l.Budget
	if l.Completion != nil {
		m.Completion = *l.Completion
	}
}

// GetParams are the params of goals.get.
type GetParams struct{ Target }

// DisarmParams are the params of goals.disarm.
type DisarmParams struct{ Target }

// MutateParams are the params of goals.mutate. A member that the operation does not accept is an error.
type MutateParams struct {
	Write
	Operation core.Operation `json:"operation"`
	// Required for every operation except create.
	Ref *GoalRef `json:"ref,omitzero"`
	// For create and edit.
	Objective core.Input[string] `json:"objective,omitzero"`
	GoalLimits
	// For block.
	Reason core.Input[core.BlockedReason] `json:"reason,omitzero"`
	// For edit: text to add to the next round's prompt. It discards a pending claim.
	Feedback core.Input[string] `json:"feedback,omitzero"`
	// For create and resume: if false, this connection does not become the goal's driver.
	Drive *bool `json:"drive,omitzero"`
	Attribution
}

// Check implements Params.
func (p *MutateParams) Check() error {
	return cmp.Or(
		p.Write.Check(),
		requireMember("operation", p.Operation != ""),
		p.Operation.CheckMembers(
			core.Member{Name: "ref", IsSet: p.Ref != nil},
			core.Member{Name: "objective", IsSet: p.Objective.IsSet},
			core.Member{Name: "maxGoalRounds", IsSet: p.MaxGoalRounds.IsSet},
			core.Member{Name: "budget", IsSet: p.Budget.IsSet},
			core.Member{Name: "completion", IsSet: p.Completion != nil},
			core.Member{Name: "reason", IsSet: p.Reason.IsSet},
			core.Member{Name: "feedback", IsSet: p.Feedback.IsSet},
			core.Member{Name: "drive", IsSet: p.Drive != nil}),
		requireMember("ref", p.Ref != nil || p.Operation == core.Create),
		p.Ref.checkID(),
		checkChoice("completion", p.Completion, core.Completions...),
		p.checkAttribution())
}

// Mutation converts p to a core.Mutation.
func (p *MutateParams) Mutation() *core.Mutation {
	m := &core.Mutation{Operation: p.Operation, Objective: p.Objective, Reason: p.Reason, Feedback: p.Feedback, Drive: p.Drive}
	p.Limit(m)
	if p.Ref != nil {
		m.Ref = core.Ref(*p.Ref)
	}
	return m
}

// StartRoundParams are the params of goals.startRound.
type StartRoundParams struct {
	Write
	// If set, the round starts only if the goal is at this revision.
	Ref *GoalRef `json:"ref,omitzero"`
	// Promises a call of goals.endRound. The feedback in the prompt then stays pending until a round ends with outcome done.
	WillEnd bool `json:"willEnd,omitzero"`
	// ElapsedWait is a wait that the in-process driver has timed to its end, although the clock may have been set back since.
	ElapsedWait *core.Wait `json:"-"`
	Attribution
}

// Check implements Params.
func (p *StartRoundParams) Check() error {
	return cmp.Or(p.Write.Check(), p.Ref.checkID(), p.checkAttribution())
}

// ReportRoundParams are the params of goals.reportRound. Amounts are cumulative: the maximum reported for an attempt is used.
type ReportRoundParams struct {
	Write
	GoalID string    `json:"goalId"`
	Round  *core.Int `json:"round"`
	// The attempt number. The default is 1. A round's spend is the sum over its attempts.
	Attempt core.Int `json:"attempt,omitzero"`
	core.Spend
	// Whether the round made progress. If absent, the round does not affect the count of idle rounds.
	Progressed *bool `json:"progressed,omitzero"`
}

// Check implements Params.
func (p *ReportRoundParams) Check() error {
	return cmp.Or(p.Write.Check(), requireMember("goalId", p.GoalID != ""), requireMember("round", p.Round != nil), checkMinimum("attempt", &p.Attempt, 0), p.Spend.Check())
}

// ForkParams are the params of goals.fork.
type ForkParams struct {
	Write
	// The new session, which must have no events.
	Child string `json:"child"`
	// The seq of the last event to copy. The default is the latest.
	ThroughSeq *core.Int `json:"throughSeq,omitzero"`
	Attribution
}

// Check implements Params.
func (p *ForkParams) Check() error {
	return cmp.Or(p.Write.Check(), core.CheckSession("child", p.Child), checkMinimum("throughSeq", p.ThroughSeq, 0), p.checkAttribution())
}

// DeleteParams are the params of goals.delete.
type DeleteParams struct {
	Write
	// If set, the session is deleted only if this is the seq of its latest event.
	Seq *core.Int `json:"seq,omitzero"`
	Attribution
}

// Check implements Params.
func (p *DeleteParams) Check() error { return cmp.Or(p.Write.Check(), p.checkAttribution()) }

// Page holds the pagination params of a listing.
type Page struct {
	// The maximum number of entries to return. The default is 100, and a value above 1,000 is treated as 1,000.
	Limit *core.Int `json:"limit,omitzero"`
}

// Size returns the maximum number of entries in the page.
func (p *Page) Size() int {
	if p.Limit == nil {
		return DefaultPageSize
	}
	return int(min(*p.Limit, MaxPageSize))
}

// HistoryParams are the params of goals.history.
type HistoryParams struct {
	Target
	// Return events after this seq.
	After core.Int `json:"after,omitzero"`
	Page
}

// Check implements Params.
func (p *HistoryParams) Check() error {
	return cmp.Or(p.Target.Check(), checkMinimum("after", &p.After, 0), checkMinimum("limit", p.Limit, 1))
}

// Order is the sort order of a listing: by session name, most recently written first, or goals that need a user's attention first.
type Order string

// The orders.
const (
	BySession   Order = "session"
	ByRecent    Order = "recent"
	ByAttention Order = "attention"
)

// Orders lists every order.
var Orders = []Order{BySession, ByRecent, ByAttention}

// ListParams are the params of goals.list.
type ListParams struct {
	Phase *core.Phase `json:"phase,omitzero"`
	Order *Order      `json:"order,omitzero"`
	// The pagination cursor: the value of next in the previous page.
	Cursor string `json:"cursor,omitzero"`
	// If true, each entry includes changedAt, at the cost of one more read per session.
	Detailed bool `json:"detailed,omitzero"`
	// If true, the result includes count.
	Counted bool `json:"counted,omitzero"`
	Page
}

// Check implements Params.
func (p *ListParams) Check() error {
	return cmp.Or(checkChoice("phase", p.Phase, core.Phases...), checkChoice("order", p.Order, Orders...), checkMinimum("limit", p.Limit, 1))
}

// WatchParams are the params of goals.watch.
type WatchParams struct {
	// The session to watch. If absent, every session is watched.
	Session *string `json:"session,omitzero"`
}

// Check implements Params.
func (p *WatchParams) Check() error {
	if p.Session == nil {
		return nil
	}
	return core.CheckSession("session", *p.Session)
}

// UnwatchParams are the params of goals.unwatch.
type UnwatchParams struct {
	// The session to stop watching. If absent, all of the connection's watches end.
	Session *string `json:"session,omitzero"`
}

// Check implements Params.
func (p *UnwatchParams) Check() error { return (*WatchParams)(p).Check() }

// ToolsParams are the params of goals.tools.
type ToolsParams struct {
	// If true, return only the smaller tools for calls that are bound to a round by goalId and round.
	ForRound bool `json:"forRound,omitzero"`
}

// ContextParams are the params of goals.context.
type ContextParams struct{ Target }

// Check implements Params.
func (*ToolsParams) Check() error { return nil }

// CallToolParams are the params of goals.callTool.
type CallToolParams struct {
	Write
	Name string `json:"name"`
	// The model's tool arguments, unvalidated.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Whether a user's message started this turn.
	HumanTurn bool `json:"humanTurn,omitzero"`
	// If false, as in a plan mode, the model can store a goal but cannot arm it.
	Drive *bool `json:"drive,omitzero"`
	// The round in which the model makes the call.
	Round *core.Int `json:"round,omitzero"`
	// The goal of that round. With both set, update_goal needs no goal_id or revision.
	GoalID string `json:"goalId,omitzero"`
	// Applied to a goal that the call creates.
	Limits GoalLimits `json:"limits,omitzero"`
}

// Check implements Params.
func (p *CallToolParams) Check() error {
	return cmp.Or(p.Write.Check(), requireMember("name", p.Name != ""), p.Limits.checkLimits())
}

// CommandParams are the params of goals.command.
type CommandParams struct {
	Write
	// The text that the user typed after /goal.
	Line *string `json:"line"`
	// If false, this connection does not become the goal's driver.
	Drive *bool `json:"drive,omitzero"`
	// Applied to a goal that the call creates. They are also the maximum values for the flags in line.
	Limits GoalLimits `json:"limits,omitzero"`
	// Overrides the maximum values for the flags in line, for each limit that it sets. A budget of 0 means no maximum.
	Ceiling GoalLimits `json:"ceiling,omitzero"`
	// UseDefaultBudget is set by the acp command, whose Limits are a user's flags. It is not on the wire.
	UseDefaultBudget bool `json:"-"`
}

// Check implements Params.
func (p *CommandParams) Check() error {
	return cmp.Or(p.Write.Check(), requireMember("line", p.Line != nil), p.Limits.checkLimits(), p.Ceiling.checkLimits())
}

// ReopenParams are the params of goals.reopen. A limit that is set replaces the completed goal's remaining allowance.
type ReopenParams struct {
	Write
	GoalLimits
	// If false, this connection does not become the goal's driver.
	Drive *bool `json:"drive,omitzero"`
	Attribution
}

// Check implements Params.
func (p *ReopenParams) Check() error {
	return cmp.Or(p.Write.Check(), p.checkLimits(), p.checkAttribution())
}
