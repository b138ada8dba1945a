package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// mutation holds the flags and arguments of a subcommand that calls goals.mutate.
type mutation struct {
	params        schema.MutateParams
	revision      *core.Int
	goalID        string
	objectiveFile string
	limits        limitFlags
}

// mutationSpec defines a subcommand that calls goals.mutate.
type mutationSpec struct {
	operation        core.Operation
	use, short       string
	minArgs, maxArgs int
	// outcome is the first sentence printed on success.
	outcome string
	// readArgs parses the arguments after SESSION. It may be nil.
	readArgs func(args []string) error
}

// newMutationCommand returns the subcommand that spec defines, with the flags that all mutations share bound to m.
func (a *app) newMutationCommand(m *mutation, spec mutationSpec) *cobra.Command {
	m.params.Operation, m.params.Actor = spec.operation, new(core.User)
	command := a.newSessionCommand(spec.use, spec.short, spec.minArgs, spec.maxArgs, func(_ *cobra.Command, args []string) error {
		m.params.Session = args[0]
		m.limits.applyToParams(&m.params)
		if spec.readArgs != nil {
			if err := spec.readArgs(args[1:]); err != nil {
				return err
			}
		}
		return a.runMutation(m, spec.outcome)
	})
	command.Flags().StringVar(&m.params.Note, "note", "", "the reason, recorded in the history")
	if spec.operation != core.Create {
		addIntFlag(command, &m.revision, "revision", "act only if the goal is at revision `N`")
		command.Flags().StringVar(&m.goalID, "goal-id", "", "act only on the goal with this id")
	}
	return command
}

func (a *app) runMutation(m *mutation, outcome string) error {
	operation, session := m.params.Operation, m.params.Session
	storeMode := store.MustExist
	if operation == core.Create {
		storeMode = store.MayCreate
	}
	activatesGoal := operation == core.Create || operation == core.Resume
	if activatesGoal {
		m.params.Drive = new(false) // This process exits immediately, so it must not become the driver.
	}
	return a.withConn(storeMode, nil, func(conn *methods.Conn) error {
		result, err := m.applyWithRetry(conn)
		if operation == core.Resume && core.CodeOf(err) == core.InvalidTransition {
			return a.addRaiseLimitHint(err, conn, session)
		}
		if err != nil {
			return err
		}
		return a.printMutationResult(result, session, result.Goal, func() string {
			if activatesGoal {
				return outcome + " " + a.describeDriver(conn, session, result.Goal)
			}
			return outcome
		})
	})
}

// printMutationResult prints the result of a mutation. goal may be nil. outcome is not called under --json.
func (a *app) printMutationResult(result any, session string, goal *schema.GoalView, outcome func() string) error {
	hideActivation(goal)
	return a.printResult(result, func(out *render.Screen) {
		out.WriteParagraph("%s", outcome())
		if goal != nil {
			out.WriteBlankLine()
			out.WriteGoal(session, goal)
		}
	})
}

// addGoalFlags adds the objective and limit flags that create and edit share.
func (m *mutation) addGoalFlags(command *cobra.Command) {
	command.Flags().StringVarP(&m.objectiveFile, "file", "f", "", "read the objective from this file")
	m.limits.addFlags(command)
	addEnumFlag(command, &m.params.Completion, "completion", "`who` decides that the goal is done", core.Completions...)
}

func (m *mutation) readObjective(args []string) error {
	p := &m.params
	otherEdits := p.Operation == core.Edit && (m.limits.isAnySet() || p.Completion != nil || p.Feedback.IsSet)
	if len(args) == 0 && m.objectiveFile == "" && !otherEdits {
		if render.IsTerminal(os.Stdin) {
			return usageError("pass the objective as an argument, with --file, or on standard input")
		}
		args = []string{"-"}
	}
	objective, err := loadObjective(args, m.objectiveFile)
	if objective != nil {
		p.Objective = core.NewInput(*objective)
	}
	return err
}

// applyWithRetry mutates the session's current goal. It retries on StaleRevision unless --revision is set.
// It never retries on a goal that has replaced the one that it first read.
func (m *mutation) applyWithRetry(conn *methods.Conn) (*schema.MutateResult, error) {
	const maxAttempts = 100
	if m.params.Operation == core.Create {
		return methods.Invoke(conn, methods.Mutate, &m.params)
	}
	for attempt := 1; ; attempt++ {
		current, err := getGoal(conn, m.params.Session)
		if err != nil {
			return nil, err
		}
		if current.Goal == nil {
			return nil, core.Errorf(core.NotFound, "session %s has no goal", core.Excerpt(m.params.Session))
		}
		m.goalID = cmp.Or(m.goalID, current.Goal.ID)
		m.params.Ref = &schema.GoalRef{ID: m.goalID, Revision: *cmp.Or(m.revision, &current.Goal.Revision)}
		result, err := methods.Invoke(conn, methods.Mutate, &m.params)
		mayRetry := m.revision == nil && m.goalID == current.Goal.ID && attempt < maxAttempts
		if core.CodeOf(err) != core.StaleRevision || !mayRetry {
			return result, err
		}
	}
}
