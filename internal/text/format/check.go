package format

import (
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// DescribeCheck returns the result of check as a predicate, such as "passed in 1.5s".
func DescribeCheck(check *core.Check) string {
	elapsed := core.FormatElapsed(check.ElapsedMs)
	switch check.Status {
	case core.CheckPassed:
		return "passed in " + elapsed
	case core.CheckStopped:
		return "was stopped after " + elapsed
	default:
		return fmt.Sprintf("failed with exit status %d in %s", check.ExitStatus, elapsed)
	}
}
