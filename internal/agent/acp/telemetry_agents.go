package acp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

const defaultCollectorURL = "http://localhost:4318"

// getSystemPath returns the path for this operating system.
func getSystemPath(linux, darwin, windows string) string {
	return cmp.Or(map[string]string{"darwin": darwin, "windows": windows}[runtime.GOOS], linux)
}

// readClaudeEnv returns the env object of a settings file.
func readClaudeEnv(path string) map[string]string {
	var settings struct{ Env map[string]any }
	mergeJSONSettings(path, &settings)
	env := map[string]string{}
	for name, value := range settings.Env {
		env[name] = fmt.Sprint(value)
	}
	return env
}

func hasClaudeTelemetrySetting(env map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(env)), func(name string) bool {
		isExporter := strings.HasPrefix(name, "OTEL_") && strings.Contains(name, "EXPORT")
		return isExporter || name == "CLAUDE_CODE_ENABLE_TELEMETRY"
	})
}

func planClaudeTelemetry(launch *Launch) (*telemetryPlan, error) {
	// Managed settings cannot be overridden, and Claude decides whether it trusts a project's.
	managed := getSystemPath("/etc/claude-code", "/Library/Application Support/ClaudeCode", `C:\Program Files\ClaudeCode`)
	userPath := filepath.Join(cmp.Or(launch.GetEnv("CLAUDE_CONFIG_DIR"), launch.getHomePath(".claude")), "settings.json")
	project := filepath.Join(listParentDirectories(launch.Directory)[0], ".claude")
	for _, path := range []string{filepath.Join(managed, "managed-settings.json"), filepath.Join(project, "settings.json"), filepath.Join(project, "settings.local.json")} {
		if path != userPath && hasClaudeTelemetrySetting(readClaudeEnv(path)) {
			return nil, fmt.Errorf("%s configures its telemetry", path)
		}
	}
	userEnv := readClaudeEnv(userPath)
	getEnv := func(name string) string {
		if value, found := userEnv[name]; found {
			return value
		}
		return launch.GetEnv(name)
	}
	plan := new(telemetryPlan)
	env := map[string]string{
		"CLAUDE_CODE_ENABLE_TELEMETRY": "1", "OTEL_LOGS_EXPORTER": "otlp",
		"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json", "OTEL_LOGS_EXPORT_INTERVAL": exportIntervalMs,
	}
	switch {
	case !isTruthy(getEnv("CLAUDE_CODE_ENABLE_TELEMETRY")):
		// Enabling telemetry must not start the exporters that the user's other variables name.
		env["OTEL_METRICS_EXPORTER"], env["OTEL_TRACES_EXPORTER"] = "none", "none"
	case strings.Contains(getEnv("OTEL_LOGS_EXPORTER"), "otlp"):
		if protocol := cmp.Or(getEnv("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL"), getEnv("OTEL_EXPORTER_OTLP_PROTOCOL")); protocol != "http/json" {
			return nil, fmt.Errorf("your collector receives its logs with the protocol %q, and only http/json can be forwarded", protocol)
		}
		if err := checkNoCustomTLS(getEnv); err != nil {
			return nil, err
		}
		generalURL := otlp.NewCollector(cmp.Or(getEnv("OTEL_EXPORTER_OTLP_ENDPOINT"), defaultCollectorURL)).URLs[otlp.Logs]
		plan.collector = &otlp.Collector{URLs: map[otlp.Signal]string{otlp.Logs: cmp.Or(getEnv("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"), generalURL)}}
		env["OTEL_LOGS_EXPORTER"] = getEnv("OTEL_LOGS_EXPORTER")
	}
	plan.apply = func(url string) error {
		env["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"] = url + "/v1/logs"
		overrides := map[string]any{}
		for name, value := range env {
			launch.SetEnv(name, value)
			overrides[name] = value
		}
		// The user's settings file overrides the environment, and a session's settings override the file.
		if hasClaudeTelemetrySetting(userEnv) {
			options := map[string]any{"settings": map[string]any{"env": overrides}}
			launch.MergeSessionParams(map[string]any{"_meta": map[string]any{"claudeCode": map[string]any{"options": options}}})
		}
		return nil
	}
	return plan, nil
}

// geminiTelemetry is the telemetry object of Gemini's settings.
type geminiTelemetry struct {
	Enabled, UseCollector, UseCliAuth           bool
	Target, OTLPEndpoint, OTLPProtocol, Outfile string
}

