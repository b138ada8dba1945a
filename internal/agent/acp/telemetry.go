package acp

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

// exportIntervalMs is the batching delay of an agent's exporter.
const exportIntervalMs = "50"

// telemetryPlan is how to direct an agent's export to a receiver.
type telemetryPlan struct {
	// collector is the user's own destination, or nil.
	collector *otlp.Collector
	// apply changes the launch so that the agent exports to the base URL. It changes nothing if it fails.
	apply func(url string) error
}

// startMeter returns the meter for launch, and changes launch so that the agent exports its calls to it.
// If that would take data from the user's own collector, launch is unchanged and the agent is metered by turn.
func startMeter(launch *Launch) *Meter {
	m := newMeter(launch.Agent)
	if launch.Agent.telemetry == "" {
		return m
	}
	if err := m.startReceiver(launch); err != nil {
		m.byTurnReason = err.Error()
	}
	return m
}

func (m *Meter) startReceiver(launch *Launch) error {
	plan, err := launch.Agent.planTelemetry(launch)
	if err != nil {
		return err
	}
	receiver, err := otlp.Listen(otlp.Options{Format: launch.Agent.telemetry, OnRecords: m.handleRecords, Collector: plan.collector})
	if err != nil {
		return err
	}
	if err := plan.apply(receiver.URL()); err != nil {
		receiver.Close()
		return err
	}
	launch.bypassProxyForLoopback()
	m.receiver = receiver
	return nil
}

// bypassProxyForLoopback keeps the export, which can contain prompts, from going to the user's HTTP proxy.
func (l *Launch) bypassProxyForLoopback() {
	if l.findEnv("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy") == "" {
		return
	}
	fallback := cmp.Or(l.GetEnv("NO_PROXY"), l.GetEnv("no_proxy"))
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		if hosts := cmp.Or(l.GetEnv(name), fallback); hosts != "*" {
			l.SetEnv(name, strings.TrimPrefix(hosts+",127.0.0.1", ","))
		}
	}
}

// findEnv returns the first of names that has a value, or "".
func (l *Launch) findEnv(names ...string) string {
	for _, name := range names {
		if l.GetEnv(name) != "" {
			return name
		}
	}
	return ""
}

// checkNoCustomTLS returns an error if getEnv has TLS settings for a collector, which forwarding would not use.
func checkNoCustomTLS(getEnv func(string) string) error {
	for _, signal := range []string{"", "LOGS_", "TRACES_", "METRICS_"} {
		for _, setting := range []string{"CERTIFICATE", "CLIENT_CERTIFICATE"} {
			if name := "OTEL_EXPORTER_OTLP_" + signal + setting; getEnv(name) != "" {
				return errors.New("your collector needs " + name)
			}
		}
	}
	return nil
}

// getHomePath returns a path in the agent's home directory.
func (l *Launch) getHomePath(elements ...string) string {
	home, _ := os.UserHomeDir() // Without a home directory, the agent has no settings there either.
	return filepath.Join(append([]string{cmp.Or(l.GetEnv("HOME"), home)}, elements...)...)
}

// listParentDirectories returns directory, made absolute, and each of its ancestors.
func listParentDirectories(directory string) []string {
	directory, _ = filepath.Abs(directory) // This fails only if the working directory was deleted.
	directories := []string{directory}
	for parent := filepath.Dir(directory); !slices.Contains(directories, parent); parent = filepath.Dir(parent) {
		directories = append(directories, parent)
	}
	return directories
}

// readSettingsFile returns a file without its byte order mark, or nil if it cannot be read.
func readSettingsFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	content, _ := os.ReadFile(path) // The agent cannot read such a file either.
	return []byte(strings.TrimPrefix(string(content), "\ufeff"))
}

func mergeJSONSettings(path string, settings any) { mergeJSONText(readSettingsFile(path), settings) }

// mergeJSONText decodes JSON, which may have comments and trailing commas, over settings. Invalid text is left for the agent to report.
func mergeJSONText(text []byte, settings any) {
	if standard, err := hujson.Standardize(append(text, '\n')); err == nil {
		_ = json.Unmarshal(standard, settings)
	}
}

func isTruthy(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(value)))
}

// recognizeAgent returns the built-in agent that argv starts, directly or through a launcher such as npx, or nil.
func recognizeAgent(argv []string) *Agent {
	for index, argument := range argv {
		for _, agent := range BuiltinAgents() {
			if !slices.Contains(agent.programNames, parseProgramName(argument)) {
				continue
			}
			// An agent with a subcommand or flag for ACP may have other flags before it.
			if len(agent.Command) == 1 || slices.ContainsFunc(argv[index+1:], isACPArgument) {
				return agent
			}
		}
	}
	return nil
}

func isACPArgument(argument string) bool {
	return argument == "acp" || argument == "--acp" || argument == "--experimental-acp"
}

// parseProgramName returns the name in the path of an executable or a package's entry point, or in an npm package specifier.
func parseProgramName(argument string) string {
	path := strings.TrimSuffix(strings.ReplaceAll(argument, `\`, "/"), "/dist/index.js")
	name, _, _ := strings.Cut(path[strings.LastIndex(path, "/")+1:], "@")
	for _, extension := range []string{".cmd", ".exe", ".js"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}
