package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func (a *app) newBlockCommand() *cobra.Command {
	var code string
	m := new(mutation)
	command := a.newMutationCommand(m, mutationSpec{
		operation: core.Block, use: "block SESSION MESSAGE", minArgs: 2, maxArgs: 2,
		short:   "Stop the goal, with a reason",
		outcome: "Blocked. No more rounds will start.",
		readArgs: func(args []string) error {
			m.params.Reason = core.NewInput(core.BlockedReason{Code: code, Message: args[0]})
			return nil
		},
	})
	command.Flags().StringVar(&code, "code", "user-blocked", "the blocker's lower-kebab-case code")
	return command
}
