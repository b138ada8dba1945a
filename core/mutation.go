package core

// Mutation is a caller's request for one operation.
type Mutation struct {
	Operation Operation
	// Ref is the revision that the caller expects. For a create, Ref.ID is the new goal's ID.
	Ref           Ref
	Objective     Input[string]
	MaxGoalRounds Input[Int]
	Reason        Input[BlockedReason]
	Budget        Input[BudgetPatch]
	Completion    Completion
	Feedback      Input[string]
	Claim         *Claim
	// RejectsClaim marks Feedback as a verifier's rejection, which counts towards maxRejections.
	RejectsClaim bool
	// Drive is false when a create or resume must not make the caller the driver.
	Drive *bool
	// Directory is the directory that a created goal inherits, or "".
	Directory string
}

// ShouldDrive returns the value of an optional drive parameter, whose default is true.
func ShouldDrive(flag *bool) bool { return flag == nil || *flag }

// Propose returns the event for m, or the first error in dsh-goal's validation order:
// values are validated before the transition for a create, and after it otherwise.
// armed is whether the goal is armed for the caller.
func (s *State) Propose(m *Mutation, armed bool, now Int) (Event, error) {
	values, budget := s.goal.Snapshot, s.goal.Budget
	transitionErr := s.CheckTransition(m.Operation, m.Ref)
	switch {
	case m.Operation == Create:
		values, budget = Snapshot{ID: m.Ref.ID}, defaultBudget
	case transitionErr != nil:
		return Event{}, transitionErr
	case m.Operation == Resume && armed:
		return Event{}, Errorf(InvalidTransition, "the goal is already active and armed")
	case m.Operation == Edit && !m.HasEdits():
		return Event{}, Errorf(InvalidEdit, "an edit needs objective, maxGoalRounds, budget, completion or feedback")
	default:
		now = max(now, s.goal.UpdatedAt)
	}
	if err := m.resolveValues(&values); err != nil {
		return Event{}, err
	}
	settings, err := m.resolveSettings(budget)
	if err != nil {
		return Event{}, err
	}
	return Event{Type: ChangeEvent, Change: s.buildChange(m.Operation, &values, now), Meta: Meta{ChangeSettings: settings}}, transitionErr
}

// HasEdits reports whether m sets anything that an edit can change.
func (m *Mutation) HasEdits() bool {
	return m.Objective.IsSet || m.MaxGoalRounds.IsSet || m.Budget.IsSet || m.Completion != "" || m.Feedback.IsSet || m.Claim != nil
}

func (m *Mutation) resolveValues(values *Snapshot) (err error) {
	if m.Objective.IsSet || m.Operation == Create {
		values.Objective, err = resolveText("objective", m.Objective, MaxObjectiveBytes, InvalidObjective)
		if err != nil {
			return err
		}
	}
	if m.MaxGoalRounds.IsSet {
		values.MaxGoalRounds = m.MaxGoalRounds.Value
	}
	if m.Operation == Block {
		values.BlockedReason, err = resolveReason(m.Reason)
		return err
	}
	return CheckMaxGoalRounds(m.MaxGoalRounds)
}

func (m *Mutation) resolveSettings(budget Budget) (settings ChangeSettings, err error) {
	settings = ChangeSettings{Completion: m.Completion, Claim: m.Claim, Directory: m.Directory}
	if !ShouldDrive(m.Drive) && (m.Operation == Create || m.Operation == Resume) {
		settings.Drive = new(false)
	}
	if m.Budget.IsSet {
		patched, err := budget.Patched(m.Budget)
		if err != nil {
			return settings, err
		}
		if err := m.Budget.Value.CheckNoZeroSpend(); err != nil && m.Operation == Create {
			return settings, err
		}
		settings.Budget = &patched
	}
	if m.Feedback.IsSet {
		settings.Feedback, err = resolveText("feedback", m.Feedback, MaxTextBytes, InvalidEdit)
	}
	if m.RejectsClaim {
		failure := ParseFailure(settings.Feedback)
		settings.Rejection = failure.Hash
		if failure.Count > 0 || failure.Measurements != nil {
			settings.RejectionMetrics = &failure.FailureMetrics
		}
	}
	return settings, err
}
