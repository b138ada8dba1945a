// Package verifier checks a model's completion claim by running a user-supplied command, and
// recognizes the changes that could weaken that command.
//
// Exit status 0 accepts the claim. Any other status rejects it, with the command's output as the feedback.
// Nothing from the store or the model becomes part of the command. Only the head and the tail of
// the output are retained, and no process that the command starts outlives the verdict.
package verifier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Verifier runs one command line.
type Verifier struct {
	// Timeout, unless it is 0, is when the command is stopped with the status core.CheckStopped.
	Timeout time.Duration

	commandLine, dir string
	output           io.Writer
}

// New returns a verifier that runs commandLine in a shell, in dir. The command's stdout and stderr
// are also streamed to output, unless it is nil.
func New(commandLine, dir string, output io.Writer) *Verifier {
	if output == nil {
		output = io.Discard
	}
	return &Verifier{commandLine: commandLine, dir: dir, output: output}
}

// Result is the outcome of a command that ran.
type Result struct {
	// Check has no goal, round or trigger yet.
	Check core.Check
	// Feedback describes a failure to the model, with more of the output than Check has.
	Feedback string
}

// IsUnrunnable reports whether the shell could not find or execute the command.
func (r *Result) IsUnrunnable() bool {
	const notExecutable, notFound, notFoundOnWindows = 126, 127, 9009
	return slices.Contains([]core.Int{notExecutable, notFound, notFoundOnWindows}, r.Check.ExitStatus)
}

// ToReply returns the verdict on a claim.
func (r *Result) ToReply() *schema.VerifyReply {
	return &schema.VerifyReply{Complete: r.Check.Status == core.CheckPassed, Feedback: r.Feedback}
}

// Run runs the command for session, and terminates it when ctx is done. It returns an error if the command has no outcome.
func (v *Verifier) Run(ctx context.Context, session string) (*Result, error) {
	captured := &headTailBuffer{copyTo: v.output}
	processCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if v.Timeout > 0 {
		defer time.AfterFunc(v.Timeout, func() { stop(fmt.Errorf("it did not finish within %s", v.Timeout)) }).Stop()
	}
	cmd := subprocess.Shell(v.commandLine)
	cmd.Dir = v.dir
	cmd.Env = append(cmd.Environ(), subprocess.AgentSessionEnv+"="+session)
	// The output is redacted before it is truncated, which could split a secret.
	redactor := redact.NewForDirectory(v.dir, v.commandLine)
	redacted := redactor.NewStream(func(text string) { _, _ = io.WriteString(captured, text) })
	limited := &limitWriter{output: redacted, onLimit: func() { stop(errOutputLimit) }}
	cmd.Stdout, cmd.Stderr = limited, limited
	startTime := time.Now()
	process, err := subprocess.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("could not be started: %w", err)
	}
	defer context.AfterFunc(processCtx, process.Stop)()
	err = process.Wait()
	redacted.Flush()
	captured.copyTail()
	check := core.Check{
		Command: core.TruncateMiddle(redactor.Redact(v.commandLine), core.MaxNoteBytes), Status: core.CheckPassed,
		ElapsedMs: core.Int(time.Since(startTime).Milliseconds()), Output: core.TruncateMiddle(captured.String(), core.MaxNoteBytes),
	}
	var outcome string
	exit, hasFailed := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		// A terminated command yields no verdict, whatever its exit status.
		return nil, context.Cause(ctx)
	case processCtx.Err() != nil:
		check.Status, outcome = core.CheckStopped, fmt.Sprintf("was stopped, because %v", context.Cause(processCtx))
	case errors.Is(err, subprocess.ErrInterrupted):
		return nil, fmt.Errorf("was interrupted: %w", err)
	case hasFailed:
		check.Status, check.ExitStatus = core.CheckFailed, core.Int(exit.ExitCode())
		outcome = fmt.Sprintf("failed with exit status %d", check.ExitStatus)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("could not be run: %w", err)
	default:
		return &Result{Check: check}, nil
	}
	feedback := goaltools.FormatCheckFailure(check.Command, outcome, captured.String())
	check.Failure = new(core.ParseFailure(feedback))
	return &Result{Check: check, Feedback: feedback}, nil
}

// ConvertError returns the reply to a claim whose Run under ctx returned err.
func ConvertError(ctx context.Context, err error) *schema.VerifyReply {
	switch {
	case ctx.Err() != nil:
		return &schema.VerifyReply{Error: &schema.HostError{Message: context.Cause(ctx).Error()}}
	case errors.Is(err, subprocess.ErrInterrupted):
		return &schema.VerifyReply{Error: &schema.HostError{Message: "the check " + err.Error(), ShouldRetry: new(true)}}
	}
	return &schema.VerifyReply{Block: "The check " + err.Error()}
}

// Verify is Run with the outcome as a verdict.
func (v *Verifier) Verify(ctx context.Context, request *schema.Callback) *schema.VerifyReply {
	result, err := v.Run(ctx, request.Session)
	if err != nil {
		return ConvertError(ctx, err)
	}
	return result.ToReply()
}
