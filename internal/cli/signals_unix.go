//go:build unix

package cli

import (
	"os"
	"syscall"
)

// suspendSignals contains SIGTSTP (Ctrl-Z), which interrupts a run: a suspended process could not enforce the agent's budget.
var suspendSignals = []os.Signal{syscall.SIGTSTP}
