package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/notify"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// agentFlags select the agent for a goal, and its verifier, permissions and limits.
type agentFlags struct {
	// name is the value of --agent, and argv is the command after "--". After splitArgs succeeds, exactly one is set.
	name        string
	argv        []string
	supervision supervisionFlags
	// verify is the shell command that verifies completion claims, or "".
	verify       string
	verification verificationFlags
	// deadline is the validated text of --deadline, or "".
	deadline string
	// allow lists the tool call kinds that are approved without a prompt.
	allow         []string
	limits        limitFlags
	noTranscript  bool
	noCheckpoints bool
	quota         acp.QuotaPolicy
	// notify is the shell command for notifications, and profile is the name of a profile. Each may be "".
	notify, profile string
	// defaultLimits are the limits in the configuration file's defaults, which apply only to a new goal.
	defaultLimits schema.GoalLimits
}

func (f *agentFlags) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.name, "agent", "", "the agent's `name`: "+strings.Join(acp.AgentNames(), ", "))
	_ = command.RegisterFlagCompletionFunc("agent", cobra.FixedCompletions(acp.AgentNames(), cobra.ShellCompDirectiveNoFileComp)) // This fails only for an unknown flag.
	f.supervision.addFlags(command)
	flags.StringVar(&f.verify, "verify", "", "a shell `command` that must succeed for the goal to be complete")
	f.verification.addFlags(command)
	flags.StringSliceVar(&f.allow, "allow", nil, "the `kinds` of tool call to approve without a prompt, such as edit,execute")
	flags.Func("deadline", "stop with a hand-off note by this `time`, such as 07:30, 7am or \"2030-01-31 07:30\"", f.setDeadline)
	flags.BoolVar(&f.noCheckpoints, "no-checkpoints", false, "do not record the working tree before and after each round")
	flags.BoolVar(&f.noTranscript, "no-transcript", false, "do not store the rounds' prompts, replies, tool calls and check output")
	flags.StringVar(&f.notify, "notify", "", "a shell `command` to run when the goal completes, blocks, asks or starts a long wait")
	flags.Func("profile", "take flags from the profile with this `name` in the configuration file", newNonEmptySetter(&f.profile))
	f.limits.addFlags(command)
	addQuotaFlags(command, &f.quota)
}

// splitArgs stores the arguments after "--" in f.argv, validates the flags, and returns the arguments before "--".
func (f *agentFlags) splitArgs(command *cobra.Command, args []string) ([]string, error) {
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		args, f.argv = args[:dash], args[dash:]
	}
	switch {
	case f.name == "" && len(f.argv) == 0:
		return nil, usageError("an agent is required: pass --agent NAME, or a command after --")
	case f.name != "" && len(f.argv) > 0:
		return nil, usageError("pass --agent or a command after --, not both")
	case command.Flags().Changed("verify") && strings.TrimSpace(f.verify) == "":
		return nil, usageError("--verify is empty, and would accept every claim")
	}
	return args, f.checkVerificationFlags(command)
}

// resolveAgent returns the selected agent, after checking that it is installed.
func (f *agentFlags) resolveAgent() (*acp.Agent, error) {
	agent, err := f.findAgent()
	if err == nil {
		err = acp.ValidateAllowedKinds(f.allow)
	}
	if err == nil && f.limits.MaxGoalRounds.IsSet {
		err = core.CheckMaxGoalRounds(f.limits.MaxGoalRounds)
	}
	if err != nil {
		return nil, usageError(err.Error())
	}
	if err := f.supervision.resolveAgents(agent); err != nil {
		return nil, err
	}
	return agent, agent.CheckInstalled()
}

func (f *agentFlags) findAgent() (*acp.Agent, error) {
	if f.name == "" {
		return acp.NewCustomAgent(f.argv), nil
	}
	return acp.FindAgent(f.name)
}

// buildSettings returns the settings of a run of agent under these flags.
func (f *agentFlags) buildSettings(a *app, agent *acp.Agent) (*runner.Settings, error) {
	settings := &runner.Settings{Agent: agent, Allow: f.allow, Quota: f.quota, NoTranscript: f.noTranscript, VerifyCommand: f.verify, Deadline: f.deadline}
	settings.VerificationSettings = f.verification.VerificationSettings
	settings.Notifier = notify.New(f.notify, redact.NewForProcess())
	f.supervision.applyToSettings(settings)
	var err error
	if !f.noCheckpoints {
		settings.Checkpoints, err = a.buildCheckpointSettings()
	}
	return settings, err
}
