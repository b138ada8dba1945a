package acp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// userSettings is a user's configuration of an agent. COLLECTOR stands for a URL, and a path is in the home directory unless it starts with ./.
type userSettings struct{ agent, env, path, content string }

func (s userSettings) newLaunch(t *testing.T, collectorURL string) *acp.Launch {
	launch := newLaunch(t, s.agent, strings.Fields(strings.ReplaceAll(s.env, "COLLECTOR", collectorURL))...)
	if s.path != "" {
		path := filepath.Join(launch.GetEnv("HOME"), s.path)
		if strings.HasPrefix(s.path, "./") {
			path = filepath.Join(launch.Directory, s.path)
		}
		testkit.RequireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.RequireNoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(s.content, "COLLECTOR", collectorURL)), 0o600))
	}
	return launch
}

const claudeOTLP = "CLAUDE_CODE_ENABLE_TELEMETRY=1 OTEL_LOGS_EXPORTER=otlp OTEL_EXPORTER_OTLP_ENDPOINT=COLLECTOR "

func TestStartMeter_ForwardsOnlyWhatCollectorReceivedBefore(t *testing.T) {
	const opencodeEnv = "OTEL_EXPORTER_OTLP_ENDPOINT=COLLECTOR"
	for settings, expected := range map[userSettings]string{
		{"codex", opencodeEnv, "", ""}: "",
		{"codex", "", ".codex/config.toml", "\ufeff[otel.exporter.otlp-http]\r\nendpoint = 'COLLECTOR/x'\r\nprotocol = 'json'\r\n"}:                             "/x",
		{"claude", claudeOTLP + "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "", ""}:                                                                                "/v1/logs",
		{"claude", claudeOTLP + "CLAUDE_CODE_ENABLE_TELEMETRY=0", "", ""}:                                                                                       "",
		{"claude", claudeOTLP + "OTEL_LOGS_EXPORTER=none", "", ""}:                                                                                              "",
		{"claude", claudeOTLP, ".claude/settings.json", `{"env":{"OTEL_EXPORTER_OTLP_PROTOCOL":"http/json","OTEL_EXPORTER_OTLP_LOGS_ENDPOINT":"COLLECTOR/x"}}`}: "/x",
		{"gemini", opencodeEnv, "", ""}: "",
		{"gemini", "", ".gemini/settings.json", `{"telemetry":{"enabled":true,"otlpProtocol":"http","otlpEndpoint":"COLLECTOR",}} // Mine`}: "/v1/logs /v1/traces+prompt",
		{"opencode", opencodeEnv, "", ""}: "/v1/logs /v1/traces",
		{"opencode", opencodeEnv, "./opencode.jsonc", `{"experimental":{"openTelemetry":true}}`}: "/v1/logs /v1/traces+prompt",
	} {
		received := make(chan string, 2)
		collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			if body, _ := io.ReadAll(request.Body); strings.Contains(string(body), "A private prompt") {
				received <- request.URL.Path + "+prompt"
			} else {
				received <- request.URL.Path
			}
		}))
		launch := settings.newLaunch(t, collector.URL)
		_, byTurnReason, closeMeter := acp.StartMeter(launch)
		if byTurnReason != "" {
			t.Fatalf("%+v: %s", settings, byTurnReason)
		}
		e := &exporter{t: t, url: findReceiverURL(launch)}
		e.post("logs", "{}")
		e.post("traces", string(testkit.Must(os.ReadFile("../../metering/otlp/testdata/opencode.json"))))
		closeMeter()
		collector.Close()
		var paths []string
		for len(received) > 0 {
			paths = append(paths, <-received)
		}
		if actual := strings.Join(paths, " "); actual != expected {
			t.Errorf("%+v: the collector received %q, expected %q", settings, actual, expected)
		}
	}
}

