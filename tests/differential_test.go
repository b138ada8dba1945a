package tests

import (
	"os"
	"os/exec"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// The differential test is written in JavaScript, because dsh-goal is an npm package.
func TestDifferential_MatchesDSHGoal(t *testing.T) {
	testkit.OnBothStoresAndPooled(t, func(t *testing.T, db string) {
		cmd := exec.Command("node", "node/differential.mjs", db)
		cmd.Env = append(os.Environ(), "GOAL_SIDECAR_BIN="+testkit.PlainBinary())
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		testkit.RequireNoError(t, err)
	})
}
