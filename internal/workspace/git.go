package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
)

// ErrGitNotInstalled is returned if PATH has no git program.
var ErrGitNotInstalled = errors.New("git is not installed")

// errOutputLimit is returned if a git command writes more than its maxOutputBytes.
var errOutputLimit = errors.New("the output of git exceeds the limit")

// gitCommand describes how to run git. Its methods return modified copies.
type gitCommand struct {
	directory string
	// environment is added to the process's environment, from which GIT_* variables are removed.
	environment []string
	// config holds key=value overrides.
	config []string
	input  string
	// maxOutputBytes limits standard output. 0 selects defaultMaxOutputBytes.
	maxOutputBytes int
	// lock, if set, is inherited by git, so that it stays held while git outlives a killed parent.
	lock *os.File
}

const (
	defaultMaxOutputBytes = 64 << 20
	maxStderrBytes        = 64 << 10
)

// gitError is a nonzero exit of git.
type gitError struct {
	subcommand, stderr string
	status             int
}

func (e *gitError) Error() string {
	return fmt.Sprintf("git %s exited with status %d: %.1000s", e.subcommand, e.status, strings.TrimSpace(e.stderr))
}

func hasExitStatus(err error, status int) bool {
	failure, ok := errors.AsType[*gitError](err)
	return ok && failure.status == status
}

// newGitCommand returns a command that discovers its repository from directory. It runs no hook, fsmonitor or maintenance.
func newGitCommand(directory string) gitCommand {
	return gitCommand{directory: directory, config: []string{
		"core.hooksPath=" + os.DevNull, "core.fsmonitor=", "gc.auto=0", "maintenance.auto=false",
		"core.fsync=loose-object,reference", "core.fsyncMethod=batch",
	}}
}

func (g gitCommand) withEnvironment(variables ...string) gitCommand {
	g.environment = slices.Concat(g.environment, variables)
	return g
}

func (g gitCommand) withConfig(settings ...string) gitCommand {
	g.config = slices.Concat(g.config, settings)
	return g
}

// withWorkTree runs the command in directory, and makes that its working tree.
func (g gitCommand) withWorkTree(directory string) gitCommand {
	g.directory = directory
	return g.withEnvironment("GIT_WORK_TREE=" + directory)
}

func (g gitCommand) withInput(input string) gitCommand {
	g.input = input
	return g
}

// withRecords passes records on standard input, each terminated by NUL.
func (g gitCommand) withRecords(records []string) gitCommand {
	return g.withInput(strings.Join(records, "\x00") + "\x00")
}

// buildEnvironment drops the GIT_* variables that select a repository, an index or an identity, as those of a calling hook do.
func (g gitCommand) buildEnvironment() []string {
	inherited := []string{"GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}
	environment := slices.DeleteFunc(subprocess.RemoveWithheldEnv(os.Environ()), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "GIT_") && !slices.Contains(inherited, name)
	})
	return slices.Concat(environment, []string{"LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0"}, g.environment)
}

// streamOutput runs git, copies its standard output to output, and returns its standard error.
func (g gitCommand) streamOutput(ctx context.Context, output io.Writer, args ...string) (string, error) {
	var options []string
	for _, setting := range g.config {
		options = append(options, "-c", setting)
	}
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	stderr := &limitedBuffer{limit: maxStderrBytes, discardsExcess: true}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = g.directory, g.buildEnvironment(), output, stderr
	cmd.WaitDelay = 10 * time.Second
	if g.input != "" {
		cmd.Stdin = strings.NewReader(g.input)
	}
	configureProcess(cmd, g.lock)
	err := cmd.Run()
	exit, hasExited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
	case errors.Is(err, exec.ErrNotFound):
		err = ErrGitNotInstalled
	case ctx.Err() != nil:
		err = fmt.Errorf("git %s: %w", args[0], context.Cause(ctx))
	case hasExited:
		err = &gitError{args[0], stderr.buffer.String(), exit.ExitCode()}
	}
	return stderr.buffer.String(), err
}

// captureOutput returns standard output and standard error. With errOutputLimit, it returns the output up to the limit.
func (g gitCommand) captureOutput(ctx context.Context, args ...string) (stdout, stderr string, err error) {
	output := &limitedBuffer{limit: g.maxOutputBytes}
	if output.limit == 0 {
		output.limit = defaultMaxOutputBytes
	}
	stderr, err = g.streamOutput(ctx, output, args...)
	if output.isTruncated {
		err = fmt.Errorf("git %s: %w of %d bytes", args[0], errOutputLimit, output.limit)
	}
	return output.buffer.String(), stderr, err
}

func (g gitCommand) runCommand(ctx context.Context, args ...string) error {
	_, err := g.streamOutput(ctx, io.Discard, args...)
	return err
}

// readLine returns standard output without its final newline.
func (g gitCommand) readLine(ctx context.Context, args ...string) (string, error) {
	output, _, err := g.captureOutput(ctx, args...)
	return strings.TrimSuffix(output, "\n"), err
}

// readRecords returns the NUL-terminated records of standard output.
func (g gitCommand) readRecords(ctx context.Context, args ...string) ([]string, error) {
	output, _, err := g.captureOutput(ctx, args...)
	return splitRecords(output), err
}

func splitRecords(output string) []string {
	if output == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(output, "\x00"), "\x00")
}

// limitedBuffer stores up to limit bytes. A write past the limit fails, which stops the writer, unless discardsExcess is set.
type limitedBuffer struct {
	buffer                      bytes.Buffer
	limit                       int
	discardsExcess, isTruncated bool
}

func (b *limitedBuffer) Write(data []byte) (int, error) {
	count, _ := b.buffer.Write(data[:min(len(data), b.limit-b.buffer.Len())]) // A bytes.Buffer returns no error.
	b.isTruncated = b.isTruncated || count < len(data)
	if b.isTruncated && !b.discardsExcess {
		return count, errOutputLimit
	}
	return len(data), nil
}
