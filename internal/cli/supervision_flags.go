package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
)

// supervisionFlags select the agent's model, its fallbacks, and when its conversation or process is replaced.
type supervisionFlags struct {
	model, effort string
	// fallbacks holds the values of --fallback-agent, and fallbackAgents what resolveAgents makes of them.
	fallbacks      []string
	fallbackAgents []*acp.Agent
	freshContext   bool
	// silenceTimeout is 0 for the default.
	silenceTimeout time.Duration
}

func (f *supervisionFlags) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.Func("model", "the `name` of the agent's model (default: the agent's own)", newNonEmptySetter(&f.model))
	flags.Func("effort", "the model's reasoning effort, as a `level` that the agent offers", newNonEmptySetter(&f.effort))
	flags.StringSliceVar(&f.fallbacks, "fallback-agent", nil, "an `agent`, as NAME or NAME:MODEL, that takes over in an outage or at a quota; repeatable")
	_ = command.RegisterFlagCompletionFunc("fallback-agent", cobra.FixedCompletions(acp.AgentNames(), cobra.ShellCompDirectiveNoFileComp)) // This fails only for an unknown flag.
	flags.BoolVar(&f.freshContext, "fresh-context", false, "start each round in a new conversation")
	flags.Func("silence-timeout", "restart an agent that sends nothing for this `time` (default 10m; six times that in a tool call)", func(value string) error {
		ms, err := quantity.ParseDuration(value)
		if err == nil && ms == 0 {
			err = errors.New("the timeout must be greater than 0")
		}
		f.silenceTimeout = core.Duration(ms)
		return err
	})
}

func newNonEmptySetter(target *string) func(string) error {
	return func(value string) error {
		*target = strings.TrimSpace(value)
		if *target == "" {
			return errors.New("the value is empty")
		}
		return nil
	}
}

// resolveAgents applies --model and --effort to agent, and finds its fallbacks, which must be installed.
func (f *supervisionFlags) resolveAgents(agent *acp.Agent) error {
	agent.Model, agent.Effort = f.model, f.effort
	listed := map[string]bool{agent.KeyWithModel(): true}
	for _, value := range f.fallbacks {
		name, model, _ := strings.Cut(value, ":")
		fallback, err := acp.FindAgent(strings.ToLower(strings.TrimSpace(name)))
		if err != nil {
			return usageError("--fallback-agent is " + core.Excerpt(value) + "; expected one of " + strings.Join(acp.AgentNames(), ", "))
		}
		fallback.Model = strings.TrimSpace(model)
		key := fallback.KeyWithModel()
		if listed[key] {
			return usageError("--fallback-agent " + core.Excerpt(value) + " repeats an earlier agent and model")
		}
		listed[key] = true
		if err := fallback.CheckInstalled(); err != nil {
			return err
		}
		f.fallbackAgents = append(f.fallbackAgents, fallback)
	}
	return nil
}

// checkSelections returns a usage error unless each agent offers its model and effort in directory.
func checkSelections(agents []*acp.Agent, directory string) error {
	for _, agent := range agents {
		if err := agent.CheckSelection(context.Background(), directory); err != nil {
			return usageError(err.Error())
		}
	}
	return nil
}

func (f *supervisionFlags) applyToSettings(settings *runner.Settings) {
	settings.FallbackAgents, settings.FreshContext, settings.SilenceTimeout = f.fallbackAgents, f.freshContext, f.silenceTimeout
}
