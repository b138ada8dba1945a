package acp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// configureGeminiPermissions decides the calls of Gemini's built-in subagent in advance, with a policy file.
// Gemini does not forward a subagent's permission request over ACP, and the subagent waits for it forever.
func configureGeminiPermissions(launch *Launch, allow []string) error {
	home := filepath.Join(cmp.Or(launch.GetEnv("GEMINI_CLI_HOME"), launch.getHomePath()), ".gemini")
	if hasOwnGeminiPolicyPaths(launch, home) {
		return nil
	}
	if launch.isShared {
		allow = nil // A policy would also approve calls in the user's own turns.
	}
	path, err := writeCacheFile("gemini-policy-%x.toml", buildGeminiPolicy(allow))
	if err != nil {
		logging.Logger().Warn("cannot write the policy for Gemini's subagents", "error", err)
		return nil
	}
	// The flag replaces the user's directory of policies, so that is passed too.
	launch.Command = append(launch.Command, "--policy", path, "--policy", filepath.Join(home, "policies"))
	return nil
}

// hasOwnGeminiPolicyPaths reports whether --policy would replace policies that the user has configured.
func hasOwnGeminiPolicyPaths(launch *Launch, home string) bool {
	settingsFiles := []string{
		filepath.Join(home, "settings.json"), filepath.Join(launch.Directory, ".gemini", "settings.json"),
		launch.GetEnv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), launch.GetEnv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"),
	}
	for _, directory := range []string{"/etc/gemini-cli", "/Library/Application Support/GeminiCli", `C:\ProgramData\gemini-cli`} {
		settingsFiles = append(settingsFiles, filepath.Join(directory, "settings.json"), filepath.Join(directory, "system-defaults.json"))
	}
	return slices.ContainsFunc(launch.Command, func(argument string) bool { return strings.HasPrefix(argument, "--policy") }) ||
		slices.ContainsFunc(settingsFiles, func(path string) bool { return bytes.Contains(readSettingsFile(path), []byte(`"policyPaths"`)) })
}

// buildGeminiPolicy returns rules with the lowest priority, so that the user's own take precedence.
func buildGeminiPolicy(allow []string) string {
	var policy strings.Builder
	for _, rule := range [][2]string{
		{"execute", "run_shell_command"}, {"edit", "replace"}, {"edit", "write_file"}, {"fetch", "web_fetch"}, {"other", "activate_skill"},
	} {
		fmt.Fprintf(&policy, "[[rule]]\nsubagent = \"generalist\"\ntoolName = %q\nmodes = [\"default\"]\npriority = 0\n", rule[1])
		if isKindAllowed(allow, rule[0]) {
			policy.WriteString("decision = \"allow\"\nallowRedirection = true\nallowCommandSubstitution = true\n")
		} else {
			policy.WriteString("decision = \"deny\"\ndenyMessage = \"A subagent cannot request this permission. Leave the call to the main agent.\"\n")
		}
	}
	return policy.String()
}

// writeCacheFile atomically writes content to the user's cache directory, and returns the path. nameFormat receives a hash of content.
func writeCacheFile(nameFormat, content string) (string, error) {
	directory, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	directory = filepath.Join(directory, schema.Name)
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(directory, "new-")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	hash := sha256.Sum256([]byte(content))
	path := filepath.Join(directory, fmt.Sprintf(nameFormat, hash[:6]))
	return path, os.Rename(file.Name(), path)
}
