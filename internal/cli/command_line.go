package cli

import (
	"runtime"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// formatCommand returns the shell command line for subcommand on session, including --db if it was set.
func (a *app) formatCommand(subcommand, session string, args ...string) string {
	line := []string{"goal-sidecar", subcommand, quoteShellArg(session)}
	if strings.Contains(a.db, "://") {
		line = append(line, "--db", "URL") // The actual URL may contain a password.
	} else if a.db != "" {
		line = append(line, "--db", quoteShellArg(a.db))
	}
	for _, arg := range args {
		line = append(line, quoteShellArg(arg))
	}
	return strings.Join(line, " ")
}

// quoteShellArg quotes text as a single shell argument.
func quoteShellArg(text string) string {
	const safeCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.,/:"
	if text != "" && strings.Trim(text, safeCharacters) == "" {
		return text
	}
	if runtime.GOOS == "windows" {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// getRequiredRunFlags returns the flags that the run subcommand requires for goal, with placeholder values.
func getRequiredRunFlags(goal *schema.GoalView) []string {
	if goal.Completion == core.VerifiedCompletion {
		return []string{"--agent", "NAME", "--verify", "COMMAND"}
	}
	return []string{"--agent", "NAME"}
}
