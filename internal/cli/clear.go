package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func (a *app) newClearCommand() *cobra.Command {
	return a.newMutationCommand(new(mutation), mutationSpec{
		operation: core.Clear, use: "clear SESSION", minArgs: 1, maxArgs: 1,
		short:   "Remove the goal, keeping its history",
		outcome: "Cleared. The history is kept.",
	})
}
