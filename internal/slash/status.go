package slash

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const usage = `/goal [FLAGS] OBJECTIVE        start a goal
/goal                          see how it stands
/goal pause, resume or clear   stop it, go on, or remove it
/goal tell TEXT                answer its question, end its wait or give a hint
/goal edit [FLAGS] [OBJECTIVE] change its limits or its objective
/goal reopen                   go on after it was completed too early
Flags: --tokens 2M, --cost 5, --time 8h, --max-rounds 40, --idle-rounds 3,
--completion verified. They also work after resume and reopen.`

var headlines = map[Verb]string{
	Create: "Goal created.\n", Edit: "Goal updated.\n", Pause: "Goal paused.\n", Resume: "Goal resumed.\n",
	Clear: "Goal cleared.\n", Reopen: "Goal reopened.\n", Tell: "The next round will hear that.\n",
}

// SessionStatus is a session's status from the caller's point of view.
type SessionStatus struct {
	Goal   *schema.GoalView
	Driver *schema.DriverStatus
	Now    time.Time
}

// IsRunning reports whether the goal is armed on this connection, or held by a live driver on another.
func (s *SessionStatus) IsRunning() bool {
	if s.Goal == nil || s.Goal.Phase != core.Active {
		return false
	}
	return s.Goal.Activation == schema.Armed || s.Driver != nil && s.Driver.Holds
}

// FormatError formats the error for a rejected line, followed by the usage text or the applicable commands.
func (s *SessionStatus) FormatError(err error) string {
	text := "Not done: " + format.EscapeControls(strings.TrimSuffix(err.Error(), ".")) + ".\n"
	if errors.Is(err, ErrUsage) {
		return text + usage
	}
	return text + s.formatNextCommands()
}

// DescribeGoal formats the status of a goal that has no driver on another connection.
func DescribeGoal(goal *schema.GoalView) string {
	return (&SessionStatus{Goal: goal}).FormatResponse(Status)
}

// FormatResponse formats the status after verb has been executed.
func (s *SessionStatus) FormatResponse(verb Verb) string {
	if verb == Help {
		return usage
	}
	goal := s.Goal
	if goal == nil {
		return headlines[verb] + "There is no goal.\n" + s.formatNextCommands()
	}
	var text strings.Builder
	headline := headlines[verb]
	if verb == Create && goal.Budget.DefaultCost {
		headline = strings.TrimSpace(headline) + " " + limits.DescribeDefaults(goal.Budget) + "\n"
	}
	fmt.Fprintf(&text, "%sObjective: %s\nPhase: %s\n", headline, indentText(goal.Objective), goal.Phase)
	if activity := s.describeActivity(verb); activity != "" && activity != string(goal.Phase) {
		fmt.Fprintf(&text, "Now: %s\n", indentText(activity))
	}
	fmt.Fprintf(&text, "Rounds: %d of %d\n", goal.RoundsStarted, goal.MaxGoalRounds)
	for _, kind := range core.SpendKinds {
		if used, limit := *kind.Used(&goal.Usage), *kind.Limit(&goal.Budget); limit > 0 {
			fmt.Fprintf(&text, "%s: %s of %s\n", kind.Label, kind.Format(used), kind.Format(limit))
		} else if used > 0 {
			fmt.Fprintf(&text, "%s: %s\n", kind.Label, kind.Format(used))
		}
	}
	if goal.Claim.GetPhase() == core.Blocked {
		text.WriteString("The model's report that it is blocked is waiting to be checked.\n")
	} else if goal.Claim != nil {
		text.WriteString("The model's claim of completion is waiting to be checked.\n")
	}
	return text.String() + s.formatNextCommands()
}

// describeActivity returns "" for an active goal whose driver cannot have reported yet.
func (s *SessionStatus) describeActivity(verb Verb) string {
	justStarted := verb == Create || verb == Resume || verb == Reopen || verb == Tell
	unreported := s.Goal.Activation == schema.Armed && (s.Driver == nil || !s.Driver.Holds)
	if s.Goal.Phase == core.Active && (justStarted || unreported) {
		return ""
	}
	return format.DescribeActivity(s.Goal, s.Driver, s.Now)
}

// indentText sanitizes text and indents its continuation lines, so that stored text cannot imitate a status line.
func indentText(text string) string {
	return strings.ReplaceAll(format.EscapeControls(text), "\n", "\n  ")
}

func (s *SessionStatus) formatNextCommands() string {
	goal := s.Goal
	var next []string
	switch {
	case goal == nil:
		return "Next: /goal <objective>"
	case goal.Phase == core.Complete:
		return "Next: /goal <objective>, /goal reopen, /goal clear"
	case s.IsRunning() && goal.Wait != nil:
		next = []string{"/goal tell <news> to end the wait", "/goal pause"}
	case s.IsRunning():
		next = []string{"/goal pause", "/goal tell <hint>"}
	case goal.Claim == nil && format.ListResumeFlags(goal) != nil:
		next = []string{"/goal resume " + strings.Join(format.ListResumeFlags(goal), " ")}
	case format.NeedsInput(goal):
		next = []string{"/goal tell <answer>"}
	default:
		next = []string{"/goal resume", "/goal tell <hint>"}
	}
	return "Next: " + strings.Join(next, ", ") + ", /goal edit <objective>, /goal clear"
}
