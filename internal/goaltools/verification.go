package goaltools

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// VerificationStatus is what a round's prompt says about how the work is checked. Each field is optional.
type VerificationStatus struct {
	// Command is redacted.
	Command     string
	LatestCheck *core.Check
	// Protected lists the globs of the protected files, and Reverted the files whose changes in the previous round were undone.
	Protected, Reverted []string
	// SameFailureCount is set once the check has failed in the same way for too many rounds.
	SameFailureCount core.Int
}

// AddToPrompt returns prompt with the status as one more paragraph.
func (s *VerificationStatus) AddToPrompt(prompt string) string {
	var lines []string
	if s.Command != "" {
		lines = append(lines, "The check is "+QuoteAsData(s.Command)+"."+describeLatestCheck(s.LatestCheck))
	}
	if s.SameFailureCount > 0 {
		lines = append(lines, fmt.Sprintf("%d rounds of different changes have not altered that failure. Find its cause before you edit again.", s.SameFailureCount))
	}
	if len(s.Protected) > 0 {
		lines = append(lines, "Do not change files that match "+QuoteAsData(s.Protected)+": such changes are reverted.")
	}
	if len(s.Reverted) > 0 {
		lines = append(lines, "Your changes to "+quotePaths(s.Reverted)+" were reverted.")
	}
	if lines == nil {
		return prompt
	}
	return ExtendPrompt(prompt, strings.Join(lines, "\n"))
}

func describeLatestCheck(check *core.Check) string {
	switch {
	case check == nil:
		return ""
	case check.Status == core.CheckPassed:
		return " It passes now. If the whole objective is met, claim complete; otherwise do or say what is left."
	case check.Status == core.CheckStopped:
		return " It did not finish: " + QuoteAsData(check.Output)
	}
	return fmt.Sprintf(" It fails now, with exit status %d: %s", check.ExitStatus, QuoteAsData(check.Output))
}

func quotePaths(paths []string) string {
	const maxPaths = 20
	if len(paths) > maxPaths {
		return fmt.Sprintf("%s and %d more", QuoteAsData(paths[:maxPaths]), len(paths)-maxPaths)
	}
	return QuoteAsData(paths)
}

// FormatCheckFailure returns the feedback for a check that did not pass. outcome is a predicate, such as "failed with exit status 1".
func FormatCheckFailure(command, outcome, output string) string {
	return strings.TrimSpace(fmt.Sprintf("The check `%s` %s.\n%s", command, outcome, output))
}

// FormatProtectedRejection returns the feedback for a claim whose round changed the protected files in paths.
func FormatProtectedRejection(paths []string) string {
	return "You changed protected files: " + strings.Join(paths[:min(len(paths), core.MaxListedFiles)], ", ") +
		". Those changes were reverted. Meet the objective without them, or use action ask if one is necessary."
}

// FormatReviewRejection returns the feedback for claim, which a reviewer rejected for reason.
func FormatReviewRejection(claim *core.Claim, reason string) string {
	return "A reviewer rejected your claim that the goal is " + string(claim.GetPhase()) + ":\n" + reason
}
