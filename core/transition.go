package core

import (
	"errors"
	"fmt"
	"slices"
)

// Operation is one of the seven mutations of a goal.
type Operation string

// The operations.
const (
	Create Operation = "create"
	Edit   Operation = "edit"
	Pause  Operation = "pause"
	Resume Operation = "resume"
	Finish Operation = "complete"
	Block  Operation = "block"
	Clear  Operation = "clear"
)

// Operations lists every operation.
var Operations = []Operation{Create, Edit, Pause, Resume, Finish, Block, Clear}

// transition is one row of the state transition table, which live calls and replay share.
type transition struct {
	from []Phase
	// to is "" if the operation keeps the phase or removes the goal.
	to Phase
	// allowedMembers lists the params that the operation accepts.
	allowedMembers []string
}

var transitions = map[Operation]*transition{
	Create: {[]Phase{Complete}, Active, []string{"objective", "maxGoalRounds", "budget", "completion", "drive", "directory"}},
	Edit:   {Phases, "", []string{"ref", "objective", "maxGoalRounds", "budget", "completion", "feedback", "claim", "rejection"}},
	Pause:  {[]Phase{Active}, Paused, []string{"ref", "keepWait"}},
	Resume: {[]Phase{Active, Paused, Blocked}, Active, []string{"ref", "drive", "directory", "keepWait"}},
	Finish: {[]Phase{Active, Paused, Blocked}, Complete, []string{"ref"}},
	Block:  {[]Phase{Active}, Blocked, []string{"ref", "reason", "keepWait"}},
	Clear:  {Phases, "", []string{"ref"}},
}

// Member is the name of a JSON member of a call or event, and whether it is set.
type Member struct {
	Name  string
	IsSet bool
}

// CheckMembers returns InvalidParams if op is unknown, or if a member is set that op does not accept.
func (op Operation) CheckMembers(members ...Member) error {
	row := transitions[op]
	if row == nil {
		return Errorf(InvalidParams, "operation %s is not one of %v", Excerpt(string(op)), Operations)
	}
	for _, member := range members {
		if member.IsSet && !slices.Contains(row.allowedMembers, member.Name) {
			return Errorf(InvalidParams, "member %q is not taken by %s", member.Name, op)
		}
	}
	return nil
}

// RequireGoal returns the current goal if it matches ref, and otherwise NotFound or StaleRevision.
func (s *State) RequireGoal(ref Ref) (*Goal, error) {
	goal := s.Goal()
	if goal == nil {
		return nil, Errorf(NotFound, "the session has no goal")
	}
	if goal.Ref() != ref {
		return nil, Errorf(StaleRevision, "goal %s at revision %d is stale; the current goal is %s at revision %d",
			Excerpt(ref.ID), ref.Revision, Excerpt(goal.ID), goal.Revision)
	}
	return goal, nil
}

// CheckTransition validates the goal's existence, ref and phase for op, in that order. ref is ignored for a create.
func (s *State) CheckTransition(op Operation, ref Ref) error {
	row := transitions[op]
	if op == Create {
		if goal := s.Goal(); goal != nil && !slices.Contains(row.from, goal.Phase) {
			return Errorf(AlreadyExists, "the session already has a goal that is %s; complete or clear it first", goal.Phase)
		}
		return nil
	}
	goal, err := s.RequireGoal(ref)
	if err != nil {
		return err
	}
	if !slices.Contains(row.from, goal.Phase) {
		return Errorf(InvalidTransition, "cannot %s a goal that is %s", op, goal.Phase)
	}
	// Verifying a pending claim starts no round, so it requires no remaining budget.
	if op == Resume && goal.Claim == nil {
		if limit := goal.LimitToRaise(); limit != nil {
			return Errorf(InvalidTransition, "cannot resume until the limit is raised (%s): %s", limit.Code, limit.Message)
		}
	}
	return nil
}

// CheckResumeAfter checks that a resume would be valid after edit, so that a caller can apply both or neither.
func (s *State) CheckResumeAfter(edit *Mutation) error {
	event, err := s.Propose(edit, false, 0)
	if err != nil {
		return err
	}
	edited := State{goal: s.goal}
	edited.goal.Snapshot = event.Change.Goal
	edited.goal.applySettings(&event.Meta.ChangeSettings)
	return edited.CheckTransition(Resume, edited.goal.Ref())
}

// buildChange returns the payload for applying op to the current goal. It reads only the fields of values that op may set.
func (s *State) buildChange(op Operation, values *Snapshot, timestamp Int) Change {
	change := Change{Kind: ChangeEvent, Version: 1, Operation: op, UpdatedAt: timestamp}
	goal, next := &s.goal, &change.Goal
	switch op {
	case Create:
		*next = Snapshot{ID: values.ID, Objective: values.Objective, MaxGoalRounds: values.MaxGoalRounds}
		change.CreatedAt = timestamp
	case Clear:
		*next = Snapshot{ID: goal.ID, Revision: goal.Revision}
	default:
		*next, change.RoundsStarted, change.CreatedAt = goal.Snapshot, goal.RoundsStarted, goal.CreatedAt
	}
	next.Revision++
	if to := transitions[op].to; to != "" {
		next.Phase, next.BlockedReason = to, nil
	}
	if op == Edit {
		next.Objective, next.MaxGoalRounds = values.Objective, values.MaxGoalRounds
	}
	if op == Block {
		next.BlockedReason = values.BlockedReason
	}
	return change
}

