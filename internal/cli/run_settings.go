package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/internal/config"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runSettings is the part of a run's state that concerns the session's last settings.
type runSettings struct {
	// resetSettings is the value of --reset-settings.
	resetSettings bool
	settingStack  *settingStack
	// hasSavedSettings is set once a later run can omit this run's flags.
	hasSavedSettings bool
}

// isOneOffFlag reports whether a later run must not repeat the flag, because it applies once or the goal keeps its effect.
func isOneOffFlag(name string) bool {
	return limits.FindFlag(name) != nil || slices.Contains([]string{"file", "take-over", "directory", "worktree", "profile", "reset-settings"}, name)
}

// openLastSettings returns the last settings of the database's sessions, which are in the user's state directory.
func (a *app) openLastSettings() (config.LastSettings, error) {
	location, err := a.resolveLocation()
	if err != nil {
		return config.LastSettings{}, err
	}
	state, err := backend.GetStateDirectory()
	return config.LastSettings{Directory: filepath.Join(state, "goal-sidecar", "settings", hashDatabaseLocation(location))}, err
}

// deleteLastSettings removes the last settings of sessions, which have been deleted.
func (a *app) deleteLastSettings(sessions ...string) {
	lastSettings, err := a.openLastSettings()
	if err != nil {
		return // Without a state directory, no settings were saved.
	}
	for _, session := range sessions {
		if err := lastSettings.Delete(session); err != nil {
			printNotice("goal-sidecar: cannot delete the session's last settings: %s", format.EscapeControls(err.Error()))
		}
	}
}

// applySavedSettings sets the flags that the command line omits. The last settings apply only to a run without an objective or a profile.
func (r *runCommand) applySavedSettings(command *cobra.Command, args []string) error {
	stack, err := r.flags.loadSettingStack(command)
	if err != nil {
		return err
	}
	positional := args
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		positional = args[:dash]
	}
	if len(positional) > 1 {
		stack.removeSettings("file")
	}
	if len(positional) == 1 && r.objectiveFile == "" && stack.findSetting("file") == nil {
		if worktree := stack.findSetting("worktree"); worktree != nil && worktree.source == fromDefaults {
			stack.removeSettings("worktree") // A default must not move a goal that is in progress.
		}
		if err := r.addLastSettings(stack, positional[0]); err != nil {
			return fmt.Errorf("cannot use the session's last settings: %w; add --reset-settings to ignore them", err)
		}
	}
	stack.addCommandLine(args)
	r.settingStack = stack
	if err := r.flags.applySettings(stack); err != nil || r.flags.deadline == "" {
		return err
	}
	// A relative deadline must not move when the run continues after input, or is repeated.
	deadline, err := quantity.ParseDeadline(r.flags.deadline, time.Now())
	r.flags.deadline = deadline.Format(time.RFC3339Nano)
	return err
}

func (r *runCommand) addLastSettings(stack *settingStack, session string) error {
	lastSettings, err := r.app.openLastSettings()
	if err != nil || r.resetSettings || r.flags.profile != "" {
		return nil //nolint:nilerr // An invalid --db is reported when the store is opened.
	}
	layer, err := lastSettings.Load(session)
	stack.locations[fromLastRun] = lastSettings.GetPath(session)
	stack.addLayer(fromLastRun, slices.DeleteFunc(layer, func(setting config.Setting) bool {
		return isOneOffFlag(setting.Name) || isPastDeadline(setting)
	}))
	return err
}

func isPastDeadline(setting config.Setting) bool {
	if setting.Name != "deadline" || len(setting.Values) != 1 {
		return false
	}
	deadline, err := time.Parse(time.RFC3339, setting.Values[0])
	return err == nil && !deadline.After(time.Now())
}

// saveSettings makes this run's flags the session's last settings. A failure does not stop the run.
func (r *runCommand) saveSettings() {
	lastSettings, err := r.app.openLastSettings()
	if err == nil {
		err = lastSettings.Save(r.session, r.listSettingsToSave())
	}
	r.hasSavedSettings = err == nil
	if err != nil {
		printNotice("The settings are not saved, so the next run needs its flags again: %s", format.EscapeControls(err.Error()))
	}
}

// listSettingsToSave omits the defaults, so that a later run follows changes to them. The agent is retained, because it has the conversation.
func (r *runCommand) listSettingsToSave() []config.Setting {
	var settings []config.Setting
	for _, setting := range r.settingStack.settings {
		isAgent := setting.Name == "agent" || setting.Name == agentCommandKey
		if isOneOffFlag(setting.Name) || setting.source == fromDefaults && !isAgent || setting.Name == "deadline" && r.flags.deadline == "" {
			continue
		}
		switch setting.Name {
		case "deadline":
			deadline, _ := time.Parse(time.RFC3339, r.flags.deadline) // applySavedSettings has formatted it.
			setting.Values = []string{deadline.Format(time.RFC3339)}
		case agentCommandKey:
			setting.Values = resolveProgramPath(setting.Values)
		}
		settings = append(settings, setting.Setting)
	}
	return settings
}

// resolveProgramPath makes a relative path in argv[0] absolute, so that a run from another directory starts the same program.
func resolveProgramPath(argv []string) []string {
	if len(argv) == 0 || filepath.Base(argv[0]) == argv[0] {
		return argv
	}
	path, err := filepath.Abs(argv[0])
	if err != nil {
		return argv
	}
	return append([]string{path}, argv[1:]...)
}

// formatRunHint returns the command line that runs goal. It has placeholders for the required flags unless session has last settings.
func (a *app) formatRunHint(session string, goal *schema.GoalView) string {
	if lastSettings, err := a.openLastSettings(); err == nil {
		if settings, _ := lastSettings.Load(session); settings != nil { // The run reports an invalid file.
			return a.formatCommand("run", session)
		}
	}
	return a.formatCommand("run", session, getRequiredRunFlags(goal)...)
}
