package acp

import (
	"strings"
	"testing"
)

func TestMergeJSONEnv_KeepsUserMembers(t *testing.T) {
	t.Setenv("AGENT_CONFIG", `{"features": {"web": true, "goals": true}, "seed": 12345678901234567890}`)
	launch := NewCustomAgent([]string{"agent"}).NewLaunch("s", "")
	err := launch.MergeJSONEnv("AGENT_CONFIG", map[string]any{"features": map[string]any{"goals": false}})
	const expected = `{"features":{"goals":false,"web":true},"seed":12345678901234567890}`
	if actual := launch.GetEnv("AGENT_CONFIG"); err != nil || actual != expected {
		t.Errorf("AGENT_CONFIG = %s, %v; expected %s", actual, err, expected)
	}
}

func TestMergeJSONEnv_RejectsNonObject(t *testing.T) {
	t.Setenv("AGENT_CONFIG", "goals = false")
	err := NewCustomAgent([]string{"agent"}).NewLaunch("s", "").MergeJSONEnv("AGENT_CONFIG", nil)
	if err == nil || !strings.Contains(err.Error(), "AGENT_CONFIG must hold a JSON object") {
		t.Errorf("error = %v", err)
	}
}
