package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// newSessionCommand returns a command whose first argument is a session, with shell completion for it.
func (a *app) newSessionCommand(use, short string, minArgs, maxArgs int, run func(*cobra.Command, []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, RunE: run, ValidArgsFunction: a.completeSession,
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) < minArgs:
				return usageError("too few arguments for " + use)
			case len(args) > maxArgs:
				return usageError("too many arguments for " + use + "; quote arguments that contain spaces")
			case len(args) > 0:
				return core.CheckSession("SESSION", args[0])
			}
			return nil
		},
	}
}

// getOptionalSession returns the session argument, or "" if it was omitted.
func getOptionalSession(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

func (a *app) completeSession(_ *cobra.Command, args []string, prefix string) (found []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	// Errors are ignored: a missing database has no completions, and shell completion cannot display an error.
	_ = a.withConn(store.ReadOnly, nil, func(conn *methods.Conn) error {
		page, err := methods.Invoke(conn, methods.List, &schema.ListParams{Cursor: methods.CursorBefore(prefix)})
		if err != nil {
			return err
		}
		for _, entry := range page.Sessions {
			if strings.HasPrefix(entry.Session, prefix) && render.EscapeLine(entry.Session) == entry.Session {
				found = append(found, entry.Session)
			}
		}
		return nil
	})
	return found, cobra.ShellCompDirectiveNoFileComp
}

// addEnumFlag adds an enum flag that matches choices case-insensitively.
func addEnumFlag[T ~string](command *cobra.Command, target **T, name, usage string, choices ...T) {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	command.Flags().Func(name, usage+": "+strings.Join(names, ", "), func(value string) error {
		for _, choice := range choices {
			if strings.EqualFold(value, string(choice)) {
				*target = &choice
				return nil
			}
		}
		return usageError("value must be one of " + strings.Join(names, ", "))
	})
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)) // This fails only for an unknown flag.
}

// addIntFlag adds an integer flag whose target stays nil unless the flag is set.
func addIntFlag(command *cobra.Command, target **core.Int, name, usage string) {
	command.Flags().Func(name, usage, func(value string) error {
		*target = new(core.Int)
		if value == "null" {
			value = "" // The JSON decoder would accept null. It rejects "" with its standard message.
		}
		return (*target).UnmarshalJSON([]byte(value))
	})
}
