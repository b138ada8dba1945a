package goaltools

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// arguments is the union of all tools' arguments. An omitted argument has the zero value.
type arguments struct {
	GoalID        string   `json:"goal_id"`
	Revision      core.Int `json:"revision"`
	Action        string   `json:"action"`
	Objective     string   `json:"objective"`
	BlockedReason string   `json:"blocked_reason"`
	Evidence      string   `json:"evidence"`
	Note          string   `json:"note"`
	Seconds       core.Int `json:"seconds"`
}

// knownArguments lists the arguments that at least one tool accepts.
var knownArguments = []string{"goal_id", "revision", "action", "objective", "blocked_reason", "evidence", "note", "seconds"}

// parseArguments tolerates the formatting errors that models make in practice. None of them grants a model more permissions.
func parseArguments(tool string, raw jsontext.Value) (args arguments, err error) {
	provided, err := parseObject(raw)
	if err != nil {
		return args, fmt.Errorf("the arguments are not valid: %w. Call again with one JSON object", err)
	}
	maps.DeleteFunc(provided, func(_ string, value any) bool { return isPlaceholder(value) })
	acceptedNames, err := listAcceptedArguments(tool, provided)
	if err != nil {
		return args, err
	}
	for _, name := range slices.Sorted(maps.Keys(provided)) {
		switch {
		case !slices.Contains(knownArguments, name):
			return args, fmt.Errorf("%s does not take %s; it takes %v, and only the host sets limits. Call again without it", tool, core.Excerpt(name), acceptedNames)
		case !slices.Contains(acceptedNames, name):
			// A strict schema forces a model to provide every argument, regardless of its action.
			delete(provided, name)
		case name == "revision" || name == "seconds":
			provided[name] = coerceToInteger(provided[name])
		}
	}
	filteredJSON, err := json.Marshal(provided)
	if err == nil {
		err = core.Decode(filteredJSON, &args)
	}
	if err != nil {
		return args, fmt.Errorf("%w. Correct it and call again", err)
	}
	return args, nil
}

// parseObject parses a JSON object, which may be encoded inside a JSON string, as provider APIs send it.
func parseObject(raw jsontext.Value) (object map[string]any, err error) {
	var text string
	if raw.Kind() == '"' && core.Decode(raw, &text) == nil {
		raw = jsontext.Value(core.Trim(text))
	}
	if len(raw) > 0 {
		err = core.Decode(raw, &object)
	}
	return object, err
}

// isPlaceholder reports whether value is one that models send for an omitted argument.
func isPlaceholder(value any) bool {
	if text, ok := value.(string); ok {
		return slices.Contains([]string{"", "n/a", "none", "null"}, strings.ToLower(core.Trim(text)))
	}
	return value == nil || value == 0.0
}

func coerceToInteger(value any) any {
	text, _ := value.(string)
	if number, err := strconv.ParseInt(core.Trim(text), 10, 64); err == nil {
		return number
	}
	return value
}

// listAcceptedArguments returns the argument names that a call accepts. It also normalizes provided["action"].
func listAcceptedArguments(tool string, provided map[string]any) ([]string, error) {
	switch tool {
	case GetGoalTool:
		return nil, nil
	case CreateGoalTool:
		return []string{"objective"}, nil
	case UpdateGoalTool:
		name, _ := provided["action"].(string)
		name = strings.ToLower(core.Trim(name))
		action, known := actions[name]
		if !known {
			return nil, errors.New("action must be progress, wait, ask, complete, blocked, edit, resume or pause. " +
				"Only a person can clear a goal or change its limits")
		}
		provided["action"] = name
		return append([]string{"goal_id", "revision", "action"}, action.argumentNames...), nil
	}
	return nil, fmt.Errorf("there is no tool %s. Use get_goal, create_goal or update_goal", core.Excerpt(tool))
}
