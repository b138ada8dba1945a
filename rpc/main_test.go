package rpc_test

import (
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// M is a JSON object to send.
type M = testkit.M

func TestMain(m *testing.M) { testkit.Main(m) }