func (s *State) stepChange(event *Event) error {
	change, settings := &event.Change, &event.Meta.ChangeSettings
	if err := s.checkChange(change, settings); err != nil {
		return err
	}
	goal := &s.goal
	previousStreaks := goal.streaks
	// After a round that has no end, the changes since its latest checkpoint may be the agent's.
	if change.Operation == Resume && !goal.AwaitsEnd() || goal.Wait != nil {
		goal.UserEdits.followsIdleTime = true
	}
	if settings.Rejection != "" {
		goal.streaks.claimedPhase = goal.Claim.GetPhase()
	}
	newObjective := change.Goal.Objective != goal.Objective
	onlyLimits := change.Operation == Edit && !newObjective && settings.Feedback == "" && settings.Claim == nil
	switch change.Operation {
	case Clear:
		s.goal, s.ledger = Goal{}, ledger{}
		return nil
	case Create:
		s.goal, s.ledger = Goal{Budget: defaultBudget, Completion: SelfCompletion, CreatedAt: change.CreatedAt}, ledger{}
		s.markGoalIDUsed(change.Goal.ID)
		s.DriveSeq = s.Seq + 1
	case Resume:
		s.ledger.idleAfter, goal.Usage.IdleRounds = goal.RoundsStarted, 0
		goal.streaks = streaks{recentHashes: goal.streaks.recentHashes}
		if settings.Drive == nil {
			s.DriveSeq = s.Seq + 1
			s.applyEstimate()
		}
	case Finish:
		goal.Claim, goal.Feedback = nil, ""
		s.applyEstimate()
	case Edit:
		if settings.Feedback != "" || settings.Completion == SelfCompletion || newObjective {
			goal.Claim = nil
		}
		if newObjective {
			goal.streaks = streaks{halt: goal.streaks.halt, unpricedModel: goal.streaks.unpricedModel}
		}
	case Block:
		// The user's reply arrives as feedback, which a fresh context cannot interpret without the question.
		if reason := change.Goal.BlockedReason; reason.Code == NeedsInput {
			goal.addRecentNote(QuestionNote, reason.Message)
		}
		if goal.Claim != nil && goal.Claim.Blocked && change.Goal.BlockedReason.Code == ModelReported {
			goal.Claim = nil // The verifier has upheld it.
		}
	case Pause:
		goal.PauseNote = TruncateMiddle(event.Meta.Note, MaxNoteBytes)
	}
	if change.Goal.Phase != Paused {
		goal.PauseNote = ""
	}
	if settings.KeepWait {
		goal.ChangedRevision = change.Goal.Revision
		goal.streaks.waitCount, goal.streaks.waitedMs = previousStreaks.waitCount, previousStreaks.waitedMs
	} else if !onlyLimits {
		goal.ChangedRevision, goal.Wait = change.Goal.Revision, nil
		goal.streaks.countWait(nil)
	}
	goal.Snapshot, goal.UpdatedAt = change.Goal, change.UpdatedAt
	goal.applySettings(settings)
	return nil
}

func (g *Goal) applySettings(settings *ChangeSettings) {
	if settings.Budget != nil {
		g.Budget = *settings.Budget
	}
	if settings.Completion != "" {
		g.Completion = settings.Completion
	}
	if settings.Directory != "" {
		g.Directory = settings.Directory
	}
	if settings.Claim != nil {
		g.Claim = settings.Claim
	}
	if settings.Feedback != "" && g.Feedback != "" {
		g.Feedback += "\n\n"
	}
	g.Feedback += settings.Feedback
	if settings.FromUser && settings.Feedback != "" {
		g.addUserMessage(settings.Feedback)
	}
	if settings.Rejection != "" {
		// Truncate instead of failing: a rejection must always succeed, or its claim would stay pending indefinitely.
		g.Feedback = TruncateMiddle(g.Feedback, maxPendingFeedback)
		g.round.feedbackBytes = 0
		g.streaks.countRejection(settings.Rejection, settings.RejectionMetrics)
		g.addRecentNote(RejectedNote, "The check did not accept the claim that the goal is "+string(g.streaks.claimedPhase)+".")
	}
}