// readGeminiTelemetry returns the user's effective settings.
func readGeminiTelemetry(launch *Launch) (geminiTelemetry, error) {
	var settings, project struct{ Telemetry geminiTelemetry }
	home := cmp.Or(launch.GetEnv("GEMINI_CLI_HOME"), launch.getHomePath())
	system := getSystemPath("/etc/gemini-cli", "/Library/Application Support/GeminiCli", `C:\ProgramData\gemini-cli`)
	mergeJSONSettings(cmp.Or(launch.GetEnv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Join(system, "system-defaults.json")), &settings)
	mergeJSONSettings(filepath.Join(home, ".gemini", "settings.json"), &settings)
	mergeJSONSettings(cmp.Or(launch.GetEnv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(system, "settings.json")), &settings)
	telemetry := settings.Telemetry

	// Gemini decides whether it trusts a project's settings, and which .env file it loads.
	directories := listParentDirectories(launch.Directory)
	projectPath := filepath.Join(directories[0], ".gemini", "settings.json")
	mergeJSONSettings(projectPath, &project)
	if directories[0] != home && project.Telemetry != (geminiTelemetry{}) && (project.Telemetry.Enabled || telemetry.Enabled) {
		return telemetry, fmt.Errorf("%s configures its telemetry", projectPath)
	}
	for _, directory := range append(directories, home) {
		for _, path := range []string{filepath.Join(directory, ".gemini", ".env"), filepath.Join(directory, ".env")} {
			if bytes.Contains(readSettingsFile(path), []byte("GEMINI_TELEMETRY_")) {
				return telemetry, fmt.Errorf("%s configures its telemetry", path)
			}
		}
	}
	for name, setting := range map[string]*bool{"ENABLED": &telemetry.Enabled, "USE_COLLECTOR": &telemetry.UseCollector, "USE_CLI_AUTH": &telemetry.UseCliAuth} {
		if value := launch.GetEnv("GEMINI_TELEMETRY_" + name); value != "" {
			*setting = value == "true" || value == "1"
		}
	}
	telemetry.Target = cmp.Or(launch.GetEnv("GEMINI_TELEMETRY_TARGET"), telemetry.Target)
	telemetry.OTLPEndpoint = cmp.Or(launch.GetEnv("GEMINI_TELEMETRY_OTLP_ENDPOINT"), launch.GetEnv("OTEL_EXPORTER_OTLP_ENDPOINT"), telemetry.OTLPEndpoint)
	telemetry.OTLPProtocol = cmp.Or(launch.GetEnv("GEMINI_TELEMETRY_OTLP_PROTOCOL"), telemetry.OTLPProtocol)
	telemetry.Outfile = cmp.Or(launch.GetEnv("GEMINI_TELEMETRY_OUTFILE"), telemetry.Outfile)
	return telemetry, nil
}

func planGeminiTelemetry(launch *Launch) (*telemetryPlan, error) {
	user, err := readGeminiTelemetry(launch)
	switch {
	case err != nil:
		return nil, err
	case isTruthy(launch.GetEnv("OTEL_SDK_DISABLED")):
		return nil, errors.New("OTEL_SDK_DISABLED is set")
	case slices.ContainsFunc(launch.Command, func(argument string) bool { return strings.HasPrefix(argument, "--telemetry") }):
		return nil, errors.New("its command line configures its telemetry")
	}
	plan := new(telemetryPlan)
	if user.Enabled {
		if user.OTLPProtocol != "http" || user.OTLPEndpoint == "" || user.Outfile != "" || user.UseCliAuth || user.Target == "gcp" && !user.UseCollector {
			return nil, errors.New("your settings export its telemetry, and only an otlpEndpoint with the otlpProtocol http can be forwarded")
		}
		if err := checkNoCustomTLS(launch.GetEnv); err != nil {
			return nil, err
		}
		plan.collector = otlp.NewCollector(strings.Trim(user.OTLPEndpoint, `"'`))
	}
	plan.apply = func(url string) error {
		launch.SetEnv("GEMINI_TELEMETRY_OTLP_ENDPOINT", url)
		if !user.Enabled {
			for name, value := range map[string]string{
				"ENABLED": "true", "TARGET": "local", "OTLP_PROTOCOL": "http", "LOG_PROMPTS": "false", "OUTFILE": "", "USE_CLI_AUTH": "false",
			} {
				launch.SetEnv("GEMINI_TELEMETRY_"+name, value)
			}
		}
		return nil
	}
	return plan, nil
}

// exportsOpencodeModelSpans reports whether the user's own configuration enables the spans of model calls.
func exportsOpencodeModelSpans(launch *Launch) bool {
	var config struct{ Experimental struct{ OpenTelemetry bool } }
	global := filepath.Join(cmp.Or(launch.GetEnv("XDG_CONFIG_HOME"), launch.getHomePath(".config")), "opencode")
	project := listParentDirectories(launch.Directory)[0]
	for _, path := range []string{
		filepath.Join(global, "opencode.json"), filepath.Join(global, "opencode.jsonc"), launch.GetEnv("OPENCODE_CONFIG"),
		filepath.Join(project, "opencode.json"), filepath.Join(project, "opencode.jsonc"),
		filepath.Join(project, ".opencode", "opencode.json"), filepath.Join(project, ".opencode", "opencode.jsonc"),
	} {
		mergeJSONSettings(path, &config)
	}
	mergeJSONText([]byte(launch.GetEnv("OPENCODE_CONFIG_CONTENT")), &config)
	return config.Experimental.OpenTelemetry
}

func planOpencodeTelemetry(launch *Launch) (*telemetryPlan, error) {
	// opencode reads only the general variables, and its shell commands inherit them.
	if sampler := launch.GetEnv("OTEL_TRACES_SAMPLER"); sampler != "" && !strings.HasSuffix(sampler, "always_on") {
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %s, which drops calls", sampler)
	}
	plan := new(telemetryPlan)
	if endpoint := launch.GetEnv("OTEL_EXPORTER_OTLP_ENDPOINT"); endpoint != "" {
		if launch.GetEnv("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc" {
			return nil, errors.New("your collector uses gRPC, which cannot be forwarded")
		}
		if err := checkNoCustomTLS(launch.GetEnv); err != nil {
			return nil, err
		}
		plan.collector = otlp.NewCollector(endpoint)
		plan.collector.DropModelSpans = !exportsOpencodeModelSpans(launch)
	}
	plan.apply = func(url string) error {
		if err := launch.MergeJSONEnv("OPENCODE_CONFIG_CONTENT", map[string]any{"experimental": map[string]any{"openTelemetry": true}}); err != nil {
			return err
		}
		launch.SetEnv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
		launch.SetEnv("OTEL_BSP_SCHEDULE_DELAY", exportIntervalMs)
		return nil
	}
	return plan, nil
}
