package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func (a *app) newPauseCommand() *cobra.Command {
	return a.newMutationCommand(new(mutation), mutationSpec{
		operation: core.Pause, use: "pause SESSION", minArgs: 1, maxArgs: 1,
		short:   "Stop further rounds",
		outcome: "Paused. No more rounds will start.",
	})
}
