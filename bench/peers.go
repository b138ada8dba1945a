//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// goalServer is a server under measurement.
type goalServer struct {
	// command prepares dir, and returns the command that starts the server on it.
	command func(dir string) *exec.Cmd
	// initialize makes the call that must precede any other. It may be nil.
	initialize func(wire testserver.Transport)
	// openGoal stores a new goal, and returns generators that edit and read it.
	openGoal func(wire testserver.Transport, index int) (edit, get callGenerator)
	// keepsHistory is false for a server that keeps no history.
	keepsHistory bool
}

var sessionsOpened int

func openSidecarGoal(transport testserver.Transport, _ int) (edit, get callGenerator) {
	sessionsOpened++
	g := newGoal(transport, "session-"+strconv.Itoa(sessionsOpened), shortObjective)
	return g.editObjective, g.getGoal
}

// currentBuild is the build being measured. It is set once that build is installed.
var currentBuild goalServer

func newSidecarServer(path string) goalServer {
	return goalServer{
		command:  func(dir string) *exec.Cmd { return exec.Command(path, "--db", filepath.Join(dir, "goals.db")) },
		openGoal: openSidecarGoal, keepsHistory: true,
	}
}

var dshGoal = goalServer{
	command:  func(dir string) *exec.Cmd { return exec.Command("node", "tests/node/reference.mjs", "--db", dir) },
	openGoal: openSidecarGoal, keepsHistory: true,
}

const codexConfig = `model_provider = "none"
[model_providers.none]
name = "none"
base_url = "http://127.0.0.1:9/v1"
[analytics]
enabled = false
[features]
apps = false
plugins = false
`

func initializeCodex(transport testserver.Transport) {
	callServer(transport, call{"initialize", `{"clientInfo":{"name":"bench","version":"1"}}`, ""})
}

var codex = goalServer{
	initialize: initializeCodex,
	command: func(dir string) *exec.Cmd {
		panicOnError(os.WriteFile(filepath.Join(dir, "config.toml"), []byte(codexConfig), 0o600))
		// The npm package's own launcher would add Node's startup time.
		native := must(filepath.Glob("bench/codex/node_modules/@openai/codex-*/vendor/*/*/codex"))
		cmd := exec.Command("unshare", "--map-root-user", "--net", must(filepath.Abs(native[0])), "app-server")
		// The agent must not inherit the user's API keys or settings.
		cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "HOME=" + dir, "CODEX_HOME=" + dir}
		return cmd
	},
	openGoal: func(transport testserver.Transport, index int) (edit, get callGenerator) {
		if index == 0 {
			initializeCodex(transport)
		}
		thread := extractTextAfter(callServer(transport, call{"thread/start", "{}", ""}), `"thread":{"id":"`)
		edits := 100000
		// The goal is paused, so that it starts no turn.
		edit = func([]byte) call {
			edits++
			objective := strconv.Itoa(edits) + shortObjective
			return call{"thread/goal/set", fmt.Sprintf(`{"threadId":%q,"objective":%q,"status":"paused"}`, thread, objective), objective}
		}
		callServer(transport, edit(nil))
		return edit, func([]byte) call {
			return call{"thread/goal/get", `{"threadId":"` + thread + `"}`, strconv.Itoa(edits)}
		}
	},
}
