// Package core implements the goal state machine, with no I/O, clock or randomness.
//
// Sessions are event-sourced: a State is the result of replaying a session's events.
// A live call only proposes an Event, which goes through the same State.Step as
// replay does, so an event that replay would reject is never written.
package core

// Phase is a goal's lifecycle state.
type Phase string

// The phases.
const (
	Active   Phase = "active"
	Paused   Phase = "paused"
	Blocked  Phase = "blocked"
	Complete Phase = "complete"
)

// Phases lists every phase.
var Phases = []Phase{Active, Paused, Blocked, Complete}

// Completion selects who completes a goal: the model (self), or the host after verifying the model's claim (verified).
type Completion string

// The completion modes.
const (
	SelfCompletion     Completion = "self"
	VerifiedCompletion Completion = "verified"
)

// Completions lists every completion mode.
var Completions = []Completion{SelfCompletion, VerifiedCompletion}

// Actor identifies who caused an event.
type Actor string

// The actors.
const (
	Host  Actor = "host"
	User  Actor = "user"
	Model Actor = "model"
)

// Actors lists every actor.
var Actors = []Actor{Host, User, Model}

// The built-in values of BlockedReason.Code.
const (
	RoundLimit     = "round-limit"
	TokenBudget    = "token-budget"
	CostBudget     = "cost-budget"
	TimeBudget     = "time-budget"
	NoProgress     = "no-progress"
	ModelReported  = "model-reported"
	NeedsInput     = "needs-input"
	Unmetered      = "unmetered"
	WaitLimit      = "wait-limit"
	ClaimsRejected = "claims-rejected"
)

// DefaultMaxGoalRounds is the round limit of a goal that is created without maxGoalRounds.
const DefaultMaxGoalRounds = 256

// Ref identifies one revision of one goal.
type Ref struct {
	ID       string `json:"id"`
	Revision Int    `json:"revision"`
}

// BlockedReason describes why a goal is blocked.
type BlockedReason struct {
	// A machine-readable code in lower-kebab-case.
	Code string `json:"code"`
	// A human-readable explanation.
	Message string `json:"message"`
}

func (r *BlockedReason) isValid() bool { return isKebabCase(r.Code) && isTrimmedText(r.Message) }

// Claim is the model's assertion that a goal is done, or blocked, which a verifier has yet to judge.
type Claim struct {
	Evidence string `json:"evidence,omitzero"`
	// True if the model reports that it is blocked, and evidence is its reason. Only a run with verifyBlocked causes such a claim.
	Blocked bool `json:"blocked,omitzero"`
}

// GetPhase returns the phase that c asserts. c may be nil.
func (c *Claim) GetPhase() Phase {
	if c != nil && c.Blocked {
		return Blocked
	}
	return Complete
}

// Snapshot is the part of a goal that every goal/change event stores in full.
type Snapshot struct {
	ID            string         `json:"id"`
	Revision      Int            `json:"revision"`
	Objective     string         `json:"objective"`
	Phase         Phase          `json:"phase"`
	MaxGoalRounds Int            `json:"maxGoalRounds"`
	BlockedReason *BlockedReason `json:"blockedReason,omitzero"`
}

// Ref returns the goal's ID and revision.
func (s *Snapshot) Ref() Ref { return Ref{s.ID, s.Revision} }

// Goal is a session's current goal. The values behind its pointers are immutable, so a shallow copy is safe to retain.
type Goal struct {
	Snapshot
	RoundsStarted Int
	CreatedAt     Int
	UpdatedAt     Int
	Budget        Budget
	Usage         Usage
	Models        ModelTotals
	Completion    Completion
	Claim         *Claim
	// Feedback is the pending feedback, which no round has consumed yet.
	Feedback string
	// RoundRevision is the revision at which the latest round was admitted.
	RoundRevision Int
	// ChangedRevision is the latest revision that changed anything other than limits.
	ChangedRevision Int
	// PauseNote is the note of the pause operation. It is set only while the goal is paused.
	PauseNote string
	// Wait is the wait that the latest round requested. The next round clears it, as does an event that ends it early.
	Wait *Wait
	// Notes summarize the work so far for a model with a fresh context, oldest first.
	Notes []RecentNote
	// UserMessages holds the owner's feedback for the life of the goal, oldest first.
	UserMessages []UserMessage
	// Conversation is the latest agent conversation for the goal. It is replaced, never mutated.
	Conversation *Conversation
	// Checkpoints tracks the working tree of an agent's goal.
	Checkpoints Checkpoints
	UserEdits   UserEdits
	// Directory is where coding agents work on the goal. Read it with GetDirectory.
	Directory string
	// Estimate is a turn's estimated spend that is not yet charged. It is not included in Usage.
	Estimate *Estimate

	// appliedEstimate is the latest estimate that was added to Usage.
	appliedEstimate *Estimate
	round           latestRound
	streaks         streaks
}

// TextSize returns the total size in bytes of g's caller-provided text.
func (g *Goal) TextSize() int {
	size := len(g.Objective) + len(g.Feedback) + len(g.PauseNote) + len(g.Directory)
	if g.BlockedReason != nil {
		size += len(g.BlockedReason.Code) + len(g.BlockedReason.Message)
	}
	if g.Claim != nil {
		size += len(g.Claim.Evidence)
	}
	if g.Wait != nil {
		size += len(g.Wait.Reason)
	}
	return size
}
