package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Settings are flags that come from a file. Their names and syntax are those of the command's flag set, so a new flag needs no change here.

// agentCommandKey is the setting for the command after "--".
const agentCommandKey = "agent-command"

// settingSource is where a setting comes from, in increasing order of precedence.
type settingSource int

const (
	fromDefaults settingSource = iota
	fromProfile
	fromLastRun
	fromCommandLine
)

type sourcedSetting struct {
	config.Setting
	source settingSource
}

func (s sourcedSetting) isDefaultLimit() bool {
	return s.source == fromDefaults && limits.FindFlag(s.Name) != nil
}

// settingStack merges layers of settings for one command.
type settingStack struct {
	command *cobra.Command
	// locations names each source's file in messages.
	locations map[settingSource]string
	settings  []sourcedSetting
}

// loadSettingStack returns the configuration file's defaults, under the selected profile.
func (f *agentFlags) loadSettingStack(command *cobra.Command) (*settingStack, error) {
	loader := new(config.Loader)
	file, err := loader.Load()
	if err != nil {
		return nil, err
	}
	path := loader.DescribePath()
	if err := checkSettingNames(command.Root(), file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	stack := &settingStack{command: command, locations: map[settingSource]string{fromDefaults: path, fromProfile: path}}
	stack.addLayer(fromDefaults, file.Defaults)
	if f.profile == "" {
		return stack, nil
	}
	profile, exists := file.Profiles[strings.ToLower(f.profile)]
	if !exists {
		return nil, usageError(fmt.Sprintf("--profile is %q, but the profiles in %s are %q", f.profile, path, slices.Sorted(maps.Keys(file.Profiles))))
	}
	stack.addLayer(fromProfile, profile)
	return stack, nil
}

// checkSettingNames returns an error for the first key in file that is not a flag of run or acp, even in an unused profile.
func checkSettingNames(root *cobra.Command, file *config.Config) error {
	names := []string{agentCommandKey}
	for _, command := range root.Commands() {
		if command.Name() == "run" || command.Name() == "acp" {
			command.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	settings := slices.Concat(append(slices.Collect(maps.Values(file.Profiles)), file.Defaults)...)
	slices.SortFunc(settings, func(a, b config.Setting) int { return a.Line - b.Line })
	for _, setting := range settings {
		switch {
		case root.PersistentFlags().Lookup(setting.Name) != nil || slices.Contains([]string{"help", "profile", "reset-settings"}, setting.Name):
			return fmt.Errorf("line %d: --%s can be set only on the command line", setting.Line, setting.Name)
		case !slices.Contains(names, setting.Name):
			hint := "the keys are the flags of run and acp"
			if similar := format.FindSimilar(setting.Name, names, 1); len(similar) > 0 {
				hint = fmt.Sprintf("did you mean %q?", similar[0])
			}
			return fmt.Errorf("line %d: unknown key %q; %s", setting.Line, setting.Name, hint)
		}
	}
	for _, setting := range file.Defaults {
		if slices.Contains([]string{"file", "take-over", "directory"}, setting.Name) {
			return fmt.Errorf("line %d: %s would apply to every run; move it from [defaults] to a profile", setting.Line, setting.Name)
		}
	}
	return nil
}

// addLayer adds settings that override the earlier layers. It skips those that only the other command accepts.
func (s *settingStack) addLayer(source settingSource, layer []config.Setting) {
	var added []sourcedSetting
	for _, setting := range layer {
		if setting.Name == agentCommandKey || s.command.LocalFlags().Lookup(setting.Name) != nil {
			added = append(added, sourcedSetting{setting, source})
			s.removeSettings(s.listOverriddenNames(setting)...)
		}
	}
	s.settings = append(s.settings, added...)
}

// listOverriddenNames returns the names of the earlier settings that setting replaces.
func (s *settingStack) listOverriddenNames(setting config.Setting) []string {
	names := []string{setting.Name}
	if flag := s.command.Flags().Lookup(setting.Name); flag != nil && !isDisabledSwitch(flag, setting.Values) {
		for _, group := range flag.Annotations["cobra_annotation_mutually_exclusive"] {
			names = append(names, strings.Fields(group)...)
		}
	}
	// A model belongs to the agent that it was set for.
	for _, group := range []struct{ selectors, dependents []string }{
		{[]string{"agent", agentCommandKey}, []string{"model", "effort"}},
		{[]string{"reviewer"}, []string{"reviewer-model"}},
	} {
		if earlier := s.findSetting(group.selectors...); earlier != nil && slices.Contains(group.selectors, setting.Name) {
			names = append(names, group.selectors...)
			if !slices.Equal(earlier.Values, setting.Values) {
				names = append(names, group.dependents...)
			}
		}
	}
	return names
}

func isDisabledSwitch(flag *pflag.Flag, values []string) bool {
	if flag.Value.Type() != "bool" || flag.DefValue != "false" || len(values) != 1 {
		return false
	}
	isEnabled, err := strconv.ParseBool(values[0])
	return err == nil && !isEnabled
}

func (s *settingStack) findSetting(names ...string) *sourcedSetting {
	for _, setting := range s.settings {
		if slices.Contains(names, setting.Name) {
			return &setting
		}
	}
	return nil
}

func (s *settingStack) removeSettings(names ...string) {
	s.settings = slices.DeleteFunc(s.settings, func(setting sourcedSetting) bool { return slices.Contains(names, setting.Name) })
}

// addCommandLine adds the typed flags, and the arguments after "--" in args, as the top layer.
func (s *settingStack) addCommandLine(args []string) {
	var layer []config.Setting
	for _, flag := range listTypedFlags(s.command) {
		index := slices.IndexFunc(layer, func(setting config.Setting) bool { return setting.Name == flag.Name })
		switch {
		case index < 0:
			layer = append(layer, config.Setting{Name: flag.Name, Values: []string{flag.text}})
		case isRepeatable(flag.Flag):
			layer[index].Values = append(layer[index].Values, flag.text)
		default:
			layer[index].Values = []string{flag.text}
		}
	}
	if dash := s.command.ArgsLenAtDash(); dash >= 0 && dash < len(args) {
		layer = append(layer, config.Setting{Name: agentCommandKey, Values: args[dash:]})
	}
	s.addLayer(fromCommandLine, layer)
}

func isRepeatable(flag *pflag.Flag) bool {
	_, isSlice := flag.Value.(pflag.SliceValue)
	return isSlice
}

// applySettings sets the flags that come from a file, and prints them before any of their commands can run.
func (f *agentFlags) applySettings(stack *settingStack) error {
	for _, setting := range stack.settings {
		if setting.source == fromCommandLine {
			continue
		}
		redact.AddProcessArguments(setting.Values...)
		if err := f.applySetting(stack.command.Flags(), setting); err != nil {
			location := stack.locations[setting.source]
			if setting.Line > 0 {
				location += fmt.Sprintf(": line %d", setting.Line)
			}
			return fmt.Errorf("%s: %s", location, redact.NewForProcess().Redact(err.Error()))
		}
	}
	stack.printSettings("Defaults", func(s sourcedSetting) bool { return s.source == fromDefaults && !s.isDefaultLimit() })
	stack.printSettings("Defaults for a new goal", sourcedSetting.isDefaultLimit)
	stack.printSettings("Profile "+f.profile, func(s sourcedSetting) bool { return s.source == fromProfile })
	stack.printSettings("Last settings", func(s sourcedSetting) bool { return s.source == fromLastRun })
	if err := stack.command.ValidateFlagGroups(); err != nil {
		return usageError(err.Error())
	}
	return nil
}

func (f *agentFlags) applySetting(flags *pflag.FlagSet, setting sourcedSetting) error {
	if setting.Name == agentCommandKey {
		f.argv = setting.Values
		return nil
	}
	flag := flags.Lookup(setting.Name)
	switch {
	case !isRepeatable(flag) && len(setting.Values) != 1:
		return fmt.Errorf("%s takes one value, not %d", setting.Name, len(setting.Values))
	case isDisabledSwitch(flag, setting.Values):
		return nil
	case setting.isDefaultLimit():
		if err := limits.FindFlag(setting.Name).Set(&f.defaultLimits, setting.Values[0]); err != nil {
			return fmt.Errorf("%s: %w", setting.Name, err)
		}
		return nil
	}
	for _, value := range setting.Values {
		if err := flags.Set(setting.Name, value); err != nil {
			return err
		}
	}
	return nil
}

// printSettings prints the selected settings as shell arguments, if there are any.
func (s *settingStack) printSettings(label string, isSelected func(sourcedSetting) bool) {
	var args, agentCommand []string
	for _, setting := range s.settings {
		switch {
		case !isSelected(setting):
		case setting.Name == agentCommandKey:
			agentCommand = append([]string{"--"}, setting.Values...)
		default:
			for _, value := range setting.Values {
				args = append(args, typedFlag{s.command.Flags().Lookup(setting.Name), value}.formatArguments()...)
			}
		}
	}
	args = append(args, agentCommand...)
	redactor := redact.NewForProcess()
	warning := ""
	for index, argument := range args {
		redacted := redactor.Redact(argument)
		if countShellOperators(redacted) < countShellOperators(argument) {
			warning = " (redacted text contains shell syntax; see the settings' file)"
		}
		args[index] = quoteShellArg(redacted)
	}
	if len(args) > 0 {
		printNotice("%s: %s%s", label, format.EscapeControls(strings.Join(args, " ")), warning)
	}
}

// countShellOperators counts the syntax in text with which a shell can start another command.
func countShellOperators(text string) (count int) {
	for _, operator := range []string{"$(", "`", "|", "&", ";"} {
		count += strings.Count(text, operator)
	}
	return count
}

// applyFileSettings applies the defaults and the profile, for a command that has no last settings.
func (f *agentFlags) applyFileSettings(command *cobra.Command, args []string) error {
	stack, err := f.loadSettingStack(command)
	if err != nil {
		return err
	}
	stack.addCommandLine(args)
	return f.applySettings(stack)
}

// getNewGoalLimits returns the limits that the flags and the configuration file's defaults set for a new goal.
func (f *agentFlags) getNewGoalLimits() schema.GoalLimits {
	return limits.Merge(f.defaultLimits, f.limits.GoalLimits)
}
