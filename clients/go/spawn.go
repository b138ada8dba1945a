package goalsidecar

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// SpawnOptions configure the child process.
type SpawnOptions struct {
	// DB is an SQLite file or a postgres:// URL. The default is $GOAL_SIDECAR_DB, then a file in the user's state directory.
	DB string
	// DefaultMaxGoalRounds is the round limit of a goal that sets none.
	DefaultMaxGoalRounds Int
	// Binary is the path of the binary. The default is $GOAL_SIDECAR_BIN, then goal-sidecar on the PATH.
	Binary string
	// Command is run instead of the binary, such as {"ssh", "host", "goal-sidecar"}. Flags are appended to it.
	Command []string
	// Env holds "KEY=value" entries to add to the child's environment.
	Env []string
	Options
}

// Spawn runs a sidecar as a child process, and restarts it if it exits. The context applies only to startup.
//
// The child has its own process group, so Ctrl-C reaches only this process. It exits when this process does.
func Spawn(ctx context.Context, options SpawnOptions) (*Client, error) {
	// The command, working directory and environment are captured now, so that a restarted child opens the same database.
	dir, err := os.Getwd()
	if err != nil {
		return nil, &ConnectionError{Err: err}
	}
	env := slices.Concat(os.Environ(), options.Env)
	argv, err := options.resolveCommand(env)
	if err != nil {
		return nil, &ConnectionError{Err: err}
	}
	switch {
	case strings.Contains(options.DB, "://") && len(options.Command) == 0:
		// Other users can read a process's arguments, and a URL may contain a password.
		env = append(env, "GOAL_SIDECAR_DB="+options.DB)
	case options.DB != "":
		argv = append(argv, "--db", options.DB)
	}
	if options.DefaultMaxGoalRounds != 0 {
		argv = append(argv, "--default-max-goal-rounds", strconv.FormatInt(int64(options.DefaultMaxGoalRounds), 10))
	}

	dial := func(context.Context) (transport, error) {
		process, err := startChild(&exec.Cmd{Path: argv[0], Args: argv, Dir: dir, Env: env})
		if err != nil {
			return nil, fmt.Errorf("could not start %s: %w", argv[0], err)
		}
		return process, nil
	}
	return startClient(ctx, &connection{dial: dial, options: options.Options, reconnects: true})
}

// resolveCommand returns the command line, with an absolute path as argv[0].
// An explicitly configured path that is invalid is an error; there is no fallback to another binary.
func (o *SpawnOptions) resolveCommand(env []string) ([]string, error) {
	argv := slices.Clone(o.Command)
	hint := ""
	if len(argv) == 0 {
		argv = []string{cmp.Or(o.Binary, lookupEnv(env, "GOAL_SIDECAR_BIN"), "goal-sidecar")}
		hint = " (lookup order: the Binary option, GOAL_SIDECAR_BIN, then goal-sidecar on the PATH)"
	}
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return nil, fmt.Errorf("could not start goal-sidecar: %w%s", err, hint)
	}
	argv[0], err = filepath.Abs(path)
	return argv, err
}

func lookupEnv(env []string, key string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return value
		}
	}
	return ""
}
