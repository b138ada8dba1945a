package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/goal-sidecar/goal-sidecar/internal/limits"
)

// typedFlag is one occurrence of a flag on the command line.
type typedFlag struct {
	*pflag.Flag
	text string
}

// listTypedFlags returns command's own flags as they were typed.
func listTypedFlags(command *cobra.Command) []typedFlag {
	// The command line is parsed again, because a parsed flag need not retain its text. The callback replaces setting the flag.
	parser := pflag.NewFlagSet(command.Name(), pflag.ContinueOnError)
	parser.AddFlagSet(command.Flags())
	var typed []typedFlag
	_ = parser.ParseAll(os.Args[1:], func(flag *pflag.Flag, text string) error { // The first parse has succeeded.
		if command.LocalFlags().Lookup(flag.Name) != nil {
			typed = append(typed, typedFlag{flag, text})
		}
		return nil
	})
	return typed
}

func (f typedFlag) formatArguments() []string {
	switch f.NoOptDefVal {
	case "":
		return []string{"--" + f.Name, f.text}
	case f.text:
		return []string{"--" + f.Name}
	}
	return []string{"--" + f.Name + "=" + f.text}
}

// listRerunArguments returns the arguments after SESSION that repeat this run, with extraFlags. They omit what the last settings provide.
func (r *runCommand) listRerunArguments(extraFlags []string) []string {
	var args []string
	if r.directoryFlag != "" && !slices.Contains(extraFlags, "--directory") && (!r.useWorktree || !r.hasSavedSettings) {
		args = []string{"--directory", r.directory}
	}
	// --allow on a command line replaces the list from a file.
	allow := r.settingStack.findSetting("allow")
	if slices.Contains(extraFlags, "--allow") && len(r.flags.allow) > 0 && (r.hasSavedSettings || allow.source != fromCommandLine) {
		args = append(args, "--allow", strings.Join(r.flags.allow, ","))
	}
	if r.hasSavedSettings {
		return append(args, extraFlags...)
	}
	var typed []string
	for _, flag := range listTypedFlags(r.settingStack.command) {
		isClearedDeadline := flag.Name == "deadline" && r.flags.deadline == ""
		isApplied := r.hasAcquiredGoal && (limits.FindFlag(flag.Name) != nil || flag.Name == "take-over")
		isReplaced := limits.FindFlag(flag.Name) != nil && slices.Contains(extraFlags, "--"+strings.TrimSuffix(flag.Name, "-micros"))
		if !isClearedDeadline && !isApplied && !isReplaced && flag.Name != "file" && flag.Name != "directory" {
			typed = append(typed, flag.formatArguments()...)
		}
	}
	args = slices.Concat(typed, args, extraFlags)
	if command := r.settingStack.findSetting(agentCommandKey); command != nil && command.source == fromCommandLine {
		args = append(append(args, "--"), command.Values...)
	}
	return args
}
