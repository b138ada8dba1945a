package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func (a *app) newCompleteCommand() *cobra.Command {
	return a.newMutationCommand(new(mutation), mutationSpec{
		operation: core.Finish, use: "complete SESSION", minArgs: 1, maxArgs: 1,
		short:   "Mark the goal complete",
		outcome: "Completed.",
	})
}
