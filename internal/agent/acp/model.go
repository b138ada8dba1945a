package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// SelectionError means that an agent does not offer the model or the effort that the user selected.
type SelectionError struct{ message string }

func (e *SelectionError) Error() string { return e.message }

// configChoice is a value of a config option, or a group of values.
type configChoice struct {
	Value, Name string
	Options     []configChoice
}

// sessionConfig holds the choices in the result of session/new, session/load or session/set_config_option.
type sessionConfig struct {
	ConfigOptions []struct {
		ID, Category string
		Options      []configChoice
	}
	// Models is the older form of the model option, which Gemini uses.
	Models struct {
		AvailableModels []struct{ ModelID, Name string }
	}
}

// findOption returns the id and the values of the option in category. The id is "" if there is none.
func (c *sessionConfig) findOption(category string) (id string, choices []configChoice) {
	for _, option := range c.ConfigOptions {
		if option.Category != category {
			continue
		}
		for _, choice := range option.Options {
			if choice.Options == nil {
				choices = append(choices, choice)
			}
			choices = append(choices, choice.Options...)
		}
		return option.ID, choices
	}
	return "", nil
}

// CheckSelection returns a *SelectionError unless the agent offers a.Model and a.Effort. It starts the agent in
// directory if either is set, and makes no model call. Any other failure is left for the first turn to report.
func (a *Agent) CheckSelection(ctx context.Context, directory string) error {
	if a.Model == "" && a.Effort == "" {
		return nil
	}
	if invalid, ok := errors.AsType[*SelectionError](a.trySelection(ctx, directory)); ok {
		return invalid
	}
	return nil
}

func (a *Agent) trySelection(ctx context.Context, directory string) error {
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	directory, err := filepath.Abs(directory)
	if err != nil {
		return err
	}
	process, err := startConnection(a.NewLaunch("model-check", directory))
	if err != nil {
		return err
	}
	defer process.stopAndWait()
	if _, err := process.initializeAgent(ctx); err != nil {
		return err
	}
	var opened json.RawMessage
	if err := process.conn.Call(ctx, "session/new", map[string]any{"cwd": directory, "mcpServers": []any{}}, &opened); err != nil {
		return err
	}
	_, err = a.ApplySelection(ctx, process.conn, decodeLenient[struct{ SessionID string }](opened).SessionID, opened)
	return err
}

// ApplySelection sets a.Model and a.Effort in a conversation. opened is the result of the request that opened it.
// It returns the agent's latest result that lists the options, or nil if there was none.
func (a *Agent) ApplySelection(ctx context.Context, conn jsonrpc2.JSONRPC2, sessionID string, opened json.RawMessage) (updated json.RawMessage, err error) {
	config := decodeLenient[sessionConfig](opened)
	// The model comes first, because it determines the values of the effort.
	for _, setting := range []struct{ noun, category, requested string }{{"model", "model", a.Model}, {"effort", "thought_level", a.Effort}} {
		if setting.requested == "" {
			continue
		}
		id, choices := config.findOption(setting.category)
		if id == "" && setting.category == "model" {
			for _, model := range config.Models.AvailableModels {
				choices = append(choices, configChoice{Value: model.ModelID, Name: model.Name})
			}
		}
		value, err := a.matchChoice(setting.noun, setting.requested, choices)
		if err != nil {
			return nil, err
		}
		method, params := "session/set_config_option", map[string]string{"sessionId": sessionID, "configId": id, "value": value}
		if id == "" {
			method, params = "session/set_model", map[string]string{"sessionId": sessionID, "modelId": value}
		}
		var result json.RawMessage
		err = conn.Call(ctx, method, params, &result)
		if rejection := parseAgentError(err); rejection != nil {
			return nil, &SelectionError{fmt.Sprintf("%s rejected the %s %q: %s", a.Name, setting.noun, value, core.TruncateMiddle(rejection.Message, maxErrorBytes))}
		} else if err != nil {
			return nil, err
		}
		if latest := decodeLenient[sessionConfig](result); latest.ConfigOptions != nil {
			config, updated = latest, result
		}
	}
	return updated, nil
}

// matchChoice returns the value that requested identifies, in any letter case: by value, by name, or by a value without its provider.
func (a *Agent) matchChoice(noun, requested string, choices []configChoice) (string, error) {
	if len(choices) == 0 {
		return "", &SelectionError{fmt.Sprintf("%s offers no choice of %s, so it cannot be set to %q", a.Name, noun, requested)}
	}
	var values, matches []string
	for _, choice := range choices {
		if strings.EqualFold(choice.Value, requested) {
			return choice.Value, nil
		}
		values = append(values, choice.Value)
		if _, withoutProvider, _ := strings.Cut(choice.Value, "/"); strings.EqualFold(choice.Name, requested) || strings.EqualFold(withoutProvider, requested) {
			matches = append(matches, choice.Value)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	if len(matches) > 1 {
		return "", &SelectionError{fmt.Sprintf("the %s %q is ambiguous for %s: choose from %s", noun, requested, a.Name, strings.Join(matches, ", "))}
	}
	const maxListBytes = 2000
	list := core.TruncateMiddle(strings.Join(slices.Compact(values), ", "), maxListBytes)
	return "", &SelectionError{fmt.Sprintf("%s does not offer the %s %q: choose from %s", a.Name, noun, requested, list)}
}
