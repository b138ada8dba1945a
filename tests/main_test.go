// Package tests contains the system tests: crash recovery, linearizability, the differential test against
// dsh-goal, and storage format compatibility. Every other test is in the package that it tests.
package tests

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// M is a JSON object to send.
type M = testkit.M

func TestMain(m *testing.M) { testkit.Main(m) }
