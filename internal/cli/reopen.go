package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (a *app) newReopenCommand() *cobra.Command {
	var limits limitFlags
	params := &schema.ReopenParams{Drive: new(false), Attribution: schema.Attribution{Actor: new(core.User)}}
	command := a.newSessionCommand("reopen SESSION", "Continue a goal that was completed too early", 1, 1, func(_ *cobra.Command, args []string) error {
		params.Session, params.GoalLimits = args[0], limits.GoalLimits
		return a.withConn(store.MustExist, nil, func(conn *methods.Conn) error {
			result, err := methods.Invoke(conn, methods.Reopen, params)
			if err != nil {
				return err
			}
			return a.printMutationResult(result, params.Session, result.Goal, func() string {
				return "Reopened. " + a.describeDriver(conn, params.Session, result.Goal)
			})
		})
	})
	limits.addFlags(command)
	addEnumFlag(command, &limits.Completion, "completion", "`who` decides that the goal is done", core.Completions...)
	command.Flags().StringVar(&params.Note, "note", "", "the reason, recorded in the history")
	return command
}
