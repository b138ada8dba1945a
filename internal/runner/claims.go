package runner

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/goaltools"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier/reviewer"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// maxReviewDiffBytes bounds the diff in a reviewer's prompt, at about 25,000 tokens.
const maxReviewDiffBytes = 96 << 10

// claimTimeout is the driver's timeout for verifyClaim. Each step has its own, which expires first and is recorded.
const claimTimeout = checkpointTimeout + driver.DefaultVerifyTimeout + reviewer.Timeout

// verifyClaim judges a claim of completion by the protected files, the check, and then the reviewer or the suspicious changes.
// It judges a report that the goal is blocked by the reviewer alone.
func (v *verification) verifyClaim(ctx context.Context, request *schema.Callback) *schema.VerifyReply {
	goal := request.Goal
	reusesCheck := v.hasClaimedLatest
	v.hasClaimedLatest = false
	if goal.Claim.Blocked {
		v.Observer.OnNotice("The agent says that it is blocked.")
	} else if !reusesCheck {
		v.Observer.OnVerifyStart()
	}
	reverted, err := v.prepareTree(ctx, request)
	if err != nil {
		return convertComparisonError(ctx, err)
	}
	// The changes are listed before the check, whose own output files are not the agent's.
	changes, suspicious, err := v.inspectChanges(ctx)
	if goal.Claim.Blocked {
		return v.reviewClaim(ctx, request, changes, nil)
	}
	// A claim that was made for the model rests on a check of the tree after the round's own revert.
	if v.revertedRound == goal.RoundsStarted && !reusesCheck {
		reverted = slices.Concat(v.reverted, reverted)
	}
	if len(reverted) > 0 {
		v.reverted = nil // The feedback names them.
		reverted = slices.Compact(slices.Sorted(slices.Values(reverted)))
		v.Observer.OnNotice("The claim is rejected, because the agent changed protected files: " + FormatPaths(reverted) + ".")
		return &schema.VerifyReply{Feedback: goaltools.FormatProtectedRejection(reverted)}
	}
	if v.VerifyCommand != "" && !reusesCheck {
		result, err := v.runCheck(ctx, core.ClaimTrigger, goal.ID, goal.RoundsStarted, verifierOutput{v.Observer}, driver.DefaultVerifyTimeout)
		if err != nil {
			return verifier.ConvertError(ctx, err)
		}
		if result.Check.Status != core.CheckPassed {
			v.Observer.OnClaimRejected(result.Feedback)
			return result.ToReply()
		}
	}
	switch {
	case err != nil:
		return convertComparisonError(ctx, err)
	case v.Reviewer != nil:
		return v.reviewClaim(ctx, request, changes, suspicious)
	case len(suspicious) > 0:
		message := "The claim passed, but after changes that may have weakened its check: " + strings.Join(describeChanges(suspicious), ", ") +
			". To accept it, run: " + v.Checkpoints.FormatCommand("complete", v.Session)
		return &schema.VerifyReply{BlockCode: core.NeedsReview, Block: message}
	}
	return &schema.VerifyReply{Complete: true}
}

// prepareTree records the working tree, and reverts any change to a protected file that followed the round.
func (v *verification) prepareTree(ctx context.Context, request *schema.Callback) (reverted []string, err error) {
	if err := v.recordRunStart(ctx, request); err != nil {
		return nil, err
	}
	reverted, err = v.revertProtected(ctx, core.ExternalCheckpoint, request.Goal.RoundsStarted)
	if err == nil && len(reverted) > 0 {
		err = v.recordTree(ctx, request)
	}
	return reverted, err
}

// recordTree makes the latest checkpoint equal to the working tree, if checkpoints are enabled.
func (v *verification) recordTree(ctx context.Context, request *schema.Callback) error {
	if v.Checkpoints == nil {
		return nil
	}
	return v.checkpoints.recordBeforeTurn(ctx, &schema.TurnRequest{Callback: *request, Round: request.Goal.RoundsStarted + 1})
}

// inspectChanges returns the agent's changes, and those of them that may have weakened the check. Without checkpoints there are none.
func (v *verification) inspectChanges(ctx context.Context) (changes, suspicious []workspace.Change, err error) {
	c := v.getCheckpointer()
	if c == nil {
		return nil, nil, nil
	}
	changes, err = c.listAgentChanges(ctx)
	if err == nil {
		suspicious, err = c.listSuspiciousChanges(ctx, changes, verifier.ListScripts(v.VerifyCommand, c.Workspace.Root, c.resolveDirectory(v.Directory)))
	}
	return changes, suspicious, err
}

