package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
)

// Launch is the configuration of one agent process that is about to start.
type Launch struct {
	Agent   *Agent
	Command []string
	// Directory is the working directory. The default is this process's.
	Directory string
	// Env holds NAME=value pairs. Of two values for one name, the later applies.
	Env []string
	// sessionParams is merged into the params of each request that opens a conversation.
	sessionParams map[string]any
	// isShared is true if the user has turns of their own in the process. roundMode, if set, is the mode for the other turns.
	isShared  bool
	roundMode string
	// opencodeServer is nil for any other agent.
	opencodeServer *opencodeServer
}

// NewLaunch returns the launch of the agent for session, with this process's environment.
func (a *Agent) NewLaunch(session, directory string) *Launch {
	launch := &Launch{Agent: a, Command: slices.Clone(a.Command), Directory: directory, sessionParams: map[string]any{}}
	launch.Env = subprocess.RemoveWithheldEnv(os.Environ())
	launch.SetEnv(subprocess.AgentSessionEnv, session)
	return launch
}

// GetEnv returns the value that the agent will see for a variable, or "".
func (l *Launch) GetEnv(name string) string {
	for _, pair := range slices.Backward(l.Env) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

// SetEnv sets a variable, overriding the user's value.
func (l *Launch) SetEnv(name, value string) { l.Env = append(l.Env, name+"="+value) }

// MergeJSONEnv merges patch into the JSON object that a variable holds, keeping the user's other members.
func (l *Launch) MergeJSONEnv(name string, patch map[string]any) error {
	merged, err := mergeJSON(json.RawMessage(cmp.Or(strings.TrimSpace(l.GetEnv(name)), "{}")), patch)
	if err != nil {
		return fmt.Errorf("%s must hold a JSON object: %w", name, err)
	}
	l.SetEnv(name, string(merged))
	return nil
}

// MergeSessionParams adds patch to the params of every session/new and session/load.
func (l *Launch) MergeSessionParams(patch map[string]any) { mergeMaps(l.sessionParams, patch) }

func mergeMaps(target, patch map[string]any) {
	for key, value := range patch {
		nestedTarget, targetIsMap := target[key].(map[string]any)
		if nestedPatch, patchIsMap := value.(map[string]any); targetIsMap && patchIsMap {
			mergeMaps(nestedTarget, nestedPatch)
		} else {
			target[key] = value
		}
	}
}

// mergeJSON merges patch into a JSON object, recursively. Members that patch does not name keep their text, so large numbers are not rounded.
func mergeJSON(object json.RawMessage, patch map[string]any) (json.RawMessage, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	if members == nil {
		members = map[string]json.RawMessage{}
	}
	for key, value := range patch {
		var err error
		if nested, isMap := value.(map[string]any); isMap && strings.HasPrefix(string(members[key]), "{") {
			members[key], err = mergeJSON(members[key], nested)
		} else {
			members[key], err = json.Marshal(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(members)
}
