package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

// verificationFlags select when --verify runs, which files are protected, and the reviewer.
type verificationFlags struct {
	runner.VerificationSettings
	reviewerName, reviewerModel string
}

func (f *verificationFlags) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.VerifyOnClaim, "verify-on-claim", false, "run --verify only when the model says that it is done")
	flags.BoolVar(&f.CompleteWhenVerified, "complete-when-verified", false, "complete the goal as soon as --verify passes, without the model's claim")
	flags.StringArrayVar(&f.Protect, "protect", nil, "revert the agent's changes to files that match this `glob`; repeatable")
	flags.StringVar(&f.reviewerName, "reviewer", "", "an `agent` that reviews each claim in a new, read-only conversation")
	_ = command.RegisterFlagCompletionFunc("reviewer", cobra.FixedCompletions(acp.AgentNames(), cobra.ShellCompDirectiveNoFileComp)) // This fails only for an unknown flag.
	flags.Func("reviewer-model", "the `name` of the reviewer's model (default: the agent's own)", newNonEmptySetter(&f.reviewerModel))
}

// checkVerificationFlags validates the flags against each other, and finds the reviewer, which must be installed.
func (f *agentFlags) checkVerificationFlags(command *cobra.Command) (err error) {
	v := &f.verification
	hasReviewer := command.Flags().Changed("reviewer")
	switch {
	case (v.VerifyOnClaim || v.CompleteWhenVerified) && f.verify == "":
		return usageError("--verify-on-claim and --complete-when-verified require --verify COMMAND")
	case v.VerifyOnClaim && v.CompleteWhenVerified:
		return usageError("--complete-when-verified runs the check without a claim, which --verify-on-claim forbids")
	case len(v.Protect) > 0 && f.noCheckpoints:
		return usageError("--protect restores files from checkpoints, so it cannot be combined with --no-checkpoints")
	case v.reviewerModel != "" && !hasReviewer:
		return usageError("--reviewer-model requires --reviewer AGENT")
	}
	for _, glob := range v.Protect {
		if err := verifier.CheckPattern(glob); err != nil {
			return usageError("--protect: " + err.Error())
		}
	}
	if !hasReviewer {
		return nil
	}
	v.Reviewer, err = acp.FindAgent(strings.ToLower(strings.TrimSpace(v.reviewerName)))
	if err != nil {
		return usageError("--reviewer is " + core.Excerpt(v.reviewerName) + "; expected one of " + strings.Join(acp.AgentNames(), ", "))
	}
	v.Reviewer.Model = v.reviewerModel
	return v.Reviewer.CheckInstalled()
}

// listOtherAgents returns the fallback agents and the reviewer.
func (f *agentFlags) listOtherAgents() []*acp.Agent {
	if f.verification.Reviewer == nil {
		return f.supervision.fallbackAgents
	}
	return append([]*acp.Agent{f.verification.Reviewer}, f.supervision.fallbackAgents...)
}

// hasVerifier reports whether the flags make the goal's completion verified.
func (f *agentFlags) hasVerifier() bool {
	settings := runner.Settings{VerifyCommand: f.verify, VerificationSettings: f.verification.VerificationSettings}
	return settings.HasVerifier()
}

// prepareVerification rejects a glob outside the working tree, and runs the check before a new goal is stored.
// For an existing goal the driver runs the check, because another run may be working until the goal is acquired.
func (r *runCommand) prepareVerification(ctx context.Context, conn *methods.Conn, settings *runner.Settings) error {
	if r.checkpointer != nil {
		if _, err := r.checkpointer.ResolvePatterns(settings.Protect, r.directory); err != nil {
			return usageError(err.Error())
		}
	}
	if !settings.RunsStartCheck() {
		return nil
	}
	current, err := getGoal(conn, r.session)
	if err != nil {
		return err
	}
	if _, err := r.planAcquire(current.Goal); err != nil || !r.createsGoal {
		return nil //nolint:nilerr // acquireGoal reports the error.
	}
	if err := r.app.guardDatabase(); err != nil {
		return err
	}
	if r.checkpointer != nil {
		if err := r.checkpointer.CommitPendingStart(ctx); err != nil {
			return err
		}
	}
	if !r.app.json {
		printNotice("Running the check before round 1.")
	}
	r.startCheck, err = settings.RunStartCheck(ctx, r.session, r.directory)
	return err
}
