package render

import (
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

func describeClaim(claim *core.Claim) string {
	if claim.Blocked {
		return "claimed to be blocked"
	}
	return "claimed completion"
}

func describeClaimedState(claim *core.Claim) string {
	if claim.Blocked {
		return "blocked"
	}
	return "done"
}

func describeCheck(check *core.Check) string { return "the check " + format.DescribeCheck(check) }

func describeReview(review *core.Review) string {
	outcome := " " + string(review.Verdict) + " the claim: "
	if review.Verdict == core.NoVerdict {
		outcome = " gave no verdict: "
	}
	return strings.TrimSuffix("reviewer "+abbreviateText(review.Agent)+outcome+abbreviateText(review.Reason), ": ")
}
