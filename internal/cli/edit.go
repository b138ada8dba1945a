package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func (a *app) newEditCommand() *cobra.Command {
	m := new(mutation)
	command := a.newMutationCommand(m, mutationSpec{
		operation: core.Edit, use: "edit SESSION [OBJECTIVE|-]", minArgs: 1, maxArgs: 2,
		short:    "Change the objective or the limits, or give feedback",
		outcome:  "Edited.",
		readArgs: m.readObjective,
	})
	m.addGoalFlags(command)
	command.Flags().Func("feedback", "`text` for the next round's prompt; it rejects a pending claim", func(text string) error {
		m.params.Feedback = core.NewInput(text)
		return nil
	})
	return command
}