func (s *State) checkChange(change *Change, settings *ChangeSettings) error {
	op, next := change.Operation, &change.Goal
	if change.Kind != ChangeEvent || change.Version != 1 {
		return fmt.Errorf("kind %s version %d is not goal/change version 1", Excerpt(change.Kind), change.Version)
	}
	if err := s.checkSettings(op, settings); err != nil {
		return err
	}
	if err := s.checkRunSettings(op, settings); err != nil {
		return err
	}
	if err := s.CheckTransition(op, Ref{next.ID, next.Revision - 1}); err != nil {
		if CodeOf(err) == StaleRevision {
			return fmt.Errorf("%s gives goal %s revision %d, but goal %s is at revision %d",
				op, Excerpt(next.ID), next.Revision, Excerpt(s.goal.ID), s.goal.Revision)
		}
		return err
	}
	if op != Clear {
		if err := next.checkValues(); err != nil {
			return err
		}
	}
	expected, earliest := s.buildChange(op, next, change.UpdatedAt), s.goal.UpdatedAt
	if op == Create {
		if s.isGoalIDUsed(next.ID) {
			return fmt.Errorf("goal id %s was used before", Excerpt(next.ID))
		}
		expected.CreatedAt, earliest = change.CreatedAt, change.CreatedAt
	}
	if !isInRange(change.CreatedAt) || !isInRange(change.UpdatedAt) {
		return fmt.Errorf("createdAt %d or updatedAt %d is missing or negative", change.CreatedAt, change.UpdatedAt)
	}
	if change.UpdatedAt < earliest {
		return fmt.Errorf("updatedAt %d is before the previous timestamp %d", change.UpdatedAt, earliest)
	}
	if field := change.findFirstDifference(&expected); field != "" {
		return fmt.Errorf("%s has a missing or wrong %s", op, field)
	}
	return nil
}

func (c *Change) findFirstDifference(expected *Change) string {
	reason, expectedReason := c.Goal.BlockedReason, expected.Goal.BlockedReason
	switch {
	case c.Goal.Revision != expected.Goal.Revision:
		return "revision"
	case c.Goal.Phase != expected.Goal.Phase:
		return "phase"
	case c.Goal.Objective != expected.Goal.Objective:
		return "objective"
	case c.Goal.MaxGoalRounds != expected.Goal.MaxGoalRounds:
		return "maxGoalRounds"
	case reason != expectedReason && (reason == nil || expectedReason == nil || *reason != *expectedReason):
		return "blockedReason"
	case c.RoundsStarted != expected.RoundsStarted:
		return "roundsStarted"
	case c.CreatedAt != expected.CreatedAt:
		return "createdAt"
	}
	return ""
}

func (s *Snapshot) checkValues() error {
	reason := s.BlockedReason
	switch {
	case s.ID == "":
		return errors.New("the goal has no id")
	case s.Revision > MaxInt:
		return fmt.Errorf("revision %d exceeds the maximum of %d", s.Revision, MaxInt)
	case !isTrimmedText(s.Objective):
		return errors.New("the objective is empty or not trimmed")
	case (s.Phase == Blocked) != (reason != nil):
		return errors.New("blockedReason must be present if and only if phase is blocked")
	case reason != nil && !reason.isValid():
		return errors.New("blockedReason requires a lower-kebab-case code and a trimmed message")
	}
	return CheckMaxGoalRounds(NewInput(s.MaxGoalRounds))
}

// maxPendingFeedback bounds the feedback that accumulates between two rounds, and so the size of the view and the prompt.
const maxPendingFeedback = 4 * MaxTextBytes

func (s *State) checkSettings(op Operation, settings *ChangeSettings) error {
	err := op.CheckMembers(
		Member{"budget", settings.Budget != nil}, Member{"completion", settings.Completion != ""},
		Member{"feedback", settings.Feedback != ""}, Member{"claim", settings.Claim != nil}, Member{"drive", settings.Drive != nil},
		Member{"rejection", settings.Rejection != ""})
	switch {
	case err != nil:
		return err
	case settings.Budget != nil && !settings.Budget.isValid():
		return fmt.Errorf("budget %+v is out of range", *settings.Budget)
	case settings.Completion != "" && !slices.Contains(Completions, settings.Completion):
		return fmt.Errorf("unknown completion %s", Excerpt(string(settings.Completion)))
	case settings.Drive != nil && *settings.Drive:
		return errors.New("drive is stored only when false")
	case settings.Feedback != "" && !isTrimmedText(settings.Feedback):
		return errors.New("the feedback is not trimmed")
	case settings.Rejection != "" && (s.goal.Claim == nil || settings.Feedback == ""):
		return Errorf(InvalidTransition, "there is no claim to reject")
	case len(s.goal.Feedback)+len(settings.Feedback) > maxPendingFeedback && settings.Feedback != "" && settings.Rejection == "":
		return Errorf(TooLarge, "pending feedback would exceed the limit of %d bytes", maxPendingFeedback)
	case settings.RejectionMetrics != nil && (settings.Rejection == "" || len(settings.RejectionMetrics.Measurements) > maxMeasurements):
		return fmt.Errorf("rejectionMetrics requires rejection, and at most %d measurements", maxMeasurements)
	case settings.Claim != nil && (s.goal.Completion != VerifiedCompletion && !settings.Claim.Blocked || settings.Completion != "" || s.goal.Phase == Complete):
		return Errorf(InvalidTransition, "a claim requires a goal whose completion is verified and whose phase is not complete")
	}
	return nil
}