// convertComparisonError returns the reply to a claim whose changes are unknown, which must not pass.
func convertComparisonError(ctx context.Context, err error) *schema.VerifyReply {
	if ctx.Err() != nil || methods.IsStoreError(err) {
		return &schema.VerifyReply{Error: &schema.HostError{Message: formatError(err), ShouldRetry: new(true)}}
	}
	return &schema.VerifyReply{Block: "The claim's changes to the working tree could not be examined: " + formatError(err)}
}

func (v *verification) reviewClaim(ctx context.Context, request *schema.Callback, changes, suspicious []workspace.Change) *schema.VerifyReply {
	claim := request.Goal.Claim
	input, err := v.buildReviewInput(ctx, claim, changes, suspicious)
	if err == nil {
		err = v.recordTree(ctx, request) // The check may have written files, which must not be taken for the reviewer's.
	}
	if err != nil {
		return convertComparisonError(ctx, err)
	}
	v.Observer.OnNotice(v.Reviewer.Name + " reviews the claim.")
	options := v.NewAgentOptions()
	options.Agent = v.Reviewer
	result := reviewer.Review(ctx, options, v.Directory, request, goaltools.BuildReviewPrompt(input))
	if ctx.Err() == nil {
		if err := v.requireUnchangedTree(ctx); err != nil {
			result = &reviewer.Result{Verdict: core.NoVerdict, Reason: "Its verdict is void, because " + formatError(err) + "."}
		}
	}
	v.recordReview(request.Goal, result)
	switch {
	case result.Verdict == core.Rejected:
		v.Observer.OnNotice("The reviewer rejects the claim: " + result.Reason)
		return &schema.VerifyReply{Feedback: goaltools.FormatReviewRejection(claim, result.Reason)}
	case result.Verdict == core.Accepted:
		v.Observer.OnNotice("The reviewer accepts the claim: " + result.Reason)
		if claim.Blocked {
			return &schema.VerifyReply{Block: result.Reason}
		}
		return &schema.VerifyReply{Complete: true}
	case result.IsTransient:
		delay := strconv.FormatInt(result.RetryAfter.Milliseconds(), 10)
		return &schema.VerifyReply{Error: &schema.HostError{Message: "The reviewer failed: " + result.Reason, ShouldRetry: new(true), RetryAfterMs: delay}}
	}
	return &schema.VerifyReply{Block: "The reviewer gave no verdict. " + result.Reason}
}

func (v *verification) buildReviewInput(ctx context.Context, claim *core.Claim, changes, suspicious []workspace.Change) (*goaltools.ReviewInput, error) {
	goal, err := v.readGoal()
	if err != nil {
		return nil, err
	}
	goal.Claim = claim // The stored claim may just have been dropped, which cancels the review.
	input := &goaltools.ReviewInput{Goal: goal, ChangedFiles: describeChanges(changes), Suspicious: describeChanges(suspicious)}
	if v.latest != nil && !v.isLatestStale {
		input.Check = &v.latest.Check
	}
	if c := v.getCheckpointer(); c != nil {
		diff, isTruncated, err := c.Workspace.ReadDiff(ctx, c.Start.Commit, c.Latest.Commit, maxReviewDiffBytes)
		if err != nil {
			return nil, err
		}
		input.Diff, input.IsDiffTruncated = new(v.NewAgentOptions().Redactor.Redact(diff)), isTruncated
	}
	return input, nil
}

// requireUnchangedTree returns an error if the working tree differs from the latest checkpoint, and so from what was checked.
// It catches a reviewer that writes without asking. It reverts nothing, because the change may be the owner's.
func (v *verification) requireUnchangedTree(ctx context.Context) error {
	c := v.getCheckpointer()
	if c == nil {
		return nil
	}
	latest := c.Latest
	snapshot, err := c.takeSnapshot(ctx)
	if err != nil || snapshot.Tree == latest.Tree {
		return err
	}
	changes, err := c.Workspace.ListChanges(ctx, latest.Commit, snapshot.Tree)
	if err == nil {
		err = c.Record(ctx, snapshot, latest.GoalID, core.ExternalCheckpoint, latest.Round)
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("the working tree changed during the review: %s", strings.Join(describeChanges(changes), ", "))
}

func (v *verification) recordReview(goal *schema.GoalView, result *reviewer.Result) {
	review := &core.Review{
		GoalID: goal.ID, Round: goal.RoundsStarted, Agent: v.Reviewer.Name, Model: v.Reviewer.Model, Blocked: goal.Claim.Blocked,
		Verdict: result.Verdict, Reason: core.TruncateMiddle(result.Reason, core.MaxNoteBytes),
	}
	if err := v.callService(func(conn *methods.Conn) error { return conn.AddReview(v.Session, review) }); err != nil {
		v.Observer.OnNotice("The review could not be stored: " + err.Error())
	}
}
