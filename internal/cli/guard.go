package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
)

// hashDatabaseLocation identifies the database at location by a hash, because a URL may contain a password.
func hashDatabaseLocation(location string) string {
	if file, err := filepath.EvalSymlinks(location); err == nil {
		location = file
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(location)))
}

// guardDatabase exports the database's hash to all child processes started afterwards, and withholds its credentials from them.
// The database must exist.
func (a *app) guardDatabase() error {
	location, err := a.resolveLocation()
	if err != nil {
		return err
	}
	subprocess.WithholdEnv(listOwnSecrets(location, os.Environ()))
	return os.Setenv(subprocess.AgentDatabaseEnv, hashDatabaseLocation(location))
}

// checkAgentGuard returns an error if an agent or a verifier opens its own goal's database for writing.
// It stops a model that simply runs the CLI. It cannot stop one that modifies its environment.
func (a *app) checkAgentGuard(location string) error {
	if a.guardedSession == "" || a.guardedDatabaseHash != "" && a.guardedDatabaseHash != hashDatabaseLocation(location) {
		return nil
	}
	return fmt.Errorf("this shell belongs to the agent that works on session %s (%s is set), and only a person may change its goal or its database. "+
		"Use the update_goal tool: complete when the objective is met, or ask if you need a higher limit or a decision",
		core.Excerpt(a.guardedSession), subprocess.AgentSessionEnv)
}