func TestStartMeter_LeavesLaunchUnchangedIfCollectorCannotBeServed(t *testing.T) {
	for settings, expected := range map[userSettings]string{
		{"codex", "", ".codex/config.toml", `otel.exporter = {otlp-grpc = {endpoint = "COLLECTOR"}}`}:                      "config.toml exports its logs",
		{"codex", "", ".codex/config.toml", `otel.exporter = {otlp-http = {endpoint = "COLLECTOR", protocol = "binary"}}`}: "config.toml exports its logs",
		{"claude", claudeOTLP + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "", ""}:                                                `"grpc"`,
		{"claude", claudeOTLP + "OTEL_EXPORTER_OTLP_PROTOCOL=http/json OTEL_EXPORTER_OTLP_CERTIFICATE=ca.pem", "", ""}:     "OTEL_EXPORTER_OTLP_CERTIFICATE",
		{"claude", "", "./.claude/settings.json", `{"env":{"OTEL_EXPORTER_OTLP_ENDPOINT":"COLLECTOR"}}`}:                   "settings.json configures",
		{"gemini", "GEMINI_TELEMETRY_ENABLED=true", "", ""}:                                                                "otlpProtocol http",
		{"gemini", "", "./.env", "GEMINI_TELEMETRY_ENABLED=true"}:                                                          ".env configures",
		{"gemini", "OTEL_SDK_DISABLED=true", "", ""}:                                                                       "OTEL_SDK_DISABLED",
		{"opencode", "OTEL_TRACES_SAMPLER=always_off", "", ""}:                                                             "OTEL_TRACES_SAMPLER",
		{"opencode", "OPENCODE_CONFIG_CONTENT=[", "", ""}:                                                                  "OPENCODE_CONFIG_CONTENT",
	} {
		launch := settings.newLaunch(t, "http://collector.invalid")
		env := slices.Clone(launch.Env)
		_, byTurnReason, closeMeter := acp.StartMeter(launch)
		closeMeter()
		if !strings.Contains(byTurnReason, expected) || !slices.Equal(env, launch.Env) {
			t.Errorf("%+v: the reason is %q, and the environment %q", settings, byTurnReason, launch.Env)
		}
	}
}

func TestStartMeter_EnablesNoOtherExporterAndBypassesProxy(t *testing.T) {
	launch := newLaunch(t, "claude", "OTEL_METRICS_EXPORTER=otlp", "HTTP_PROXY=http://proxy.invalid", "no_proxy=intranet")
	_, _, closeMeter := acp.StartMeter(launch)
	closeMeter()
	if exporter, hosts := launch.GetEnv("OTEL_METRICS_EXPORTER"), launch.GetEnv("NO_PROXY"); exporter != "none" || hosts != "intranet,127.0.0.1" {
		t.Fatalf("OTEL_METRICS_EXPORTER is %q, and NO_PROXY is %q", exporter, hosts)
	}
}

func TestNewCustomAgent_RecognizesBuiltinAgent(t *testing.T) {
	for command, variable := range map[string]string{
		"claude-agent-acp": "CLAUDE_CODE_ENABLE_TELEMETRY",
		"npx -y @agentclientprotocol/claude-agent-acp@0.117.1": "CLAUDE_CODE_ENABLE_TELEMETRY",
		"node /lib/claude-agent-acp/dist/index.js":             "CLAUDE_CODE_ENABLE_TELEMETRY",
		`C:\npm\codex-acp.cmd`:                                 "GOAL_SIDECAR_CODEX_SHIM",
		"/usr/bin/gemini -m flash --acp":                       "GEMINI_TELEMETRY_ENABLED",
		"env A=1 opencode acp":                                 "OPENCODE_CONFIG_CONTENT",
		"my-agent --model gemini":                              "",
	} {
		launch := acp.NewCustomAgent(strings.Fields(command)).NewLaunch("s", t.TempDir())
		launch.Env = []string{"HOME=" + t.TempDir(), "CODEX_PATH=codex"}
		_, _, closeMeter := acp.StartMeter(launch)
		closeMeter()
		if isMetered := findReceiverURL(launch) != ""; isMetered != (variable != "") || isMetered && launch.GetEnv(variable) == "" {
			t.Errorf("%s: the environment is %q", command, launch.Env)
		}
	}
}
