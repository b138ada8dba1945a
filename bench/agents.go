//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// runAgentsSuite measures the run subcommand with the tests' scripted agent. The time per round
// includes the agent's own work, so it is an upper bound on the overhead of run.
func runAgentsSuite() {
	const rounds = 1000
	var perRound, peak samples
	for range *sampleCount {
		ms, mb := runRounds(rounds)
		perRound, peak = append(perRound, ms), append(peak, mb)
	}
	printHeader("run, over 1,000 rounds", "measured", "target")
	printRow("a round, with the scripted agent's own time, ms", perRound, "under 20")
	printRow("peak memory, MB", peak, "under 40")
}

// runRounds times rounds in which the agent sends a message, calls its model and uses a tool.
func runRounds(rounds int) (msPerRound, peakMB float64) {
	const work = `[{"message":"Working on it.\n"},{"calls":1},{"tool":"Edit file ROUND"}],`
	// The first round includes the agent's startup, and the last keeps the process alive so that its memory can be read.
	last := rounds + 2
	script := `{"rounds":[` + strings.Repeat(work, last-1) + `[{"hang":true}]]}`
	db := newDB()
	cmd := exec.Command(sidecarBinary, "run", "bench", shortObjective, "--db", db, "--max-rounds", fmt.Sprint(last), "--tokens", "1b", "--no-checkpoints",
		"--", "node", "tests/node/agent.mjs", script)
	cmd.Env = append(cmd.Environ(), "GOAL_SIDECAR_CONFIG="+os.DevNull, "XDG_STATE_HOME="+filepath.Dir(db))
	p := startCommand(cmd)
	defer p.Kill()
	awaitRound := func(round int) time.Time {
		title := fmt.Appendf(nil, "Round %d of", round)
		for {
			if bytes.HasPrefix(must(p.Receive()), title) {
				return time.Now()
			}
		}
	}
	startTime := awaitRound(2)
	elapsed := awaitRound(last).Sub(startTime)
	return elapsed.Seconds() * 1000 / float64(rounds), p.PeakMB()
}
