package schema

import (
	"cmp"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// RunParams are the params of goals.run.
type RunParams struct {
	Target
	// True if the host handles goal/verify. Required for a goal with verified completion.
	Verify bool `json:"verify,omitzero"`
	// True if goal/verify also judges the model's reports that it is blocked, as claims with blocked set. It requires verify.
	VerifyBlocked bool `json:"verifyBlocked,omitzero"`
	// True if the host handles goal/beforeRound.
	BeforeRound bool `json:"beforeRound,omitzero"`
	// Wait while the goal is paused, blocked or disarmed, instead of returning.
	WaitForResume bool `json:"waitForResume,omitzero"`
	// Run each goal of the session when it becomes armed, until cancelled.
	Serve bool `json:"serve,omitzero"`
	// A round's maximum total backoff between attempts after transient errors, in milliseconds. The default is 15 minutes, and 0 disables retries.
	RetryForMs *core.Int `json:"retryForMs,omitzero"`
	// A round's maximum total wait for rate-limit resets that a provider states, in milliseconds. The default is 6 hours.
	MaxResetMs *core.Int `json:"maxResetMs,omitzero"`
	// The timeout of goal/verify, in milliseconds. The default is 30 minutes.
	VerifyTimeoutMs *core.Int `json:"verifyTimeoutMs,omitzero"`
	// The host's machine name and process id, as goals.driver reports them. The defaults are the sidecar's own.
	Host string   `json:"host,omitzero"`
	PID  core.Int `json:"pid,omitzero"`
	// The last callback of a run whose connection was lost. Its spend is stored exactly once, before the run starts.
	Interrupted *Interrupted `json:"interrupted,omitzero"`
}

// Check implements Params.
func (p *RunParams) Check() error {
	return cmp.Or(p.Target.Check(), checkMinimum("retryForMs", p.RetryForMs, 0), checkMinimum("maxResetMs", p.MaxResetMs, 0),
		checkMinimum("verifyTimeoutMs", p.VerifyTimeoutMs, 1), core.CheckSize("host", p.Host, core.MaxNameBytes),
		requireMember("verify", p.Verify || !p.VerifyBlocked))
}

// Interrupted is a callback whose reply the sidecar may not have stored.
type Interrupted struct {
	Ticket string `json:"ticket"`
	// The host's reply to the callback, whether or not it was sent.
	Reply jsontext.Value `json:"reply,omitzero"`
}

// CancelParams are the params of goals.cancel.
type CancelParams struct{ Target }

// RunReason is why a run ended: the goal's phase, no-goal, disarmed or cancelled.
type RunReason string

// The reasons that are not phases.
const (
	RunNoGoal    = RunReason(RefusedNoGoal)
	RunDisarmed  = RunReason(RefusedDisarmed)
	RunCancelled = RunReason("cancelled")
)

// RunReasons lists every reason.
var RunReasons = []RunReason{RunReason(core.Complete), RunReason(core.Blocked), RunReason(core.Paused), RunNoGoal, RunDisarmed, RunCancelled}

// RunResult describes why a run of a goal ended.
type RunResult struct {
	Reason RunReason `json:"reason"`
	Goal   *GoalView `json:"goal" jsonschema:"nullable"`
	// The number of rounds that this run started.
	Rounds core.Int `json:"rounds"`
	// The error message, if a callback failed permanently. A client then raises the callback's original error.
	Failure string `json:"failure,omitzero"`
}

// RunEnded notifies a host that called goals.run with serve that one goal's run has ended. The call continues.
type RunEnded struct {
	Session string `json:"session"`
	RunResult
}

// Callback holds the params common to every request from the sidecar to a host.
type Callback struct {
	Session string `json:"session"`
	// An opaque id for this request, used in goal/stop and in the interrupted param of a later goals.run.
	Ticket string    `json:"ticket"`
	Goal   *GoalView `json:"goal"`
}

// TurnRequest is the params of goal/turn, which requests one round of work from the host.
type TurnRequest struct {
	Callback
	Round core.Int `json:"round"`
	// The attempt number, which starts at 1 and increases with each retry of the round.
	Attempt core.Int `json:"attempt"`
	Prompt  string   `json:"prompt"`
	// The text of goals.context at the start of the round.
	Context string `json:"context"`
}

// RetryRequest requests a retry of the same round, as after a transient error.
type RetryRequest struct {
	// The minimum delay before the retry, in milliseconds.
	Ms     core.Int `json:"ms,omitzero"`
	Reason string   `json:"reason,omitzero"`
}

// HostError describes an error in a host's callback. The sidecar classifies it as transient or permanent.
type HostError struct {
	Message string `json:"message,omitzero"`
	// The HTTP status code, if any.
	Status core.Int `json:"status,omitzero"`
	// The unparsed values of the Retry-After and retry-after-ms headers.
	RetryAfter   string `json:"retryAfter,omitzero"`
	RetryAfterMs string `json:"retryAfterMs,omitzero"`
	// The value of the x-should-retry header, which overrides the status.
	ShouldRetry *bool `json:"shouldRetry,omitzero"`
	// The class names, codes and types of the error and its causes, such as ECONNRESET. They are not stored.
	Names []string `json:"names,omitzero"`
}

// ModelRef names the model whose usage a reply reports.
type ModelRef struct {
	// The model that was called. If the reply has no costMicros, the sidecar prices its tokens.
	Model string `json:"model,omitzero"`
	// The service tier or speed of the calls, such as priority or fast, if it has its own price.
	PriceVariant string `json:"priceVariant,omitzero"`
}

// buildCharge returns a valid charge for a reply's usage.
func (m ModelRef) buildCharge(measurements core.Measurements, parts core.TokenParts) core.Charge {
	charge := core.Charge{
		Measurements: measurements, TokenParts: parts,
		Model: core.TruncateMiddle(m.Model, core.MaxNameBytes), PriceVariant: core.TruncateMiddle(m.PriceVariant, core.MaxNameBytes),
	}
	charge.ElapsedMs = nil // The sidecar measures elapsed time itself.
	// A charge with both a total and its parts would be rejected. Only the parts can be priced.
	if counted := parts.Counted(); counted != nil && charge.Tokens != nil {
		if *counted >= *charge.Tokens {
			charge.Tokens = nil
		} else {
			charge.TokenParts = core.TokenParts{}
		}
	}
	return charge
}

// TurnReply is a host's response to goal/turn. Its tokens and cost are the attempt's totals, excluding any charges.
// The sidecar measures elapsed time itself, and ignores unknown members.
type TurnReply struct {
	core.Measurements
	// The total is the sum of inputTokens, cacheWriteTokens and outputTokens. If tokens is also set, the greater is used.
	core.TokenParts
	ModelRef
	core.TurnReport
	Retry *RetryRequest `json:"retry,omitzero"`
	// The goals.charge calls that failed or got no response, each with its requestId. The sidecar retries them.
	Charges []ChargeParams `json:"charges,omitzero"`
	// Present if the turn failed. A JSON-RPC error response with a HostError as its data is equivalent.
	Error *HostError `json:"error,omitzero"`
}

// Charge returns the attempt's totals as a charge to their model, and whether the reply has both. The caller sets the round and attempt.
func (r *TurnReply) Charge() (core.Charge, bool) {
	measurements := r.Measurements
	if r.TokenParts != (core.TokenParts{}) {
		measurements.Tokens = nil // The round's report records a greater total.
	}
	charge := r.buildCharge(measurements, r.TokenParts)
	return charge, charge.Model != "" && charge.HasMeasurement()
}

// VerifyReply is a host's response to goal/verify. If neither complete nor block is set, the claim is rejected.
type VerifyReply struct {
	Complete bool `json:"complete,omitzero"`
	// Why the claim is rejected.
	Feedback string `json:"feedback,omitzero"`
	// Why the claim cannot be verified. The goal is blocked, and the claim is verified again after a resume. For a claim with blocked set, it upholds the model's report.
	Block string `json:"block,omitzero"`
	// BlockCode replaces the default reason code of Block. Only an in-process worker sets it.
	BlockCode string `json:"-"`
	// The spend of the verification.
	core.Measurements
	core.TokenParts
	ModelRef
	Error *HostError `json:"error,omitzero"`
}

// Charge returns the reported spend of the verification, and whether any was reported.
func (r *VerifyReply) Charge() (core.Charge, bool) {
	charge := r.buildCharge(r.Measurements, r.TokenParts)
	charge.Source = core.VerifierSource
	return charge, charge.HasMeasurement()
}

// BeforeRoundReply is a host's response to goal/beforeRound.
type BeforeRoundReply struct {
	Error *HostError `json:"error,omitzero"`
}

// StopReason is why a callback should stop.
type StopReason string

// The reasons.
const (
	StopPaused    StopReason = "paused"
	StopBlocked   StopReason = "blocked"
	StopCompleted StopReason = "completed"
	StopCleared   StopReason = "cleared"
	StopEdited    StopReason = "edited"
	StopDisarmed  StopReason = "disarmed"
	StopExhausted StopReason = "exhausted"
	StopCancelled StopReason = "cancelled"
	StopStoreAway StopReason = "store-away"
	StopTimeout   StopReason = "timeout"
)

// StopReasons lists every reason.
var StopReasons = []StopReason{
	StopPaused, StopBlocked, StopCompleted, StopCleared, StopEdited, StopDisarmed, StopExhausted, StopCancelled, StopStoreAway, StopTimeout,
}

// Error implements error, so that a StopReason can be the cause of a cancelled context.
func (r StopReason) Error() string { return "stopped: " + string(r) }

// Stop notifies a host to cancel a callback. The host must still respond to the callback, with its spend so far.
type Stop struct {
	Session string     `json:"session"`
	Ticket  string     `json:"ticket"`
	Reason  StopReason `json:"reason"`
}

// The method names of the requests that the sidecar sends to a host during goals.run.
const (
	TurnMethod        = "goal/turn"
	VerifyMethod      = "goal/verify"
	BeforeRoundMethod = "goal/beforeRound"
)

// HostMethod describes a request that the sidecar sends to a host.
type HostMethod struct {
	Name, Summary  string
	Params, Result any
}

// HostMethods lists every such request.
var HostMethods = []HostMethod{
	{TurnMethod, "Run one round of work.", (*TurnRequest)(nil), (*TurnReply)(nil)},
	{VerifyMethod, "Verify the claim that the goal is complete.", (*Callback)(nil), (*VerifyReply)(nil)},
	{BeforeRoundMethod, "Respond when the next round may start.", (*Callback)(nil), (*BeforeRoundReply)(nil)},
}
