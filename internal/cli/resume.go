package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

func (a *app) newResumeCommand() *cobra.Command {
	return a.newMutationCommand(new(mutation), mutationSpec{
		operation: core.Resume, use: "resume SESSION", minArgs: 1, maxArgs: 1,
		short:   "Let the goal's harness continue",
		outcome: "Resumed.",
	})
}

// addRaiseLimitHint appends to resumeErr the edit command that raises the exhausted limits, if there are any.
func (a *app) addRaiseLimitHint(resumeErr error, conn *methods.Conn, session string) error {
	current, err := getGoal(conn, session)
	if err != nil || current.Goal == nil || current.Goal.Phase == core.Complete {
		return resumeErr
	}
	flags := format.FlagsToRaise(current.Goal)
	if flags == nil {
		return resumeErr
	}
	return fmt.Errorf("%w\nFirst run: %s\nThen resume again", resumeErr, a.formatCommand("edit", session, flags...))
}
