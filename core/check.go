package core

import (
	"fmt"
	"slices"
	"strings"
)

// NeedsReview is the blocked reason code of a claim that passed its check after changes that may have weakened the check.
const NeedsReview = "needs-review"

// CheckTrigger is the occasion of a check.
type CheckTrigger string

// The triggers. StartTrigger precedes the first round of a run.
const (
	StartTrigger CheckTrigger = "start"
	RoundTrigger CheckTrigger = "round"
	ClaimTrigger CheckTrigger = "claim"
)

// CheckStatus is the result of a check.
type CheckStatus string

// The statuses. CheckStopped is a check that exceeded its timeout or its output limit.
const (
	CheckPassed  CheckStatus = "passed"
	CheckFailed  CheckStatus = "failed"
	CheckStopped CheckStatus = "stopped"
)

// MaxListedFiles is the maximum length of a stored list of files.
const MaxListedFiles = 100

// FileChange is a changed file. Status is added, modified or deleted.
type FileChange struct {
	Path   string `json:"path"`
	Status string `json:"status"`
}

// Check records one run of a coding agent's check command.
type Check struct {
	GoalID string `json:"goalId"`
	// Round is the latest round before the check, or 0.
	Round   Int          `json:"round"`
	Trigger CheckTrigger `json:"trigger"`
	// Command is redacted, and is for display only.
	Command    string      `json:"command"`
	Status     CheckStatus `json:"status"`
	ExitStatus Int         `json:"exitStatus,omitzero"`
	ElapsedMs  Int         `json:"elapsedMs"`
	// Output is redacted, and truncated to MaxNoteBytes.
	Output string `json:"output,omitzero"`
	// Failure is set unless the check passed.
	Failure *Failure `json:"failure,omitzero"`
	// FollowsChanges is true if the round changed files.
	FollowsChanges bool `json:"followsChanges,omitzero"`
	// ChangedTests lists the test files that the goal's rounds have changed so far, up to MaxListedFiles.
	ChangedTests []FileChange `json:"changedTests,omitzero"`
}

func (c *Check) countTextBytes() int {
	size := len(c.Command) + len(c.Output)
	if c.Failure != nil {
		size += len(c.Failure.Hash) + 8*len(c.Failure.Measurements)
	}
	for _, file := range c.ChangedTests {
		size += len(file.Path) + len(file.Status)
	}
	return size
}

func (c *Check) checkValues() error {
	switch {
	case !slices.Contains([]CheckTrigger{StartTrigger, RoundTrigger, ClaimTrigger}, c.Trigger):
		return fmt.Errorf("unknown check trigger %s", Excerpt(string(c.Trigger)))
	case !slices.Contains([]CheckStatus{CheckPassed, CheckFailed, CheckStopped}, c.Status):
		return fmt.Errorf("unknown check status %s", Excerpt(string(c.Status)))
	case (c.Status == CheckPassed) != (c.Failure == nil):
		return fmt.Errorf("failure must be present if and only if status is not passed; status is %s", c.Status)
	case !isInRange(c.ElapsedMs):
		return fmt.Errorf("elapsedMs %d is out of range", c.ElapsedMs)
	case c.Failure != nil && (len(c.Failure.Measurements) > maxMeasurements || len(c.Failure.Hash) > MaxNameBytes):
		return fmt.Errorf("failure has more than %d measurements, or a hash of more than %d bytes", maxMeasurements, MaxNameBytes)
	}
	return nil
}

// Verdict is a reviewer's decision.
type Verdict string

// The verdicts. NoVerdict never accepts a claim.
const (
	Accepted  Verdict = "accepted"
	Rejected  Verdict = "rejected"
	NoVerdict Verdict = "none"
)

// Review records a reviewing agent's judgement of a claim.
type Review struct {
	GoalID string `json:"goalId"`
	Round  Int    `json:"round"`
	Agent  string `json:"agent"`
	Model  string `json:"model,omitzero"`
	// Blocked is true if the claim was that the goal is blocked.
	Blocked bool    `json:"blocked,omitzero"`
	Verdict Verdict `json:"verdict"`
	// Reason is the reviewer's reason, or why there is no verdict.
	Reason string `json:"reason,omitzero"`
}

func (r *Review) countTextBytes() int { return len(r.Agent) + len(r.Model) + len(r.Reason) }

