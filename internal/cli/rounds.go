package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
)

func (a *app) newRoundsCommand() *cobra.Command {
	return a.newInspectCommand("rounds [SESSION]", "Show what each round did and spent", func(_ *cobra.Command, args []string) error {
		result, err := a.readReport(args[0])
		if err != nil {
			return err
		}
		return a.printResult(&result.Rounds, func(out *render.Screen) { out.WriteRounds(args[0], &result.Rounds) })
	})
}
