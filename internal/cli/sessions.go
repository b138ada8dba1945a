package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

// maxSuggestedNames is the maximum number of session names in a message.
const maxSuggestedNames = 3

const errNoSession = usageError("SESSION is required: no session has a goal")

// newInspectCommand returns a read-only command whose SESSION argument defaults to the only session that has a goal.
func (a *app) newInspectCommand(use, short string, run func(*cobra.Command, []string) error) *cobra.Command {
	return a.withSuggestions(a.newSessionCommand(use, short, 0, 1, func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return run(command, args)
		}
		session, err := a.findOnlySession()
		if core.CodeOf(err) != "" {
			return usageError("SESSION is required: " + err.Error())
		}
		if err != nil {
			return err
		}
		return run(command, []string{session})
	}))
}

// withSuggestions makes command print similar session names to standard error if its session does not exist.
// It is for commands that do not fail on an unknown session.
func (a *app) withSuggestions(command *cobra.Command) *cobra.Command {
	command.PreRun = func(_ *cobra.Command, args []string) {
		if suggestion := a.suggestSession(getOptionalSession(args)); suggestion != "" {
			printNotice("goal-sidecar: there is no session %s; %s", format.EscapeControls(core.Excerpt(args[0])), format.EscapeControls(suggestion))
		}
	}
	return command
}

// withReadTx runs read in a read-only store transaction, for queries that would cost more through a method.
func (a *app) withReadTx(read func(core.Tx) error) error {
	return a.withStore(store.ReadOnly, func(store core.Store) error {
		tx, err := store.Begin(false)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		return read(tx)
	})
}

// findOnlySession returns the one session that has a goal.
func (a *app) findOnlySession() (string, error) {
	var names []string
	err := a.withReadTx(func(tx core.Tx) (err error) {
		names, err = listRecentSessions(tx, maxSuggestedNames+1)
		return err
	})
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", errNoSession
	case len(names) > 1:
		return "", usageError("SESSION is required, such as " + formatAlternatives(names[:min(len(names), maxSuggestedNames)]) + "; goal-sidecar list shows them all")
	}
	return names[0], nil
}

// suggestSession returns a "did you mean" hint, or "" if session exists or no name is similar.
func (a *app) suggestSession(session string) string {
	if session == "" {
		return ""
	}
	var names []string
	// A read error yields no suggestion. The command itself reports the error.
	_ = a.withReadTx(func(tx core.Tx) error {
		exists := false
		err := tx.ReadEvents(core.Query{Session: session, Through: core.Latest, ReplayFieldsOnly: true, Limit: 1}, func(*core.Record) bool {
			exists = true
			return false
		})
		if err != nil || exists {
			return err
		}
		const maxSearchedSessions = 200_000
		names, err = listRecentSessions(tx, maxSearchedSessions, core.NoGoal)
		return err
	})
	similar := format.FindSimilar(session, names, maxSuggestedNames)
	if len(similar) == 0 {
		return ""
	}
	return "did you mean " + formatAlternatives(similar) + "?"
}

// listRecentSessions returns the sessions that have a goal or are in one of otherPhases, most recent first, without replaying them.
func listRecentSessions(tx core.Tx, limit int, otherPhases ...core.Phase) ([]string, error) {
	phases := append(append(otherPhases, core.UnknownPhase), core.Phases...)
	found, err := tx.ListCandidates(core.CandidateQuery{Phases: phases, Recent: true, After: core.Candidate{Position: core.Latest}, Limit: limit})
	names := make([]string, len(found))
	for i, candidate := range found {
		names[i] = candidate.Session
	}
	return names, err
}

func formatAlternatives(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = core.Excerpt(name)
	}
	last := len(quoted) - 1
	if last == 0 {
		return quoted[0]
	}
	return strings.Join(quoted[:last], ", ") + " or " + quoted[last]
}
