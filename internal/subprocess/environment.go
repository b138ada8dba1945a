package subprocess

import (
	"slices"
	"strings"
	"sync/atomic"
)

// withheldNames lists the environment variables that hold this process's own credentials.
var withheldNames atomic.Pointer[[]string]

// WithholdEnv removes the named variables from the environment of every process that is started afterwards, and of its watchdog.
// This process keeps them, since it needs them to reconnect to its database.
func WithholdEnv(names []string) { withheldNames.Store(&names) }

// ListWithheldEnv returns the names that were passed to WithholdEnv.
func ListWithheldEnv() []string {
	if names := withheldNames.Load(); names != nil {
		return *names
	}
	return nil
}

// RemoveWithheldEnv returns the NAME=value pairs of environment that a child process may have.
func RemoveWithheldEnv(environment []string) []string {
	return slices.DeleteFunc(slices.Clone(environment), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(ListWithheldEnv(), name)
	})
}