// requireRound returns the current goal if it is goalID and has admitted round, which may be 0.
func (s *State) requireRound(goalID string, round Int) (*Goal, error) {
	goal := s.Goal()
	switch {
	case goal == nil || goal.ID != goalID:
		return nil, Errorf(StaleRound, "goal %s is not the session's current goal", Excerpt(goalID))
	case round < 0 || round > goal.RoundsStarted:
		return nil, newNotAdmittedError(round, goal)
	}
	return goal, nil
}

func (s *State) stepCheck(event *Event) error {
	check := &event.Check
	if err := check.checkValues(); err != nil {
		return err
	}
	goal, err := s.requireRound(check.GoalID, check.Round)
	if err == nil {
		goal.streaks.checks.countCheck(check)
	}
	return err
}

func (s *State) stepReview(event *Event) error {
	review := &event.Review
	if !slices.Contains([]Verdict{Accepted, Rejected, NoVerdict}, review.Verdict) {
		return fmt.Errorf("unknown verdict %s", Excerpt(string(review.Verdict)))
	}
	_, err := s.requireRound(review.GoalID, review.Round)
	return err
}

const (
	// SameFailuresForNewConversation is the value of CountSameFailures at which the agent gets a new conversation.
	SameFailuresForNewConversation = 5
	maxSameFailures                = 10
)

// checkStreak counts the rounds that changed files and left the check with a failure that it has had before.
type checkStreak struct {
	failures failureHistory
	// roundCount is the length of the streak, and lastRound its latest round.
	roundCount, lastRound Int
	// excerpt is from the output of the latest failure.
	excerpt string
}

func (s *checkStreak) countCheck(check *Check) {
	// A check with no output, such as test -f, fails in the same way however much progress is made.
	if check.Failure == nil || check.Output == "" {
		*s = checkStreak{}
		return
	}
	var trend failureTrend
	s.failures, trend = s.failures.addFailure(*check.Failure, hashWindowRounds)
	if trend == newFailure || trend == improvedFailure {
		s.roundCount = 0
	}
	if trend != recoveringFailure && check.FollowsChanges && check.Round > s.lastRound {
		s.roundCount, s.lastRound = s.roundCount+1, check.Round
	}
	const maxExcerptBytes = 600
	s.excerpt = strings.Clone(TruncateMiddle(check.Output, maxExcerptBytes))
}

// CountSameFailures returns the number of consecutive rounds whose changes did not improve the check's failure.
func (g *Goal) CountSameFailures() Int { return g.streaks.checks.roundCount }

// findSameFailureReason returns the reason to block a goal whose check keeps failing, or nil. An idleRounds of 0 disables it.
func (g *Goal) findSameFailureReason() *BlockedReason {
	streak := &g.streaks.checks
	if streak.roundCount < maxSameFailures || g.Budget.IdleRounds == 0 {
		return nil
	}
	return &BlockedReason{NoProgress, Trim(fmt.Sprintf("The check fails in the same way after %d rounds of different changes. %s", streak.roundCount, streak.excerpt))}
}

// UserEdits tracks the changes to the working tree that the goal's owner made, as opposed to its agent.
type UserEdits struct {
	// Checkpoints holds the latest checkpoints whose difference from their Base is the owner's, oldest first. It is immutable.
	Checkpoints []*Checkpoint
	// followsIdleTime is true from a resume or a wait until the next round's checkpoint. At any other time,
	// a change between two rounds comes from the check or from a process that the agent left running.
	followsIdleTime bool
}

func (u *UserEdits) addCheckpoint(checkpoint *Checkpoint) {
	const maxCheckpoints = 32
	switch {
	case checkpoint.Kind == StartCheckpoint:
		*u = UserEdits{}
	case checkpoint.Kind == RoundCheckpoint:
		u.followsIdleTime = false
	case checkpoint.Base != "" && (checkpoint.Kind != ExternalCheckpoint || u.followsIdleTime):
		u.Checkpoints = slices.Concat(u.Checkpoints[max(0, len(u.Checkpoints)+1-maxCheckpoints):], []*Checkpoint{checkpoint})
	}
}

// estimateVerificationSize returns the memory that g retains for checks and user edits, in bytes.
func (g *Goal) estimateVerificationSize() int {
	const perFailure = 128
	size := len(g.streaks.checks.excerpt) + perFailure*(len(g.streaks.checks.failures)+len(g.streaks.rejections))
	for _, checkpoint := range g.UserEdits.Checkpoints {
		size += checkpoint.countTextBytes()
	}
	return size
}
