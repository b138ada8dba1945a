package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (a *app) newTellCommand() *cobra.Command {
	return a.newSessionCommand("tell SESSION TEXT", "Answer the model's question, or give the next round a hint", 2, 2, func(_ *cobra.Command, args []string) error {
		params := &schema.TellParams{Text: args[1], Drive: new(false)}
		params.Session = args[0]
		return a.withConn(store.MustExist, nil, func(conn *methods.Conn) error {
			result, err := methods.Invoke(conn, methods.Tell, params)
			if err != nil {
				return err
			}
			return a.printMutationResult(result, params.Session, result.Goal, func() string {
				const noted = "Noted for the next round."
				if result.Goal.Phase == core.Active {
					return noted + " " + a.describeDriver(conn, params.Session, result.Goal)
				}
				return noted
			})
		})
	})
}
