package cli

import (
	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (a *app) newForkCommand() *cobra.Command {
	params := schema.ForkParams{Attribution: schema.Attribution{Actor: new(core.User)}}
	command := a.newSessionCommand("fork SESSION CHILD", "Copy a session's history into a new session", 2, 2, func(_ *cobra.Command, args []string) error {
		params.Session, params.Child = args[0], args[1]
		return a.withConn(store.MustExist, nil, func(conn *methods.Conn) error {
			result, err := methods.Invoke(conn, methods.Fork, &params)
			if err != nil {
				return err
			}
			hideActivation(result.Goal)
			return a.printResult(result, func(out *render.Screen) {
				out.WriteParagraph("Forked %s. No one works on the copy until a harness resumes it.", format.CountWithNoun(result.Seq, "event"))
				out.WriteBlankLine()
				out.WriteGoal(params.Child, result.Goal)
			})
		})
	})
	addIntFlag(command, &params.ThroughSeq, "through-seq", "copy only up to event `SEQ`")
	command.Flags().StringVar(&params.Note, "note", "", "the reason, recorded in the history")
	return command
}
