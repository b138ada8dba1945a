package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func (a *app) newCreateCommand() *cobra.Command {
	m := new(mutation)
	command := a.newMutationCommand(m, mutationSpec{
		operation: core.Create, use: "create SESSION [OBJECTIVE|-]", minArgs: 1, maxArgs: 2,
		short:    "Give a session a goal",
		outcome:  "Created.",
		readArgs: m.readObjective,
	})
	m.addGoalFlags(command)
	return command
}
