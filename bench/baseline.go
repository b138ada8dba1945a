//go:build linux

package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// runBaselineSuite runs each row of the race on this build and on the baseline, interleaved, without the peers.
func runBaselineSuite() {
	other := newSidecarServer(installBinary(resolveBaselineBinary(*baseline)))
	printHeader("workload", "this build", "baseline ("+*baseline+")", "this / baseline", "this build is")
	for _, w := range selectWorkloads() {
		results := measureInterleaved(w.getSampleCount(), w.newMeasurement(currentBuild), w.newMeasurement(other))
		this, base := results[0], results[1]
		printRow(w.name, this, base, formatRatio(this, base), formatDifference(w, this.median(), base.median()))
	}
}

// formatDifference describes how much better or worse a measurement is than the baseline's, as a percentage of the baseline's.
func formatDifference(w workload, this, base float64) string {
	percent := math.Round(100 * math.Abs(this-base) / base)
	switch {
	case percent == 0:
		return "the same"
	case w.computeSpeedup(this, base) > 1:
		return fmt.Sprintf("%.0f%% better", percent)
	default:
		return fmt.Sprintf("%.0f%% worse", percent)
	}
}

// resolveBaselineBinary returns name if it is a file, and otherwise builds the git revision of that name.
func resolveBaselineBinary(name string) string {
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		return name
	}
	commit, err := exec.Command("git", "rev-parse", "--verify", "--end-of-options", name+"^{commit}").Output()
	if err != nil {
		log.Panicf("-baseline %q is neither a file nor a commit of this repository", name)
	}
	source := newDir()
	tarball := filepath.Join(source, "source.tar")
	runInDir(".", "git", "archive", "--output", tarball, strings.TrimSpace(string(commit)))
	runInDir(source, "tar", "-xf", tarball)
	// The linker's flags are those of clients/ts/build.mjs, which makes this build.
	runInDir(source, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./cmd/goal-sidecar")
	return filepath.Join(source, "bin", "goal-sidecar")
}
