package acp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

// Codex takes an exporter only from its configuration file or its command line, and codex-acp passes no arguments through.
// So CODEX_PATH names this executable, which then runs the real Codex with the arguments in codexShimEnv.
const codexShimEnv = "GOAL_SIDECAR_CODEX_SHIM"

// codexShim is the value of codexShimEnv.
type codexShim struct {
	// Command starts Codex, and ExtraArgs follow the adapter's arguments.
	Command, ExtraArgs []string
	// Env has the user's values of the variables that were changed for the shim.
	Env map[string]string
}

// The shim runs from init, not main, so that it works in every program that imports the package.
func init() {
	if len(os.Args) > 1 && os.Args[1] == "app-server" && os.Getenv(codexShimEnv) != "" {
		fmt.Fprintln(os.Stderr, "cannot start Codex:", runCodexShim(os.Args[1:]))
		os.Exit(1)
	}
}

// runCodexShim replaces this process with Codex, whose shell commands do not inherit the receiver's URL. It returns only on an error.
func runCodexShim(args []string) error {
	var shim codexShim
	if err := json.Unmarshal([]byte(os.Getenv(codexShimEnv)), &shim); err != nil || len(shim.Command) == 0 {
		return fmt.Errorf("%s is invalid", codexShimEnv)
	}
	err := os.Unsetenv(codexShimEnv)
	for name, value := range shim.Env {
		if value == "" {
			err = errors.Join(err, os.Unsetenv(name))
		} else {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	cmd := exec.Command(shim.Command[0], slices.Concat(shim.Command[1:], args, shim.ExtraArgs)...)
	if err := errors.Join(err, cmd.Err); err != nil {
		return err
	}
	if runtime.GOOS != "windows" {
		return syscall.Exec(cmd.Path, cmd.Args, os.Environ())
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// findCodexCommand returns the command for the Codex that the adapter would have started.
func findCodexCommand(launch *Launch) ([]string, error) {
	if path := launch.GetEnv("CODEX_PATH"); path != "" {
		return []string{path}, nil
	}
	if parseProgramName(launch.Command[0]) == "npx" {
		return []string{"codex"}, nil // npx puts the executables of the adapter's dependencies first on the PATH.
	}
	for _, argument := range launch.Command {
		if parseProgramName(argument) != "codex-acp" {
			continue
		}
		if path, err := exec.LookPath(argument); err == nil {
			argument = path
		}
		adapter, err := filepath.EvalSymlinks(argument)
		if err != nil {
			continue
		}
		// On Windows, the adapter is a script beside the node_modules directory that has its package.
		packageDirectory := filepath.Join(filepath.Dir(adapter), "node_modules", "@agentclientprotocol", "codex-acp")
		for _, directory := range listParentDirectories(packageDirectory) {
			script := filepath.Join(directory, "node_modules", "@openai", "codex", "bin", "codex.js")
			if _, err := os.Stat(script); err == nil {
				return []string{"node", script}, nil
			}
		}
	}
	return nil, errors.New("the Codex executable of codex-acp was not found, and CODEX_PATH is not set")
}

// readCodexCollector returns the destination of the user's log exporter, or nil.
func readCodexCollector(launch *Launch) (*otlp.Collector, error) {
	home := cmp.Or(launch.GetEnv("CODEX_HOME"), launch.getHomePath(".codex"))
	var collector *otlp.Collector
	var conflict error
	for _, path := range []string{"/etc/codex/config.toml", filepath.Join(home, "config.toml"), "/etc/codex/managed_config.toml"} {
		var config struct{ Otel struct{ Exporter any } }
		if err := toml.Unmarshal(readSettingsFile(path), &config); err != nil {
			return nil, fmt.Errorf("%s cannot be parsed: %w", path, err)
		}
		switch exporter := config.Otel.Exporter.(type) {
		case string:
			collector, conflict = nil, nil
		case map[string]any:
			settings, _ := exporter["otlp-http"].(map[string]any)
			endpoint, _ := settings["endpoint"].(string)
			collector, conflict = &otlp.Collector{URLs: map[otlp.Signal]string{otlp.Logs: endpoint}}, nil
			if settings["protocol"] != "json" || settings["tls"] != nil || endpoint == "" {
				conflict = fmt.Errorf("%s exports its logs, and only otlp-http with the protocol json and no tls table can be forwarded", path)
			}
		}
	}
	return collector, conflict
}

func planCodexTelemetry(launch *Launch) (*telemetryPlan, error) {
	collector, err := readCodexCollector(launch)
	if err != nil {
		return nil, err
	}
	command, err := findCodexCommand(launch)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	apply := func(url string) error {
		shim := codexShim{Command: command, Env: map[string]string{"CODEX_PATH": launch.GetEnv("CODEX_PATH")}}
		shim.ExtraArgs = []string{"-c", fmt.Sprintf(`otel.exporter={otlp-http={endpoint="%s/v1/logs",protocol="json"}}`, url)}
		if collector == nil {
			shim.ExtraArgs = append(shim.ExtraArgs, "-c", "otel.log_user_prompt=false")
		}
		encoded, err := json.Marshal(shim)
		if err != nil {
			return err
		}
		launch.SetEnv(codexShimEnv, string(encoded))
		launch.SetEnv("CODEX_PATH", self)
		launch.SetEnv("OTEL_BLRP_SCHEDULE_DELAY", exportIntervalMs)
		return nil
	}
	return &telemetryPlan{collector: collector, apply: apply}, nil
}
