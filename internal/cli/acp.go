package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/proxy"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

func (a *app) newACPCommand() *cobra.Command {
	var flags agentFlags
	command := &cobra.Command{
		Use: "acp (--agent NAME | -- COMMAND...)", Short: "Proxy ACP between an editor and a coding agent, adding /goal",
		RunE: func(command *cobra.Command, args []string) error {
			if err := flags.applyFileSettings(command, args); err != nil {
				return err
			}
			args, err := flags.splitArgs(command, args)
			if err != nil {
				return err
			}
			if len(args) > 0 {
				return usageError("unexpected argument " + core.Excerpt(args[0]) + ": the agent's command goes after --")
			}
			return a.serveEditor(&flags)
		},
	}
	flags.addFlags(command)
	return command
}

func (a *app) serveEditor(flags *agentFlags) error {
	agent, err := flags.resolveAgent()
	if err != nil {
		return err
	}
	settings, err := flags.buildSettings(a, agent)
	if err != nil {
		return err
	}
	// The first agent's selection is checked in each conversation, whose directory may add models.
	if err := checkSelections(flags.listOtherAgents(), ""); err != nil {
		return err
	}
	defer settings.Notifier.Flush()
	options := proxy.Options{Settings: settings, Limits: flags.getNewGoalLimits()}
	if flags.hasVerifier() {
		options.Limits.Completion = new(core.VerifiedCompletion)
	}
	// SIGPIPE from a disconnected editor must not terminate the process before the turn is charged.
	// signal.Ignore is unsuitable because child processes would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx := newSignalContext()
	return a.withService(func(service *methods.Service) error {
		if err := a.guardDatabase(); err != nil {
			return err
		}
		options.Service = service
		return proxy.Serve(ctx, os.Stdin, os.Stdout, options)
	})
}
